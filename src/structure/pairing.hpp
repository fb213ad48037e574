#pragma once

// Which blocks meet in one step of a block-sparse einsum.

#include "problem/group.hpp"
#include "structure/pattern.hpp"

namespace einloom::detail {

struct Pairing {
  BlockProducts products;
  /// The blocks that can be non-zero. It has none if the output was given.
  Pattern result;
};

/// The step from `a` and `b`, which may be null, to a result with these labels. With a `b`, each
/// label that is summed is in both. Given an `output`, the products cover its blocks and no others.
/// Throws `InvalidArgument` above `max_block_pairs`, in time in proportion to the blocks.
Pairing pair_blocks(const Sections& sections, const Pattern& a, const Pattern* b,
                    const LabelIds& labels, const Pattern* output = nullptr);

/// Numbers the result's blocks again, in lexicographic order of the labels as they are given here.
void sort_result(Pairing& pairing, const LabelIds& labels, const Sections& sections);

struct PairCount {
  double pairs = 0, multiply_adds = 0;
};

/// What `pair_blocks` would find, in time in proportion to the blocks.
PairCount count_pairs(const Sections& sections, const Pattern& a, const Pattern& b);

}  // namespace einloom::detail
