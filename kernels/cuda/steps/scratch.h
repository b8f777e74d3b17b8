// Deals out a call's scratch buffer, whose size is whatever has been taken in the end.
#pragma once

#include <algorithm>
#include <utility>

#include "kernels/call.h"

namespace weft::kernels::cuda {

constexpr int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }
constexpr int64_t round_up(int64_t count, int64_t size) { return divide_up(count, size) * size; }

class Scratch {
 public:
  // Planning asks before there is a scratch buffer, and -1 would make the views counters.
  explicit Scratch(const Call& call) : buffer_(std::max(call.scratch, 0)) {}

  // Aligned as cuBLASLt's workspace must be.
  View take(DType type, Extents extents) {
    View view = dense_view(buffer_, type, std::move(extents), used_ / size_of(type));
    used_ += round_up(view.elements() * size_of(type), 256);
    return view;
  }
  int64_t used() const { return used_; }

 private:
  int buffer_;
  int64_t used_ = 0;
};

}  // namespace weft::kernels::cuda
