#pragma once

#include <cstdint>

#include "einsum/graph.hpp"
#include "einsum/monitor.hpp"

namespace einloom::detail {

/// What makes a pair promising: a small result, and large operands gone.
struct GreedyRule {
  /// Weighs the operands' volumes against the result's.
  double reward = 1;
  /// Scores are scaled at random by up to about e to this power.
  double noise = 0;
  std::uint64_t seed = 0;
};

/// Contracts the best pair of tensors that share a summed label, while there is one, and then the
/// smallest two of what is left.
Tree greedy_tree(const Graph& graph, const GreedyRule& rule, Monitor& monitor);

}  // namespace einloom::detail
