#pragma once

// What every caller of the CUDA runtime needs: statuses as exceptions, and scoped thread state.

#include <cuda_runtime_api.h>

#include <new>
#include <string>
#include <string_view>

namespace einloom::detail::cuda {

/// Such as "cudaMalloc failed with cudaErrorMemoryAllocation (out of memory)".
std::string describe_failure(cudaError_t status, std::string_view call);

/// Throws `OutOfMemory` or `DeviceError`, naming the call.
void check(cudaError_t status, std::string_view call);

/// For where nothing may be thrown: writes a failure to standard error. A runtime that is shutting
/// down has already let go of everything, so that is none.
void report(cudaError_t status, const char* call) noexcept;

#define EINLOOM_CUDA_CHECK(function, ...) check(function(__VA_ARGS__), #function)
#define EINLOOM_CUDA_REPORT(function, ...) report(function(__VA_ARGS__), #function)

/// Makes a device the calling thread's current one for a scope.
class OnDevice {
 public:
  explicit OnDevice(int index) : OnDevice(index, &check) {}
  OnDevice(int index, std::nothrow_t /*unused*/) noexcept : OnDevice(index, &report) {}
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() {
    if (has_switched_) EINLOOM_CUDA_REPORT(cudaSetDevice, previous_);
  }

 private:
  template <class Handler>
  OnDevice(int index, Handler* handle) {
    handle(cudaGetDevice(&previous_), "cudaGetDevice");
    has_switched_ = previous_ != index;
    if (has_switched_) handle(cudaSetDevice(index), "cudaSetDevice");
  }

  int previous_ = 0;
  bool has_switched_ = false;
};

/// While any thread captures a graph, CUDA by default refuses calls that might have been meant for
/// the graph, and spoils the capture. This marks a scope's calls as having nothing to do with it.
class OutsideCapture {
 public:
  OutsideCapture() noexcept { exchange(); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;
  ~OutsideCapture() { exchange(); }

 private:
  void exchange() noexcept { EINLOOM_CUDA_REPORT(cudaThreadExchangeStreamCaptureMode, &mode_); }

  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

inline cudaStream_t as_stream(void* stream) { return static_cast<cudaStream_t>(stream); }

}  // namespace einloom::detail::cuda
