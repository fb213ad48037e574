#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/kernels/kernels.hpp"

namespace einloom::detail::cuda {

/// A kernel and its one-dimensional grid.
struct Grid {
  Kernel kernel = nullptr;
  std::int64_t blocks = 0;
  int threads = block_threads;
  std::size_t shared_bytes = 0;
};

/// Loads a kernel, once for each device, and lets it have all of shared memory. A launch does this
/// too, but it can wait for the whole device, so a plan does it beforehand.
void prepare_kernel(int index, Kernel kernel);

/// Queues a kernel, with a copy of its parameters.
void launch_kernel(int index, const Grid& grid, const void* parameters, void* stream);

}  // namespace einloom::detail::cuda
