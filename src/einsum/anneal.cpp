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
/// Volumes are updated by products and quotients, whose errors must not pass for changes.
constexpr double rounding_error = 1e-9;

template <class Visit>
void for_each_bit(std::uint64_t bits, const Visit& visit) {
  for (; bits != 0; bits &= bits - 1) visit(std::countr_zero(bits));
}

}  // namespace

Temperature::Temperature(double degrees) {
  const auto count = static_cast<double>(thresholds_.size());
  for (std::size_t i = 0; i < thresholds_.size(); ++i) {
    thresholds_[i] = std::pow((static_cast<double>(i) + 0.5) / count, -degrees);
  }
}

bool Annealer::can_handle(const Graph& graph) {
  return 2 * graph.tensors.size() * ceil_div(graph.extents.size(), word_bits) <= max_label_words;
}

Annealer::Annealer(const Graph& graph, const Tree& tree, double weight)
    : leaves_(graph.size()),
      words_(std::max<std::size_t>(ceil_div(graph.extents.size(), word_bits), 1)),
      weight_(weight),
      extents_(graph.extents),
      nodes_(leaves_ + tree.size()),
      labels_(nodes_.size() * words_) {
  Frontier frontier(graph);
  for (const auto [left, right] : tree) {
    const int node = frontier.merge(left, right);
    nodes_[node].child = {left, right};
    nodes_[node].summed = frontier.multiply_adds(node - leaves_) / frontier.volume(node);
    nodes_[left].parent = nodes_[right].parent = node;
  }
  for (int node = 0; node <= root(); ++node) {
    nodes_[node].volume = frontier.volume(node);
    for (const LabelId label : frontier.labels(node)) {
      labels(node)[label / word_bits] |= Word{1} << label % word_bits;
      nodes_[node].occupied |= Word{1} << label / word_bits % word_bits;
    }
  }
}

template <class Visit>
void Annealer::for_each_word(Word occupied, const Visit& visit) const {
  for_each_bit(occupied, [&](std::size_t w) {
    do visit(w);
    while ((w += word_bits) < words_);
  });
}

// The new costs follow from the old volumes and from the labels that two tensors share, which are
// few. So the loops visit set bits, and any mixture of extents costs the same.
inline bool Annealer::rotate(int node, int side, double threshold) {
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

  double shared = 1;  // by a and c
  double summed = 1;  // in (a c)
  for_each_word(nodes_[a].occupied & nodes_[c].occupied, [&](std::size_t w) {
    const Word kept = in_b[w] | in_result[w];
    for_each_bit(in_a[w] & in_c[w], [&](int bit) {
      const double extent = extents_[w * word_bits + bit];
      shared *= extent;
      summed *= (kept >> bit & 1) != 0 ? 1 : extent;
    });
  });
  const double volume = nodes_[a].volume / shared * (nodes_[c].volume / summed);
  // Between them the two steps sum the same labels as before.
  const double summed_later = inner.summed * outer.summed / summed;

  const double before =
      inner.volume * (inner.summed + 2 * weight_) + fine_.of(inner.volume) + outer.multiply_adds();
  const double after =
      volume * (summed + 2 * weight_) + fine_.of(volume) + outer.volume * summed_later;
  if (!(after < threshold * before)) return false;

  Word* const in_inner = labels(node);
  Word occupied = 0;
  for_each_word(inner.occupied | nodes_[a].occupied | nodes_[c].occupied, [&](std::size_t w) {
    in_inner[w] = (in_a[w] | in_c[w]) & (in_b[w] | in_result[w]);
    occupied |= Word{in_inner[w] != 0} << w % word_bits;
  });
  std::swap(slot_of_b, slot_of_c);
  std::swap(nodes_[b].parent, nodes_[c].parent);
  inner.occupied = occupied;
  inner.volume = volume;
  inner.summed = summed;
  outer.summed = summed_later;
  return true;
}

void Annealer::sweep(const Temperature& temperature, Random& random) {
  for (int node = leaves_, end = root(); node < end; ++node) {
    const std::uint64_t bits = random.bits();
    rotate(node, static_cast<int>(bits >> 63), temperature.threshold(bits));
  }
}

