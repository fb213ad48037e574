#pragma once

// What both front ends do with block-sparse tensors. Every plan comes from the cache.

#include "execution/sparse_plan.hpp"

namespace einloom::detail {

/// Runs the plan of a request, into its output or into a new tensor, which is then returned. The
/// output may overlap the inputs. Throws before anything is written if the scalars do not fit the
/// type, or if the output is read-only or overlaps itself.
SparsePtr run_sparse(const SparsePlan& plan, const SparseRequest& request, const Scalar& alpha = 1,
                     const Scalar& beta = 0, const Progress* progress = nullptr);

/// In memory of its own, and with any factors applied.
SparsePtr copy_of_sparse(const SparseTensor& tensor);

/// a + factor b, with the blocks that either has.
SparsePtr add_sparse(const SparseTensor& a, const SparseTensor& b, const Scalar& factor);

SparsePtr sparse_from_dense(const ConstTensorRef& dense, const Sections& sections);
/// `dense` has to be zero already.
void write_blocks(const SparseTensor& tensor, const ConstTensorRef& dense);

}  // namespace einloom::detail
