#include "einsum/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "core/arena.hpp"
#include "core/checked.hpp"

namespace einloom::detail {
namespace {

constexpr double largest_double = std::numeric_limits<double>::max();

/// When sharing all that slices have in common takes too much memory, the largest result that may
/// be kept shrinks by this factor at each attempt.
constexpr double sharing_backoff = 4;

/// A product of extents that cannot overflow.
class Volume {
 public:
  void multiply(double factor) {
    mantissa_ *= factor;
    if (mantissa_ > base) {
      mantissa_ /= base;
      ++exponent_;
    }
  }
  double value() const {
    double product = mantissa_;
    for (int i = 0; i < exponent_ && product <= largest_double; ++i) product *= base;
    return std::min(product, largest_double);
  }
  double log10() const { return std::log10(mantissa_) + exponent_ * std::log10(base); }

 private:
  static constexpr double base = 1e150;

  double mantissa_ = 1;
  int exponent_ = 0;
};

class Scheduler {
 public:
  Scheduler(NetworkPlan& plan, const Graph& graph, const Tree& tree)
      : plan_(plan), operands_(graph.size()), is_sliced_(graph.extents.size()) {
    extents_.assign(plan.network.extents.begin(), plan.network.extents.end());
    plan.num_slices = 1;
    for (const SlicedLabel& sliced : plan.sliced) {
      plan.num_slices = saturating_mul(plan.num_slices, sliced.parts);
      extents_[sliced.label] = static_cast<double>(plan.width(sliced));
      is_sliced_[sliced.label] = true;
    }
    if (tree.empty()) {
      add_step(0, -1, plan.network.varying_labels(0), graph.tensors[0]);
    } else {
      add_steps(graph, tree);
    }
  }

  void run() {
    double largest_kept = std::numeric_limits<double>::infinity();
    while (true) {
      const double largest = arrange(largest_kept);
      if (largest == 0 || plan_.peak_bytes <= plan_.target_bytes()) break;
      largest_kept = largest / sharing_backoff;
    }
    count_flops();
    order_steps();
  }

 private:
  Volume volume(const LabelIds& labels) const {
    Volume product;
    for (const LabelId label : labels) product.multiply(extents_[label]);
    return product;
  }

  /// `looped` is every label that the step runs over. Returns the number of its result.
  int add_step(int left, int right, const LabelIds& looped, LabelIds kept) {
    Volume work = volume(looped);
    // A product costs a multiply-add; a sum, an addition; a copy, nothing.
    work.multiply(plan_.network.is_empty ? 0 : right >= 0 ? 2 : looped.size() > kept.size());
    const auto varies = [&](int tensor) {
      return tensor >= operands_ && varies_[tensor - operands_];
    };
    varies_.push_back(varies(left) || varies(right) ||
                      std::ranges::any_of(looped, [&](LabelId l) { return is_sliced_[l]; }));
    Volume total = work;
    for (const SlicedLabel& sliced : plan_.sliced) {
      if (!std::ranges::binary_search(looped, sliced.label)) continue;
      const auto extent = static_cast<double>(plan_.network.extents[sliced.label]);
      total.multiply(extent / extents_[sliced.label] / static_cast<double>(sliced.parts));
    }
    mean_work_.push_back(total);
    const double elements = volume(kept).value();
    steps_.push_back({left, right, std::move(kept), elements, work.value()});
    return operands_ + static_cast<int>(steps_.size()) - 1;
  }

  void add_steps(const Graph& graph, const Tree& tree) {
    Frontier frontier(graph);
    std::vector<int> number(operands_);  // from the tree's numbering to the plan's
    std::iota(number.begin(), number.end(), 0);
    LabelIds looped;
    steps_.reserve(tree.size());
    for (const auto [left, right] : tree) {
      for (const int tensor : {left, right}) {
        if (tensor >= operands_) continue;
        if (plan_.network.inputs[tensor].size() == graph.tensors[tensor].size()) continue;
        const LabelIds all = plan_.network.varying_labels(tensor);
        if (all.size() == graph.tensors[tensor].size()) continue;
        number[tensor] = add_step(tensor, -1, all, graph.tensors[tensor]);
      }
      looped.clear();
      std::ranges::set_union(frontier.labels(left), frontier.labels(right),
                             std::back_inserter(looped));
      const int result = frontier.merge(left, right);
      number.push_back(add_step(number[left], number[right], looped, frontier.labels(result)));
    }
  }

