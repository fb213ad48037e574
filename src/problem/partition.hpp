#pragma once

// An index space cut into parts, as a blocked loop nest cuts it.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/checked.hpp"

namespace einloom::detail {

/// One mode, cut into ranges of one width. The cut is ragged if the last range falls short.
struct Cut {
  int mode = 0;  ///< the owner's number for it: an index into a Problem's modes, or a label
  std::int64_t extent = 1;
  std::int64_t width = 1;
  bool is_summed = false;  ///< whether the output lacks the mode

  std::int64_t ranges() const { return ceil_div(extent, width); }
  bool is_ragged() const { return extent % width != 0; }
};

/// A bit for each cut of a Partition.
using CutSet = std::uint64_t;

/// How far an operand moves from one range of a cut to the next.
struct Jump {
  int cut = 0;
  std::int64_t bytes = 0;
};

/// A part takes one range of every cut. In the numbering of parts the first cut varies fastest.
///
/// Parts come in a few shapes, each of which needs plans of its own. Bit i of a shape's number says
/// that the ith ragged cut is at its short range, so shape 0 is the largest.
class Partition {
 public:
  static constexpr std::size_t max_cuts = 64;

  /// Summed cuts come first, so the parts that add into one part of the output are consecutive.
  void add(const Cut& cut);
  std::span<const Cut> cuts() const { return cuts_; }

  std::int64_t parts() const { return parts_; }
  /// How many parts add into each element of the output.
  std::int64_t terms() const { return terms_; }
  std::size_t shapes() const { return shapes_; }
  std::int64_t parts_of_shape(std::size_t shape) const;

  /// The extents of a part of this shape, given those of the whole, by mode.
  std::vector<std::int64_t> extents(std::size_t shape, std::vector<std::int64_t> whole) const;

  /// For an operand whose stride along each mode, in bytes, is `stride_of(mode)`.
  std::vector<Jump> jumps(const auto& stride_of) const {
    std::vector<Jump> jumps;
    for (int i = 0; i < std::ssize(cuts_); ++i) {
      const std::int64_t stride = stride_of(cuts_[i].mode);
      if (stride != 0) jumps.push_back({i, stride * cuts_[i].width});
    }
    return jumps;
  }

 private:
  std::vector<Cut> cuts_;
  std::int64_t parts_ = 1;
  std::int64_t terms_ = 1;
  std::size_t shapes_ = 1;
};

/// One part of a Partition at a time, beginning with part 0.
class Part {
 public:
  explicit Part(const Partition& partition) : cuts_(partition.cuts()) {
    std::fill_n(range_.begin(), cuts_.size(), 0);
  }

  /// Moves to any part, and says which cuts are then at another range.
  CutSet select(std::int64_t number);

  std::size_t shape() const { return shape_; }
  /// The distance from an operand's origin to its share of this part.
  std::int64_t offset(std::span<const Jump> jumps) const {
    std::int64_t bytes = 0;
    for (const Jump& jump : jumps) bytes += range_[jump.cut] * jump.bytes;
    return bytes;
  }

 private:
  std::span<const Cut> cuts_;
  std::array<std::int64_t, Partition::max_cuts> range_;
  std::int64_t number_ = 0;
  std::size_t shape_ = 0;
};

}  // namespace einloom::detail
