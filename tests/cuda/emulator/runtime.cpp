// The CUDA runtime, refusing what its manual says that it refuses.

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "cuda/emulator/emulator.hpp"
#include "cuda/emulator/threads.hpp"
#include "support/guarded_buffer.hpp"

namespace einloom::emulator {
namespace {

using Access = test::GuardedBuffer::Access;
using Work = std::function<void()>;

constexpr int device_count = 2;
constexpr int every_device = -1;
constexpr std::size_t default_shared_bytes = std::size_t{48} << 10;
/// Work that is only ever asked about has to finish too.
constexpr int queries_before_running = 50;

struct Task {
  std::vector<std::shared_ptr<Task>> after;
  Work work;
  bool is_done = false;
  int queries = 0;
};
using TaskPtr = std::shared_ptr<Task>;

struct Allocation {
  test::GuardedBuffer buffer;
  cudaMemoryType type;
  int device;
  bool is_stream_ordered;
};

}  // namespace
}  // namespace einloom::emulator

struct CUgraph_st {
  std::vector<einloom::emulator::Work> work;
};
struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  int device = 0;
  bool follows_legacy = false;
  einloom::emulator::TaskPtr last;
  std::unique_ptr<CUgraph_st> capture;
};

struct CUevent_st {
  einloom::emulator::TaskPtr task;
  bool is_captured = false;
};

namespace einloom::emulator {
namespace {

struct State {
  std::recursive_mutex mutex;
  std::map<std::string, int> calls;
  std::map<std::string, int> failures;
  std::map<const void*, std::unique_ptr<Allocation>> allocations;
  std::array<CUstream_st, device_count> legacy{{{.device = 0}, {.device = 1}}};
  std::vector<std::unique_ptr<CUstream_st>> streams;  // kept, since their work outlives them
  std::map<std::pair<const void*, int>, std::size_t> shared_limit;
  int waits = 0;
};

State& state() {
  static State& all = *new State;
  return all;
}

thread_local int current_device = 0;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

CUstream_st& resolve(cudaStream_t stream) {
  return stream == nullptr || stream == cudaStreamLegacy ? state().legacy[current_device] : *stream;
}

/// Whether a call that cannot be captured would spoil a capture.
bool disturbs_capture() {
  return capture_mode != cudaStreamCaptureModeRelaxed &&
         std::ranges::any_of(state().streams, [](const auto& s) { return s->capture != nullptr; });
}

void complete(const TaskPtr& task) {
  if (task == nullptr || task->is_done) return;
  for (const TaskPtr& earlier : std::exchange(task->after, {})) complete(earlier);
  if (task->work) std::exchange(task->work, {})();
  task->is_done = true;
}

cudaError_t await(const TaskPtr& task) {
  if (disturbs_capture()) return cudaErrorStreamCaptureUnsupported;
  ++state().waits;
  complete(task);
  return cudaSuccess;
}

cudaError_t query(const TaskPtr& task) {
  if (disturbs_capture()) return cudaErrorStreamCaptureUnsupported;
  if (task != nullptr && ++task->queries > queries_before_running) complete(task);
  return task == nullptr || task->is_done ? cudaSuccess : cudaErrorNotReady;
}

void allow(int device, Access access) {
  for (const auto& [address, allocation] : state().allocations) {
    const bool is_owned = device == every_device || allocation->device == device;
    if (allocation->type == cudaMemoryTypeDevice && is_owned) allocation->buffer.allow(access);
  }
}

Work on_device(int device, Work work) {
  return [device, work = std::move(work)] {
    allow(device, Access::write);
    work();
    allow(device, Access::none);
  };
}

cudaError_t append(CUstream_st& stream, Work work, TaskPtr also_after = {}) {
  if (stream.capture != nullptr) {
    if (work) stream.capture->work.push_back(std::move(work));
    return cudaSuccess;
  }
  auto task = std::make_shared<Task>(Task{{stream.last, std::move(also_after)}, std::move(work)});
  CUstream_st& legacy = state().legacy[stream.device];
  if (stream.follows_legacy) task->after.push_back(legacy.last);
  for (const auto& other : state().streams) {
    if (&stream != &legacy || !other->follows_legacy || other->device != stream.device) continue;
    if (other->capture != nullptr) return cudaErrorStreamCaptureImplicit;
    task->after.push_back(other->last);
  }
  stream.last = task;
  return cudaSuccess;
}

const Allocation* find(const void* pointer) {
  const auto next = state().allocations.upper_bound(pointer);
  if (next == state().allocations.begin()) return nullptr;
  const Allocation& found = *std::prev(next)->second;
  return pointer < found.buffer.data() + found.buffer.bytes().size() ? &found : nullptr;
}

cudaError_t allocate(void** block, std::size_t bytes, cudaMemoryType type, bool is_stream_ordered) {
  if (!is_stream_ordered && disturbs_capture()) return cudaErrorStreamCaptureUnsupported;
  if (bytes > memory_bytes) return cudaErrorMemoryAllocation;
  std::unique_ptr<Allocation> allocation(new Allocation{
      test::GuardedBuffer((bytes + 255) / 256 * 256), type, current_device, is_stream_ordered});
  if (type == cudaMemoryTypeDevice) allocation->buffer.allow(Access::none);
  *block = allocation->buffer.data();
  state().allocations[*block] = std::move(allocation);
  return cudaSuccess;
}

cudaError_t release(void* block) {
  if (disturbs_capture()) return cudaErrorStreamCaptureUnsupported;
  return state().allocations.erase(block) == 1 ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t queue_copy(void* to, const void* from, std::size_t bytes, cudaStream_t stream) {
  return append(resolve(stream), on_device(every_device, [=] { std::memcpy(to, from, bytes); }));
}

int attribute(cudaDeviceAttr which, int device) {
  static const std::map<cudaDeviceAttr, std::array<int, device_count>> table{
      {cudaDevAttrComputeCapabilityMajor, {9, 8}},
      {cudaDevAttrComputeCapabilityMinor, {0, 6}},
      {cudaDevAttrMultiProcessorCount, {132, 2}},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, {227 << 10, 99 << 10}},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, {228 << 10, 100 << 10}},
      {cudaDevAttrClockRate, {1'980'000, 1'500'000}},
      {cudaDevAttrMemoryClockRate, {2'619'000, 1'500'000}},
      {cudaDevAttrGlobalMemoryBusWidth, {5120, 64}},
      {cudaDevAttrSingleToDoublePrecisionPerfRatio, {2, 64}},
      {cudaDevAttrMemoryPoolsSupported, {1, 0}},
  };
  return table.at(which).at(device);
}

}  // namespace

