// Counter-based random generators (Salmon and others, 2011). A number depends on a key and a
// counter alone, so any rank makes any slice. Host and device code share this file.
//
// Threefry-2x32-20 makes first weights, the order of examples and random tensors, one number from
// each run. Philox-4x32-10 makes dropout's masks, where one run serves eight elements.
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

// Encrypts x in place. multiply(word, factor, high) returns the low half of their 64-bit product
// and sets `high` to the other.
template <class Word, class Multiply>
WEFT_HOST_DEVICE inline void philox(unsigned long long key, Word (&x)[4], Multiply multiply) {
  auto key0 = static_cast<unsigned>(key);
  auto key1 = static_cast<unsigned>(key >> 32);
  const auto round = [&] {
    Word high0, high2;
    const Word low0 = multiply(x[0], 0xD2511F53U, high0), low2 = multiply(x[2], 0xCD9E8D57U, high2);
    x[0] = high2 ^ x[1] ^ key0;
    x[1] = low2;
    x[2] = high0 ^ x[3] ^ key1;
    x[3] = low0;
    key0 += 0x9E3779B9U;
    key1 += 0xBB67AE85U;
  };
  round(), round(), round(), round(), round();
  round(), round(), round(), round(), round();
}

constexpr int kCoarseGroup = 8;

// Sixteen random bits for each of the counters from kCoarseGroup * group on.
struct CoarseDraws {
  unsigned words[4];

  WEFT_HOST_DEVICE unsigned bits(int i) const {
    const unsigned word = i < 4 ? (i < 2 ? words[0] : words[1]) : i < 6 ? words[2] : words[3];
    return i % 2 == 0 ? word & 0xffffU : word >> 16;
  }
};

WEFT_HOST_DEVICE inline CoarseDraws coarse_draws(unsigned long long key, unsigned step,
                                                 unsigned long long group) {
  CoarseDraws draws{{static_cast<unsigned>(group), static_cast<unsigned>(group >> 32), step, 0}};
  philox(key, draws.words, [](unsigned word, unsigned factor, unsigned& high) {
    const unsigned long long product = static_cast<unsigned long long>(word) * factor;
    high = static_cast<unsigned>(product >> 32);
    return static_cast<unsigned>(product);
  });
  return draws;
}

// A multiple of 2^-16 in [0, 1).
WEFT_HOST_DEVICE inline float random_coarse(unsigned long long key, unsigned step,
                                            unsigned long long counter) {
  const CoarseDraws draws = coarse_draws(key, step, counter / kCoarseGroup);
  return static_cast<float>(draws.bits(static_cast<int>(counter % kCoarseGroup))) * 0x1p-16F;
}

}  // namespace weft::kernels
