// What the compiler hands to a device: one rank's kernels and collectives, in order, over buffers
// at fixed addresses. Running it decides nothing and allocates nothing.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "kernels/call.h"
#include "layouts/collective_kind.h"
#include "runtime/graph/phase.h"

namespace weft {

enum class Region : uint8_t {
  state,   // Parameters and the like. It outlives a run, and all of a device's programs share it.
  arena,   // Intermediate results. Shared too, since programs run one after the other.
  input,   // Filled by the host before each run.
  output,  // Read by the host after each run.
};

constexpr int64_t kBufferAlignment = 256;

struct Buffer {
  Region region = Region::arena;
  int64_t bytes = 0;
  int64_t offset = 0;  // In its region; a multiple of kBufferAlignment.
};

// The ranks that differ from this one along some mesh axes only.
struct Group {
  std::vector<std::string> axes;
  std::vector<int> ranks;  // Ascending.
  int index = 0;           // This rank's place in `ranks`.
};

// Elements [offset, offset + count) of a part's input or output, to or from another member.
struct PeerMessage {
  int member = 0;
  int64_t offset = 0;
  int64_t count = 0;
};

// One tensor's share of a collective. Its views are dense, of one dimension and one type, which is
// f32 if it reduces. With n members and a count c that is the same on each, and may be zero:
//   all_reduce      c -> c; the two are the same view, or do not overlap
//   all_gather      c -> n c
//   reduce_scatter  n c -> c
//   all_to_all      n c -> n c
//   exchange        as `sends` and `receives` say: no empty message, and one at most for each peer
// Padding holds arbitrary bits. All members of an all-reduce end with identical bits.
struct Part {
  kernels::View input;
  kernels::View output;
  std::vector<PeerMessage> sends;
  std::vector<PeerMessage> receives;
  std::string tensor;
  int64_t elements = 0;  // Of this rank's input, without padding.
};

// Starts after all earlier instructions, and may run beside later kernels until a Wait covers it.
// Every rank's program has the same collectives, with the same parts, in the same order.
struct Collective {
  CollectiveKind kind = CollectiveKind::all_reduce;
  kernels::Reduction reduction = kernels::Reduction::sum;  // Or max, or min.
  int group = 0;
  std::vector<Part> parts;  // Several make a bucket.
};

// Later kernels start once the program's first `collectives` collectives have ended. A program
// waits for all of them before it ends.
struct Wait {
  int collectives = 0;
};

struct Instruction {
  std::variant<kernels::Call, Collective, Wait> work;
  std::string origin;  // The op that caused it, after its scope: "fc1/einsum".
  Phase phase = Phase::forward;
  int pass = 0;  // Counts the forward and backward passes of the micro-batches.
};

struct Program {
  std::vector<Buffer> buffers;
  std::vector<Group> groups;  // Every rank lists the same axes in the same order.
  std::vector<Instruction> instructions;
  int64_t arena_bytes = 0;
  int64_t input_bytes = 0;
  int64_t output_bytes = 0;
  bool tf32 = false;  // Matrix products of f32 may round their operands to TF32.
};

}  // namespace weft