int calls_of(const std::string& function) {
  const std::lock_guard lock(state().mutex);
  return state().calls[function];
}

int waits() {
  const std::lock_guard lock(state().mutex);
  return state().waits;
}

void fail_next(const std::string& function, int status) {
  const std::lock_guard lock(state().mutex);
  state().failures[function] = status;
}

int enter(const std::string& function) {
  const std::lock_guard lock(state().mutex);
  ++state().calls[function];
  return std::exchange(state().failures[function], 0);
}

cudaError_t queue(cudaStream_t stream, Work work) {
  const std::lock_guard lock(state().mutex);
  if (resolve(stream).device != current_device) return cudaErrorInvalidResourceHandle;
  return append(resolve(stream), on_device(current_device, std::move(work)));
}

}  // namespace einloom::emulator

using namespace einloom::emulator;

#define ENTER                                \
  const std::lock_guard lock(state().mutex); \
  if (const int status = enter(__func__)) return static_cast<cudaError_t>(status)

namespace {

template <class T, class Value>
cudaError_t give(T* result, Value value) {
  *result = value;
  return cudaSuccess;
}

}  // namespace

const char* cudaGetErrorName(cudaError_t error) {
  if (error == cudaErrorMemoryAllocation) return "cudaErrorMemoryAllocation";
  if (error == cudaErrorLaunchFailure) return "cudaErrorLaunchFailure";
  thread_local std::string name;
  name = "error " + std::to_string(error);
  return name.c_str();
}

const char* cudaGetErrorString(cudaError_t /*error*/) { return "emulated"; }
cudaError_t cudaDriverGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaGetDeviceCount(int* count) { return give(count, device_count); }
cudaError_t cudaGetDevice(int* device) { return give(device, current_device); }

