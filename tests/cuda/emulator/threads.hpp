#pragma once

// Runs a kernel's grid on the host, one block at a time, with a fiber for each thread.
//
// The schedule is as unkind as CUDA allows, so that a missing barrier gives a wrong answer. A
// thread runs on until it must wait, and a warp until all of it is at a barrier. Blocks go last to
// first, with their threads in alternate directions. Shared memory begins as NaN. An asynchronous
// copy spoils its destination at once, and fills it only when it is awaited.

#include <cstddef>
#include <source_location>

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

/// Where the lanes of a warp leave values for each other, to be read after their next `meet_warp`.
void* warp_table(std::size_t bytes);
template <class T>
T& warp_table() {
  return *static_cast<T*>(warp_table(sizeof(T)));
}
void meet_warp();

/// Aborts unless these bytes are in shared memory, and aligned to their number.
void require_shared(const void* address, std::size_t bytes);
/// Tells the tally, if one is being taken.
void note_access(const void* address, std::size_t bytes, bool reads,
                 const std::source_location& where);

void begin_copy(void* to, const void* from, std::size_t bytes, bool wanted,
                const std::source_location& where);
void commit_copies();
void await_copies(int pending);

}  // namespace einloom::emulator
