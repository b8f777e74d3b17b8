// A seeded shuffle of any size that needs no table, so any node finds any step's examples at once.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/random.h"

namespace weft {

// A Feistel network permutes the next power of four, and is applied again to what lands past
// `size`.
class Permutation {
 public:
  Permutation(uint64_t key, int64_t size)
      : key_(key),
        size_(size),
        half_bits_(std::max(3, static_cast<int>(std::bit_width(size_ - 1) + 1) / 2)) {}

  int64_t operator()(int64_t index) const {
    const uint64_t mask = (uint64_t{1} << half_bits_) - 1;
    uint64_t value = index;
    do {
      for (uint64_t round = 0; round < kRounds; ++round) {
        const uint64_t low = value & mask;
        const uint64_t noise = kernels::random_bits(key_, round << 32 | low);
        value = low << half_bits_ | (((value >> half_bits_) + noise) & mask);
      }
    } while (value >= size_);
    return static_cast<int64_t>(value);
  }

 private:
  static constexpr uint64_t kRounds = 6;
  uint64_t key_;
  uint64_t size_;
  int half_bits_;
};

// Each use of the seed has its own stream of random numbers.
enum class SeedUse : uint8_t { shuffle = 1, hold_out, masks, mixture, augment };

inline uint64_t key_for(uint64_t seed, SeedUse use, int64_t epoch = 0) {
  constexpr uint64_t kData = uint64_t{0xDA7A} << 48;
  return kernels::random_bits(kernels::random_bits(seed, kData | static_cast<uint64_t>(use)),
                              epoch);
}

}  // namespace weft
