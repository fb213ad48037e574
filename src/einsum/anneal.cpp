#include "einsum/anneal.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/checked.hpp"

namespace einloom::detail {
namespace {

constexpr std::size_t word_bits = 64;
/// About 8,000 tensors and labels. Beyond that a move costs more than annealing repays.
constexpr std::size_t max_label_words = std::size_t{1} << 21;
/// A move's random threshold is one of this many, which spares it a logarithm.
constexpr std::size_t threshold_count = 64;
/// Volumes are updated by products and quotients, whose errors must not pass for changes.
constexpr double rounding_error = 1e-9;

}  // namespace

bool Annealer::can_handle(const Graph& graph) {
  return 2 * graph.tensors.size() * ceil_div(graph.extents.size(), word_bits) <= max_label_words;
}

Annealer::Annealer(const Graph& graph, const Tree& tree, double weight, std::uint64_t seed)
    : leaves_(graph.size()),
      words_(std::max<std::size_t>(ceil_div(graph.extents.size(), word_bits), 1)),
      weight_(weight),
      random_(seed),
      extents_(graph.extents),
      nodes_(leaves_ + tree.size()),
      labels_(nodes_.size() * words_) {
  Frontier frontier(graph);
  for (const auto [left, right] : tree) {
    const int node = frontier.merge(left, right);
    nodes_[node].child = {left, right};
    nodes_[node].multiply_adds = frontier.multiply_adds(node - leaves_);
    nodes_[left].parent = nodes_[right].parent = node;
  }
  for (int node = 0; node < std::ssize(nodes_); ++node) {
    nodes_[node].volume = frontier.volume(node);
    for (const LabelId label : frontier.labels(node)) {
      labels(node)[label / word_bits] |= Word{1} << label % word_bits;
    }
  }
}

// The new costs follow from the old volumes and from the labels that two tensors share, which are
// few. So the loops visit set bits, and any mixture of extents costs the same.
bool Annealer::rotate(int node, int side, double threshold) {
  Node& inner = nodes_[node];
  Node& outer = nodes_[inner.parent];
  int& slot_of_b = inner.child[side];
  int& slot_of_c = outer.child[outer.child[0] == node ? 1 : 0];
  const int a = inner.child[1 - side];
  const int b = slot_of_b;
  const int c = slot_of_c;
  const Word* const in_a = labels(a);
  const Word* const in_b = labels(b);
  const Word* const in_c = labels(c);
  const Word* const in_result = labels(inner.parent);

  double shared = 1;        // by a and c
  double summed_first = 1;  // in (a c)
  for (std::size_t w = 0; w < words_; ++w) {
    for (Word bits = in_a[w] & in_c[w]; bits != 0; bits &= bits - 1) {
      const int bit = std::countr_zero(bits);
      const double extent = extents_[w * word_bits + bit];
      shared *= extent;
      summed_first *= ((in_b[w] | in_result[w]) >> bit & 1) != 0 ? 1 : extent;
    }
  }
  const double first = nodes_[a].volume / shared * nodes_[c].volume;
  const double volume = first / summed_first;
  // Between them the two steps sum the same labels as before.
  const double summed = inner.multiply_adds / inner.volume * (outer.multiply_adds / outer.volume);
  const double second = outer.volume * (summed / summed_first);

  const double before = inner.multiply_adds + outer.multiply_adds + 2 * weight_ * inner.volume;
  const double after = first + second + 2 * weight_ * volume;
  if (!(after < threshold * before) || volume > max_volume_ * (1 + rounding_error)) return false;

  Word* const in_inner = labels(node);
  for (std::size_t w = 0; w < words_; ++w) {
    in_inner[w] = (in_a[w] | in_c[w]) & (in_b[w] | in_result[w]);
  }
  std::swap(slot_of_b, slot_of_c);
  std::swap(nodes_[b].parent, nodes_[c].parent);
  inner.volume = volume;
  inner.multiply_adds = first;
  outer.multiply_adds = second;
  return true;
}

void Annealer::anneal(double temperature, std::int64_t sweeps) {
  std::array<double, threshold_count> thresholds{};
  for (std::size_t i = 0; i < threshold_count; ++i) {
    thresholds[i] = std::pow((static_cast<double>(i) + 0.5) / threshold_count, -temperature);
  }
  const int root = static_cast<int>(nodes_.size()) - 1;
  for (std::int64_t sweep = 0; sweep < sweeps; ++sweep) {
    for (int node = leaves_; node < root; ++node) {
      const std::uint64_t bits = random_.bits();
      rotate(node, static_cast<int>(bits >> 63), thresholds[bits % threshold_count]);
    }
  }
}

void Annealer::descend(int max_sweeps) {
  const int root = static_cast<int>(nodes_.size()) - 1;
  bool has_moved = true;
  for (int sweep = 0; sweep < max_sweeps && std::exchange(has_moved, false); ++sweep) {
    for (int node = leaves_; node < root; ++node) {
      for (const int side : {0, 1}) has_moved |= rotate(node, side, 1 - rounding_error);
    }
  }
}

void Annealer::forbid_growth() {
  max_volume_ = 1;
  for (std::size_t node = leaves_; node + 1 < nodes_.size(); ++node) {
    max_volume_ = std::max(max_volume_, nodes_[node].volume);
  }
}

double Annealer::multiply_adds() const {
  double total = 0;
  for (const Node& node : nodes_) total += node.multiply_adds;
  return total;
}

Tree Annealer::tree() const {
  // Breadth first from the root, every node comes before its children.
  std::vector<int> order{static_cast<int>(nodes_.size()) - 1};
  for (std::size_t i = 0; i < order.size(); ++i) {
    for (const int child : nodes_[order[i]].child) {
      if (child >= leaves_) order.push_back(child);
    }
  }
  std::vector<int> number(nodes_.size());
  for (int leaf = 0; leaf < leaves_; ++leaf) number[leaf] = leaf;
  Tree merges;
  merges.reserve(order.size());
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    number[*node] = leaves_ + static_cast<int>(merges.size());
    merges.push_back({number[nodes_[*node].child[0]], number[nodes_[*node].child[1]]});
  }
  return merges;
}

}  // namespace einloom::detail
