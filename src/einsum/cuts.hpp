#pragma once

// Which label to cut next, and what a tree would cost once it is cut down to size.

#include <functional>
#include <optional>
#include <vector>

#include "einsum/graph.hpp"

namespace einloom::detail {

/// A step, as far as cutting goes.
struct LoopNest {
  LabelIds kept;
  LabelIds summed;
  bool is_stored = true;  ///< whether the result takes memory of ours
};

/// The label whose cut frees the most memory for the least extra work, if any frees some.
/// `factor_of` says by how much the next cut would divide a label: 1 if it cannot be cut.
std::optional<LabelId> best_cut(const Graph& graph, const std::vector<LoopNest>& steps,
                                const std::function<double(LabelId)>& factor_of);

/// Over all slices, when labels are halved until no intermediate exceeds `max_volume`. Trees of
/// much the same cost can differ by orders of magnitude in this.
Cost sliced_cost_of(const Graph& graph, const Tree& tree, double max_volume);

}  // namespace einloom::detail
