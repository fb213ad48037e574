#pragma once

#include "einsum/graph.hpp"

namespace einloom::detail {

/// The work triples with each tensor, and is about a twentieth of a second here.
inline constexpr int max_optimal_tensors = 16;

/// The tree of least `Cost::time(weight)` among all, those with outer products included, by dynamic
/// programming over subsets. The graph has at most `max_optimal_tensors`.
Tree optimal_tree(const Graph& graph, double weight);

}  // namespace einloom::detail
