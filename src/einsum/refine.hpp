#pragma once

// Improves a tree by tournaments, each larger or longer than the last.
//
// Which basin an annealed tree ends in is mostly luck, and shows early; reaching the floor of a
// basin takes long. So many randomised greedy trees get a short cooling, the best few of them a
// longer one, and so on up to a final. The best tree so far has seats in every heat.
//
// Randomised restarts are from Gray and Kourtis, "Hyper-optimized tensor network contraction",
// Quantum 5, 410 (2021).

#include <vector>

#include "einsum/cuts.hpp"
#include "einsum/graph.hpp"
#include "einsum/monitor.hpp"
#include "einsum/search.hpp"

namespace einloom::detail {

struct Effort {
  /// Of one core at a nominal speed, so that the search is counted in steps; or else by the clock.
  double seconds = 0;
  bool by_clock = false;
  /// Nominal time is also held to this share of the best tree's estimated execution.
  double share_of_execution = 1;
};

struct CandidateTree : SlicedTree {
  Cost cost;  ///< over all slices
};

/// The tree as it is, with cuts that keep its live intermediates within `capacity` elements. A
/// graph that is too large for an `Annealer` is left uncut.
CandidateTree make_candidate(const Graph& graph, Tree tree, double capacity);

/// The trees, of `first` and those that were found, that no other beats both in `Graph::time` and
/// in multiply-adds. The fastest comes first.
std::vector<CandidateTree> refine_tree(const Graph& graph, CandidateTree first, double capacity,
                                       const Effort& effort, const SearchThreads& threads,
                                       Monitor& monitor);

}  // namespace einloom::detail
