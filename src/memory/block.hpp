#pragma once

// One allocation's life: from a resource, through any number of rentals, and back.

#include <chrono>
#include <cstddef>
#include <memory>

#include <einloom/detail/storage.hpp>
#include <einloom/memory_resource.hpp>

#include "memory/streams.hpp"

namespace einloom::detail {

class Pool;

/// All `Storage` is one of these.
struct MemoryBlock : Storage, Deferred {
  struct Links {
    MemoryBlock* older = nullptr;
    MemoryBlock* newer = nullptr;
  };

  /// What the resource was asked for; `bytes` is what the tensor was.
  std::size_t capacity = 0;
  Device device;
  /// Where it goes when nothing refers to it. Without one, back to the resource.
  std::shared_ptr<Pool> pool;
  /// The stream that rented it, if its return has to follow that stream's work.
  Stream stream;
  bool follows_stream = false;
  /// Whether it goes straight back to its resource, in the order of `stream`.
  bool is_freed_on_stream = false;
  /// Set while an idle block may still be in use by work on a GPU.
  std::unique_ptr<Event> last_use;

  /// When it entered the store of a pool that has a `Retention`.
  std::chrono::steady_clock::time_point idle_since;
  Links by_age;
  Links in_class;
};

/// Asks `memory` for `bytes`. If it has none, every pool and resource frees its idle blocks
/// and it is asked again.
MemoryBlock* allocate_block(MemoryResource& memory, std::size_t bytes, const Stream& stream);

/// Holds `stream` back, or for memory that the host can touch the caller, until the GPU work of
/// the block's last user is over.
void await_last_use(MemoryBlock& block, const Stream& stream);

void free_block(MemoryBlock* block) noexcept;

/// Fills the storage with zeros: at once if the host can see it, else in the order of `stream`.
void clear(const Storage& storage, Device device, const Stream& stream);

/// A list through one of a block's two pairs of links, in the order of arrival.
template <MemoryBlock::Links MemoryBlock::* links>
class BlockList {
 public:
  MemoryBlock* oldest() const { return oldest_; }
  MemoryBlock* newest() const { return newest_; }

  void push(MemoryBlock* block) {
    block->*links = {.older = newest_};
    (newest_ != nullptr ? (newest_->*links).newer : oldest_) = block;
    newest_ = block;
  }

  void remove(MemoryBlock* block) {
    const auto [older, newer] = block->*links;
    (older != nullptr ? (older->*links).newer : oldest_) = newer;
    (newer != nullptr ? (newer->*links).older : newest_) = older;
  }

 private:
  MemoryBlock* oldest_ = nullptr;
  MemoryBlock* newest_ = nullptr;
};

}  // namespace einloom::detail
