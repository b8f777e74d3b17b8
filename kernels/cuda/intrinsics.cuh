// All of the back end's inline PTX. The emulator defines the same functions for the host, and
// nothing else in the kernels differs between the two.
#pragma once

#ifdef __CUDACC__
namespace weft::kernels::cuda {

// The block's shared memory whose size the launch gave.
__device__ __forceinline__ void* dynamic_shared() {
  extern __shared__ __align__(16) char memory[];
  return memory;
}

// Two bf16 in one word, each rounded to nearest even.
__device__ __forceinline__ unsigned round_pair(float low, float high) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// Within 2 ulp, and zero where the result would be subnormal.
__device__ __forceinline__ float fast_exp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// Starts to copy 4 or 16 aligned bytes from global to shared memory, or zeros unless `real`.
template <int kBytes>
__device__ __forceinline__ void start_copy(void* to, const void* from, bool real) {
  const unsigned target = shared_address(to);
  const auto source = __cvta_generic_to_global(from);
  const int bytes = real ? kBytes : 0;
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(target), "l"(source), "r"(bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;"
                 :
                 : "r"(target), "l"(source), "r"(bytes)
                 : "memory");
  }
}

// Waits for this thread's copies. Other threads see them after the next barrier.
__device__ __forceinline__ void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// A warp loads four 8 x 8 matrices of bf16 from shared memory. Lane 8 i + r points to row r of
// matrix i. Lane 4 g + t gets elements 2 t and 2 t + 1 of each one's row g, or column g.
template <bool kColumns>
__device__ __forceinline__ void load_matrices(const void* row, unsigned (&pairs)[4]) {
  if constexpr (kColumns) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
}

// A warp adds a[16, 16] b[16, 8] to c[16, 8] on the tensor cores. Lane 4 g + t holds the pairs that
// start at a(g, 2t), a(g + 8, 2t), a(g, 2t + 8), a(g + 8, 2t + 8); at b(2t, g), b(2t + 8, g),
// which run down a column; and at c(g, 2t), c(g + 8, 2t).
__device__ __forceinline__ void multiply_add(const unsigned (&a)[4], unsigned b0, unsigned b1,
                                             float (&c)[4]) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

}  // namespace weft::kernels::cuda
#endif
