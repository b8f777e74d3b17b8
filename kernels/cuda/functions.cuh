// The functions of kernels/expr.h and the reductions of kernels/call.h, for generated kernels.
// These are compiled without contraction to FMA, so a result does not depend on the code around it.
#pragma once

#include "kernels/cuda/pack.cuh"

namespace weft::kernels::cuda {

constexpr float kLog2E = 1.4426950408889634F;

namespace fn {

__device__ __forceinline__ float neg(float x) { return -x; }
__device__ __forceinline__ float abs(float x) { return fabsf(x); }
__device__ __forceinline__ float exp(float x) { return expf(x); }
__device__ __forceinline__ float log(float x) { return logf(x); }
__device__ __forceinline__ float sqrt(float x) { return sqrtf(x); }
__device__ __forceinline__ float tanh(float x) { return tanhf(x); }
__device__ __forceinline__ float erf(float x) { return erff(x); }
__device__ __forceinline__ float sigmoid(float x) { return 1 / (1 + expf(-x)); }
__device__ __forceinline__ float sin(float x) { return sinf(x); }
__device__ __forceinline__ float cos(float x) { return cosf(x); }
__device__ __forceinline__ float floor(float x) { return floorf(x); }
__device__ __forceinline__ float relu(float x) { return x < 0 ? 0 : x; }

// (1 + tanh(u)) / 2 is sigmoid(2 u), which is cheap enough to hide behind the memory traffic.
constexpr float kGeluLinear = 1.5957691216057308F;
constexpr float kGeluCubic = 0.044715F * kGeluLinear;
__device__ __forceinline__ float gelu_gate(float x) {
  return __fdividef(1, 1 + fast_exp2(x * fmaf(-kGeluCubic * kLog2E, x * x, -kGeluLinear * kLog2E)));
}
__device__ __forceinline__ float gelu_tanh(float x) { return x * gelu_gate(x); }
__device__ __forceinline__ float gelu_tanh_slope(float x) {
  const float gate = gelu_gate(x);
  const float spread = gate * (1 - gate);
  return spread == 0 ? gate : fmaf(x * spread, fmaf(3 * kGeluCubic, x * x, kGeluLinear), gate);
}

__device__ __forceinline__ float add(float x, float y) { return x + y; }
__device__ __forceinline__ float sub(float x, float y) { return x - y; }
__device__ __forceinline__ float mul(float x, float y) { return x * y; }
__device__ __forceinline__ float div(float x, float y) { return x / y; }
__device__ __forceinline__ float max(float x, float y) { return x > y || x != x ? x : y; }
__device__ __forceinline__ float min(float x, float y) { return x < y || x != x ? x : y; }
__device__ __forceinline__ float pow(float x, float y) {
  return x != x || y != y ? x + y : powf(x, y);
}
__device__ __forceinline__ float less(float x, float y) { return x < y ? 1 : 0; }
__device__ __forceinline__ float less_equal(float x, float y) { return x <= y ? 1 : 0; }
__device__ __forceinline__ float equal(float x, float y) { return x == y ? 1 : 0; }
__device__ __forceinline__ float select(float test, float x, float y) { return test != 0 ? x : y; }

}  // namespace fn

// A reduction takes elements a few at a time. Its results are elements of the same reduction, which
// is how threads and blocks combine theirs.
struct Sum {
  float total = 0;
  static __device__ __forceinline__ float nothing() { return 0; }
  __device__ __forceinline__ void add(const float (&x)[1]) { total += x[0]; }
  __device__ __forceinline__ void add(const Pack& x) {
    total += ((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + (x[6] + x[7]));
  }
  __device__ __forceinline__ float result() const { return total; }
};

template <bool kGreatest>
struct Extreme {
  float best = nothing();
  static __device__ __forceinline__ float nothing() { return kGreatest ? -infinity() : infinity(); }
  template <int kCount>
  __device__ __forceinline__ void add(const float (&x)[kCount]) {
#pragma unroll
    for (int j = 0; j < kCount; ++j) best = kGreatest ? fn::max(best, x[j]) : fn::min(best, x[j]);
  }
  __device__ __forceinline__ float result() const { return best; }
};

// The shift stays finite, so that infinite elements give infinite results and not NaN.
struct LogSumExp {
  static constexpr float kLargest = 0x1.fffffep127F;
  float shift = -kLargest;
  float total = 0;
  static __device__ __forceinline__ float nothing() { return -infinity(); }
  template <int kCount>
  __device__ __forceinline__ void add(const float (&x)[kCount]) {
    float next = shift;
#pragma unroll
    for (int j = 0; j < kCount; ++j) next = fmaxf(next, x[j]);
    next = fminf(next, kLargest);
    total *= expf(shift - next);
    shift = next;
#pragma unroll
    for (int j = 0; j < kCount; ++j) total += expf(x[j] - shift);
  }
  __device__ __forceinline__ float result() const { return shift + logf(total); }
};

}  // namespace weft::kernels::cuda
