#include "einsum/regroup.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <utility>
#include <vector>

namespace einloom::detail {
namespace {

/// A smaller state stays in the cache in any order.
constexpr double least_state = 1 << 16;
constexpr std::size_t least_gates = 3;
/// A pass is chosen from this many of the gates that are left, so that time stays linear.
constexpr std::size_t horizon = 128;

struct Gate {
  int tensor;
  LabelIds labels;
  std::vector<int> later;  ///< the next gate on each of its labels, if there is one
};

// Runs are grown from the root down, so passes are filled from the last gate back.
class Passes {
 public:
  Passes(const Graph& graph, std::vector<Gate> gates)
      : graph_(graph), gates_(std::move(gates)), is_taken_(gates_.size()), left_(gates_.size()) {
    std::iota(left_.begin(), left_.end(), 0);
    std::vector<int> next(graph.extents.size(), -1);
    for (int i = 0; i < std::ssize(gates_); ++i) {
      for (const LabelId label : gates_[i].labels)
        gates_[i].later.push_back(std::exchange(next[label], i));
    }
  }

  /// `is_final` says whether the stem's last tensor has a label.
  std::vector<int> order(const auto& is_final) && {
    for (Gate& gate : gates_) {
      for (std::size_t i = 0; i < gate.labels.size(); ++i) {
        if (gate.later[i] < 0 && !is_final(gate.labels[i])) gate.later[i] = summed;
      }
    }
    while (!left_.empty()) fill_pass();
    return std::move(order_);
  }

 private:
  static constexpr int summed = -2;

  /// Adds a gate to `group`, after those that it waits for. Returns by what factor they enlarge the
  /// pass, or stops with a larger one than `room`.
  double gather(int index, double room, std::vector<int>& group) const {
    const Gate& gate = gates_[index];
    double growth = 1;
    for (std::size_t i = 0; i < gate.labels.size() && growth <= room; ++i) {
      const int later = gate.later[i];
      if (later == summed) continue;
      if (later < 0 || is_taken_[later] == earlier_pass) {
        growth *= graph_.extents[gate.labels[i]];
      } else if (is_taken_[later] == no && std::ranges::count(group, later) == 0) {
        growth *= group.size() < horizon ? gather(later, room / growth, group) : HUGE_VAL;
      }
    }
    group.push_back(index);
    return growth;
  }

  // Takes the group that has the most gates for its growth, while there is room.
  void fill_pass() {
    const std::size_t first = order_.size();
    for (double room = graph_.rates.fused_elements; !left_.empty();) {
      std::vector<int> best, group;
      double least_price = HUGE_VAL, its_growth = 1;
      for (const int index : std::span(left_).first(std::min(horizon, left_.size()))) {
        group.clear();
        const double growth = gather(index, room, group);
        const double price = std::log(growth) / static_cast<double>(group.size());
        if (growth > room || price >= least_price) continue;
        least_price = price;
        its_growth = growth;
        best = group;
        if (growth == 1) break;
      }
      if (best.empty() && order_.size() > first) break;
      if (best.empty()) best = {left_.front()};
      room /= its_growth;
      for (const int index : best) {
        is_taken_[index] = this_pass;
        order_.push_back(gates_[index].tensor);
      }
      std::erase_if(left_, [&](int index) { return is_taken_[index] != no; });
    }
    std::ranges::replace(is_taken_, this_pass, earlier_pass);
  }

  enum Taken : std::uint8_t { no, this_pass, earlier_pass };

  const Graph& graph_;
  std::vector<Gate> gates_;  // from the last back
  std::vector<Taken> is_taken_;
  std::vector<int> left_, order_;
};

}  // namespace

std::optional<Tree> regroup_gates(const Graph& graph, const Tree& tree) {
  if (tree.size() < least_gates) return std::nullopt;
  const int leaves = graph.size();
  Frontier frontier(graph);
  Tree turned = tree;  // with the larger input on the left
  for (auto& [left, right] : turned) {
    frontier.merge(left, right);
    if (frontier.volume(left) < frontier.volume(right)) std::swap(left, right);
  }
  const auto applies_gate = [&](int tensor) {
    if (tensor < leaves) return false;
    const auto [state, gate] = turned[tensor - leaves];
    return frontier.volume(state) == frontier.volume(tensor) &&
           frontier.volume(state) >= least_state && frontier.volume(state) < Graph::huge &&
           frontier.volume(gate) <= graph.rates.fused_elements;
  };

  bool has_stems = false;
  std::vector<bool> is_done(leaves + tree.size());
  for (int top = leaves + static_cast<int>(tree.size()) - 1; top >= leaves; --top) {
    std::vector<int> stem;
    std::vector<Gate> gates;
    for (int node = top; !is_done[node] && applies_gate(node); node = turned[node - leaves].left) {
      is_done[node] = true;
      stem.push_back(node);
      const int gate = turned[node - leaves].right;
      gates.push_back({gate, frontier.labels(gate)});
    }
    if (stem.size() < least_gates) continue;
    has_stems = true;
    const std::vector<int> order = Passes(graph, std::move(gates)).order([&](LabelId label) {
      return std::ranges::binary_search(frontier.labels(top), label);
    });
    for (std::size_t i = 0; i < stem.size(); ++i) turned[stem[i] - leaves].right = order[i];
  }
  return has_stems ? std::optional(depth_first(turned, turned)) : std::nullopt;
}

}  // namespace einloom::detail
