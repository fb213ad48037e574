#pragma once

// The order of a block-sparse einsum's steps, by what they really cost.

#include <span>

#include <einloom/path.hpp>

#include "einsum/graph.hpp"
#include "einsum/monitor.hpp"
#include "einsum/search.hpp"
#include "structure/pattern.hpp"

namespace einloom::detail {

/// Follows `options`, but for the memory limit. Every label of an input is in another too, or in
/// the network's output. Throws `InvalidArgument` for an invalid path.
Tree find_sparse_tree(const Network& network, const Sections& sections,
                      std::span<const Pattern* const> inputs, const PathOptions& options,
                      const SearchThreads& threads, Monitor& monitor);

}  // namespace einloom::detail
