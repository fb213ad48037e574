#pragma once

// A nest of loops over a Problem's modes, walked one step at a time.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/checked.hpp"

namespace einloom::detail::cpu {

/// No extent is 1, so a Problem with more modes would have more than 2^64 elements.
inline constexpr int max_modes = 64;

/// One number for each mode.
using PerMode = std::array<std::int64_t, max_modes>;
/// Bytes, for each of A, B, C and D.
using ByteOffsets = std::array<std::int64_t, 4>;

struct ModeLoop {
  int mode;
  std::int64_t step;   ///< indices of the mode that one iteration covers
  ByteOffsets stride;  ///< of one index
};

/// Loops are given innermost first. It keeps references to both arguments.
class Cursor {
 public:
  /// Starts at the given iteration of the whole nest.
  Cursor(std::span<const ModeLoop> loops, const PerMode& extents, std::int64_t iteration = 0)
      : loops_(loops), extents_(extents) {
    for (const ModeLoop& loop : loops) {
      index_[loop.mode] = 0;
      if (iteration == 0) continue;
      const std::int64_t trips = ceil_div(extents[loop.mode], loop.step);
      move(loop, iteration % trips * loop.step);
      iteration /= trips;
    }
  }

  /// After the last iteration it is back at the first, and returns false.
  bool next() {
    for (const ModeLoop& loop : loops_) {
      if (index_[loop.mode] + loop.step < extents_[loop.mode]) {
        move(loop, loop.step);
        return true;
      }
      move(loop, -index_[loop.mode]);
    }
    return false;
  }

  const ByteOffsets& offsets() const { return offsets_; }

  /// How many indices the current iteration of one of the loops covers.
  std::int64_t covered(const ModeLoop& loop) const {
    const std::int64_t left = extents_[loop.mode] - index_[loop.mode];
    return left < loop.step ? left : loop.step;
  }

 private:
  void move(const ModeLoop& loop, std::int64_t indices) {
    index_[loop.mode] += indices;
    for (std::size_t role = 0; role < offsets_.size(); ++role) {
      offsets_[role] += indices * loop.stride[role];
    }
  }

  std::span<const ModeLoop> loops_;
  const PerMode& extents_;
  ByteOffsets offsets_{};
  PerMode index_;
};

inline std::int64_t count_iterations(std::span<const ModeLoop> loops, const PerMode& extents) {
  std::int64_t count = 1;
  for (const ModeLoop& loop : loops) count *= ceil_div(extents[loop.mode], loop.step);
  return count;
}

struct Range {
  std::int64_t begin, end;

  std::int64_t size() const { return end - begin; }

  /// The `part`-th of `parts` nearly equal ranges of [0, count).
  static Range share(std::int64_t count, std::int64_t parts, std::int64_t part) {
    return {share_begin(count, parts, part), share_begin(count, parts, part + 1)};
  }
};

/// The step, at most `limit`, that cuts `extent` into the fewest and most even pieces. Long pieces
/// are whole vectors and cache lines.
inline std::int64_t even_step(std::int64_t extent, std::int64_t limit) {
  if (limit >= extent) return extent;
  const std::int64_t multiple = limit >= 256 ? 64 : limit >= 32 ? 16 : 1;
  limit = limit < 1 ? 1 : limit / multiple * multiple;
  return round_up(ceil_div(extent, ceil_div(extent, limit)), multiple);
}

}  // namespace einloom::detail::cpu
