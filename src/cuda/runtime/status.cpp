#include "cuda/runtime/status.hpp"

#include <cstdio>

#include "core/message.hpp"

namespace einloom::detail::cuda {

std::string describe_failure(cudaError_t status, std::string_view call) {
  return concat(call, " failed with ", cudaGetErrorName(status), " (", cudaGetErrorString(status),
                ')');
}

void check(cudaError_t status, std::string_view call) {
  if (status == cudaSuccess) return;
  if (status == cudaErrorMemoryAllocation) fail<OutOfMemory>(describe_failure(status, call));
  fail<DeviceError>(describe_failure(status, call));
}

void report(cudaError_t status, const char* call) noexcept {
  if (status == cudaSuccess || status == cudaErrorCudartUnloading) return;
  std::fprintf(stderr, "einloom: %s failed with %s\n", call, cudaGetErrorName(status));
}

}  // namespace einloom::detail::cuda
