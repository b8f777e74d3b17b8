// Runs a kernel's threads on the host, a block at a time. If a block's first thread comes to a
// barrier or a shuffle, each of its threads gets a fiber; otherwise they are plain calls. Generated
// kernels include this file, so it includes nothing.
#pragma once

namespace weft::emulator {

struct Triple {
  unsigned x, y, z;
};

// The built-in variables of the thread that is running.
struct Place {
  Triple thread, block, block_size, grid_size;
  void* dynamic_shared;
};
extern Place place;

struct Kernel {
  void (*call)(const void* function, const void* arguments);  // Runs one thread.
  const void* function;
  unsigned long argument_bytes;
};

// Blocks and warps run first to last, or last to first: no kernel may count on their order.
void run_grid(const Kernel& kernel, const void* arguments, Triple grid, unsigned threads,
              unsigned long shared_bytes, bool backwards);

void meet_block();

// Every lane offers something and gets the offers of all 32, which last until its next meeting.
struct Offer {
  unsigned words[6];
};
const Offer* meet_warp(unsigned lanes, const Offer& offer);

// The target holds NaN until finish_copies(). A null source gives zeros.
void start_copy(void* to, const void* from, int bytes);
void finish_copies();

void load_matrices(const void* row, bool columns, unsigned (&pairs)[4]);
void multiply_add(const unsigned (&a)[4], unsigned b0, unsigned b1, float (&c)[4]);

inline unsigned round_to_bf16(float x) {
  const auto bits = __builtin_bit_cast(unsigned, x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

}  // namespace weft::emulator
