#pragma once

// All that the kernels use of CUDA beyond its built-in variables and functions, and
// matrix_unit.cuh. The tests put a header of their own in this one's place, and so run the same
// kernel source on the host.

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
  extern __shared__ __align__(128) std::byte memory[];
  return memory;
}

// Plain accesses, to either kind of memory. They are named so that the tests can count the sectors
// and banks that they meet.
template <class T>
EINLOOM_DEVICE T read_memory(const T* address) {
  return *address;
}
template <class T>
EINLOOM_DEVICE void write_memory(T* address, T value) {
  *address = value;
}

/// Keeps whatever is computed from `value` inside its loop. The compiler would lift out addresses
/// by the dozen, and spill them.
EINLOOM_DEVICE int unhoisted(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// Begins a copy from global to shared memory, or if not `wanted` a fill with zeros, for which
/// `from` need not be valid. Narrow copies go through L1, where their neighbours find the rest of a
/// sector.
template <int Bytes>
EINLOOM_DEVICE void begin_copy(void* to, const void* from, bool wanted) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(to));
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address),
                 "l"(__cvta_generic_to_global(from)), "r"(wanted ? Bytes : 0));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(address),
                 "l"(__cvta_generic_to_global(from)), "n"(Bytes), "r"(wanted ? Bytes : 0));
  }
}

/// Closes a batch of this thread's copies.
EINLOOM_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until at most `Pending` of this thread's batches, the latest, are unfinished.
template <int Pending>
EINLOOM_DEVICE void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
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
