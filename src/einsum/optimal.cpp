#include "einsum/optimal.hpp"

#include <bit>
#include <cstdint>
#include <limits>
#include <vector>

namespace einloom::detail {
namespace {

/// A set of tensors.
using Subset = std::uint32_t;

/// Multiplies into each entry those of its subsets.
void spread_to_supersets(std::vector<double>& products) {
  for (Subset member = 1; member < products.size(); member *= 2) {
    for (Subset set = member; set < products.size(); set = (set + 1) | member) {
      products[set] *= products[set ^ member];
    }
  }
}

struct Best {
  double cost = 0;            // of making the subset's tensor, and of reading it once made
  double inverse_summed = 1;  // of the volume of the labels that are summed inside the subset
};

int append_subtree(Subset set, const std::vector<Subset>& splits, int leaves, Tree& tree) {
  if (std::has_single_bit(set)) return std::countr_zero(set);
  const int left = append_subtree(splits[set], splits, leaves, tree);
  const int right = append_subtree(set ^ splits[set], splits, leaves, tree);
  tree.push_back({left, right});
  return leaves + static_cast<int>(tree.size()) - 1;
}

}  // namespace

// A step loops over the labels that touch its subset, less those summed inside either half. Both
// are products over subsets, so the inner loop needs no sets of labels.
Tree optimal_tree(const Graph& graph, double weight) {
  const Subset all = (Subset{1} << graph.size()) - 1;
  std::vector<Subset> holders(graph.extents.size());
  for (int tensor = 0; tensor < graph.size(); ++tensor) {
    for (const LabelId label : graph.tensors[tensor]) holders[label] |= Subset{1} << tensor;
  }
  std::vector<double> inside(all + 1, 1);  // labels that no tensor outside the subset has
  std::vector<double> summed(all + 1, 1);  // the same, without the output's
  for (std::size_t label = 0; label < holders.size(); ++label) {
    if (holders[label] == 0) continue;
    inside[holders[label]] *= graph.extents[label];
    if (!graph.is_output[label]) summed[holders[label]] *= graph.extents[label];
  }
  spread_to_supersets(inside);
  spread_to_supersets(summed);

  std::vector<Best> best(all + 1);
  std::vector<Subset> splits(all + 1);
  for (Subset set = 1; set <= all; ++set) {
    if (std::has_single_bit(set)) continue;
    const double touched = inside[all] / inside[all ^ set];
    const Subset rest = set & (set - 1);
    double least = std::numeric_limits<double>::infinity();
    Subset split = rest;  // still a valid tree if every cost overflows
    for (Subset right = rest; right != 0; right = (right - 1) & rest) {
      const Best& a = best[set ^ right];
      const Best& b = best[right];
      const double cost = a.cost + b.cost + touched * a.inverse_summed * b.inverse_summed;
      if (cost < least) {
        least = cost;
        split = right;
      }
    }
    splits[set] = set ^ split;
    best[set] = {least + 2 * weight * (touched / summed[set]), 1 / summed[set]};
  }

  Tree tree;
  append_subtree(all, splits, graph.size(), tree);
  return tree;
}

}  // namespace einloom::detail
