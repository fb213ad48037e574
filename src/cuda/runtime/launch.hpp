#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/kernels/kernels.hpp"
#include "cuda/runtime/chip.hpp"

namespace einloom::detail::cuda {

/// A kernel and its one-dimensional grid.
struct Grid {
  Kernel kernel = nullptr;
  std::int64_t blocks = 0;
  int threads = block_threads;
  std::size_t shared_bytes = 0;
};

/// Loads a kernel and lets it have all of shared memory. CUDA would otherwise load it at its first
/// launch, which can wait for the whole device.
void prepare_kernel(const Chip& chip, Kernel kernel);

/// Queues a prepared kernel, with a copy of its parameters.
void launch_kernel(int index, const Grid& grid, const void* parameters, void* stream);

}  // namespace einloom::detail::cuda
