#include "cuda/runtime/status.hpp"

#include <cstdio>

#include "core/message.hpp"

namespace einloom::detail::cuda {
namespace {

/// The runtime can name a thread's device but not say whether it has a context, nor take one away.
/// These are the driver's functions for that. Its statuses have the same numbers as the runtime's.
struct Contexts {
  cudaError_t (*get_current)(void** context) = nullptr;
  cudaError_t (*set_current)(void* context) = nullptr;
  cudaError_t status;

  Contexts() : status(find("cuCtxGetCurrent", get_current)) {
    if (status == cudaSuccess) status = find("cuCtxSetCurrent", set_current);
  }

  template <class Function>
  static cudaError_t find(const char* name, Function*& function) {
    auto** address = reinterpret_cast<void**>(&function);
#if CUDART_VERSION >= 12050
    return cudaGetDriverEntryPointByVersion(name, address, 12000, cudaEnableDefault, nullptr);
#else
    return cudaGetDriverEntryPoint(name, address, cudaEnableDefault, nullptr);
#endif
  }
};

const Contexts& contexts() {
  static const Contexts functions;
  return functions;
}

}  // namespace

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

template <class Handler>
void OnDevice::enter(int index, Handler* handle) {
  const auto succeeds = [handle](cudaError_t status, const char* call) {
    handle(status, call);
    return status == cudaSuccess;
  };
  int previous = 0;
  if (!succeeds(contexts().status, "cudaGetDriverEntryPoint") ||
      !succeeds(contexts().get_current(&previous_context_), "cuCtxGetCurrent"))
    return;
  if (previous_context_ != nullptr &&
      (!succeeds(cudaGetDevice(&previous), "cudaGetDevice") || previous == index))
    return;
  // A thread with no context counts as being on device 0, so it may keep that one.
  has_switched_ = succeeds(cudaSetDevice(index), "cudaSetDevice") && previous != index;
}

OnDevice::OnDevice(int index) { enter(index, &check); }
OnDevice::OnDevice(int index, std::nothrow_t /*unused*/) noexcept { enter(index, &report); }

// Going back with `cudaSetDevice` would make a context where the thread had none.
OnDevice::~OnDevice() {
  if (has_switched_) report(contexts().set_current(previous_context_), "cuCtxSetCurrent");
}

}  // namespace einloom::detail::cuda