cudaError_t cudaSetDevice(int device) {
  return device >= 0 && device < device_count ? give(&current_device, device)
                                              : cudaErrorInvalidDevice;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  return give(value, attribute(attr, device));
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  std::snprintf(prop->name, sizeof prop->name, "Emulated GPU %d", device);
  return give(&prop->totalGlobalMem, memory_bytes);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* ptr) {
  ENTER;
  const Allocation* allocation = find(ptr);
  attributes->type = allocation != nullptr ? allocation->type : cudaMemoryTypeUnregistered;
  return give(&attributes->device,
              allocation != nullptr ? allocation->device : cudaInvalidDeviceId);
}

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  ENTER;
  return allocate(devPtr, size, cudaMemoryTypeDevice, false);
}

cudaError_t cudaMallocAsync(void** devPtr, size_t size, cudaStream_t hStream) {
  ENTER;
  if (attribute(cudaDevAttrMemoryPoolsSupported, resolve(hStream).device) == 0) {
    return cudaErrorNotSupported;
  }
  return allocate(devPtr, size, cudaMemoryTypeDevice, true);
}

cudaError_t cudaMallocManaged(void** devPtr, size_t size, unsigned /*flags*/) {
  ENTER;
  return allocate(devPtr, size, cudaMemoryTypeManaged, false);
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned /*flags*/) {
  ENTER;
  return allocate(pHost, size, cudaMemoryTypeHost, false);
}

cudaError_t cudaFree(void* devPtr) {
  ENTER;
  return release(devPtr);
}

cudaError_t cudaFreeHost(void* ptr) {
  ENTER;
  return release(ptr);
}

cudaError_t cudaFreeAsync(void* devPtr, cudaStream_t hStream) {
  ENTER;
  return append(resolve(hStream), [devPtr] { state().allocations.erase(devPtr); });
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  ENTER;
  const Allocation* to = find(dst);
  const Allocation* from = find(src);
  const bool is_between_devices = to != nullptr && from != nullptr && to->device != from->device &&
                                  to->type == cudaMemoryTypeDevice && from->type == to->type;
  if (is_between_devices && (to->is_stream_ordered || from->is_stream_ordered)) {
    return cudaErrorInvalidValue;
  }
  return queue_copy(dst, src, count, stream);
}

cudaError_t cudaMemcpyPeerAsync(void* dst, int dstDevice, const void* src, int srcDevice,
                                size_t count, cudaStream_t stream) {
  ENTER;
  if (find(dst)->device != dstDevice || find(src)->device != srcDevice)
    return cudaErrorInvalidValue;
  return queue_copy(dst, src, count, stream);
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  ENTER;
  if (find(devPtr) == nullptr) return cudaErrorInvalidValue;
  return queue(stream, [=] { std::memset(devPtr, value, count); });
}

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
  return resolve(stream).capture ? cudaErrorStreamCaptureUnsupported : query(resolve(stream).last);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  ENTER;
  return resolve(stream).capture ? cudaErrorStreamCaptureUnsupported : await(resolve(stream).last);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  ENTER;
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
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* pCaptureStatus) {
  ENTER;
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
  return give(pGraph, stream->capture.release());
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return give(pGraphExec, new CUgraphExec_st{*graph});
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  ENTER;
  for (const Work& work : graphExec->work) append(resolve(stream), work);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  delete graphExec;
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* func, cudaFuncAttribute attr, int value) {
  ENTER;
  if (attr != cudaFuncAttributeMaxDynamicSharedMemorySize ||
      value > attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, current_device)) {
    return cudaErrorInvalidValue;
  }
  return give(&state().shared_limit[{func, current_device}], value);
}

cudaError_t cudaLaunchKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args,
                             size_t sharedMem, cudaStream_t stream) {
  ENTER;
  const auto* kernel = static_cast<const Kernel*>(func);
  const bool is_linear = gridDim.y == 1 && gridDim.z == 1 && blockDim.y == 1 && blockDim.z == 1;
  if (!is_linear || gridDim.x == 0 || gridDim.x > INT32_MAX || blockDim.x == 0 ||
      blockDim.x > 1024) {
    return cudaErrorInvalidConfiguration;
  }
  if (kernel->parameter_bytes > 4096 ||
      sharedMem > std::max(default_shared_bytes, state().shared_limit[{func, current_device}])) {
    return cudaErrorInvalidValue;
  }
  const auto* first = static_cast<const std::byte*>(args[0]);
  return queue(stream, [=, parameters = std::vector(first, first + kernel->parameter_bytes)] {
    run_grid(*kernel, gridDim.x, blockDim.x, sharedMem, parameters.data());
  });
}
