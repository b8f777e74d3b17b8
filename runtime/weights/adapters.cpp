#include "runtime/weights/adapters.h"

#include <Eigen/Core>

#include "runtime/checkpoint/run_folder.h"
#include "runtime/files/safetensors.h"

namespace weft {
namespace {

constexpr const char* kRankNote = "weft.lora";
constexpr const char* kAlphaNote = "weft.lora_alpha";
constexpr const char* kBaseNote = "weft.base";
constexpr const char* kFingerprintNote = "weft.base_fingerprint";

std::vector<float> read_box(const Checkpoint& checkpoint, const std::string& name, const Box& box) {
  std::vector<float> values(volume(box));
  checkpoint.read(name, box, values);
  return values;
}

}  // namespace

// Hashing all of a large model would take minutes. Training changes every value of a tensor, so
// those at its two ends tell one set of weights from another.
BaseWeights describe_base(const std::filesystem::path& path) {
  constexpr int64_t kSample = 256;
  const TensorFiles files(path);
  uint64_t hash = 0;
  for (const std::string& name : files.names()) {
    const TensorEntry& entry = *files.find(name);
    if (entry.dtype.find('F') == std::string::npos) continue;  // Integers are no weights.
    const int64_t all = entry.elements(), count = std::min(all, kSample);
    std::vector<float> values(count);
    for (const int64_t first : {int64_t{0}, all - count}) {
      files.read(name, {all}, {{first, first + count}}, values);
      hash = hash_bytes(bytes_of(values), hash_bytes(name, hash));
    }
  }
  return {std::filesystem::absolute(path).lexically_normal(), fmt::format("{:016x}", hash)};
}

CheckpointNotes notes_for(const Adapters& adapters, const std::optional<BaseWeights>& base) {
  CheckpointNotes notes = {{kRankNote, std::to_string(adapters.rank)},
                           {kAlphaNote, fmt::format("{}", adapters.alpha)}};
  if (base) notes.insert({{kBaseNote, base->path}, {kFingerprintNote, base->fingerprint}});
  return notes;
}

Adapters adapters_in(const CheckpointNotes& notes) {
  if (!notes.contains(kRankNote) || !notes.contains(kAlphaNote)) return {};
  return {std::strtoll(notes.at(kRankNote).c_str(), nullptr, 10),
          std::strtod(notes.at(kAlphaNote).c_str(), nullptr)};
}

std::optional<BaseWeights> find_base(const CheckpointNotes& notes,
                                     const std::filesystem::path& run) {
  if (!notes.contains(kBaseNote) || !notes.contains(kFingerprintNote)) return std::nullopt;
  const std::filesystem::path folder = run_folder_of(run).value_or(run).lexically_normal();
  const std::filesystem::path link = folder / "base";
  std::error_code absent;
  const std::filesystem::path path =
      exists(link, absent) ? link : std::filesystem::path(notes.at(kBaseNote));
  const bool is_there = exists(path, absent);
  if (is_there) {
    BaseWeights base = describe_base(path);
    if (base.fingerprint == notes.at(kFingerprintNote)) return base;
  }
  refuse(
      "{} holds only adapters, and {} {}. Make {} a link to the weights that the run started from",
      folder.string(), path.string(),
      is_there ? "has other weights than they were trained on" : "with the frozen weights is gone",
      link.string());
}

// In memory the weight is [each..., in..., out...] unless it is out_major, and the adapter's halves
// are [each..., in..., rank] and [each..., rank, out...].
Names merge_adapter(const Checkpoint& checkpoint, const Variable& variable, const Box& box,
                    std::vector<float>& values) {
  const Adapters adapters = adapters_in(checkpoint.state().notes);
  const auto half = [&](const char* name) {
    return checkpoint.find(fmt::format("{}.{}.weight", dotted(variable.scope), name));
  };
  const SavedTensor *down = half(kAdapterDown), *up = half(kAdapterUp);
  if (adapters.rank == 0 || !variable.name.ends_with(".weight") || down == nullptr || up == nullptr)
    return {};
  const int64_t ins_end = std::ssize(down->shape) - 1;
  const int64_t each_end = ins_end + std::ssize(up->shape) - 1 - std::ssize(box);
  if (each_end < 0 || each_end > ins_end || ins_end > std::ssize(box))
    refuse("the adapter of '{}' in {} does not fit it", variable.name,
           checkpoint.folder().string());
  if (values.empty()) return {down->name, up->name};

  const Box each(box.begin(), box.begin() + each_end);
  const int64_t ins = ins_end - each_end, outs = std::ssize(box) - ins_end;
  const auto in = box.begin() + each_end + (variable.out_major ? outs : 0);
  const auto first_out = box.begin() + each_end + (variable.out_major ? 0 : ins);
  const Box out(first_out, first_out + outs);
  Box of_down = each, of_up = each;
  of_down.insert(of_down.end(), in, in + ins);
  of_down.push_back({0, adapters.rank});
  of_up.push_back({0, adapters.rank});
  of_up.insert(of_up.end(), out.begin(), out.end());
  std::vector<float> a = read_box(checkpoint, down->name, of_down);
  std::vector<float> b = read_box(checkpoint, up->name, of_up);
  for (float& value : a) value *= static_cast<float>(adapters.scale());

  using Matrix = Eigen::Map<Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;
  const int64_t cols = volume(out), rows = volume(box) / volume(each) / cols, rank = adapters.rank;
  for (int64_t i = 0; i < volume(each); ++i) {
    const Matrix first(&a[i * rows * rank], rows, rank), second(&b[i * rank * cols], rank, cols);
    float* weight = &values[i * rows * cols];
    if (variable.out_major) {
      Matrix(weight, cols, rows).noalias() += second.transpose() * first.transpose();
    } else {
      Matrix(weight, rows, cols).noalias() += first * second;
    }
  }
  return {down->name, up->name};
}

}  // namespace weft
