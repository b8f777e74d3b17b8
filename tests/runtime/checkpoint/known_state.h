// A device whose state is a few tensors with known values, cut in some way.
#pragma once

#include <bit>
#include <functional>
#include <memory>
#include <vector>

#include "runtime/checkpoint/manifest.h"
#include "runtime/compile/stored_tensor.h"
#include "runtime/device/cpu/cpu_device.h"

namespace weft::test {

// Small whole numbers, which every type holds exactly.
inline float known_value(const std::vector<int64_t>& shape, const Box& box, int64_t i, int step) {
  int64_t global = 0, stride = 1;
  for (size_t d = box.size(); d-- > 0;) {
    global += (box[d].begin + i % box[d].size()) * stride;
    i /= box[d].size();
    stride *= shape[d];
  }
  return static_cast<float>((global + global / 251 + step) % 251);
}

class KnownState {
 public:
  // Narrows the box of a whole tensor to this rank's, and fills in its spread.
  using Cut = std::function<void(StoredTensor&)>;

  KnownState(Cluster& cluster, const std::vector<SavedTensor>& wholes, const Cut& cut = {})
      : device(make_cpu_device(cluster, 1)) {
    int64_t end = 0;
    for (const SavedTensor& whole : wholes) {
      tensors.push_back({whole.name, whole.type, whole.shape, whole.whole(), end});
      if (cut) cut(tensors.back());
      end += ceil_div(tensors.back().bytes(), kBufferAlignment) * kBufferAlignment;
    }
    device->reserve(end, 0);
  }

  void fill(int step) {
    for (const StoredTensor& tensor : tensors)
      device->write_state(tensor.offset, bytes(tensor, step));
  }

  bool holds(int step) {
    for (const StoredTensor& tensor : tensors) {
      std::vector<std::byte> found(volume(tensor.box) * size_of(tensor.type));
      device->read_state(tensor.offset, found);
      if (found != bytes(tensor, step)) return false;
    }
    return true;
  }

  void poke(size_t tensor, float value) {
    device->write_state(tensors[tensor].offset, std::as_bytes(std::span(&value, 1)));
  }

  std::unique_ptr<Device> device;
  std::vector<StoredTensor> tensors;

 private:
  static std::vector<std::byte> bytes(const StoredTensor& tensor, int step) {
    std::vector<std::byte> all;
    for (int64_t i = 0; i < volume(tensor.box); ++i) {
      const float value = known_value(tensor.shape, tensor.box, i, step);
      uint32_t bits =
          tensor.type == DType::i32 ? static_cast<uint32_t>(value) : std::bit_cast<uint32_t>(value);
      if (tensor.type == DType::bf16) bits >>= 16;
      for (int b = 0; b < size_of(tensor.type); ++b) all.push_back(std::byte(bits >> (8 * b)));
    }
    return all;
  }
};

inline std::vector<SavedTensor> small_tensors() {
  return {{"w", DType::f32, {2, 3, 5}},
          {"half", DType::bf16, {7, 2}},
          {"count", DType::i32, {}},
          {"none", DType::f32, {0, 4}}};
}

}  // namespace weft::test
