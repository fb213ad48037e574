// Allocations, which fault except while their device works, and copies.

#include <algorithm>
#include <cstring>

#include "cuda/emulator/state.hpp"

namespace einloom::emulator {
namespace {

void allow(int device, Access access) {
  for (const auto& [address, allocation] : state().allocations) {
    const bool is_owned = device == every_device || allocation->device == device;
    const bool is_mapped = !allocation->is_in_graph || state().is_running_graph;
    if (allocation->type == cudaMemoryTypeDevice && is_owned && is_mapped)
      allocation->buffer.allow(access);
  }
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

}  // namespace

void trim_pool(std::size_t bytes) {
  CUmemPoolHandle_st& pool = state().pool;
  pool.mapped = std::clamp(bytes, pool.used, pool.mapped);
}

Work on_device(int device, Work work) {
  return [device, work = std::move(work)] {
    allow(device, Access::write);
    work();
    allow(device, Access::none);
  };
}

}  // namespace einloom::emulator

using namespace einloom::emulator;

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

cudaError_t cudaMemPoolCreate(cudaMemPool_t* memPool, const cudaMemPoolProps* poolProps) {
  ENTER;
  if (disturbs_capture()) return cudaErrorStreamCaptureUnsupported;
  if (attribute(cudaDevAttrMemoryPoolsSupported, poolProps->location.id) == 0)
    return cudaErrorNotSupported;
  return give(memPool, &state().pool);
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t memPool, cudaMemPoolAttr attr, void* value) {
  ENTER;
  if (disturbs_capture()) return cudaErrorStreamCaptureUnsupported;
  if (attr != cudaMemPoolAttrReleaseThreshold) return cudaErrorInvalidValue;
  return give(&memPool->threshold, *static_cast<std::uint64_t*>(value));
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t /*memPool*/, size_t minBytesToKeep) {
  ENTER;
  if (disturbs_capture()) return cudaErrorStreamCaptureUnsupported;
  trim_pool(minBytesToKeep);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  ENTER;
  *total = memory_bytes;
  return give(free, memory_bytes - state().pool.mapped);
}

cudaError_t cudaMallocFromPoolAsync(void** ptr, size_t size, cudaMemPool_t memPool,
                                    cudaStream_t stream) {
  ENTER;
  const bool is_in_graph = resolve(stream).capture != nullptr;
  if (!is_in_graph && disturbs_capture()) return cudaErrorStreamCaptureUnsupported;
  if (!is_in_graph && size > memory_bytes - memPool->used) return cudaErrorMemoryAllocation;
  if (const cudaError_t status = allocate(ptr, size, cudaMemoryTypeDevice, true)) return status;
  Allocation& allocation = *state().allocations[*ptr];
  allocation.is_in_graph = is_in_graph;
  if (!is_in_graph) memPool->used += allocation.buffer.bytes().size();
  if (memPool->used > memPool->mapped) {
    memPool->mapped = memPool->used;
    ++state().mappings;
  }
  return cudaSuccess;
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
  const Allocation& allocation = *find(devPtr);
  // A graph allocates the same addresses anew in every launch.
  if (resolve(hStream).capture) return allocation.is_in_graph ? cudaSuccess : cudaErrorInvalidValue;
  if (allocation.is_in_graph) return cudaErrorInvalidValue;
  if (disturbs_capture()) return cudaErrorStreamCaptureUnsupported;
  return append(resolve(hStream), [devPtr, bytes = allocation.buffer.bytes().size()] {
    state().pool.used -= bytes;
    state().allocations.erase(devPtr);
  });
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
