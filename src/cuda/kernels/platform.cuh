#pragma once

// All that the kernels use of CUDA beyond threadIdx, blockIdx, __syncthreads, __shfl_xor_sync and
// the mathematical functions. The tests put a header of their own in this one's place, and so run
// the same kernel source on the host.

#include <cstddef>
#include <cstdint>

#define EINLOOM_DEVICE __device__ __forceinline__
/// For what is large and would otherwise be copied into every unrolled loop.
#define EINLOOM_OUTLINED static __device__ __noinline__
#define EINLOOM_KERNEL(threads, blocks) __global__ __launch_bounds__(threads, blocks) void
/// Parameters stay in constant memory, although they are indexed at run time.
#define EINLOOM_PARAMETERS(Type) const __grid_constant__ Type

namespace einloom::detail::cuda {

template <class Parameters>
const void* entry_point(void (*kernel)(Parameters)) {
  return reinterpret_cast<const void*>(kernel);
}

EINLOOM_DEVICE std::byte* shared_memory() {
  extern __shared__ __align__(16) std::byte memory[];
  return memory;
}

/// Begins a copy from global to shared memory, or if not `wanted` a fill with zeros.
template <int Bytes>
EINLOOM_DEVICE void begin_copy(void* to, const void* from, bool wanted) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(to));
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(address),
               "l"(__cvta_generic_to_global(from)), "n"(Bytes), "r"(wanted ? Bytes : 0));
}

/// Closes a batch of this thread's copies.
EINLOOM_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until at most `Pending` of this thread's batches, the latest, are unfinished.
template <int Pending>
EINLOOM_DEVICE void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

/// A warp adds a 16x4 by 4x8 product to its sums. With g = lane / 4 and t = lane % 4, a lane holds
/// `a` at rows g and g + 8 of column t, `b` at row t of column g, and the sums at those two rows of
/// columns 2t and 2t + 1.
EINLOOM_DEVICE void multiply_matrices(double (&sum)[2][2], const double (&a)[2], double b) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
      "{%0,%1,%2,%3};"
      : "+d"(sum[0][0]), "+d"(sum[0][1]), "+d"(sum[1][0]), "+d"(sum[1][1])
      : "d"(a[0]), "d"(a[1]), "d"(b));
#else
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
                 : "+d"(sum[half][0]), "+d"(sum[half][1])
                 : "d"(a[half]), "d"(b));
  }
#endif
}

EINLOOM_DEVICE float from_f16(std::uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

EINLOOM_DEVICE std::uint16_t to_f16(float value) {
  std::uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

EINLOOM_DEVICE std::uint16_t to_bf16(float value) {
  std::uint16_t bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

}  // namespace einloom::detail::cuda
