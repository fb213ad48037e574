#pragma once

// The search for a tree: which methods run, and for how long.

#include <functional>

#include <einloom/path.hpp>

#include "einsum/cuts.hpp"
#include "einsum/graph.hpp"
#include "einsum/monitor.hpp"

namespace einloom::detail {

/// The threads that a search may use. The default is the caller alone.
struct SearchThreads {
  int count = 1;
  /// Calls job(0) to job(jobs - 1), on up to `count` threads, and returns when all have.
  std::function<void(int jobs, const std::function<void(int)>& job)> run;
};

Tree left_to_right_tree(int tensors);

/// A good tree in about the time that it takes to read the graph.
Tree quick_tree(const Graph& graph, Monitor& monitor);

/// Whether the options ask for more than one obvious tree.
inline bool searches_widely(const PathOptions& options) {
  return !options.path &&
         (options.optimize == Optimize::automatic || options.optimize == Optimize::optimal);
}

/// Follows `options.optimize` and `options.search_seconds`. A wide search also proposes cuts that
/// keep the live intermediates within about `capacity` elements. If that is `Graph::huge`,
/// `automatic` takes no more time than `greedy` by `fused_cost_of`, and `optimal` no more
/// multiply-adds.
SlicedTree search_tree(const Graph& graph, const PathOptions& options, double capacity,
                       const SearchThreads& threads, Monitor& monitor);

}  // namespace einloom::detail
