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

#include "core/random.hpp"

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
        partners_(2 * graph.tensors.size()) {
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

  std::optional<Tree> run(const GiveUp& give_up, Monitor& monitor) {
    for (int tensor = 0; tensor < graph_.size(); ++tensor) propose(tensor);
    // Once costs are too large to count, scores tell no pair from another.
    while (!candidates_.empty() && multiply_adds_ < Graph::huge) {
      const auto [score, tensor, partner] = candidates_.top();
      candidates_.pop();
      if (!remains_[tensor]) continue;
      propose(remains_[partner] ? merge(partner, tensor) : tensor);
      if (multiply_adds_ > give_up.above_multiply_adds || give_up.after.has_passed())
        return std::nullopt;
      monitor.report(0);
    }
    merge_the_rest();
    return frontier_.tree();
  }

 private:
  using Candidate = std::tuple<double, int, int>;  // score, tensor, partner

  /// What a tensor has in common with the one whose neighbours are being found.
  struct Partner {
    double shared = 1;
    double summed = 1;
    std::int64_t first_scan = 0;  // of the search that these two belong to
    std::int64_t scan = 0;        // the last that met it
  };

  int merge(int left, int right) {
    const int result = frontier_.merge(left, right);
    multiply_adds_ += frontier_.multiply_adds(result - graph_.size());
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

  /// Calls `visit` with the other holders of one of `tensor`'s labels, or with some if it has many.
  template <class Visit>
  void for_other_holders(int tensor, LabelId label, const Visit& visit) {
    int* const holders = &holders_[first_holder_[label]];
    std::size_t& count = holder_count_[label];
    // Tensors start at different holders, or all of them would choose the same partner.
    std::size_t i = count > max_partners_per_label ? tensor % count : 0;
    ++scan_;
    for (std::size_t tried = 0; tried < std::min(count, max_partners_per_label);) {
      if (i >= count) i = 0;
      const int holder = holders[i] = current(holders[i]);
      if (std::exchange(partners_[holder].scan, scan_) == scan_) {
        holders[i] = holders[--count];
        continue;
      }
      if (holder != tensor) visit(holder);
      ++i;
      ++tried;
    }
  }

  /// Lists the neighbours of `tensor`, and gathers what each has in common with it.
  void find_neighbours(int tensor) {
    const std::int64_t first_scan = scan_ + 1;
    neighbours_.clear();
    unscanned_.clear();
    for (const LabelId label : frontier_.labels(tensor)) {
      const bool is_output = graph_.is_output[label];
      const bool is_scanned = !is_output && holder_count_[label] <= max_partners_per_label;
      if (!is_scanned) unscanned_.push_back(label);
      if (is_output) continue;
      for_other_holders(tensor, label, [&](int holder) {
        Partner& partner = partners_[holder];
        if (std::exchange(partner.first_scan, first_scan) != first_scan) {
          partner.shared = partner.summed = 1;
          neighbours_.push_back(holder);
        }
        if (is_scanned) share(partner, label);
      });
    }
    for (const LabelId label : unscanned_) {
      for (const int neighbour : neighbours_) {
        if (std::ranges::binary_search(frontier_.labels(neighbour), label)) {
          share(partners_[neighbour], label);
        }
      }
    }
  }

  void share(Partner& partner, LabelId label) const {
    partner.shared *= graph_.extents[label];
    if (frontier_.would_sum(label)) partner.summed *= graph_.extents[label];
  }

  void propose(int tensor) {
    find_neighbours(tensor);
    const double own = frontier_.volume(tensor);
    std::optional<Candidate> best;
    for (const int neighbour : neighbours_) {
      const double other = frontier_.volume(neighbour);
      const double result =
          own / partners_[neighbour].shared * (other / partners_[neighbour].summed);
      double score = result - rule_.reward * (own + other);
      if (rule_.noise != 0) score *= std::exp(rule_.noise * (2 * random_.uniform() - 1));
      const Candidate candidate{score, tensor, neighbour};
      if (!best || candidate < *best) best = candidate;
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
  double multiply_adds_ = 0;
  MinHeap<Candidate> candidates_;
  // For each label, a run of `holders_`: tensors that have it, or once had and were merged.
  std::vector<int> holders_;
  std::vector<std::size_t> first_holder_;
  std::vector<std::size_t> holder_count_;
  std::vector<int> successor_;
  std::vector<bool> remains_;
  std::vector<Partner> partners_;
  std::int64_t scan_ = 0;  // counts the scans of a label's holders
  std::vector<int> neighbours_;
  LabelIds unscanned_;
};

}  // namespace

std::optional<Tree> greedy_tree(const Graph& graph, const GreedyRule& rule, const GiveUp& give_up,
                                Monitor& monitor) {
  return Greedy(graph, rule).run(give_up, monitor);
}

}  // namespace einloom::detail
