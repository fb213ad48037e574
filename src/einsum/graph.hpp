#pragma once

// What the searches work on: a network reduced to sets of labels, trees over it, and their cost.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/rates.hpp"
#include "einsum/network.hpp"

namespace einloom::detail {

struct Cost {
  double multiply_adds = 0;
  double traffic = 0;  ///< elements read and written
};

/// Every label of a tensor is in another tensor too, or in the output.
struct Graph {
  std::vector<LabelIds> tensors;  ///< each sorted
  std::vector<double> extents;    ///< by label; at least 1
  std::vector<bool> is_output;    ///< by label
  Rates rates;                    ///< of the device that is to contract it

  int size() const { return static_cast<int>(tensors.size()); }
  /// The product of the labels' extents, or `huge` if that is less.
  double volume(std::span<const LabelId> labels) const;
  /// In multiply-adds.
  double time(const Cost& cost) const {
    return cost.multiply_adds + rates.traffic_weight * cost.traffic;
  }
  double nominal_seconds(const Cost& cost) const {
    return time(cost) / rates.multiply_adds_per_second;
  }

  /// Far beyond any real cost, and small enough that sums of such figures are finite.
  static constexpr double huge = 1e290;
};

/// Takes diagonals, and leaves out labels of extent 1 and those that one operand sums alone.
Graph make_graph(const Network& network, const Rates& rates);

struct Merge {
  int left = 0;
  int right = 0;

  bool operator==(const Merge&) const = default;
};

/// Over n tensors, merge i makes tensor n + i out of two with lower numbers.
using Tree = std::vector<Merge>;

/// The tensors that remain of a graph as pairs of them are contracted, numbered as in a Tree.
class Frontier {
 public:
  explicit Frontier(const Graph& graph);

  /// Of any tensor, remaining or not.
  const LabelIds& labels(int tensor) const { return labels_[tensor]; }
  double volume(int tensor) const { return volumes_[tensor]; }
  /// Whether a label that two remaining tensors share would be summed if they were contracted.
  bool would_sum(LabelId label) const { return holders_[label] == 2; }

  /// Returns the new tensor's number.
  int merge(int left, int right);
  /// Carries out `tree`, whose leaves are the given tensors, and returns its root.
  int merge_all(std::vector<int> leaves, const Tree& tree);
  /// Some of the remaining tensors as a graph of their own, with its own numbers for the labels.
  Graph subgraph(std::span<const int> tensors) const;
  /// For each of those numbers, the label of the whole graph.
  LabelIds labels_of_subgraph(std::span<const int> tensors) const;

  const Tree& tree() const { return tree_; }
  /// Of one of the merges so far.
  double multiply_adds(std::size_t merge) const { return multiply_adds_[merge]; }

 private:
  const Graph& graph_;
  std::vector<LabelIds> labels_;
  std::vector<double> volumes_;
  std::vector<int> holders_;  // by label: the remaining tensors that have it, and the output
  std::vector<double> multiply_adds_;
  Tree tree_;
  std::size_t stored_labels_ = 0;
};

/// Stands in for `Rates::traffic_weight` where the fewest multiply-adds are wanted, to settle ties.
inline constexpr double tie_break_weight = 1e-3;

Cost cost_of(const Graph& graph, const Tree& tree);

/// The same tree, merged depth first. Its merges may come in any order that ends with the root.
/// `turned` has them too, each with the input that is to be made first on its left.
Tree depth_first(const Tree& tree, const Tree& turned);

/// The same tree, merged depth first and in the order that keeps the fewest elements alive (Liu,
/// "On the storage requirement in the out-of-core multifrontal method for sparse factorization",
/// ACM TOMS 12, 1986).
Tree order_for_memory(const Graph& graph, const Tree& tree);

}  // namespace einloom::detail
