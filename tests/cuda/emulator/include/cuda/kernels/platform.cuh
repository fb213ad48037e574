#pragma once

// Takes the place of src/cuda/kernels/platform.cuh, so that the kernels compile as C++.

#include <math.h>  // for the overloads outside std, which CUDA has too

#include <cstddef>
#include <cstdint>

#include <einloom/small_float.hpp>

#include "cuda/emulator/threads.hpp"

#define EINLOOM_DEVICE inline
#define EINLOOM_OUTLINED [[gnu::noinline]] inline
#define EINLOOM_KERNEL(threads, blocks) void
#define EINLOOM_PARAMETERS(Type) const Type&

namespace einloom::detail::cuda {

using emulator::blockIdx;
using emulator::shared_memory;
using emulator::threadIdx;

template <class Parameters>
const void* entry_point(void (*kernel)(const Parameters&)) {
  using emulator::Kernel;
  return emulator::register_kernel({reinterpret_cast<Kernel::Address>(kernel), sizeof(Parameters),
                                    [](Kernel::Address address, const void* parameters) {
                                      reinterpret_cast<void (*)(const Parameters&)>(address)(
                                          *static_cast<const Parameters*>(parameters));
                                    }});
}

inline void __syncthreads() { emulator::meet_block(); }

template <class T>
T __shfl_xor_sync(unsigned /*mask*/, T value, int distance) {
  return emulator::meet_warp(value)[threadIdx.x % 32 ^ distance];
}

template <int Bytes>
void begin_copy(void* to, const void* from, bool wanted) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16);
  emulator::begin_copy(to, from, Bytes, wanted);
}

inline void commit_copies() { emulator::commit_copies(); }

template <int Pending>
void await_copies() {
  emulator::await_copies(Pending);
}

/// mma.m16n8k4 for f64, with the fragments that the PTX manual gives.
inline void multiply_matrices(double (&sum)[2][2], const double (&a)[2], double b) {
  struct Fragments {
    double a[2];
    double b;
  };
  const Fragments* lanes = emulator::meet_warp(Fragments{{a[0], a[1]}, b});
  const unsigned group = threadIdx.x % 32 / 4;
  for (int half = 0; half < 2; ++half) {
    for (int j = 0; j < 2; ++j) {
      const unsigned column = threadIdx.x % 4 * 2 + j;
      for (int k = 0; k < 4; ++k) {
        sum[half][j] = fma(lanes[4 * group + k].a[half], lanes[4 * column + k].b, sum[half][j]);
      }
    }
  }
}

inline float from_f16(std::uint16_t bits) { return float16::from_bits(bits); }
inline std::uint16_t to_f16(float value) { return float16(value).bits(); }
inline std::uint16_t to_bf16(float value) { return bfloat16(value).bits(); }

}  // namespace einloom::detail::cuda
