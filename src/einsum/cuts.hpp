#pragma once

// Cuts of labels into ranges, and which to make next in a tree that is settled.

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "einsum/graph.hpp"

namespace einloom::detail {

/// Divides the range of a label that one slice takes, and multiplies the slices by as much.
struct LabelCut {
  LabelId label = 0;
  double factor = 2;
};

/// A tree, and the cuts that it was made to suit. A label may be cut several times.
struct SlicedTree {
  Tree tree;
  std::vector<LabelCut> cuts;
};

/// The graph of one slice.
Graph cut_graph(Graph graph, std::span<const LabelCut> cuts);

/// Over all slices, as if they shared no step.
Cost cost_of(const Graph& graph, const SlicedTree& sliced);

/// A search has been seen to lower the logarithm of the slices by a third, but not by half.
inline constexpr double hopeless_slices = 0x1p124;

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

}  // namespace einloom::detail
