#pragma once

#include "einsum/graph.hpp"
#include "einsum/monitor.hpp"
#include "einsum/network_plan.hpp"

namespace einloom::detail {

/// Slices labels of a scheduled plan until it is within its memory limit, and schedules it again.
/// With `may_retune` the tree is adapted to the slices on the way.
/// Throws `InvalidArgument` if the limit cannot be met.
void slice_to_fit(NetworkPlan& plan, const Graph& graph, Tree& tree, bool may_retune,
                  Monitor& monitor);

/// Throws `InvalidArgument` unless `slice_to_fit` could have chosen the plan's sliced labels.
void check_sliced_labels(const NetworkPlan& plan);

}  // namespace einloom::detail
