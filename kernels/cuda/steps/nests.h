// Orders the loops of a Map or a Reduce for the memory system, and deals them out to threads.
#pragma once

#include <array>
#include <bit>
#include <span>

#include "kernels/call.h"
#include "kernels/cuda/nest.h"

namespace weft::kernels::cuda {

// Calls of fewer elements are not worth a kernel of their own. They share one that reads its sizes
// from its arguments.
constexpr int64_t kLeastToSpecialize = 1 << 16;

template <class T>
void append_words(std::vector<Index>& words, const T& value) {
  const auto parts = std::bit_cast<std::array<Index, sizeof(T) / sizeof(Index)>>(value);
  for (const Index part : parts) words.push_back(part);
}

// A call of one segment.
struct NestLayout {
  // The inputs and then the outputs, with the nest's dimensions. A reduction's own output stands
  // still along those that are reduced.
  std::vector<View> views;
  Nest nest{};
  int inner = 0;       // The loop that runs over packs.
  int kept = 0;        // A reduction runs over the loops after these.
  bool fixed = false;  // Whether sizes and strides are compiled into the kernel.
  int unroll = 1;      // How many packs of each input a thread loads before it works on them.
  int64_t blocks = 0;  // For each of the nest's splits.
};
NestLayout nest_layout_of(const Call& call);

// In bytes, but for a counter, which counts in ones.
int64_t stride_in_arguments(const View& view, int dim);
// The words of loops.cuh's Geometry.
std::vector<Index> geometry_of(const NestLayout& layout);

// Whether every view that is dense along `inner` starts each of its lines on 16 bytes.
bool is_aligned(std::span<const View> views, int inner);

// The segments of a call that are not empty, in calls that one launch can take: of one signature,
// and no more than its arguments hold. The calls of a Reduce all have its output.
std::vector<Call> group_segments(const Call& call);

// Of a call from group_segments() with several segments.
struct SegmentLayout {
  std::vector<std::vector<View>> segments;  // The inputs and then any outputs of each.
  std::vector<int64_t> first_blocks;
  int64_t elements = 0;
  int64_t rounds = 1;
  int64_t blocks = 0;
};
SegmentLayout segment_layout_of(const Call& call);

// The floats in which the blocks of a Reduce leave their shares of its results.
int64_t shares_of_reduction(const Call& call);

const Expr& expr_of(const Call& call);
int segments_of(const Call& call);
// The constants and keys of `expr`, as its kernel takes them. There is at least one.
std::vector<Index> literals_of(const Expr& expr);

}  // namespace weft::kernels::cuda
