// The counter-based random generator, Threefry-2x32-20 (Salmon and others, 2011). A number depends
// on a key and a counter alone, so any rank makes any slice. Host and device code share this file.
#pragma once

#ifdef __CUDACC__
#define WEFT_HOST_DEVICE __host__ __device__
#else
#define WEFT_HOST_DEVICE
#endif

namespace weft::kernels {

// Encrypts (x0, x1) in place. `Word` is a 32-bit unsigned integer or a vector of them.
template <class Word>
WEFT_HOST_DEVICE inline void threefry(unsigned key0, unsigned key1, Word& x0, Word& x1) {
  const unsigned key2 = key0 ^ key1 ^ 0x1BD11BDAU;
  const auto mix = [&](int bits) {
    x0 += x1;
    x1 = ((x1 << bits) | (x1 >> (32 - bits))) ^ x0;
  };
  const auto rounds = [&](int a, int b, int c, int d, unsigned add0, unsigned add1) {
    mix(a), mix(b), mix(c), mix(d);
    x0 += add0;
    x1 += add1;
  };
  x0 += key0;
  x1 += key1;
  rounds(13, 15, 26, 6, key1, key2 + 1);
  rounds(17, 29, 16, 24, key2, key0 + 2);
  rounds(13, 15, 26, 6, key0, key1 + 3);
  rounds(17, 29, 16, 24, key1, key2 + 4);
  rounds(13, 15, 26, 6, key2, key0 + 5);
}

// 64 random bits. They also serve as a new key: a step's key is random_bits(key, step).
WEFT_HOST_DEVICE inline unsigned long long random_bits(unsigned long long key,
                                                       unsigned long long counter) {
  auto x0 = static_cast<unsigned>(counter);
  auto x1 = static_cast<unsigned>(counter >> 32);
  threefry(static_cast<unsigned>(key), static_cast<unsigned>(key >> 32), x0, x1);
  return static_cast<unsigned long long>(x1) << 32 | x0;
}

// A multiple of 2^-24 in [0, 1).
WEFT_HOST_DEVICE inline float random_uniform(unsigned long long key, unsigned long long counter) {
  return static_cast<float>(static_cast<unsigned>(random_bits(key, counter)) >> 8) * 0x1p-24F;
}

}  // namespace weft::kernels
