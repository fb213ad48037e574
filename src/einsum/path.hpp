#pragma once

// Between trees and NumPy's paths, in which a tensor's position changes as others leave the list.

#include <einloom/path.hpp>

#include "einsum/graph.hpp"
#include "einsum/monitor.hpp"

namespace einloom::detail {

/// A step of more than two operands is split into pairs by a short search.
/// Throws `InvalidArgument` for an invalid path, naming the step.
Tree follow_path(const Graph& graph, const Path& path, Monitor& monitor);

Path to_path(const Tree& tree);

}  // namespace einloom::detail
