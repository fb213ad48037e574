#pragma once

// Takes the place of src/cuda/kernels/matrix_unit.cuh.

#include <cstring>

#include "cuda/emulator/tensor_cores.hpp"
#include "cuda/kernels/platform.cuh"

namespace einloom::detail::cuda {

template <bool Transposes, class Register>
void load_matrices(Register (&registers)[4], const void* row, Site where = Site::current()) {
  std::uint32_t words[4] = {};
  emulator::load_matrices(words, row, Transposes, where);
  std::memcpy(registers, words, sizeof words);
}

template <bool IsBf16>
[[gnu::noinline]] void multiply_halves(float (&sum)[4], const std::uint32_t (&a)[4],
                                       const std::uint32_t (&b)[2]) {
  using Half = std::conditional_t<IsBf16, bfloat16, float16>;
  float left[8];
  float right[4];
  for (int n = 0; n < 8; ++n) left[n] = Half::from_bits(a[n / 2] >> n % 2 * 16 & 0xFFFF);
  for (int n = 0; n < 4; ++n) right[n] = Half::from_bits(b[n / 2] >> n % 2 * 16 & 0xFFFF);
  emulator::multiply(sum, left, right, 2);
}

inline constexpr std::uint32_t tf32_bits = 0xFFFFE000;

[[gnu::noinline]] inline void multiply_tf32(float (&sum)[4], const std::uint32_t (&a)[4],
                                            const std::uint32_t (&b)[2]) {
  float left[4];
  float right[2];
  for (int n = 0; n < 4; ++n) left[n] = __uint_as_float(a[n] & tf32_bits);
  for (int n = 0; n < 2; ++n) right[n] = __uint_as_float(b[n] & tf32_bits);
  emulator::multiply(sum, left, right, 1);
}

inline void multiply_doubles(double (&sum)[4], const double (&a)[4], const double (&b)[2]) {
  emulator::multiply(sum, a, b);
}

}  // namespace einloom::detail::cuda
