#pragma once

#include <atomic>
#include <cstddef>
#include <utility>

#include <einloom/export.hpp>

namespace einloom {
class MemoryResource;
}

namespace einloom::detail {

/// One allocation, shared by a tensor, its views and the work queued on them. The count is inside,
/// so that a pool recycles it with the memory and a rental allocates nothing.
struct Storage {
  std::atomic<std::size_t> references = 1;
  void* data = nullptr;
  std::size_t bytes = 0;
  MemoryResource* resource = nullptr;
};

/// Sends storage that nobody refers to back to its pool or resource.
EINLOOM_API void dispose(Storage* storage) noexcept;

class StoragePtr {
 public:
  StoragePtr() noexcept = default;
  /// Takes over one reference.
  explicit StoragePtr(Storage* storage) noexcept : storage_(storage) {}

  StoragePtr(const StoragePtr& other) noexcept : storage_(other.storage_) {
    if (storage_ != nullptr) storage_->references.fetch_add(1, std::memory_order_relaxed);
  }
  StoragePtr(StoragePtr&& other) noexcept : storage_(std::exchange(other.storage_, nullptr)) {}
  StoragePtr& operator=(StoragePtr other) noexcept {
    std::swap(storage_, other.storage_);
    return *this;
  }
  ~StoragePtr() {
    if (storage_ != nullptr && drop_reference(storage_->references)) dispose(storage_);
  }

  Storage* get() const noexcept { return storage_; }
  Storage* operator->() const noexcept { return storage_; }
  explicit operator bool() const noexcept { return storage_ != nullptr; }

  /// Whether this was the last. A sole owner has nobody to race, and skips the locked instruction.
  static bool drop_reference(std::atomic<std::size_t>& count) noexcept {
    return count.load(std::memory_order_acquire) == 1 ||
           count.fetch_sub(1, std::memory_order_acq_rel) == 1;
  }

 private:
  Storage* storage_ = nullptr;
};

}  // namespace einloom::detail
