#include "einsum/greedy.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <optional>
#include <queue>
#include <tuple>
#include <utility>
#include <vector>

#include "einsum/random.hpp"

namespace einloom::detail {
namespace {

/// How many holders of one label are tried as partners. It keeps the search near linear when
/// thousands of tensors share a label, at the price of missing some of the best pairs there.
constexpr std::size_t max_partners_per_label = 32;

template <class T>
using MinHeap = std::priority_queue<T, std::vector<T>, std::greater<>>;

/// A pair's score never changes while both tensors remain. So the heap needs only one entry for
/// each tensor, its best partner, and an entry is renewed when it surfaces with that partner gone.
class Greedy {
 public:
  Greedy(const Graph& graph, const GreedyRule& rule)
      : graph_(graph),
        rule_(rule),
        random_(rule.seed),
        frontier_(graph),
        first_holder_(graph.extents.size() + 1),
        holder_count_(graph.extents.size()),
        remains_(2 * graph.tensors.size()),
        last_visit_(2 * graph.tensors.size()) {
    for (const LabelIds& labels : graph.tensors) {
      for (const LabelId label : labels) ++first_holder_[label + 1];
    }
    for (std::size_t i = 1; i < first_holder_.size(); ++i) first_holder_[i] += first_holder_[i - 1];
    holders_.resize(first_holder_.back());
    successor_.resize(2 * graph.tensors.size());
    for (int tensor = 0; tensor < graph.size(); ++tensor) {
      remains_[tensor] = true;
      for (const LabelId label : graph.tensors[tensor]) {
        holders_[first_holder_[label] + holder_count_[label]++] = tensor;
      }
    }
  }

  Tree run(Monitor& monitor) {
    for (int tensor = 0; tensor < graph_.size(); ++tensor) propose(tensor);
    while (!candidates_.empty()) {
      const auto [score, tensor, partner] = candidates_.top();
      candidates_.pop();
      if (!remains_[tensor]) continue;
      propose(remains_[partner] ? merge(partner, tensor) : tensor);
      monitor.report(0);
    }
    merge_the_rest();
    return frontier_.tree();
  }

 private:
  using Candidate = std::tuple<double, int, int>;  // score, tensor, partner

  int merge(int left, int right) {
    const int result = frontier_.merge(left, right);
    remains_[left] = remains_[right] = false;
    successor_[left] = successor_[right] = result;
    remains_[result] = true;
    return result;
  }

  /// The remaining tensor that `tensor` has become part of.
  int current(int tensor) {
    while (!remains_[tensor]) {
      int& next = successor_[tensor];
      if (!remains_[next]) next = successor_[next];
      tensor = next;
    }
    return tensor;
  }

  double score(int left, int right) {
    const LabelIds* few = &frontier_.labels(left);
    const LabelIds* many = &frontier_.labels(right);
    if (few->size() > many->size()) std::swap(few, many);
    double volume = frontier_.volume(left) * frontier_.volume(right);
    double shared = 1;
    auto next = many->begin();
    for (const LabelId label : *few) {
      next = std::lower_bound(next, many->end(), label);
      if (next == many->end()) break;
      if (*next != label) continue;
      const double extent = graph_.extents[label];
      shared *= frontier_.would_sum(label) ? extent * extent : extent;
    }
    volume /= shared;
    const double gain = volume - rule_.reward * (frontier_.volume(left) + frontier_.volume(right));
    return rule_.noise == 0 ? gain : gain * std::exp(rule_.noise * (2 * random_.uniform() - 1));
  }

  void propose(int tensor) {
    last_visit_[tensor] = ++visit_;
    std::optional<Candidate> best;
    for (const LabelId label : frontier_.labels(tensor)) {
      if (graph_.is_output[label]) continue;
      int* const holders = &holders_[first_holder_[label]];
      std::size_t& count = holder_count_[label];
      // Tensors start at different holders, or all of them would choose the same partner.
      std::size_t i = count > max_partners_per_label ? tensor % count : 0;
      bool has_met_itself = false;
      for (std::size_t tried = 0; tried < std::min(count, max_partners_per_label);) {
        if (i >= count) i = 0;
        const int partner = holders[i] = current(holders[i]);
        if (partner == tensor && std::exchange(has_met_itself, true)) {
          holders[i] = holders[--count];
          continue;
        }
        ++i;
        ++tried;
        if (std::exchange(last_visit_[partner], visit_) == visit_) continue;
        const Candidate candidate{score(tensor, partner), tensor, partner};
        if (!best || candidate < *best) best = candidate;
      }
    }
    if (best) candidates_.push(*best);
  }

  void merge_the_rest() {
    MinHeap<std::pair<double, int>> rest;
    for (int tensor = 0; tensor < std::ssize(remains_); ++tensor) {
      if (remains_[tensor]) rest.emplace(frontier_.volume(tensor), tensor);
    }
    while (rest.size() > 1) {
      const int left = rest.top().second;
      rest.pop();
      const int right = rest.top().second;
      rest.pop();
      const int result = merge(left, right);
      rest.emplace(frontier_.volume(result), result);
    }
  }

  const Graph& graph_;
  GreedyRule rule_;
  Random random_;
  Frontier frontier_;
  MinHeap<Candidate> candidates_;
  // For each label, a run of `holders_`: tensors that have it, or once had and were merged.
  std::vector<int> holders_;
  std::vector<std::size_t> first_holder_;
  std::vector<std::size_t> holder_count_;
  std::vector<int> successor_;
  std::vector<bool> remains_;
  std::vector<std::int64_t> last_visit_;
  std::int64_t visit_ = 0;
};

}  // namespace

Tree greedy_tree(const Graph& graph, const GreedyRule& rule, Monitor& monitor) {
  return Greedy(graph, rule).run(monitor);
}

}  // namespace einloom::detail
