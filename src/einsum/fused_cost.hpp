#pragma once

// What a tree costs on a device that fuses runs of steps.
//
// Which runs are really fused is decided later, for one machine. This is a likeness of that in
// nominal `Rates`, so that every machine finds the same path.

#include "einsum/graph.hpp"

namespace einloom::detail {

/// Stands in for `Rates::traffic_weight` inside a fused run, where elements come from the cache.
inline constexpr double cached_weight = 0.5;

/// As `cost_of`, but an intermediate inside a run counts as that much less traffic.
Cost fused_cost_of(const Graph& graph, const Tree& tree);

}  // namespace einloom::detail
