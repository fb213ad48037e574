#include "einsum/fused_cost.hpp"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

namespace einloom::detail {
namespace {

/// What a run carries has to fill the widest vectors.
constexpr double least_batch = 16;
/// A tensor that lacks a carried label is read again for each part. That is nothing only if it has
/// less than this share of an intermediate's size.
constexpr double negligible_share = 0.125;

struct Run {
  LabelIds carried;
  double largest = 0;  ///< of its intermediates
};

/// The run with one more intermediate, which is made from, or read with, the tensors `beside`. A
/// back end can also fuse along labels that the `result` sums, but that is no reason to seek them.
Run joined(const Run& run, const Frontier& frontier, int tensor, int result,
           const std::array<int, 3>& beside) {
  const double volume = frontier.volume(tensor);
  Run longer{run.largest > 0 ? run.carried : frontier.labels(tensor),
             std::max(run.largest, volume)};
  const auto keep_labels_of = [&](int other) {
    std::erase_if(longer.carried, [&](LabelId label) {
      return !std::ranges::binary_search(frontier.labels(other), label);
    });
  };
  keep_labels_of(tensor);
  keep_labels_of(result);
  for (const int other : beside) {
    if (frontier.volume(other) >= negligible_share * volume) keep_labels_of(other);
  }
  return longer;
}

}  // namespace

// From the root down, each step joins the run of the one that reads it if it can. The larger of two
// inputs has the first claim, so the order of the tree's steps does not matter.
Cost fused_cost_of(const Graph& graph, const Tree& tree) {
  if (graph.rates.fused_elements == 0 || tree.empty()) return cost_of(graph, tree);
  Frontier frontier(graph);
  for (const auto [left, right] : tree) frontier.merge(left, right);
  const auto rank = [&](int x) {
    return std::pair<double, const LabelIds&>(frontier.volume(x), frontier.labels(x));
  };

  struct Read {
    int tensor, sibling, result;
    std::size_t run;
  };
  Cost cost;
  std::vector<Run> runs(1);
  std::vector<Read> reads;
  const auto add_step = [&](int result, std::size_t run) {
    auto [smaller, larger] = tree[result - graph.size()];
    if (rank(larger) < rank(smaller)) std::swap(smaller, larger);
    cost.multiply_adds += frontier.multiply_adds(result - graph.size());
    reads.insert(reads.end(), {{smaller, larger, result, run}, {larger, smaller, result, run}});
  };
  const int root = graph.size() + static_cast<int>(tree.size()) - 1;
  cost.traffic = frontier.volume(root);
  for (add_step(root, 0); !reads.empty();) {
    const auto [tensor, sibling, result, run] = reads.back();
    reads.pop_back();
    if (tensor < graph.size()) {
      cost.traffic += frontier.volume(tensor);
      continue;
    }
    const auto [left, right] = tree[tensor - graph.size()];
    Run longer = joined(runs[run], frontier, tensor, result, {left, right, sibling});
    const double batch = graph.volume(longer.carried);
    const bool joins = batch >= least_batch && longer.largest <= batch * graph.rates.fused_elements;
    if (joins)
      runs[run] = std::move(longer);
    else
      runs.emplace_back();
    cost.traffic +=
        2 * frontier.volume(tensor) * (joins ? cached_weight / graph.rates.traffic_weight : 1);
    add_step(tensor, joins ? run : runs.size() - 1);
  }
  return cost;
}

}  // namespace einloom::detail