  /// Decides which steps run once, keeping no result above `largest_kept` elements from one slice
  /// to the next, and lays out the arena. Returns the size of the largest that is kept.
  double arrange(double largest_kept) {
    const int count = static_cast<int>(steps_.size());
    std::vector<int> reader(count, count - 1);
    double largest = 0;
    for (int i = count - 1; i >= 0; --i) {
      NetworkStep& step = steps_[i];
      const bool is_read_per_slice = i < count - 1 && steps_[reader[i]].per_slice;
      step.per_slice = varies_[i] || (is_read_per_slice && step.elements > largest_kept);
      if (is_read_per_slice && !step.per_slice) largest = std::max(largest, step.elements);
      for (const int tensor : {step.left, step.right}) {
        if (tensor >= operands_) reader[tensor - operands_] = i;
      }
    }

    order_.clear();
    position_.resize(count);
    for (const bool per_slice : {false, true}) {
      for (int i = 0; i < count; ++i) {
        if (steps_[i].per_slice != per_slice) continue;
        position_[i] = static_cast<int>(order_.size());
        order_.push_back(i);
      }
    }

    std::vector<ArenaBlock> blocks;
    blocks.reserve(count - 1);
    for (int now = 0; now < count - 1; ++now) {
      const NetworkStep& step = steps_[order_[now]];
      const int read_by = reader[order_[now]];
      const bool is_kept = !step.per_slice && steps_[read_by].per_slice;
      blocks.push_back({plan_.bytes_of(step), now, is_kept ? count : position_[read_by]});
    }
    plan_.arena_bytes = place_blocks(blocks);
    for (int now = 0; now < count - 1; ++now) steps_[order_[now]].offset = blocks[now].offset;

    const std::size_t sums =
        saturating_mul(plan_.bytes_of(steps_.back()), plan_.partial_sums(plan_.output_dtype));
    plan_.peak_bytes = saturating_add(plan_.arena_bytes, sums);
    return largest;
  }

  void count_flops() {
    plan_.flops = 0;
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      if (steps_[i].per_slice) mean_work_[i].multiply(static_cast<double>(plan_.num_slices));
      plan_.flops += mean_work_[i].value();
    }
    if (plan_.flops < largest_double) {
      // Only uneven slices can have left a fraction.
      plan_.flops = std::round(plan_.flops);
      plan_.log10_flops = std::log10(plan_.flops);
      return;
    }
    const double most = std::ranges::max(mean_work_, {}, &Volume::log10).log10();
    double relative = 0;
    for (const Volume& work : mean_work_) relative += std::pow(10.0, work.log10() - most);
    plan_.flops = largest_double;
    plan_.log10_flops = most + std::log10(relative);
  }

  void order_steps() {
    plan_.steps.clear();
    plan_.steps.reserve(steps_.size());
    for (const int i : order_) {
      NetworkStep& step = plan_.steps.emplace_back(std::move(steps_[i]));
      for (int* tensor : {&step.left, &step.right}) {
        if (*tensor >= operands_) *tensor = operands_ + position_[*tensor - operands_];
      }
    }
  }

  NetworkPlan& plan_;
  int operands_;
  std::vector<double> extents_;  // by label, in one slice
  std::vector<bool> is_sliced_;  // by label

  // By step, in the order of the tree.
  std::vector<NetworkStep> steps_;
  std::vector<bool> varies_;       // from slice to slice
  std::vector<Volume> mean_work_;  // flops, allowing for short slices
  std::vector<int> position_;      // in the order of execution

  std::vector<int> order_;
};

}  // namespace

void schedule(NetworkPlan& plan, const Graph& graph, const Tree& tree) {
  Scheduler(plan, graph, tree).run();
}

Graph slice_graph(Graph graph, const NetworkPlan& plan) {
  for (const SlicedLabel& sliced : plan.sliced) {
    graph.extents[sliced.label] = static_cast<double>(plan.width(sliced));
  }
  return graph;
}

}  // namespace einloom::detail
