#pragma once

// The process's own pools, one for each built-in resource: for workspaces and results.

#include <cstddef>

#include <einloom/detail/storage.hpp>
#include <einloom/memory_resource.hpp>
#include <einloom/pool.hpp>

namespace einloom::detail {

/// The built-in resource for a device's own memory. Throws as `require_device` does.
MemoryResource& memory_on(Device device);

/// Never destroyed, so a block may come back during exit.
Pool& default_pool(MemoryResource& built_in);

/// Uninitialised memory on `device`, at `->data`, aligned to 256 bytes. It goes back when the last
/// copy of the pointer does: on a GPU in the order of `stream`, and on the CPU at once. A stream
/// that was borrowed with an allocator takes it from there. Otherwise, while `stream` captures a
/// graph, the memory is the graph's own, and must go back within the capture.
StoragePtr rent_bytes(Device device, std::size_t bytes, const Stream& stream = {});

/// Of the pool behind `rent_bytes`.
PoolStats cache_stats(Device device = {});

/// A built-in resource that itself keeps some of what it is given back.
class CachingResource : public MemoryResource {
 public:
  /// Makes that memory free for other libraries. It may wait for the device.
  virtual void release_idle() = 0;

 protected:
  /// Has `release_idle_in_resources` call it from now on.
  void enrol();
};

void release_idle_in_resources();

}  // namespace einloom::detail
