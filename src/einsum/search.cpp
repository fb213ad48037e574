#include "einsum/search.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "einsum/anneal.hpp"
#include "einsum/fused_cost.hpp"
#include "einsum/greedy.hpp"
#include "einsum/optimal.hpp"
#include "einsum/refine.hpp"
#include "einsum/regroup.hpp"

namespace einloom::detail {
namespace {

/// Up to here the exact method is as quick as the greedy one.
constexpr int max_quick_optimal_tensors = 7;
/// The first grows many small clusters, which suits a sparse network. The second sweeps one tensor
/// through all the others, which suits a dense one. Either can win by many orders of magnitude.
constexpr std::array greedy_rewards{1.0, 1000.0};
constexpr int descent_sweeps = 8;

/// The default search takes this share of the execution that it hopes to shorten, and at most this
/// long on one core.
constexpr double share_of_execution = 0.1;
constexpr double most_seconds = 3;
/// The exact method tries about 3^n / 2 splits.
constexpr double seconds_per_split = 2e-9;
/// A tree is worth adapting to fusion if that leaves less than this share of a time that matters.
constexpr double fusing_share = 0.9, least_fusing_seconds = 100e-6;
/// If such a tree has no large intermediate to be rid of, a search gets this share of its usual
/// time.
constexpr double hope_without_growth = 0.25;
/// The modelled time that may be given up for fewer multiply-adds. Those are certain, whereas large
/// steps hide some of the traffic that the model charges for. A search by the clock is for networks
/// with such steps, and gets more room.
constexpr double time_tolerance = 0.02;
constexpr double time_tolerance_by_clock = 0.15;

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

Effort effort_for(const PathOptions& options, const Deadline& deadline) {
  if (options.search_seconds) return {.seconds = deadline.seconds_left(), .by_clock = true};
  const bool is_unhurried = options.optimize == Optimize::optimal;
  return {.seconds = most_seconds,
          .share_of_execution = is_unhurried ? Graph::huge : share_of_execution};
}

bool can_afford_exact(const Graph& graph, const Cost& known, const Effort& effort) {
  const double seconds =
      effort.by_clock
          ? effort.seconds
          : std::min(effort.seconds, effort.share_of_execution * graph.nominal_seconds(known));
  return graph.size() <= max_optimal_tensors &&
         std::pow(3, graph.size()) / 2 * seconds_per_split <= seconds;
}

/// With its gates in a good order, and with the traffic that is left when runs of steps are fused.
CandidateTree as_fused(const Graph& graph, CandidateTree candidate) {
  if (graph.rates.fused_elements == 0 || candidate.cost.multiply_adds >= Graph::huge)
    return candidate;
  const std::optional<Graph> cut =
      candidate.cuts.empty() ? std::nullopt : std::optional(cut_graph(graph, candidate.cuts));
  const Graph& slice = cut ? *cut : graph;
  Cost cost = fused_cost_of(slice, candidate.tree);
  if (std::optional<Tree> regrouped = regroup_gates(slice, candidate.tree)) {
    if (const Cost other = fused_cost_of(slice, *regrouped); other.traffic < cost.traffic) {
      candidate.tree = std::move(*regrouped);
      cost = other;
    }
  }
  candidate.cost.traffic = cost.traffic * (candidate.cost.multiply_adds / cost.multiply_adds);
  return candidate;
}

/// Whether no step makes more than the largest operand has, as when gates act on a given state.
bool never_grows(const Graph& graph, const Tree& tree) {
  Frontier frontier(graph);
  double largest = 0;
  for (int i = 0; i < graph.size(); ++i) largest = std::max(largest, frontier.volume(i));
  return std::ranges::all_of(tree, [&](const Merge& merge) {
    return frontier.volume(frontier.merge(merge.left, merge.right)) <= largest;
  });
}

/// The greedy tree, and then whatever the effort finds.
///
/// The methods price each step by itself, as if none were fused. That is too many passes over
/// memory for a tree that does fuse, so its rival is one that pays only for the cache.
std::vector<CandidateTree> find_candidates(const Graph& graph, const PathOptions& options,
                                           double capacity, const SearchThreads& threads,
                                           Monitor& monitor) {
  CandidateTree start = make_candidate(graph, quick_tree(graph, monitor), capacity);
  std::vector<CandidateTree> candidates{as_fused(graph, start)};
  if (start.cost.multiply_adds >= Graph::huge) return candidates;  // nothing could be compared
  const auto add = [&](const CandidateTree& tree) { candidates.push_back(as_fused(graph, tree)); };

  // What fusion saves is neither there to be saved by a search, nor to pay for one.
  const double unfused_share = graph.time(candidates[0].cost) / graph.time(start.cost);
  const bool fuses =
      unfused_share < fusing_share && graph.nominal_seconds(start.cost) > least_fusing_seconds;
  const double hope = fuses && never_grows(graph, start.tree) ? hope_without_growth : 1;
  const auto effort = [&] {
    Effort all = effort_for(options, monitor.deadline);
    all.share_of_execution *= unfused_share * hope;
    return all;
  };
  const bool is_exact = can_afford_exact(graph, start.cost, effort());
  if (fuses) {
    if (is_exact) {
      add(make_candidate(graph, optimal_tree(graph, cached_weight), capacity));
    } else if (Annealer::can_handle(graph)) {
      Annealer annealer(graph, start.tree, cached_weight);
      annealer.descend(descent_sweeps);
      add(make_candidate(graph, annealer.tree(), capacity));
    }
  }
  if (is_exact) {
    add(start = make_candidate(graph, optimal_tree(graph, graph.rates.traffic_weight), capacity));
    if (start.cuts.empty()) return candidates;  // it is exact only if it is uncut
  }
  std::ranges::for_each(refine_tree(graph, std::move(start), capacity, effort(), threads, monitor),
                        add);
  return candidates;
}

/// The final choice, among candidates of which the first is greedy's.
SlicedTree choose(const Graph& graph, std::vector<CandidateTree> candidates,
                  const PathOptions& options) {
  const auto time_of = [&](const CandidateTree& tree) { return graph.time(tree.cost); };
  const auto arithmetic_of = [](const CandidateTree& tree) { return tree.cost.multiply_adds; };
  if (options.optimize == Optimize::optimal) {
    return std::move(*std::ranges::min_element(candidates, {}, arithmetic_of));
  }
  const double tolerance = options.search_seconds ? time_tolerance_by_clock : time_tolerance;
  const double fastest = time_of(*std::ranges::min_element(candidates, {}, time_of));
  const double allowed = std::min(fastest * (1 + tolerance), time_of(candidates.front()));
  std::erase_if(candidates, [&](const CandidateTree& tree) { return time_of(tree) > allowed; });
  // A slower tree has to save a larger share of the multiply-adds than it adds to the time.
  return std::move(*std::ranges::min_element(candidates, {}, [&](const CandidateTree& tree) {
    return time_of(tree) / fastest * arithmetic_of(tree);
  }));
}

/// For a graph in which no two tensors have the same labels.
SlicedTree search_core(const Graph& core, const PathOptions& options, double capacity,
                       const SearchThreads& threads, Monitor& monitor) {
  if (options.optimize == Optimize::greedy || core.size() <= 2) return {quick_tree(core, monitor)};
  const auto search = [&](const Graph& graph) {
    return choose(graph, find_candidates(graph, options, capacity, threads, monitor), options);
  };
  if (options.optimize == Optimize::automatic) return search(core);

  if (core.size() <= max_optimal_tensors) {
    CandidateTree exact = make_candidate(core, optimal_tree(core, 0), capacity);
    if (exact.cuts.empty()) return {std::move(exact.tree)};
  }
  Graph arithmetic = core;
  arithmetic.rates.traffic_weight = tie_break_weight;
  arithmetic.rates.fused_elements = 0;
  return search(arithmetic);
}

/// Puts the steps in the order that takes the least memory in one slice.
SlicedTree in_order(const Graph& graph, SlicedTree found) {
  found.tree = found.cuts.empty() ? order_for_memory(graph, found.tree)
                                  : order_for_memory(cut_graph(graph, found.cuts), found.tree);
  return found;
}

}  // namespace

Tree left_to_right_tree(int tensors) {
  Tree tree;
  for (int i = 1; i < tensors; ++i) tree.push_back({i == 1 ? 0 : tensors + i - 2, i});
  return tree;
}

Tree quick_tree(const Graph& graph, Monitor& monitor) {
  if (graph.size() <= max_quick_optimal_tensors) return optimal_tree(graph, tie_break_weight);
  Tree best;
  double fewest = HUGE_VAL;
  for (const double reward : greedy_rewards) {
    std::optional<Tree> found =
        greedy_tree(graph, {.reward = reward}, {fewest * Annealer::hopeless_ratio(graph)}, monitor);
    if (!found) continue;
    Tree tree = std::move(*found);
    double multiply_adds = 0;
    if (Annealer::can_handle(graph)) {
      Annealer annealer(graph, tree, tie_break_weight);
      annealer.descend(descent_sweeps);
      tree = annealer.tree();
      multiply_adds = annealer.cost().multiply_adds;
    } else {
      multiply_adds = cost_of(graph, tree).multiply_adds;
    }
    if (best.empty() || multiply_adds < fewest) {
      best = std::move(tree);
      fewest = multiply_adds;
    }
  }
  return best;
}

SlicedTree search_tree(const Graph& graph, const PathOptions& options, double capacity,
                       const SearchThreads& threads, Monitor& monitor) {
  if (graph.size() <= 2 || options.optimize == Optimize::none) {
    return {left_to_right_tree(graph.size())};
  }
  Frontier frontier(graph);
  const std::vector<int> remaining = simplify(frontier, graph.size());
  if (frontier.tree().empty()) {
    return in_order(graph, search_core(graph, options, capacity, threads, monitor));
  }
  SlicedTree found = search_core(frontier.subgraph(remaining), options, capacity, threads, monitor);
  if (!found.cuts.empty()) {
    const LabelIds labels = frontier.labels_of_subgraph(remaining);
    for (LabelCut& cut : found.cuts) cut.label = labels[cut.label];
  }
  frontier.merge_all(remaining, found.tree);
  return in_order(graph, {frontier.tree(), std::move(found.cuts)});
}

}  // namespace einloom::detail
