#include "memory/block.hpp"

#include <cstdint>

#include "backend/backend.hpp"
#include "core/message.hpp"
#include "memory/cache.hpp"
#include "memory/pool.hpp"

namespace einloom::detail {
namespace {

void* ask(MemoryResource& memory, std::size_t bytes, const Stream& stream) {
  void* data = memory.allocate(bytes, stream);
  if (data == nullptr)
    fail<OutOfMemory>("allocate: the resource has no block of ", bytes, " bytes");
  if (reinterpret_cast<std::uintptr_t>(data) % MemoryResource::alignment != 0) {
    memory.deallocate(data, bytes, stream);
    fail("allocate: the resource gave a block that is not aligned to ", MemoryResource::alignment,
         " bytes");
  }
  return data;
}

/// What stands for the default stream when a block's life ends, which may be during any capture.
Stream stream_for_freeing(Device device) {
  if (device.is_cpu()) return {};
  return borrow_stream(device, runtime_of(device).stream_for_freeing(device.index));
}

void send_home(MemoryBlock* block) noexcept {
  if (block->pool != nullptr) {
    block->pool->give_back(block);
  } else {
    free_block(block);
  }
}

}  // namespace

MemoryBlock* allocate_block(MemoryResource& memory, std::size_t bytes, const Stream& stream) {
  auto block = std::make_unique<MemoryBlock>();
  block->resource = &memory;
  block->device = memory.device();
  block->bytes = block->capacity = bytes;
  if (bytes == 0) return block.release();
  const Stream resolved = resolve(stream, block->device);
  try {
    block->data = ask(memory, bytes, resolved);
  } catch (const std::bad_alloc&) {
    release_finished_work();
    Pool::clear_all();
    if (!block->device.is_cpu()) release_idle_in_resources();
    block->data = ask(memory, bytes, resolved);
  }
  return block.release();
}

void await_last_use(MemoryBlock& block, const Stream& stream) {
  if (block.resource->is_host_accessible()) {
    block.last_use->wait();
  } else {
    resolve(stream, block.device).wait(*block.last_use);
  }
  block.last_use = nullptr;
}

void free_block(MemoryBlock* block) noexcept {
  const std::unique_ptr<MemoryBlock> owner(block);
  if (block->capacity == 0) return;
  try {
    // The renting stream may be gone by now, so the default one takes its place.
    const Stream stream = stream_for_freeing(block->device);
    if (block->last_use != nullptr) await_last_use(*block, stream);
    block->resource->deallocate(block->data, block->capacity, stream);
  } catch (...) {  // NOLINT(bugprone-empty-catch)
    // The GPU has failed, and its next call will say so. Memory it may still use is not freed.
  }
}

void dispose(Storage* storage) noexcept {
  auto* block = static_cast<MemoryBlock*>(storage);
  if (!block->follows_stream) return send_home(block);
  const Stream stream = std::move(block->stream);
  if (block->is_freed_on_stream) {
    const std::unique_ptr<MemoryBlock> owner(block);
    return block->resource->deallocate(block->data, block->capacity, stream);
  }
  if (block->device.is_cpu() && stream.device().is_cpu()) {
    block->action = [](Deferred* deferred) noexcept {
      send_home(static_cast<MemoryBlock*>(deferred));
    };
    return after_queued(stream, *block);
  }
  try {
    if (stream.native_handle() == nullptr) {
      const Device device = stream.is_default() ? block->device : stream.device();
      block->last_use = std::make_unique<Event>(stream_for_freeing(device).record());
    } else if (!is_capturing(stream)) {  // whose event would be a place in the graph
      block->last_use = std::make_unique<Event>(stream.record());
    }
  } catch (...) {
    return;  // with no way to tell when the GPU is done with it, it must not be used again
  }
  send_home(block);
}

void clear(const Storage& storage, Device device, const Stream& stream) {
  if (storage.bytes == 0) return;
  const Runtime& runtime = runtime_of(device);
  runtime.zero(storage.data, storage.bytes, device.index, stream.native_handle());
  if (storage.resource->is_host_accessible())
    runtime.synchronize(device.index, stream.native_handle());
}

}  // namespace einloom::detail
