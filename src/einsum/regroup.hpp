#pragma once

// Puts gates in an order that takes few passes over memory.
//
// A *stem* is a sequence of steps in which one large tensor takes in small ones, its *gates*, and
// keeps its size. Gates that share no label commute, at no cost in arithmetic. So they are grouped
// into passes, each of which touches only as many labels as a fused run can hold. Simulators block
// a state vector for the cache in this way: see Häner and Steiger, "0.5 Petabyte Simulation of a
// 45-Qubit Quantum Circuit", SC 2017.

#include <optional>

#include "einsum/graph.hpp"

namespace einloom::detail {

/// A tree with the same multiply-adds and the same sizes of intermediate, if it has any stems.
std::optional<Tree> regroup_gates(const Graph& graph, const Tree& tree);

}  // namespace einloom::detail
