#pragma once

// Takes the place of src/cuda/kernels/platform.cuh, so that the kernels compile as C++.

#include <math.h>  // for the overloads outside std, which CUDA has too

#include <bit>
#include <cstddef>
#include <cstdint>
#include <source_location>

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
  auto& values = emulator::warp_table<T[32]>();
  values[threadIdx.x % 32] = value;
  emulator::meet_warp();
  return values[threadIdx.x % 32 ^ distance];
}

inline std::uint32_t __float_as_uint(float value) { return std::bit_cast<std::uint32_t>(value); }
inline float __uint_as_float(std::uint32_t bits) { return std::bit_cast<float>(bits); }

using Site = std::source_location;

template <class T>
[[gnu::noinline]] T read_memory(const T* address, Site where = Site::current()) {
  emulator::note_access(address, sizeof(T), /*reads=*/true, where);
  return *address;
}
template <class T>
[[gnu::noinline]] void write_memory(T* address, T value, Site where = Site::current()) {
  emulator::note_access(address, sizeof(T), /*reads=*/false, where);
  *address = value;
}

inline int unhoisted(int value) { return value; }

template <int Bytes>
void begin_copy(void* to, const void* from, bool wanted, Site where = Site::current()) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16);
  emulator::begin_copy(to, from, Bytes, wanted, where);
}

inline void commit_copies() { emulator::commit_copies(); }

template <int Pending>
void await_copies() {
  emulator::await_copies(Pending);
}

inline float from_f16(std::uint16_t bits) { return float16::from_bits(bits); }
inline std::uint16_t to_f16(float value) { return float16(value).bits(); }
inline std::uint16_t to_bf16(float value) { return bfloat16(value).bits(); }

}  // namespace einloom::detail::cuda
