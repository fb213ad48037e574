#pragma once

// The process's LRU cache of planned einsums, behind C++'s `einsum` and Python's. It also holds
// their paths, so that new strides or another number of threads do not cost a new search.
//
// The operands of a request must name their device. All of this is thread-safe.

#include "execution/sparse_plan.hpp"
#include "execution/stages.hpp"

namespace einloom::detail {

/// Null unless the cache has it. It is quick, and never plans.
EinsumPtr find_einsum(const EinsumRequest& request);

/// `plan_einsum`, with each stage from the cache if it is there.
EinsumPtr cached_einsum(const EinsumRequest& request);

/// The same for block-sparse einsums, which are remembered by their operands' structures.
SparsePlanPtr find_sparse_plan(const SparseRequest& request);
SparsePlanPtr cached_sparse_plan(const SparseRequest& request);

/// Empties these caches, and that of `cached_plan`. Plans that are in use stay valid.
void clear_plan_caches();

}  // namespace einloom::detail
