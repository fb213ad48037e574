#pragma once

// Block-sparse operands in terms of a network's labels.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "einsum/network.hpp"
#include "problem/group.hpp"
#include "structure/sparse_tensor.hpp"

namespace einloom::detail {

/// The sections of each label, from the operands and then the output, if that is among them. A
/// label that only dense tensors have is one section. Throws `InvalidArgument` where they differ.
Sections sections_of(const Network& network, std::span<const SparseTensor* const> tensors);

/// How the blocks that a plan works on are found in a call's tensor.
struct BlockMap {
  /// Unless they are just the tensor's: for each, the block that it is, or is a part of.
  std::optional<std::vector<std::int32_t>> stored;
  /// For the parts of a dense tensor, their offsets in bytes.
  std::vector<std::int64_t> parts;
};

/// A tensor with its diagonals taken, and without empty blocks. A dense one is cut into sections.
struct LabelledBlocks {
  Pattern pattern;
  BlockLayouts layouts;
  BlockMap map;
};

/// `modes` has the label of each of the tensor's.
LabelledBlocks label_blocks(const SparseTensor& tensor, const LabelIds& modes,
                            const Network& network, const Sections& sections);

/// Of blocks that are row-major.
BlockLayouts layouts_of(const Pattern& pattern, const Sections& sections);

}  // namespace einloom::detail
