#include "einsum/search.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "einsum/anneal.hpp"
#include "einsum/greedy.hpp"
#include "einsum/optimal.hpp"

namespace einloom::detail {
namespace {

/// Up to here the exact method is as quick as the greedy one.
constexpr int max_quick_optimal_tensors = 7;
constexpr int descent_sweeps = 8;

/// Multiplies together the tensors that have the same labels, scalars among them: no other step
/// that involves one of them could cost less. Returns the tensors that remain.
std::vector<int> simplify(Frontier& frontier, int tensors) {
  std::vector<int> order(tensors);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](int a, int b) {
    const auto comparison = frontier.labels(a) <=> frontier.labels(b);
    return comparison != 0 ? comparison < 0 : a < b;
  });
  std::vector<int> remaining;
  for (int i = 0; i < tensors; ++i) {
    if (i > 0 && frontier.labels(order[i]) == frontier.labels(order[i - 1])) {
      remaining.back() = frontier.merge(remaining.back(), order[i]);
    } else {
      remaining.push_back(order[i]);
    }
  }
  std::ranges::sort(remaining);
  return remaining;
}

}  // namespace

Tree left_to_right_tree(int tensors) {
  Tree tree;
  for (int i = 1; i < tensors; ++i) tree.push_back({i == 1 ? 0 : tensors + i - 2, i});
  return tree;
}

Tree quick_tree(const Graph& graph, Monitor& monitor) {
  if (graph.size() <= max_quick_optimal_tensors) return optimal_tree(graph, tie_break_weight);
  Tree tree = greedy_tree(graph, {}, monitor);
  if (!Annealer::can_handle(graph)) return tree;
  Annealer annealer(graph, tree, tie_break_weight, 0);
  annealer.descend(descent_sweeps);
  return annealer.tree();
}

Tree search_tree(const Graph& graph, const PathOptions& options, const SearchThreads&,
                 Monitor& monitor) {
  if (graph.size() <= 2 || options.optimize == Optimize::none) {
    return left_to_right_tree(graph.size());
  }
  Frontier frontier(graph);
  const std::vector<int> remaining = simplify(frontier, graph.size());
  const Graph core = frontier.subgraph(remaining);
  const bool is_exact = options.optimize == Optimize::optimal && core.size() <= max_optimal_tensors;
  frontier.merge_all(remaining,
                     is_exact ? optimal_tree(core, tie_break_weight) : quick_tree(core, monitor));
  return order_for_memory(graph, frontier.tree());
}

Tree retune_tree(const Graph&, const Tree& tree, Monitor&) { return tree; }

}  // namespace einloom::detail
