#pragma once

// Dense tensors, seen as block-sparse ones.

#include "structure/sparse_tensor.hpp"

namespace einloom::detail {

/// A dense tensor as an operand beside block-sparse ones. It is not copied.
std::shared_ptr<SparseTensor> as_one_block(const ConstTensorRef& dense);

/// The blocks of `dense` that are not all zero, or those that `like` has. They are not copied.
SparsePtr nonzero_blocks(const ConstTensorRef& dense, const Sections& sections);
SparsePtr blocks_like(const ConstTensorRef& dense, const BlockStructure& like);

}  // namespace einloom::detail
