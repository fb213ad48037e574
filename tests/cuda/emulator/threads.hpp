#pragma once

// Runs a kernel's grid on the host, one block at a time, with a fiber for each thread.
//
// The schedule is as unkind as CUDA allows, so that a missing barrier gives a wrong answer. A
// thread runs on until it must wait, and a warp until all of it is at a barrier. Blocks go last to
// first, with their threads in alternate directions. Shared memory begins as NaN. An asynchronous
// copy spoils its destination at once, and fills it only when it is awaited.

#include <cstddef>

namespace einloom::emulator {

struct Kernel {
  using Address = void (*)();

  Address address;
  std::size_t parameter_bytes;
  void (*call)(Address, const void* parameters);
};

/// Gives what cudaLaunchKernel takes: the same pointer for the same kernel.
const Kernel* register_kernel(const Kernel& kernel);

/// Not thread-safe. Aborts if the threads of a block disagree about a barrier.
void run_grid(const Kernel& kernel, unsigned blocks, unsigned threads, std::size_t shared_bytes,
              const void* parameters);

// The rest is for kernels.

struct Index {
  unsigned x;
};
extern Index threadIdx;
extern Index blockIdx;

std::byte* shared_memory();
void meet_block();

/// Waits for the whole warp, and returns what each lane brought.
const void* meet_warp(const void* value, std::size_t bytes);

template <class T>
const T* meet_warp(const T& value) {
  return static_cast<const T*>(meet_warp(&value, sizeof(T)));
}

void begin_copy(void* to, const void* from, std::size_t bytes, bool wanted);
void commit_copies();
void await_copies(int pending);

}  // namespace einloom::emulator
