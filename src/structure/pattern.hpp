#pragma once

// Which blocks a tensor has, in terms of a network's labels, and the sorting that all work on such
// patterns comes down to. It takes time in proportion to the blocks.

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "problem/labelled.hpp"

namespace einloom::detail {

/// For each mode or label, the extents of its sections.
using Sections = std::vector<std::vector<std::int64_t>>;

/// Where each of a mode's sections begins.
std::vector<std::int64_t> starts_of(std::vector<std::int64_t> extents);

struct Pattern {
  LabelIds labels;  ///< once each
  std::int32_t blocks = 0;
  /// For each block, the section of each label. No two blocks have the same.
  std::vector<std::int32_t> coordinates;

  std::span<const std::int32_t> of(std::int32_t block) const {
    return std::span(coordinates).subspan(block * labels.size(), labels.size());
  }
  /// -1 for a label that it lacks.
  int axis_of(LabelId label) const;
  double elements(std::int32_t block, const Sections& sections) const;
  /// The share that it has of the blocks that the sections allow.
  double density(const Sections& sections) const;
};

/// Those of `labels` that the pattern has, or lacks, in the same order.
LabelIds labels_in(const Pattern& pattern, LabelIds labels, bool are_in = true);

/// Numbers from 0 for the distinct sections that blocks have of some labels, in lexicographic
/// order.
class Numbering {
 public:
  /// The numbers are common to the patterns, which all have the labels. A null one has no blocks.
  Numbering(std::initializer_list<const Pattern*> patterns, const LabelIds& labels,
            const Sections& sections);

  std::int32_t count() const { return count_; }
  /// By block.
  std::span<const std::int32_t> of(std::size_t pattern) const {
    return std::span(numbers_).subspan(firsts_[pattern], firsts_[pattern + 1] - firsts_[pattern]);
  }

 private:
  std::vector<std::int32_t> numbers_;
  std::vector<std::size_t> firsts_{0};
  std::int32_t count_ = 0;
};

/// Items sorted by a key, and otherwise in the order given.
class Buckets {
 public:
  /// `keys` is by item, and below `count`. An item with a negative key is left out.
  Buckets(std::span<const std::int32_t> keys, std::int32_t count);
  /// Of only these items.
  Buckets(std::span<const std::int32_t> items, std::span<const std::int32_t> keys,
          std::int32_t count);

  std::int32_t count() const { return static_cast<std::int32_t>(firsts_.size()) - 2; }
  std::span<const std::int32_t> operator[](std::int32_t key) const {
    return std::span(items_).subspan(firsts_[key], firsts_[key + 1] - firsts_[key]);
  }
  std::span<const std::int32_t> items() const { return items_; }

 private:
  void fill(const auto& items, std::span<const std::int32_t> keys);

  std::vector<std::int32_t> firsts_, items_;
};

}  // namespace einloom::detail
