// Streams and events.

#include <memory>
#include <mutex>
#include <vector>

#include "cuda/runtime/runtime.hpp"
#include "cuda/runtime/status.hpp"

namespace einloom::detail::cuda {
namespace {

/// An event that is recorded during a graph's capture marks a place in the graph, not in time.
/// CUDA refuses to say whether it has happened; nothing has been queued, so nothing is awaited.
struct Marker {
  cudaEvent_t event = nullptr;
  int index = 0;
  bool is_in_graph = false;
};

const Marker& as_marker(void* event) { return *static_cast<Marker*>(event); }

bool is_done(cudaError_t status, std::string_view call) {
  if (status == cudaErrorNotReady) return false;
  check(status, call);
  return true;
}

/// A device's one stream with these flags that no caller ever sees, and so can never capture.
template <unsigned Flags>
void* private_stream(int index) {
  static std::mutex mutex;
  static auto& streams = *new std::vector<cudaStream_t>(runtime.availability().device_count);
  const std::lock_guard lock(mutex);
  if (streams[index] == nullptr) {
    const OnDevice current(index);
    const OutsideCapture unrelated;
    EINLOOM_CUDA_CHECK(cudaStreamCreateWithFlags, &streams[index], Flags);
  }
  return streams[index];
}

}  // namespace

void* CudaRuntime::create_stream(int index) const {
  const OnDevice current(index);
  // Ordered with the default stream, on which tensors are filled and freed unless told.
  cudaStream_t stream = nullptr;
  EINLOOM_CUDA_CHECK(cudaStreamCreateWithFlags, &stream, cudaStreamDefault);
  return stream;
}

void CudaRuntime::destroy_stream(int index, void* stream) const noexcept {
  const OnDevice current(index, std::nothrow);
  EINLOOM_CUDA_REPORT(cudaStreamDestroy, as_stream(stream));
}

void* CudaRuntime::stream_for_allocating(int index) const {
  return private_stream<cudaStreamNonBlocking>(index);
}

void* CudaRuntime::stream_for_freeing(int index) const {
  const OnDevice current(index);
  // While a stream that is ordered with the legacy one captures, this is the only use of the legacy
  // stream that does not spoil the graph.
  cudaStreamCaptureStatus unused = cudaStreamCaptureStatusNone;
  const bool is_forbidden =
      cudaStreamIsCapturing(nullptr, &unused) == cudaErrorStreamCaptureImplicit;
  return is_forbidden ? private_stream<cudaStreamDefault>(index) : nullptr;
}

bool CudaRuntime::is_capturing(int index, void* stream) const {
  // The legacy stream never is, and asking can fail.
  if (stream == nullptr || stream == cudaStreamLegacy) return false;
  const OnDevice current(index);
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  EINLOOM_CUDA_CHECK(cudaStreamIsCapturing, as_stream(stream), &status);
  return status != cudaStreamCaptureStatusNone;
}

bool CudaRuntime::is_idle(int index, void* stream) const {
  const OnDevice current(index);
  if (is_capturing(index, stream)) return true;
  const OutsideCapture unrelated;
  return is_done(cudaStreamQuery(as_stream(stream)), "cudaStreamQuery");
}

void CudaRuntime::synchronize(int index, void* stream) const {
  const OnDevice current(index);
  if (is_capturing(index, stream)) return;
  const OutsideCapture unrelated;
  EINLOOM_CUDA_CHECK(cudaStreamSynchronize, as_stream(stream));
}

void* CudaRuntime::record_event(int index, void* stream) const {
  const OnDevice current(index);
  auto marker =
      std::make_unique<Marker>(Marker{.index = index, .is_in_graph = is_capturing(index, stream)});
  EINLOOM_CUDA_CHECK(cudaEventCreateWithFlags, &marker->event, cudaEventDisableTiming);
  if (const cudaError_t status = cudaEventRecord(marker->event, as_stream(stream));
      status != cudaSuccess) {
    EINLOOM_CUDA_REPORT(cudaEventDestroy, marker->event);
    check(status, "cudaEventRecord");
  }
  return marker.release();
}

void CudaRuntime::destroy_event(void* event) const noexcept {
  const std::unique_ptr<Marker> marker(static_cast<Marker*>(event));
  const OnDevice current(marker->index, std::nothrow);
  EINLOOM_CUDA_REPORT(cudaEventDestroy, marker->event);
}

bool CudaRuntime::has_happened(void* event) const {
  if (as_marker(event).is_in_graph) return true;
  const OnDevice current(as_marker(event).index);
  const OutsideCapture unrelated;
  return is_done(cudaEventQuery(as_marker(event).event), "cudaEventQuery");
}

void CudaRuntime::wait_for_event(void* event) const {
  if (as_marker(event).is_in_graph) return;
  const OnDevice current(as_marker(event).index);
  const OutsideCapture unrelated;
  EINLOOM_CUDA_CHECK(cudaEventSynchronize, as_marker(event).event);
}

void CudaRuntime::order_after_event(int index, void* stream, void* event) const {
  const OnDevice current(index);
  EINLOOM_CUDA_CHECK(cudaStreamWaitEvent, as_stream(stream), as_marker(event).event,
                     cudaEventWaitDefault);
}

}  // namespace einloom::detail::cuda
