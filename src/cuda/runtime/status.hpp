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

/// Gives the calling thread a device's context for a scope. Nearly every call needs one: the
/// runtime would make it on device 0 for a thread that has none, and cuBLAS may fail.
class OnDevice {
 public:
  explicit OnDevice(int index);
  OnDevice(int index, std::nothrow_t /*unused*/) noexcept;
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice();

 private:
  template <class Handler>
  void enter(int index, Handler* handle);

  void* previous_context_ = nullptr;
  bool has_switched_ = false;
};

/// While any thread captures a graph, CUDA by default refuses calls that might have been meant for
/// the graph, and spoils the capture. This marks a scope's calls as having nothing to do with it.
/// It belongs within an `OnDevice`.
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
