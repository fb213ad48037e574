#pragma once

#include <cstddef>
#include <cstdint>

#include <einloom/detail/storage.hpp>

namespace einloom::detail::cpu {

/// A buffer for each thread of one run, for tiles that a small stack could not hold. The caller
/// takes them all before it starts, so a worker never allocates and a refusal finds D untouched.
///
/// They stand in for stack, not for workspace: a few hundred KiB at most, whatever the problem,
/// allocated when first needed and then kept. So they do not come from the pool of workspaces.
class TileMemory {
 public:
  TileMemory(int threads, std::int64_t bytes_each);

  /// Aligned to a line.
  std::byte* of(int thread) const {
    return block_ ? static_cast<std::byte*>(block_->data) + thread * pitch_ : nullptr;
  }

 private:
  std::int64_t pitch_;
  StoragePtr block_;
};

}  // namespace einloom::detail::cpu
