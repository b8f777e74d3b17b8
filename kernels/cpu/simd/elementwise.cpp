// The functions and reductions of formulas, over runs of floats.
#include "kernels/cpu/simd/math.h"
#include "kernels/random.h"

namespace weft::kernels::cpu::WEFT_ISA {
namespace {

template <Fn fn>
WEFT_INLINE Floats compute(Floats a, Floats b, Floats c) {
  const Floats one = splat(1), zero{};
  if constexpr (fn == Fn::neg) return -a;
  if constexpr (fn == Fn::abs) return abs(a);
  if constexpr (fn == Fn::exp) return exp(a);
  if constexpr (fn == Fn::log) return log(a);
  if constexpr (fn == Fn::sqrt) return sqrt(a);
  if constexpr (fn == Fn::tanh) return tanh(a);
  if constexpr (fn == Fn::erf) return erf(a);
  if constexpr (fn == Fn::sigmoid) return sigmoid(a);
  if constexpr (fn == Fn::floor) return floor(a);
  if constexpr (fn == Fn::relu) return at_least(a, zero);
  if constexpr (fn == Fn::gelu_tanh) return gelu_tanh(a);
  if constexpr (fn == Fn::gelu_tanh_slope) return gelu_tanh_slope(a);
  if constexpr (fn == Fn::add) return a + b;
  if constexpr (fn == Fn::sub) return a - b;
  if constexpr (fn == Fn::mul) return a * b;
  if constexpr (fn == Fn::div) return a / b;
  if constexpr (fn == Fn::max) return max(a, b);
  if constexpr (fn == Fn::min) return min(a, b);
  if constexpr (fn == Fn::less) return a < b ? one : zero;
  if constexpr (fn == Fn::less_equal) return a <= b ? one : zero;
  if constexpr (fn == Fn::equal) return a == b ? one : zero;
  if constexpr (fn == Fn::select) return a != 0 ? b : c;
}

template <Fn fn>
void apply(float* to, const Operand* args, int64_t n, const float* const* fetch, int64_t runs) {
  constexpr int kArity = arity(fn);
  const Operand x = args[0], y = args[kArity > 1 ? 1 : 0], z = args[kArity - 1];
  int64_t i = 0;
  if constexpr (fn == Fn::sin || fn == Fn::cos || fn == Fn::pow) {
    // Too rare in a training step to pay for vector forms.
    for (; i < n; ++i) {
      const float a = x.data[i & x.mask];
      to[i] = fn == Fn::sin   ? __builtin_sinf(a)
              : fn == Fn::cos ? __builtin_cosf(a)
                              : __builtin_powf(a, y.data[i & y.mask]);
    }
  } else {
    for (; i + 4 * kLanes <= n; i += 4 * kLanes) {
      const float *a = x.data + (i & x.mask), *b = y.data + (i & y.mask);
      const float* c = z.data + (i & z.mask);
      for (int64_t run = 0; run < runs; ++run) {
        WEFT_UNROLL for (int64_t j = 0; j < 4 * kLanes; j += kLine)
            __builtin_prefetch(fetch[run] + i + j, 0, 2);
      }
      WEFT_UNROLL for (int64_t j = 0; j < 4 * kLanes; j += kLanes) {
        store(to + i + j, compute<fn>(load(a + j), load(b + j), load(c + j)));
      }
    }
    for (; i < n; i += kLanes) {
      const int64_t count = lesser(n - i, kLanes);
      const auto of = [&](Operand arg) { return load(arg.data + (i & arg.mask), count); };
      store(to + i, compute<fn>(of(x), of(y), of(z)), count);
    }
  }
}

template <int fn = static_cast<int>(Fn::neg)>
void add_functions(Loops& loops) {
  loops.apply[fn] = apply<static_cast<Fn>(fn)>;
  if constexpr (fn < static_cast<int>(Fn::select)) add_functions<fn + 1>(loops);
}

float sum(const float* from, int64_t n) {
  Floats even{}, odd{};
  int64_t i = 0;
  for (; i + 2 * kLanes <= n; i += 2 * kLanes) {
    even += load(from + i);
    odd += load(from + i + kLanes);
  }
  for (; i < n; i += kLanes) even += load(from + i, lesser(n - i, kLanes));
  return sum_of(even + odd);
}

template <int sign>
float extreme(const float* from, int64_t n) {
  Floats most = splat(-kInfinity), nans{};
  each_vector(n, [&](int64_t i, int64_t count) {
    const Floats x = first_or(float{sign} * get(from + i, count), count, -kInfinity);
    most = at_least(most, x);
    nans = is_nan(x) ? x : nans;
  });
  float result = most[0];
  for (int lane = 1; lane < kLanes; ++lane) result = most[lane] > result ? most[lane] : result;
  return sign * result + sum_of(nans);
}

float log_sum_exp(const float* from, int64_t n) {
  const float most = extreme<1>(from, n);
  if (!__builtin_isfinite(most)) return most;
  Floats total{};
  each_vector(n, [&](int64_t i, int64_t count) {
    total += first_or(exp(get(from + i, count) - most), count, 0);
  });
  return most + __builtin_logf(sum_of(total));
}

float dot(const float* a, const float* b, int64_t n) {
  Floats total{};
  each_vector(n, [&](int64_t i, int64_t count) {
    total = fma(get(a + i, count), get(b + i, count), total);
  });
  return sum_of(total);
}

// Flattened, so that no copy of threefry() is left for the linker to share between sets.
[[gnu::flatten]] void uniform(float* to, int64_t n, uint64_t key, uint64_t counter,
                              uint64_t stride) {
  Words low_steps{}, high_steps{};
  for (int lane = 0; lane < kLanes; ++lane) {
    low_steps[lane] = lane * stride;
    high_steps[lane] = lane * stride >> 32;
  }
  for (int64_t i = 0; i < n; i += kLanes, counter += kLanes * stride) {
    Words low = low_steps + static_cast<uint32_t>(counter);
    const auto minus_carry = reinterpret_cast<Words>(low < low_steps);
    Words high = high_steps + static_cast<uint32_t>(counter >> 32) - minus_carry;
    threefry(key, key >> 32, low, high);
    store(to + i, to_floats(reinterpret_cast<Ints>(low >> 8)) * 0x1p-24F, lesser(n - i, kLanes));
  }
}

// The softmax is stored as soon as it is known but for a factor, so each logit costs one exp.
float scaled_softmax(float* logits, int64_t n, float weight) {
  const float most = extreme<1>(logits, n);
  Floats totals{};
  each_vector(n, [&](int64_t i, int64_t count) {
    const Floats power = exp(get(logits + i, count) - most);
    totals += first_or(power, count, 0);
    put(logits + i, power, count);
  });
  const float total = sum_of(totals), factor = weight / total;
  each_vector(n, [&](int64_t i, int64_t count) {
    put(logits + i, get(logits + i, count) * factor, count);
  });
  return __builtin_isfinite(most) ? most + __builtin_logf(total) : most;
}

// Each lane draws for one group of counters. Flattened like uniform().
[[gnu::flatten]] void coarse_uniform(float* to, int64_t n, uint64_t key, uint32_t step,
                                     uint64_t counter) {
  using Pairs = uint64_t __attribute__((vector_size(4 * kLanes)));
  using Halves [[gnu::vector_size(2 * kLanes), gnu::aligned(2), gnu::may_alias]] = uint16_t;
  static_assert(alignof(Halves) == 2);
  const auto multiply = [](Words words, uint32_t factor, Words& high) {
    constexpr uint64_t kLow = 0xffffffff;
    const auto pairs = reinterpret_cast<Pairs>(words);
    const Pairs even = (pairs & kLow) * factor, odd = (pairs >> 32) * factor;
    high = reinterpret_cast<Words>(even >> 32 | (odd & ~kLow));
    return reinterpret_cast<Words>((even & kLow) | odd << 32);
  };
  const auto lanes = reinterpret_cast<Words>(lane_numbers());
  for (const float* end = to + n; to < end;) {
    const uint64_t group = counter / kCoarseGroup;
    const Words low = lanes + static_cast<uint32_t>(group);
    const auto minus_carry = reinterpret_cast<Words>(low < lanes);
    Words x[4] = {low, static_cast<uint32_t>(group >> 32) - minus_carry, Words{} + step, Words{}};
    philox(key, x, multiply);
    uint32_t in_order[kLanes + kLanes / 4][4] = {};  // With room for the last vector's overhang.
    for (int lane = 0; lane < kLanes; ++lane) {
      WEFT_UNROLL for (int word = 0; word < 4; ++word) in_order[lane][word] = x[word][lane];
    }
    const auto skipped = static_cast<int64_t>(counter % kCoarseGroup);
    const int64_t count = lesser(kLanes * kCoarseGroup - skipped, end - to);
    each_vector(count, [&](int64_t i, int64_t left) {
      const char* at = reinterpret_cast<const char*>(in_order) + 2 * (skipped + i);
      const Ints bits = __builtin_convertvector(*reinterpret_cast<const Halves*>(at), Ints);
      put(to + i, to_floats(bits) * 0x1p-16F, left);
    });
    to += count;
    counter += count;
  }
}

}  // namespace

void add_elementwise(Loops& loops) {
  add_functions(loops);
  loops.fold[static_cast<int>(Reduction::sum)] = sum;
  loops.fold[static_cast<int>(Reduction::max)] = extreme<1>;
  loops.fold[static_cast<int>(Reduction::min)] = extreme<-1>;
  loops.fold[static_cast<int>(Reduction::log_sum_exp)] = log_sum_exp;
  loops.dot = dot;
  loops.uniform = uniform;
  loops.coarse_uniform = coarse_uniform;
  loops.scaled_softmax = scaled_softmax;
}

Loops make_loops() {
  Loops loops{kLanes == 16 ? "AVX-512" : kLanes == 8 ? "AVX2" : "portable", kLanes, kLanes == 4};
  add_elementwise(loops);
  add_moves(loops);
  add_tiles(loops);
  add_matrix_vector(loops);
  add_sparse_tiles(loops);
  add_layers(loops);
  add_transforms(loops);
  add_attention(loops);
  return loops;
}

}  // namespace weft::kernels::cpu::WEFT_ISA
