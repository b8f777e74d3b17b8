// Reads a box of a stored tensor through a small window, so that a rank holds only its own part.
#include <Eigen/Core>
#include <bit>

#include "layouts/messages.h"
#include "runtime/files/safetensors.h"

namespace weft {
namespace {

constexpr int64_t kWindowElements = 1 << 16;

float from_f32(float value) { return value; }
float from_f64(double value) { return static_cast<float>(value); }
float from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

float from_f16(uint16_t bits) { return Eigen::numext::bit_cast<Eigen::half>(bits); }

// A box as count() contiguous stretches of length() elements.
class Runs {
 public:
  Runs(std::vector<int64_t> shape, Box box) : shape_(std::move(shape)), box_(std::move(box)) {
    while (!box_.empty() && length_ == stride_) {
      first_ = box_.back().begin * stride_;
      length_ *= box_.back().size();
      stride_ *= shape_.back();
      box_.pop_back();
      shape_.pop_back();
    }
  }

  int64_t count() const { return volume(box_); }
  int64_t length() const { return length_; }
  int64_t start(int64_t run) const {
    int64_t start = first_;
    int64_t stride = stride_;
    for (size_t d = box_.size(); d-- > 0; stride *= shape_[d]) {
      start += (box_[d].begin + run % box_[d].size()) * stride;
      run /= box_[d].size();
    }
    return start;
  }

 private:
  std::vector<int64_t> shape_;
  Box box_;
  int64_t first_ = 0;
  int64_t length_ = 1;
  int64_t stride_ = 1;
};

template <class Element, float (*convert)(Element)>
void read_runs(const InputFile& file, int64_t offset, const Runs& runs, float* out) {
  constexpr int64_t kBytes = sizeof(Element);
  const int64_t last = runs.start(runs.count() - 1) + runs.length();
  std::vector<Element> window(std::min(kWindowElements, last));
  Range held;
  for (int64_t run = 0; run < runs.count(); ++run) {
    const int64_t end = runs.start(run) + runs.length();
    for (int64_t at = end - runs.length(); at < end;) {
      if (at >= held.end) {
        // Short runs share a read. Long ones are read exactly.
        held = {at, std::min(at + kWindowElements, runs.length() < 1024 ? last : end)};
        file.read(offset + at * kBytes, window.data(), held.size() * kBytes);
      }
      for (const int64_t stop = std::min(end, held.end); at < stop; ++at)
        *out++ = convert(window[at - held.begin]);
    }
  }
}

}  // namespace

void TensorFiles::read(const std::string& name, const std::vector<int64_t>& view_shape,
                       const Box& box, std::span<float> out) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) refuse("{} has no tensor '{}'", path_, name);
  const auto& [entry, file, offset] = found->second;
  const int64_t wanted = TensorEntry{.shape = view_shape}.elements();
  if (wanted != entry.elements()) {
    refuse("{}: tensor '{}' has {} elements, but {} are needed", file->name(), name,
           format_count(entry.elements()), format_count(wanted));
  }
  bool fits = box.size() == view_shape.size() && volume(box) == std::ssize(out);
  for (size_t d = 0; fits && d < box.size(); ++d) fits = Range{0, view_shape[d]}.contains(box[d]);
  if (!fits) fail("the box asked of tensor '{}' does not fit its shape or the buffer", name);
  if (out.empty()) return;

  const Runs runs(view_shape, box);
  if (entry.dtype == "F32") return read_runs<float, from_f32>(*file, offset, runs, out.data());
  if (entry.dtype == "F16") return read_runs<uint16_t, from_f16>(*file, offset, runs, out.data());
  if (entry.dtype == "BF16") return read_runs<uint16_t, from_bf16>(*file, offset, runs, out.data());
  if (entry.dtype == "F64") return read_runs<double, from_f64>(*file, offset, runs, out.data());
  refuse("{}: tensor '{}' has the type {}. Weights must be F32, F16, BF16 or F64", file->name(),
         name, entry.dtype);
}

}  // namespace weft
