// The arguments of the generated kernels, which host and device both read. Every field is eight
// bytes wide, so the host lays them out as a row of words. NVRTC compiles this file, and has no
// standard headers.
#pragma once

namespace weft::kernels::cuda {

using Index = long long;

constexpr int kBlockThreads = 256;
// A thread works on this many elements at a time: 16 bytes of bf16.
constexpr int kPack = 8;
constexpr int kNestRank = 10;

// Loops, of which `inner` runs over packs. In an aligned nest a pack's elements are neighbours. In
// any other they lie `lanes` apart, so that neighbouring threads still read neighbouring elements.
struct Nest {
  Index rank;
  Index extents[kNestRank];
  Index inner;
  Index length;  // Of the inner loop, in elements.
  Index aligned;
  Index lanes;  // A power of two; 1 if aligned.

  Index kept;        // A reduction runs over the loops after these.
  Index kept_count;  // The product of their extents,
  Index rest_count;  // and of the others'.
  Index team;        // How many threads of a block share one result.
  Index split_step;  // The bytes from the results of one row of the grid to those of the next.
};

// In bytes. For a counter, `address` is its first value and the strides count in ones.
struct Operand {
  Index address;
  Index strides[kNestRank];
};

// Followed by the address of each of its views.
struct SegmentHead {
  Index first_block;
  Index length;
  Index aligned;
};

struct SegmentsHead {
  Index count;
  Index rounds;    // How many packs a thread takes.
  Index partials;  // Where a reduction puts each block's sum.
};

// How many segments fit one launch. A kernel's arguments may take 32,764 bytes.
constexpr int segment_capacity(int views, int literals) { return (4000 - literals) / (3 + views); }

}  // namespace weft::kernels::cuda
