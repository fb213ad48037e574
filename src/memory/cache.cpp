#include "memory/cache.hpp"

#include <pthread.h>

#include <map>
#include <mutex>
#include <vector>

#include "backend/backend.hpp"
#include "core/lazy.hpp"
#include "memory/host_memory.hpp"
#include "memory/pool.hpp"
#include "memory/stream_state.hpp"

namespace einloom {
namespace detail {
namespace {

Pool& host_pool() {
  static constinit LazyStatic<const std::shared_ptr<Pool>> pool;
  return *pool.get([] { return Pool::make(host_memory(), {}, Pool::Owner::library); });
}

struct GpuPools {
  std::mutex mutex;
  std::map<const MemoryResource*, std::shared_ptr<Pool>> by_resource;
  std::vector<CachingResource*> caching_resources;
};

constinit LazyStatic<GpuPools> the_gpu_pools;
GpuPools& gpu_pools() { return the_gpu_pools.get(); }

// A forked child cannot use the GPUs, and might find the mutex held.
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { the_gpu_pools.release(); });

Pool& pool_on(Device device) {
  return device.is_cpu() ? host_pool() : default_pool(memory_on(device));
}

/// Where a GPU's stream takes its temporaries from, if not from the pool.
MemoryResource* unpooled_memory(Device device, const Stream& stream) {
  if (MemoryResource* allocator = StreamAccess::state(stream).allocator) return allocator;
  // A graph runs long after the rental has ended, when a pool's block would be someone else's.
  return is_capturing(stream) ? &memory_on(device) : nullptr;
}

}  // namespace

MemoryResource& memory_on(Device device) {
  return require_device("memory", device).memory(MemoryKind::device, device.index);
}

Pool& default_pool(MemoryResource& built_in) {
  if (&built_in == &host_memory()) return host_pool();
  const std::lock_guard lock(gpu_pools().mutex);
  std::shared_ptr<Pool>& pool = gpu_pools().by_resource[&built_in];
  if (pool == nullptr) pool = Pool::make(built_in, {}, Pool::Owner::library);
  return *pool;
}

StoragePtr rent_bytes(Device device, std::size_t bytes, const Stream& stream) {
  MemoryResource* memory =
      device.is_cpu() || bytes == 0 ? nullptr : unpooled_memory(device, stream);
  if (memory == nullptr)
    return pool_on(device).rent(bytes, Contents::uninitialized, stream, !device.is_cpu());
  MemoryBlock* block = allocate_block(*memory, bytes, stream);
  block->stream = stream;
  block->follows_stream = block->is_freed_on_stream = true;
  return StoragePtr(block);
}

PoolStats cache_stats(Device device) { return pool_on(device).stats(); }

void CachingResource::enrol() {
  const std::lock_guard lock(gpu_pools().mutex);
  gpu_pools().caching_resources.push_back(this);
}

void release_idle_in_resources() {
  std::unique_lock lock(gpu_pools().mutex);
  const std::vector<CachingResource*> resources = gpu_pools().caching_resources;
  lock.unlock();
  for (CachingResource* resource : resources) resource->release_idle();
}

}  // namespace detail

void empty_cache() {
  detail::release_finished_work();
  detail::host_pool().trim(0);
  std::unique_lock lock(detail::gpu_pools().mutex);
  const auto pools = detail::gpu_pools().by_resource;
  lock.unlock();
  for (const auto& [resource, pool] : pools) {
    if (pool != nullptr) pool->trim(0);
  }
  detail::release_idle_in_resources();
}

}  // namespace einloom
