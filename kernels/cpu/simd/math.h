// Elementary functions of vectors, good to a few units in the last place. Each hands a NaN on.
#pragma once

#include "kernels/cpu/simd/vector.h"

namespace weft::kernels::cpu::WEFT_ISA {

// c0 + c1 x + c2 x^2 + ...
template <class... Rest>
WEFT_INLINE Floats polynomial(Floats x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(c0);
  } else {
    return fma(polynomial(x, rest...), x, splat(c0));
  }
}

WEFT_INLINE Ints is_nan(Floats x) { return x != x; }  // NOLINT(misc-redundant-expression)
WEFT_INLINE Floats max(Floats a, Floats b) { return is_nan(b) ? b : at_least(a, b); }
WEFT_INLINE Floats min(Floats a, Floats b) { return is_nan(b) ? b : at_most(a, b); }
WEFT_INLINE Floats with_sign_of(Floats size, Floats x) {
  return from_bits(bits_of(size) | (bits_of(x) & INT32_MIN));
}

WEFT_INLINE Floats floor(Floats x) {
  const Floats whole = to_floats(__builtin_convertvector(x, Ints));
  return abs(x) < 0x1p23F ? (whole > x ? whole - 1 : whole) : x;
}

// ln 2 in two parts; the first has so few bits that its product with an exponent is exact.
constexpr float kLn2High = 0.693359375F;
constexpr float kLn2Low = -2.12194440e-4F;

// Splits e^x into 2^n (1 + the result).
WEFT_INLINE Floats split_exp(Floats x, Floats& n) {
  constexpr float kRounder = 0x1.8p23F;  // A sum with this has no bits left for a fraction.
  n = fma(x, splat(1.44269504F), splat(kRounder)) - kRounder;
  const Floats r = fma(n, splat(-kLn2Low), fma(n, splat(-kLn2High), x));
  return r * polynomial(r, 1, 1.F / 2, 1.F / 6, 1.F / 24, 1.F / 120, 1.F / 720, 1.F / 5040);
}

// x 2^n, for a whole n of at most 250 in size.
WEFT_INLINE Floats scale_by(Floats x, Floats n) {
#if WEFT_LANES == 16
  return _mm512_scalef_ps(x, n);
#else
  const Ints whole = __builtin_convertvector(n, Ints), half = whole >> 1;
  return x * from_bits((half + 127) << 23) * from_bits((whole - half + 127) << 23);
#endif
}

WEFT_INLINE Floats exp(Floats x) {
  Floats n;
  const Floats rest = split_exp(at_most(at_least(x, splat(-110)), splat(90)), n);
  return scale_by(rest + 1, n);
}

WEFT_INLINE Floats log(Floats x) {
  // x = m 2^n with m in [sqrt(1/2), sqrt(2)), and ln m = 2 atanh((m - 1) / (m + 1)).
  const Ints exponent = (bits_of(x) - bits_of(splat(0.70710678F))) >> 23;
  const Floats m = from_bits(bits_of(x) - (exponent << 23)), n = to_floats(exponent);
  const Floats s = (m - 1) / (m + 1);
  const Floats of_m = s * polynomial(s * s, 2, 2.F / 3, 2.F / 5, 2.F / 7, 2.F / 9);
  const Floats usual = fma(n, splat(kLn2High), fma(n, splat(kLn2Low), of_m));
  const Floats unusual = x == 0 ? splat(-kInfinity) : splat(__builtin_nanf(""));
  return x > 0 ? (x < kInfinity ? usual : x) : unusual;
}

WEFT_INLINE Floats tanh(Floats x) {
  Floats n;
  const Floats rest = split_exp(2 * at_most(abs(x), splat(10)), n), power = scale_by(splat(1), n);
  const Floats exp_less_one = fma(rest, power, power - 1);
  return with_sign_of(exp_less_one / (exp_less_one + 2), x);
}

// Taylor's series below 1, and formula 7.1.26 of Abramowitz and Stegun from there on.
WEFT_INLINE Floats erf(Floats x) {
  const Floats near = 1.12837917F * x *
                      polynomial(x * x, 1, -1.F / 3, 1.F / 10, -1.F / 42, 1.F / 216, -1.F / 1320,
                                 1.F / 9360, -1.F / 75600, 1.F / 685440, -1.F / 6894720);
  const Floats t = 1 / fma(abs(x), splat(0.3275911F), splat(1));
  const Floats tail =
      t * polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F);
  return abs(x) < 1 ? near : with_sign_of(1 - tail * exp(-x * x), x);
}

WEFT_INLINE Floats sigmoid(Floats x) { return 1 / (1 + exp(-x)); }

// GELU's (1 + tanh(u)) / 2 is sigmoid(2 u), and 2 u = kGeluLinear x + kGeluCubic x^3.
constexpr float kGeluLinear = 1.59576912F;
constexpr float kGeluCubic = 0.044715F * kGeluLinear;

WEFT_INLINE Floats gelu_odds(Floats x) {
  return exp(x * polynomial(x * x, -kGeluLinear, -kGeluCubic));
}

WEFT_INLINE Floats gelu_tanh(Floats x) { return x / (1 + gelu_odds(x)); }

WEFT_INLINE Floats gelu_tanh_slope(Floats x) {
  const Floats odds = gelu_odds(x), gate = 1 / (1 + odds);
  const Floats complement = odds < 1 ? odds * gate : 1 - gate;
  return fma(gate * complement * x, polynomial(x * x, kGeluLinear, 3 * kGeluCubic), gate);
}

}  // namespace weft::kernels::cpu::WEFT_ISA
