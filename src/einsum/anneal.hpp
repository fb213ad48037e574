#pragma once

// Simulated annealing of a contraction tree. The only move is a rotation, which changes one
// intermediate and the two steps around it:
//
//     ((a b) c)  ->  ((a c) b)
//
// A move is judged by the ratio of those two steps' cost after it to their cost before, and not by
// the tree's total. Cheap subtrees then keep improving, however dear the rest is.
//
// The method is from Kalachev, Panteleev and Yung, "Multi-tensor contraction for XEB verification
// of quantum circuits", arXiv:2108.05665.

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/random.hpp"
#include "einsum/graph.hpp"

namespace einloom::detail {

/// At temperature t, a move that multiplies a cost by r is taken with probability r^(-1 / t).
class Temperature {
 public:
  explicit Temperature(double degrees);

  /// The ratio that a move must stay below, drawn by the low bits of a random number.
  double threshold(std::uint64_t bits) const { return thresholds_[bits % thresholds_.size()]; }

 private:
  std::array<double, 64> thresholds_;  // a table spares each move a logarithm
};

/// A soft limit on the volume of intermediates. A hard one would wall a tree in, since the way to a
/// better tree often leads through a larger intermediate.
struct Fine {
  double free_volume = Graph::huge;
  double least = 0;  ///< in multiply-adds, for a volume that is just too large

  /// How a fine grows with the volume. A cut doubles the slices and may halve only some of the
  /// oversized intermediates, so with a lower power it would seldom pay.
  static double growth(double ratio) { return ratio * ratio * ratio; }
  double of(double volume) const {
    return volume > free_volume ? least * growth(volume / free_volume) : 0;
  }
};

class Annealer {
 public:
  /// What the annealer lowers, in multiply-adds.
  struct Bill {
    double time = 0;
    double fines = 0;

    double total() const { return time + fines; }
  };

  /// In elements of intermediates.
  struct Memory {
    double largest = 0;
    double peak = 0;  ///< alive at once, in the order of `order_for_memory`
  };

  /// Whether the sets of labels, a bit for each label at each node, are of a reasonable size.
  static bool can_handle(const Graph& graph);

  /// A tree that costs this many times more than another is not worth finishing and annealing.
  static double hopeless_ratio(const Graph& graph) { return can_handle(graph) ? 0x1p128 : 1; }

  /// Time is the multiply-adds plus `weight` times the traffic.
  Annealer(const Graph& graph, const Tree& tree, double weight);

  /// Offers each intermediate one rotation.
  void sweep(const Temperature& temperature, Random& random);
  /// Takes every rotation that lowers the bill, until there is none or after `max_sweeps`.
  void descend(int max_sweeps);

  void set_fine(const Fine& fine) { fine_ = fine; }
  double extent(LabelId label) const { return extents_[label]; }
  void set_extent(LabelId label, double extent);

  Tree tree() const;
  Cost cost() const;
  Memory memory() const;
  Bill bill() const;
  /// By label, the part of the bill that shrinks with its extent. Terms below `negligible` are left
  /// out, unless they are fined.
  std::vector<Bill> bill_by_label(double negligible) const;

 private:
  using Word = std::uint64_t;

  struct Node {
    std::array<int, 2> child{-1, -1};
    int parent = -1;
    /// Bit i is set if word i, 64 + i, ... of the node's labels has any. Most of them have none.
    Word occupied = 0;
    double volume = 1;
    double summed = 1;  ///< the volume of the labels that its step sums

    double multiply_adds() const { return volume * summed; }
  };

  int root() const { return static_cast<int>(nodes_.size()) - 1; }
  bool is_stored(int node) const { return node >= leaves_ && node != root(); }
  Word* labels(int node) { return &labels_[static_cast<std::size_t>(node) * words_]; }
  const Word* labels(int node) const { return &labels_[static_cast<std::size_t>(node) * words_]; }
  /// Calls `visit` with the number of each word that `occupied` stands for.
  template <class Visit>
  void for_each_word(Word occupied, const Visit& visit) const;
  /// Of writing and reading a node's tensor. An operand is only read, and the output only written.
  double traffic(int node) const { return (is_stored(node) ? 2 : 1) * nodes_[node].volume; }
  /// The nodes that are not leaves, each after its children.
  std::vector<int> steps() const;

  /// Exchanges one of the node's children with its sibling, if that leaves the local cost below
  /// `threshold` times what it was.
  bool rotate(int node, int side, double threshold);

  int leaves_;
  std::size_t words_;
  double weight_;
  Fine fine_;
  std::vector<double> extents_;
  std::vector<Node> nodes_;
  std::vector<Word> labels_;
};

}  // namespace einloom::detail
