#include "cuda/runtime/launch.hpp"

#include <mutex>
#include <set>
#include <utility>

#include "core/message.hpp"
#include "cuda/runtime/chip.hpp"
#include "cuda/runtime/status.hpp"

namespace einloom::detail::cuda {

void prepare_kernel(int index, Kernel kernel) {
  static std::mutex mutex;
  static auto& loaded = *new std::set<std::pair<int, Kernel>>;
  const auto is_loaded = [&] {
    const std::lock_guard lock(mutex);
    return loaded.contains({index, kernel});
  };
  if (is_loaded()) return;

  const OnDevice current(index);
  const OutsideCapture unrelated;
  EINLOOM_CUDA_CHECK(cudaFuncSetAttribute, kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                     static_cast<int>(describe_chip(index).shared_bytes_per_block));
  const std::lock_guard lock(mutex);
  loaded.emplace(index, kernel);
}

void launch_kernel(int index, const Grid& grid, const void* parameters, void* stream) {
  // Refused here and not when planning, so that a plan too large to run can still be inspected.
  if (grid.blocks > INT32_MAX) {
    fail("execute: the output needs ", grid.blocks, " blocks of threads, and CUDA allows ",
         INT32_MAX);
  }
  prepare_kernel(index, grid.kernel);
  const OnDevice current(index);
  void* arguments[] = {const_cast<void*>(parameters)};
  EINLOOM_CUDA_CHECK(cudaLaunchKernel, grid.kernel, dim3(static_cast<unsigned>(grid.blocks)),
                     dim3(grid.threads), arguments, grid.shared_bytes, as_stream(stream));
}

}  // namespace einloom::detail::cuda
