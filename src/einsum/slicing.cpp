// Slicing starts from the cuts that the search proposes, if any. While the plan is over its limit,
// it then halves one label at a time: the one that frees the most memory for the least extra work.
// At the end, cuts that others have made needless are undone.

#include "einsum/slicing.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <utility>

#include "core/checked.hpp"
#include "core/dtypes.hpp"
#include "core/message.hpp"
#include "einsum/cuts.hpp"
#include "einsum/schedule.hpp"

namespace einloom::detail {
namespace {

/// Leaves room to add and subtract the numbers of slices.
constexpr std::int64_t max_slices = std::int64_t{1} << 62;

bool is_output(const Network& network, LabelId label) {
  return std::ranges::find(network.output, label) != network.output.end();
}

bool is_uneven(const NetworkPlan& plan, const SlicedLabel& sliced) {
  return plan.network.extents[sliced.label] % sliced.parts != 0;
}

std::int64_t count_uneven(const NetworkPlan& plan) {
  return std::ranges::count_if(plan.sliced, [&](auto& sliced) { return is_uneven(plan, sliced); });
}

class Slicer {
 public:
  Slicer(NetworkPlan& plan, const Graph& graph, const Tree& tree, Monitor& monitor)
      : plan_(plan), graph_(graph), tree_(tree), monitor_(monitor), limit_(*plan.memory_limit) {}

