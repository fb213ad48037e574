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
  /// Unless they are just the tensor's: the tensor's number for each.
  std::optional<std::vector<std::int32_t>> stored;
  /// For the parts of a dense tensor, their offsets in bytes.
  std::vector<std::int64_t> parts;
};

/// A tensor with its diagonals taken, and without the blocks that are empty or have a factor of 0.
struct LabelledBlocks {
  Pattern pattern;
  BlockLayouts layouts;
  BlockMap map;
};

/// For a tensor that is not dense. `modes` has the label of each of its modes.
LabelledBlocks label_blocks(const SparseTensor& tensor, const LabelIds& modes,
                            const Network& network);

/// A dense operand, cut into the sections. Blocks that some of the `others` show to be of no use
/// are left out, so it need not have as many as its sections allow.
LabelledBlocks cut_operand(const SparseTensor& dense, const LabelIds& modes, const Network& network,
                           const Sections& sections, std::span<const Pattern* const> others);

/// These blocks of a dense tensor. The pattern has the labels that it is not broadcast along.
LabelledBlocks cut_out(const SparseTensor& dense, const LabelIds& modes, const Sections& sections,
                       Pattern pattern);

/// Of blocks that are row-major.
BlockLayouts layouts_of(const Pattern& pattern, const Sections& sections);

}  // namespace einloom::detail
