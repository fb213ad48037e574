#include "einsum/cuts.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>

namespace einloom::detail {
namespace {

/// Counts against a cut that costs nothing, so that among such cuts the most freeing wins.
constexpr double least_overhead = 0.01;

}  // namespace

Graph cut_graph(Graph graph, std::span<const LabelCut> cuts) {
  for (const auto [label, factor] : cuts) graph.extents[label] /= factor;
  return graph;
}

Cost cost_of(const Graph& graph, const SlicedTree& sliced) {
  if (sliced.cuts.empty()) return cost_of(graph, sliced.tree);
  Cost cost = cost_of(cut_graph(graph, sliced.cuts), sliced.tree);
  for (const LabelCut& cut : sliced.cuts) {
    cost.multiply_adds *= cut.factor;
    cost.traffic *= cut.factor;
  }
  return cost;
}

std::optional<LabelId> best_cut(const Graph& graph, const std::vector<LoopNest>& steps,
                                const std::function<double(LabelId)>& factor_of) {
  // The totals, and the parts that each label is involved in. Memory is measured by the sum of
  // squared volumes, a maximum that still sees the runners-up.
  double memory = 0;
  double time = 0;
  std::vector<double> memory_with(graph.extents.size());
  std::vector<double> time_with(graph.extents.size());
  for (const LoopNest& step : steps) {
    const double volume = graph.volume(step.kept);
    const double weight = step.is_stored ? volume * volume : 0;
    const double arithmetic = volume * graph.volume(step.summed);
    const double traffic = 2 * graph.rates.traffic_weight * volume;
    memory += weight;
    time += arithmetic + traffic;
    for (const LabelId label : step.kept) {
      memory_with[label] += weight;
      time_with[label] += arithmetic + traffic;
    }
    for (const LabelId label : step.summed) time_with[label] += arithmetic;
  }

  std::optional<LabelId> best;
  double least_price = 0;
  for (LabelId label = 0; label < std::ssize(graph.extents); ++label) {
    const double factor = memory_with[label] > 0 ? factor_of(label) : 1;
    if (factor == 1) continue;
    const double overhead = std::log1p((factor - 1) * std::max(1 - time_with[label] / time, 0.0));
    const double freed = -std::log1p((1 / (factor * factor) - 1) * memory_with[label] / memory);
    const double price = (overhead + least_overhead) / freed;
    if (!best || price < least_price) {
      best = label;
      least_price = price;
    }
  }
  return best;
}

}  // namespace einloom::detail
