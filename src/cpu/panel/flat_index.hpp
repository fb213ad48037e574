#pragma once

// Several modes as one index, so that a cache block is any range of it, whatever their extents.

#include <array>
#include <cstdint>
#include <vector>

#include "cpu/common/cursor.hpp"
#include "cpu/kernels/panels.hpp"
#include "problem/problem.hpp"

namespace einloom::detail::cpu::panel {

/// The first mode changes fastest. Where two operands would each like another mode to be first,
/// the first is cut into strips, and the second goes round each strip. A short range of the index
/// then has runs of memory in both.
class FlatIndex {
 public:
  FlatIndex() = default;
  /// With a `strip` of 0 the first mode is not cut.
  explicit FlatIndex(std::vector<Mode> modes, std::int64_t strip = 0);

  std::int64_t extent() const { return extent_; }

  /// How far apart in the index neighbours in an operand are: 1, unless they are the second mode's.
  std::int64_t gap(Role role) const;
  /// How many neighbours follow each other at that gap, at most.
  std::int64_t run(Role role) const;

  /// In elements.
  std::int64_t offset(Role role, std::int64_t value) const;
  /// Fills `table` for a range of values, with runs at this `gap`.
  Table<Spot> list(Role role, std::int64_t element_bytes, Range values, Spot* table,
                   std::int64_t gap = 1) const;

 private:
  // Neighbouring values that differ only in the first mode.
  struct Row {
    std::int64_t offset, length;
  };

  Row row_from(Role role, std::int64_t value) const;

  std::vector<Mode> modes_;
  std::int64_t extent_ = 1;
  std::int64_t strip_ = 1;
};

}  // namespace einloom::detail::cpu::panel
