// The arguments of the generated kernels, which host and device both read. Every field is eight
// bytes wide, so the host lays them out as a row of words. NVRTC compiles this file, and has no
// standard headers.
#pragma once

namespace weft::kernels::cuda {

using Index = long long;

constexpr int kBlockThreads = 256;
// A thread works on this many elements at a time, a pack: 16 bytes of bf16.
constexpr int kPack = 8;
constexpr int kNestRank = 10;

// Grids are sized for an H100 on every GPU, so that the order of a sum does not depend on the GPU.
constexpr int kMultiprocessors = 132;
constexpr int kBlocksToFill = 8 * kMultiprocessors;

// Nested loops, of which one, the inner loop, runs over packs. In an aligned nest a pack's elements
// are neighbours. In any other they lie `lanes` apart, so that neighbouring threads still read
// neighbouring elements.
struct Nest {
  Index length;  // Of the inner loop, in elements.
  Index aligned;
  Index lanes;  // A power of two; 1 if aligned.

  Index kept_count;  // The iterations of the loops that a reduction keeps,
  Index rest_count;  // and of those that it runs over.
  Index team;        // How many threads of a block share one result.
  Index splits;      // How many blocks do.
  Index extents[kNestRank];
};

// Followed by the address of each of its views.
struct SegmentHead {
  Index first_block;
  Index length;
  Index aligned;
};

struct SegmentsHead {
  Index count;
  Index rounds;  // How many packs a thread takes.
  Index shares;  // Where a reduction puts each block's sum,
  Index result;  // and the sum of those.
};

// How many segments fit one launch. A kernel's arguments may take 32,764 bytes.
constexpr int segment_capacity(int views, int literals) { return (4000 - literals) / (3 + views); }

// For the kernels that work on whole rows.
struct RowArguments {
  Index inputs[6];
  Index outputs[4];
  Index shares;
  Index rows;
  Index pitch;    // Of the first input, in elements.
  Index epsilon;  // A float's bits.
};

}  // namespace weft::kernels::cuda
