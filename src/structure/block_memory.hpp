#pragma once

// Whether blocks share memory, with each other or with those of another tensor.

#include <cstdint>
#include <vector>

#include "core/lazy.hpp"

namespace einloom::detail {

struct SparseTensor;

class BlockMemory {
 public:
  explicit BlockMemory(const SparseTensor& tensor);

  /// Whether the stretches of memory that the two have blocks in meet. Their elements may not.
  bool may_meet(const BlockMemory& other) const;
  /// Whether two indices name one element, in the tensor that this was made from.
  bool overlaps_itself(const SparseTensor& tensor) const;

  struct Stretch {
    std::uintptr_t begin, end;
  };

 private:
  std::vector<Stretch> stretches_;  // rising, and apart
  // Only if blocks, or the axes of one, are interleaved does every run have to be looked at.
  bool is_tangled_ = false;
  Lazy<bool> overlaps_;
};

}  // namespace einloom::detail