  void run(std::span<const LabelCut> proposed) {
    const double first_excess = excess();
    const double share_before = monitor_.fraction();
    monitor_.begin_stage(share_before, share_before);
    if (least_bytes() > limit_) refuse(true, "even single elements need ", least_bytes(), " bytes");
    if (!proposed.empty()) follow(proposed);
    while (plan_.peak_bytes > plan_.target_bytes()) {
      const double for_largest = slices_for_largest();
      if (for_largest > max_slices || slices_for_all() > max_slices)
        refuse(for_largest > hopeless_slices, "it would take more than 2^62 slices");
      const std::optional<LabelId> label = best_label();
      if (!label && plan_.peak_bytes <= limit_) break;
      if (!label) refuse(false, "even slices of single elements need ", plan_.peak_bytes, " bytes");
      cut(*label);
      reschedule();
      const double done =
          share_before + (1 - share_before) * std::min(1 - excess() / first_excess, 1.0);
      monitor_.begin_stage(done, done);
      monitor_.report(0);
    }
    undo_needless_cuts();
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(bool is_hopeless, const Parts&... reason) const {
    throw LimitNotMet(
        concat("einsum: a memory_limit of ", limit_, " bytes cannot be met: ", reason...),
        is_hopeless);
  }

  /// Of any tree. Beyond three tensors, some step has two intermediates: both inputs, or one and
  /// its result.
  std::size_t least_bytes() const {
    return std::clamp(graph_.size() - 2, 0, 2) * plan_.bytes_of(NetworkStep{});
  }

  /// A cut into n parts makes no intermediate more than n times smaller.
  double cuts_for(const NetworkStep& step) const {
    const auto size = static_cast<double>(size_of(compute_type(plan_.dtype)));
    return step.elements * size / static_cast<double>(limit_);
  }

  std::span<const NetworkStep> stored_steps() const {
    return std::span(plan_.steps).first(plan_.steps.size() - 1);
  }

  // Two lower bounds on the slices that this tree needs.
  double slices_for_largest() const {
    double most = 1;
    for (const NetworkStep& step : stored_steps()) most = std::max(most, cuts_for(step));
    return static_cast<double>(plan_.num_slices) * most;
  }

  /// Intermediates that have no label in common gain nothing from each other's cuts.
  double slices_for_all() const {
    auto slices = static_cast<double>(plan_.num_slices);
    std::vector<bool> is_taken(graph_.extents.size());
    for (const NetworkStep& step : stored_steps()) {
      const auto taken = [&](LabelId label) { return is_taken[label]; };
      if (cuts_for(step) <= 1 || std::ranges::any_of(step.labels, taken)) continue;
      for (const LabelId label : step.labels) is_taken[label] = true;
      slices *= cuts_for(step);
    }
    return slices;
  }

  double excess() const {
    return std::log(static_cast<double>(plan_.peak_bytes) / (static_cast<double>(limit_) + 0.5));
  }

  std::int64_t parts_of(LabelId label) const {
    const auto found = std::ranges::find(plan_.sliced, label, &SlicedLabel::label);
    return found != plan_.sliced.end() ? found->parts : 1;
  }

  void set_parts(LabelId label, std::int64_t parts) {
    std::erase_if(plan_.sliced, [&](const SlicedLabel& sliced) { return sliced.label == label; });
    if (parts > 1) plan_.sliced.push_back({label, parts});
    // With the output's labels slowest, the slices that add into one element are consecutive.
    std::ranges::sort(plan_.sliced, {}, [&](const SlicedLabel& sliced) {
      return std::pair(!graph_.is_output[sliced.label], sliced.label);
    });
  }

  /// About twice as many, and even ones if that is nearly as good or is all that is allowed.
  std::int64_t next_parts(LabelId label) const {
    const std::int64_t extent = plan_.network.extents[label];
    const SlicedLabel now{label, parts_of(label)};
    const std::int64_t parts = ceil_div(extent, ceil_div(plan_.width(now), 2));
    const bool may_be_uneven = is_uneven(plan_, now) || count_uneven(plan_) < max_uneven_labels;
    constexpr std::int64_t most_divisors_tried = 1024;
    const std::int64_t tries = may_be_uneven ? parts / 2 + 1 : most_divisors_tried;
    for (std::int64_t more = 0; more < std::min(tries, most_divisors_tried); ++more) {
      if (extent % (parts + more) == 0) return parts + more;
    }
    return may_be_uneven ? parts : extent;
  }

  void cut(LabelId label) {
    undo_.push_back({label, parts_of(label)});
    set_parts(label, next_parts(label));
  }

  void reschedule() {
    schedule(plan_, graph_, tree_);
    if (plan_.num_slices > max_slices) refuse(false, "it would take more than 2^62 slices");
  }

  void follow(std::span<const LabelCut> proposed) {
    std::vector<double> widths = graph_.extents;
    for (const auto [label, factor] : proposed) {
      widths[label] /= factor;
      while (static_cast<double>(plan_.width({label, parts_of(label)})) > std::ceil(widths[label]))
        cut(label);
    }
    reschedule();
  }

  std::optional<LabelId> best_label() const {
    std::vector<LoopNest> steps;
    for (const NetworkStep& step : plan_.steps) {
      // Whatever is summed is in the left operand.
      LabelIds summed = step.left < graph_.size() ? plan_.network.varying_labels(step.left)
                                                  : plan_.labels_of(step.left);
      std::erase_if(summed,
                    [&](LabelId label) { return std::ranges::binary_search(step.labels, label); });
      steps.push_back({step.labels, std::move(summed)});
    }
    steps.back().is_stored = plan_.partial_sums(plan_.output_dtype) > 0;
    // Each slice reads all of an input that lacks the label. So a long sum is cut before a short
    // result, which also leaves a symmetric one whole.
    for (const LabelIds& input : graph_.tensors)
      steps.push_back({.kept = input, .is_stored = false});
    return best_cut(slice_graph(graph_, plan_), steps, [&](LabelId label) {
      const std::int64_t parts = parts_of(label);
      const std::int64_t next = parts < plan_.network.extents[label] ? next_parts(label) : parts;
      return static_cast<double>(next) / static_cast<double>(parts);
    });
  }

  void undo_needless_cuts() {
    std::vector<bool> is_needed(graph_.extents.size());
    for (; !undo_.empty(); undo_.pop_back()) {
      const auto [label, earlier_parts] = undo_.back();
      if (is_needed[label]) continue;
      const std::int64_t parts = parts_of(label);
      set_parts(label, earlier_parts);
      schedule(plan_, graph_, tree_);
      if (plan_.peak_bytes > plan_.target_bytes() || count_uneven(plan_) > max_uneven_labels) {
        set_parts(label, parts);
        is_needed[label] = true;
      }
      monitor_.report(1);
    }
    schedule(plan_, graph_, tree_);
  }

  NetworkPlan& plan_;
  const Graph& graph_;
  const Tree& tree_;
  Monitor& monitor_;
  std::size_t limit_;
  std::vector<SlicedLabel> undo_;  // for each cut, the parts that its label had before
};

}  // namespace

void slice_to_fit(NetworkPlan& plan, const Graph& graph, const SlicedTree& found,
                  Monitor& monitor) {
  Slicer(plan, graph, found.tree, monitor).run(found.cuts);
}

Cost cost_of(const Graph& graph, const NetworkPlan& plan) {
  const Graph slice = slice_graph(graph, plan);
  const auto elements = [&](int tensor) {
    if (tensor < 0) return 0.0;
    return tensor < graph.size() ? slice.volume(plan.network.varying_labels(tensor))
                                 : plan.steps[tensor - graph.size()].elements;
  };
  Cost cost{.multiply_adds = plan.flops / 2};
  for (const NetworkStep& step : plan.steps) {
    const double runs = step.per_slice ? static_cast<double>(plan.num_slices) : 1;
    cost.traffic += runs * (elements(step.left) + elements(step.right) + step.elements);
  }
  return cost;
}

void check_sliced_labels(const NetworkPlan& plan) {
  const Network& network = plan.network;
  std::int64_t slices = 1;
  std::pair<bool, LabelId> previous{false, -1};
  for (const SlicedLabel& sliced : plan.sliced) {
    if (sliced.label < 0 || sliced.label >= std::ssize(network.extents)) {
      fail("einsum: label number ", sliced.label, " is sliced, but there are only ",
           network.extents.size(), " labels");
    }
    const std::int64_t extent = network.extents[sliced.label];
    if (sliced.parts < 2 || sliced.parts > extent || network.is_empty ||
        ceil_div(extent, plan.width(sliced)) != sliced.parts) {
      fail("einsum: label ", quote(network.name(sliced.label)), " of extent ", extent,
           " cannot be sliced into ", sliced.parts, " parts");
    }
    const std::pair key(!is_output(network, sliced.label), sliced.label);
    if (key <= std::exchange(previous, key)) {
      fail("einsum: the sliced label ", quote(network.name(sliced.label)), " is out of order");
    }
    slices = saturating_mul(slices, sliced.parts);
    if (slices > max_slices) fail("einsum: there are more than 2^62 slices");
  }
  if (count_uneven(plan) > max_uneven_labels) {
    fail("einsum: more than ", max_uneven_labels, " labels are sliced unevenly");
  }
}

}  // namespace einloom::detail
