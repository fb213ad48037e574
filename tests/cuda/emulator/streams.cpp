// Streams, events and graphs. Work runs only when something waits for it.

#include <algorithm>

#include "cuda/emulator/state.hpp"

namespace einloom::emulator {
namespace {

/// Work that is only ever asked about has to finish too.
constexpr int queries_before_running = 50;

thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

void complete(const TaskPtr& task) {
  if (task == nullptr || task->is_done) return;
  for (const TaskPtr& earlier : std::exchange(task->after, {})) complete(earlier);
  if (task->work) std::exchange(task->work, {})();
  task->is_done = true;
}

cudaError_t spoil(CUstream_st& stream, cudaError_t status) {
  stream.capture->is_spoiled = true;
  return status;
}

/// The streams that are ordered with `stream`, if that is a device's legacy one.
std::vector<CUstream_st*> followers_of(const CUstream_st& stream) {
  std::vector<CUstream_st*> followers;
  for (const auto& other : state().streams) {
    if (other->follows_legacy && &stream == &state().legacy[other->device])
      followers.push_back(other.get());
  }
  return followers;
}

cudaError_t await(const TaskPtr& task) {
  if (disturbs_capture()) return cudaErrorStreamCaptureUnsupported;
  ++state().waits;
  complete(task);
  trim_pool(state().pool.threshold);
  return cudaSuccess;
}

cudaError_t query(const TaskPtr& task) {
  if (disturbs_capture()) return cudaErrorStreamCaptureUnsupported;
  if (task != nullptr && ++task->queries > queries_before_running) complete(task);
  return task == nullptr || task->is_done ? cudaSuccess : cudaErrorNotReady;
}

/// Asks of a stream's last task, and of those of its followers.
cudaError_t ask(CUstream_st& stream, cudaError_t (*question)(const TaskPtr&)) {
  if (stream.capture) return spoil(stream, cudaErrorStreamCaptureUnsupported);
  for (CUstream_st* follower : followers_of(stream)) {
    if (follower->capture) return spoil(*follower, cudaErrorStreamCaptureImplicit);
    if (follower->last == nullptr || follower->last->is_done) continue;
    if (const cudaError_t status = question(follower->last)) return status;
  }
  return question(stream.last);
}

}  // namespace

CUstream_st& resolve(cudaStream_t stream) {
  return stream == nullptr || stream == cudaStreamLegacy ? state().legacy[current_device] : *stream;
}

bool disturbs_capture() {
  if (capture_mode == cudaStreamCaptureModeRelaxed) return false;
  bool has_spoiled = false;
  for (const auto& stream : state().streams) {
    if (stream->capture) has_spoiled = stream->capture->is_spoiled = true;
  }
  return has_spoiled;
}

cudaError_t append(CUstream_st& stream, Work work, TaskPtr also_after) {
  if (stream.capture != nullptr) {
    if (work) stream.capture->work.push_back(std::move(work));
    return cudaSuccess;
  }
  auto task = std::make_shared<Task>(Task{{stream.last, std::move(also_after)}, std::move(work)});
  if (stream.follows_legacy) task->after.push_back(state().legacy[stream.device].last);
  for (CUstream_st* follower : followers_of(stream)) {
    if (follower->capture) return spoil(*follower, cudaErrorStreamCaptureImplicit);
    task->after.push_back(follower->last);
  }
  stream.last = task;
  return cudaSuccess;
}

cudaError_t queue(cudaStream_t stream, Work work) {
  const std::lock_guard lock(state().mutex);
  if (!has_context) return cudaErrorDeviceUninitialized;
  if (resolve(stream).device != current_device) return cudaErrorInvalidResourceHandle;
  return append(resolve(stream), on_device(current_device, std::move(work)));
}

}  // namespace einloom::emulator

using namespace einloom::emulator;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned flags) {
  ENTER;
  state().streams.push_back(std::make_unique<CUstream_st>(
      CUstream_st{.device = current_device, .follows_legacy = flags == cudaStreamDefault}));
  return give(pStream, state().streams.back().get());
}

cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) {
  ENTER;
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  ENTER;
  return ask(resolve(stream), query);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  ENTER;
  return ask(resolve(stream), await);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  ENTER;
  if (resolve(stream).capture && !event->is_captured)
    return spoil(resolve(stream), cudaErrorStreamCaptureIsolation);
  if (!resolve(stream).capture && event->is_captured) return cudaErrorCapturedEvent;
  return append(resolve(stream), {}, event->task);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  ENTER;
  return give(event, new CUevent_st);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  ENTER;
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  ENTER;
  if (resolve(stream).device != current_device) return cudaErrorInvalidResourceHandle;
  const cudaError_t status = append(resolve(stream), {});
  *event = {resolve(stream).last, resolve(stream).capture != nullptr};
  return status;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  ENTER;
  return event->is_captured ? cudaErrorCapturedEvent : query(event->task);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  ENTER;
  return event->is_captured ? cudaErrorCapturedEvent : await(event->task);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  bind_context();
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* pCaptureStatus) {
  ENTER;
  if (std::ranges::any_of(followers_of(resolve(stream)), [](auto* s) { return bool(s->capture); }))
    return cudaErrorStreamCaptureImplicit;
  return give(pCaptureStatus, resolve(stream).capture ? cudaStreamCaptureStatusActive
                                                      : cudaStreamCaptureStatusNone);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  ENTER;
  stream->capture = std::make_unique<CUgraph_st>();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  ENTER;
  std::unique_ptr<CUgraph_st> graph = std::move(stream->capture);
  return graph->is_spoiled ? cudaErrorStreamCaptureInvalidated : give(pGraph, graph.release());
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return give(pGraphExec, new CUgraphExec_st{*graph});
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  ENTER;
  return append(resolve(stream), [steps = graphExec->work] {
    state().is_running_graph = true;
    for (const Work& step : steps) step();
    state().is_running_graph = false;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  delete graphExec;
  return cudaSuccess;
}
