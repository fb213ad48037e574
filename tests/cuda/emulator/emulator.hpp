#pragma once

// Two GPUs on the host, behind the functions of the CUDA runtime and of cuBLAS that einloom calls.
//
// Device 0 has the figures of an H100. Device 1 is a small card with less shared memory and no
// stream-ordered allocation. Queued work runs as late as it may: when something waits for it, and
// then only what that depends on. A device's memory faults except while that device works, and a
// graph's except while that graph runs. A call that a capture forbids also spoils it.

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <string>

namespace einloom::emulator {

/// The most that can be allocated at once, whatever a device says that it has.
inline constexpr std::size_t memory_bytes = std::size_t{1} << 30;

/// How often a function of either library has been called.
int calls_of(const std::string& function);
/// How often the host has waited for a device.
int waits();
/// Whether the calling thread has ever had a context on a device.
bool has_had_context_on(int device);
/// How often a device's memory has had to be mapped for a stream-ordered allocation.
int mappings();

/// Lets a function succeed `after` more times, and makes the next call only return `status`.
void fail_next(const std::string& function, int status, int after = 0);

/// Of the latest product.
cublasComputeType_t last_compute_type();

// The rest is for the emulated cuBLAS.

/// Counts a call, and gives the status that a test has asked for, or 0.
int enter(const std::string& function);
/// Like cuBLAS, it needs the calling thread to have a context already.
cudaError_t queue(cudaStream_t stream, std::function<void()> work);

}  // namespace einloom::emulator
