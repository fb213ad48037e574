#pragma once

#include <cstddef>
#include <span>

namespace einloom::detail {

/// Memory that is needed from one step to another, both included.
struct ArenaBlock {
  std::size_t bytes = 0;
  int first_step = 0;
  int last_step = 0;
  std::size_t offset = 0;
};

/// Gives offsets such that blocks which are needed at the same step do not meet, and returns the
/// size of the whole, or SIZE_MAX if that overflows. The blocks come in order of their first step.
std::size_t place_blocks(std::span<ArenaBlock> blocks);

}  // namespace einloom::detail