void Annealer::descend(int max_sweeps) {
  bool has_moved = true;
  for (int sweep = 0; sweep < max_sweeps && std::exchange(has_moved, false); ++sweep) {
    for (int node = leaves_; node < root(); ++node) {
      for (const int side : {0, 1}) has_moved |= rotate(node, side, 1 - rounding_error);
    }
  }
}

void Annealer::set_extent(LabelId label, double extent) {
  const double before = std::exchange(extents_[label], extent);
  const auto has_label = [&](int node) {
    return (labels(node)[label / word_bits] >> label % word_bits & 1) != 0;
  };
  for (int node = 0; node <= root(); ++node) {
    Node& changed = nodes_[node];
    if (has_label(node)) {
      changed.volume = changed.volume / before * extent;
    } else if (node >= leaves_ && has_label(changed.child[0])) {
      changed.summed = changed.summed / before * extent;
    }
  }
}

std::vector<int> Annealer::steps() const {
  // Breadth first from the root, every node comes before its children.
  std::vector<int> order{root()};
  order.reserve(leaves_);
  for (std::size_t i = 0; i < order.size(); ++i) {
    for (const int child : nodes_[order[i]].child) {
      if (child >= leaves_) order.push_back(child);
    }
  }
  std::ranges::reverse(order);
  return order;
}

Tree Annealer::tree() const {
  std::vector<int> number(nodes_.size());
  for (int leaf = 0; leaf < leaves_; ++leaf) number[leaf] = leaf;
  Tree merges;
  merges.reserve(leaves_);
  for (const int node : steps()) {
    number[node] = leaves_ + static_cast<int>(merges.size());
    merges.push_back({number[nodes_[node].child[0]], number[nodes_[node].child[1]]});
  }
  return merges;
}

Cost Annealer::cost() const {
  Cost cost;
  for (int node = 0; node <= root(); ++node) {
    if (node >= leaves_) cost.multiply_adds += nodes_[node].multiply_adds();
    cost.traffic += traffic(node);
  }
  return cost;
}

Annealer::Memory Annealer::memory() const {
  const auto held = [&](int node) { return is_stored(node) ? nodes_[node].volume : 0; };
  std::vector<double> peak(nodes_.size());
  double largest = 0;
  for (const int node : steps()) {
    const auto [a, b] = nodes_[node].child;
    const double second_subtree = std::min(held(a) + peak[b], held(b) + peak[a]);
    peak[node] = std::max({peak[a], peak[b], second_subtree, held(a) + held(b) + held(node)});
    largest = std::max(largest, held(node));
  }
  return {largest, peak[root()]};
}

Annealer::Bill Annealer::bill() const {
  const Cost whole = cost();
  Bill bill{.time = whole.multiply_adds + weight_ * whole.traffic};
  for (int node = leaves_; node < root(); ++node) bill.fines += fine_.of(nodes_[node].volume);
  return bill;
}

std::vector<Annealer::Bill> Annealer::bill_by_label(double negligible) const {
  std::vector<Bill> bills(extents_.size());
  const auto charge = [&](std::size_t w, Word bits, const Bill& term) {
    for_each_bit(bits, [&](int bit) {
      bills[w * word_bits + bit].time += term.time;
      bills[w * word_bits + bit].fines += term.fines;
    });
  };
  for (int node = 0; node <= root(); ++node) {
    const double arithmetic = node >= leaves_ ? nodes_[node].multiply_adds() : 0;
    const Bill term{arithmetic + weight_ * traffic(node),
                    is_stored(node) ? fine_.of(nodes_[node].volume) : 0};
    if (term.time < negligible && term.fines == 0) continue;
    const Word* const kept = labels(node);
    for_each_word(nodes_[node].occupied, [&](std::size_t w) { charge(w, kept[w], term); });
    if (node < leaves_) continue;
    const int child = nodes_[node].child[0];  // whatever is summed is in both
    for_each_word(nodes_[child].occupied, [&](std::size_t w) {
      charge(w, labels(child)[w] & ~kept[w], {.time = arithmetic});
    });
  }
  return bills;
}

}  // namespace einloom::detail
