#pragma once

// The tensor cores' instructions. The tests put a header of their own in this one's place.
//
// A warp adds the product of a 16 x K and a K x 8 matrix to its sums. K is 8 registers, each of one
// number or two halves. With g = lane / 4 and t = lane % 4, a lane holds
//
//     a[n]    row g + 8 (n % 2),    register t + 4 (n / 2) of K
//     b[n]    column g,             register t + 4 n of K
//     sum[n]  row g + 8 (n / 2),    column 2 t + n % 2

#include <cstdint>
#include <cstring>

#include "cuda/kernels/platform.cuh"

namespace einloom::detail::cuda {

/// Loads four matrices of 8 rows of 16 bytes from shared memory. Lane 8 n + g gives the address of
/// row g of matrix n, and lane (g, t) gets that row's register t, after any transposition of
/// halves.
template <bool Transposes, class Register>
EINLOOM_DEVICE void load_matrices(Register (&registers)[4], const void* row) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(row));
  std::uint32_t r[4];
  if constexpr (Transposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(address));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(address));
  }
  memcpy(registers, r, sizeof r);
}

#define EINLOOM_MMA(shape, type)                                            \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type      \
               ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
               : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])     \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

template <bool IsBf16>
EINLOOM_DEVICE void multiply_halves(float (&sum)[4], const std::uint32_t (&a)[4],
                                    const std::uint32_t (&b)[2]) {
  if constexpr (IsBf16) {
    EINLOOM_MMA("m16n8k16", "bf16");
  } else {
    EINLOOM_MMA("m16n8k16", "f16");
  }
}

EINLOOM_DEVICE void multiply_tf32(float (&sum)[4], const std::uint32_t (&a)[4],
                                  const std::uint32_t (&b)[2]) {
  EINLOOM_MMA("m16n8k8", "tf32");
}

#undef EINLOOM_MMA

EINLOOM_DEVICE void multiply_doubles(double (&sum)[4], const double (&a)[4], const double (&b)[2]) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+d"(sum[0]), "+d"(sum[1]), "+d"(sum[2]), "+d"(sum[3])
      : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
#else
#pragma unroll
  for (int n = 0; n < 4; ++n) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
                 : "+d"(sum[n % 2 * 2]), "+d"(sum[n % 2 * 2 + 1])
                 : "d"(a[n]), "d"(b[n / 2]));
  }
#endif
}

/// The bits of a float that TF32 has.
inline constexpr std::uint32_t tf32_bits = 0xFFFFE000;

}  // namespace einloom::detail::cuda
