#pragma once

#include "einsum/graph.hpp"
#include "einsum/network_plan.hpp"

namespace einloom::detail {

/// Fills in a plan's steps, costs and memory from its network, sliced labels, type and limit. The
/// result may be over the limit; if so, no work is shared between slices.
void schedule(NetworkPlan& plan, const Graph& graph, const Tree& tree);

/// The graph of one slice.
Graph slice_graph(Graph graph, const NetworkPlan& plan);

}  // namespace einloom::detail
