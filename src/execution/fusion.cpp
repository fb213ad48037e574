#include "execution/fusion.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <optional>
#include <ranges>
#include <utility>

#include "core/arena.hpp"
#include "core/dtypes.hpp"
#include "execution/wires.hpp"

namespace einloom::detail {
namespace {

/// Less work than this would not repay planning it twice.
constexpr double least_flops = 2e4, least_seconds = 20e-6;
/// A step alone saves no traffic. It can gain only if its modes are short, so that it has at most
/// this many multiply-adds for each element of its result.
constexpr double longest_lone_sum = 16;
/// A run stops growing when it would carry less than this, or when one index of what it carries
/// would have an intermediate that no second-level cache holds.
constexpr double least_batch = 4, most_inner_bytes = 512 << 10;

/// A run has to be priced within this share of its steps' time. The model can err, so it should be
/// less. But a little time is worth giving for an arena that is smaller by `much_memory`, or for a
/// gate that can work in place.
constexpr double margin = 0.95, memory_margin = 1.1, gate_margin = 1.25;
constexpr double much_memory = 32 << 20;
/// Where a lone step's result outgrows the caches, the model hides more of the ordinary engines'
/// traffic than they do, since they do not prefetch.
constexpr double streaming_margin = 1.1;
/// The same run for operands that are one tensor, which has fewer labels to cut.
constexpr double symmetric_margin = 1.1;
/// A shorter run leaves more in memory, so it has to be this much better; or that much, if the
/// longest would leave nothing as large.
constexpr double shorter_margin = 0.95, spilling_margin = 0.75;

/// What it takes to plan one step of a candidate, and the share of their time that may go to that.
constexpr double seconds_to_plan_step = 10e-6, planning_share = 0.05,
                 free_planning_seconds = 200e-6;

class Fuser {
 public:
  Fuser(FusionProblem problem, ChainPlanner& plan_chain)
      : problem_(std::move(problem)),
        plan_(problem_.plan),
        plan_chain_(plan_chain),
        operands_(plan_.network.operands()),
        seconds_(plan_.steps.size(), -1),
        fusion_{.tensors = std::move(problem_.tensors),
                .is_in_output = std::vector<bool>(plan_.steps.size())} {}

  Fusion run() && {
    std::vector<bool> is_taken(plan_.steps.size());
    for (int root = last_step(); root >= 0; --root) {
      if (is_taken[root] || !may_join(root, root)) continue;
      std::optional<Candidate> best = best_run(root);
      if (!best || !plan_shapes(*best, best->run.launches, HUGE_VAL)) continue;
      for (const int step : best->run.steps) is_taken[step] = true;
      if (const int state = best->state; state >= 0) {
        const int tensor = best->run.inputs[state];
        fusion_.tensors[tensor].axes = best->state_axes;
        fusion_.is_in_output[tensor - operands_] = best->run.launches[0]->works_in_place(state);
      }
      fusion_.runs.push_back(std::move(best->run));
    }
    return std::move(fusion_);
  }

 private:
  struct Candidate {
    FusedRun run;
    /// The input that an earlier gate makes, if it is to have the layout of the output.
    int state = -1;
    Axes state_axes;
  };

  int last_step() const { return static_cast<int>(plan_.steps.size()) - 1; }

  double seconds_of(int step) {
    if (seconds_[step] < 0) seconds_[step] = problem_.seconds_of(step);
    return seconds_[step];
  }

  double seconds_of(std::span<const int> steps) {
    double sum = 0;
    for (const int step : steps) sum += seconds_of(step);
    return sum;
  }

  bool may_join(int index, int root) {
    const NetworkStep& step = plan_.steps[index];
    return step.right >= 0 && step.per_slice == plan_.steps[root].per_slice &&
           (index != root || step.flops >= least_flops) && seconds_of(index) > 0;
  }

  struct Growth {
    std::vector<int> steps;  ///< in the order in which they join
    /// How many of them each candidate has. It has all that it can without carrying less.
    std::vector<std::size_t> lengths;
    bool is_cut_short = false;  ///< whether there are steps like these beneath them
  };

  Growth grow(int root) {
    Growth growth{{root}};
    LabelIds carried;
    for (const int tensor : {plan_.steps[root].left, plan_.steps[root].right}) {
      for (const StridedLabel& axis : fusion_.tensors[tensor].axes) carried.push_back(axis.label);
    }
    std::ranges::sort(carried);
    carried.erase(std::unique(carried.begin(), carried.end()), carried.end());

    const auto element = static_cast<double>(size_of(compute_type(plan_.dtype)));
    double largest = 0;
    for (std::vector<int> beneath; growth.steps.size() < most_fused_steps;) {
      const NetworkStep& newest = plan_.steps[growth.steps.back()];
      for (const int step : {newest.left - operands_, newest.right - operands_}) {
        if (step >= 0) beneath.push_back(step);
      }
      std::ranges::sort(beneath, {}, [&](int i) { return std::pair(plan_.steps[i].elements, i); });
      LabelIds fewer;
      const auto fits = [&](int step) {
        fewer.clear();
        std::ranges::set_intersection(carried, plan_.steps[step].labels, std::back_inserter(fewer));
        const double batch = volume_of(fewer, problem_.shapes[0]);
        return batch >= least_batch &&
               std::max(largest, plan_.steps[step].elements) * element <=
                   batch * most_inner_bytes &&
               may_join(step, root);
      };
      for (; !beneath.empty() && !fits(beneath.back()); beneath.pop_back())
        growth.is_cut_short |= plan_.steps[beneath.back()].elements >= largest;
      if (beneath.empty()) break;
      if (fewer != carried) growth.lengths.push_back(growth.steps.size());
      carried = std::move(fewer);
      largest = std::max(largest, plan_.steps[beneath.back()].elements);
      growth.steps.push_back(beneath.back());
      beneath.pop_back();
    }
    growth.lengths.push_back(growth.steps.size());
    return growth;
  }

  bool is_large(int step) const { return plan_.bytes_of(plan_.steps[step]) >= much_memory; }
  bool has_large(std::span<const int> steps) const {
    return std::ranges::any_of(steps, [&](int step) { return is_large(step); });
  }

  /// The share of its steps' time within which a run is worth having.
  double margin_of(std::span<const int> steps) const {
    const NetworkStep& root = plan_.steps[steps[0]];
    if (steps.size() > 1) return has_large(steps.subspan(1)) ? memory_margin : margin;
    if (root.flops > 2 * longest_lone_sum * root.elements) return 0;
    if (is_in_output(steps[0]) && is_gate(plan_, root)) return gate_margin;
    return is_large(steps[0]) ? streaming_margin : margin;
  }

  // Candidates are compared by the time of all the steps that the longest has. Those that a shorter
  // one leaves out run by themselves, unless there are more to join them in a run like this one.
  std::optional<Candidate> best_run(int root) {
    const Growth growth = grow(root);
    const double all = seconds_of(growth.steps);
    double budget = free_planning_seconds + planning_share * all, least = all;
    std::optional<Candidate> best;
    for (const std::size_t length : std::views::reverse(growth.lengths)) {
      const std::span steps = std::span(growth.steps).first(length);
      const double apart = seconds_of(steps);
      const double scale = growth.is_cut_short ? all / apart : 1, rest = all - scale * apart;
      const bool spills =
          !growth.is_cut_short && has_large(std::span(growth.steps).subspan(length));
      const double to_beat =
          best ? (least * (spills ? spilling_margin : shorter_margin) - rest) / scale
               : margin_of(steps) * apart;
      if (apart < least_seconds || to_beat <= 0 || budget <= 0) break;
      budget -= seconds_to_plan_step * static_cast<double>(length);
      Candidate candidate = candidate_of(steps);
      candidate.run.launches = plan_chain_(chain_of(candidate, 0), problem_.target, to_beat);
      if (candidate.run.launches.empty() || !plan_symmetric(candidate, symmetric_margin * apart))
        continue;
      least = scale * candidate.run.launches[0]->estimated_seconds() + rest;
      best = std::move(candidate);
    }
    return best;
  }

  /// Adds a launch for each shape of slice that `launches` lacks. Says whether all have one.
  bool plan_shapes(const Candidate& candidate, ChainLaunches& launches, double seconds_to_beat,
                   const TwinOperands& pair = {}) const {
    while (launches.size() < problem_.shapes.size()) {
      const ChainLaunches found =
          plan_chain_(chain_of(candidate, launches.size(), pair), problem_.target, seconds_to_beat);
      if (found.empty()) return false;
      launches.push_back(found[0]);
    }
    return true;
  }

  // Which of them runs is known only at the call, so none may be slow.
  bool plan_symmetric(Candidate& candidate, double seconds_to_beat) const {
    if (candidate.run.steps.back() != last_step()) return true;
    return std::ranges::all_of(problem_.twins, [&](const TwinOperands& pair) {
      return plan_shapes(candidate, candidate.run.symmetric.emplace_back(), seconds_to_beat, pair);
    });
  }

  bool is_in_output(int step) const {
    return step == last_step() ? problem_.may_work_in_output && problem_.twins.empty()
                               : fusion_.is_in_output[step];
  }

  Candidate candidate_of(std::span<const int> steps) {
    Candidate candidate{{.steps = {steps.begin(), steps.end()}}};
    FusedRun& run = candidate.run;
    std::ranges::sort(run.steps);
    for (const int step : run.steps) {
      for (const int tensor : {plan_.steps[step].left, plan_.steps[step].right}) {
        if (!std::ranges::binary_search(run.steps, tensor - operands_))
          run.inputs.push_back(tensor);
      }
    }
    const int root = run.steps.back();
    const Chain::Tensor& result = fusion_.tensors[operands_ + root];
    for (int i = 0; i < std::ssize(run.inputs) && is_in_output(root); ++i) {
      if (run.inputs[i] < operands_ || fusion_.tensors[run.inputs[i]].dtype != result.dtype)
        continue;
      const NetworkStep& before = plan_.steps[run.inputs[i] - operands_];
      if (before.elements != plan_.steps[root].elements || !is_gate(plan_, before)) continue;
      if (!wires_) wires_.emplace(plan_.network);
      if (std::optional<Axes> axes = wires_->follow(result.axes, before.labels)) {
        candidate.state = i;
        candidate.state_axes = std::move(*axes);
      }
    }
    return candidate;
  }

  Chain chain_of(const Candidate& candidate, std::size_t shape,
                 const TwinOperands& pair = {}) const {
    const FusedRun& run = candidate.run;
    std::vector<int> numbers = run.inputs;
    for (const int step : run.steps) numbers.push_back(operands_ + step);
    const auto index_of = [](const auto& all, int one) {
      return static_cast<int>(std::ranges::find(all, one) - all.begin());
    };
    const int root = run.steps.back();
    Chain chain{.compute = root == last_step() ? compute_type(plan_.dtype)
                                               : fusion_.tensors[operands_ + root].dtype,
                .precision = problem_.precision,
                .symmetry = pair.symmetry};
    for (const int step : run.steps) {
      chain.steps.push_back(
          {index_of(numbers, plan_.steps[step].left), index_of(numbers, plan_.steps[step].right)});
    }
    LabelIds labels;
    const std::vector<std::int64_t>& extents = problem_.shapes[shape];
    for (const int number : numbers) {
      const bool is_state = std::ssize(chain.tensors) == candidate.state;
      Axes& axes = chain.tensors.emplace_back(fusion_.tensors[number]).axes;
      if (is_state) axes = candidate.state_axes;
      std::erase_if(axes, [&](const StridedLabel& axis) { return extents[axis.label] == 1; });
      for (auto& [label, stride] : axes) {
        const int index = index_of(labels, label);
        if (index == std::ssize(labels)) {
          labels.push_back(label);
          chain.extents.push_back(extents[label]);
          if (!pair.twins.empty()) chain.twins.push_back(pair.twins[label]);
        }
        label = index;
      }
    }
    return chain;
  }

  FusionProblem problem_;
  const NetworkPlan& plan_;
  ChainPlanner& plan_chain_;
  int operands_;
  std::vector<double> seconds_;  // by step; negative until it is asked for
  std::optional<Wires> wires_;
  Fusion fusion_;
};

/// Gives the intermediates that are left their offsets, and the arena its size.
void place_intermediates(const NetworkPlan& plan, Fusion& fusion) {
  // A run's steps all happen when its root does.
  const int count = static_cast<int>(plan.steps.size());
  std::vector<int> time(count);
  std::iota(time.begin(), time.end(), 0);
  for (const FusedRun& run : fusion.runs) {
    for (const int step : run.steps) time[step] = run.steps.back();
  }
  std::vector<ArenaBlock> blocks(count);
  for (int i = 0; i < count; ++i) {
    const NetworkStep& step = plan.steps[i];
    const bool is_stored = time[i] == i && i + 1 < count && !fusion.is_in_output[i];
    blocks[i] = {is_stored ? plan.bytes_of(step) : 0, i, i};
    for (const int made :
         {step.left - plan.network.operands(), step.right - plan.network.operands()}) {
      if (made >= 0)
        blocks[made].last_step = step.per_slice && !plan.steps[made].per_slice ? count : time[i];
    }
  }
  fusion.arena_bytes = place_blocks(blocks);
  fusion.offsets.resize(count);
  std::ranges::transform(blocks, fusion.offsets.begin(), &ArenaBlock::offset);
}

}  // namespace

bool may_gain_by_fusion(const NetworkPlan& plan) {
  return std::ranges::any_of(plan.steps, [&](const NetworkStep& step) {
    return step.right >= 0 && step.flops >= least_flops &&
           (plan.steps.size() > 1 || step.flops <= 2 * longest_lone_sum * step.elements);
  });
}

bool is_runaway(const NetworkPlan& plan, std::span<const EinsumOperand> inputs,
                std::size_t capacity) {
  constexpr double dwarfing_ratio = 1024;
  std::vector<double> made_of;
  made_of.reserve(inputs.size() + plan.steps.size());
  for (const EinsumOperand& input : inputs)
    made_of.push_back(static_cast<double>(input.layout.size()));
  return std::ranges::any_of(plan.steps, [&](const NetworkStep& step) {
    made_of.push_back(made_of[step.left] + (step.right < 0 ? 0 : made_of[step.right]));
    return plan.bytes_of(step) > capacity / 2 && step.elements > dwarfing_ratio * made_of.back();
  });
}

Fusion fuse(FusionProblem problem, ChainPlanner& plan_chain) {
  const NetworkPlan& plan = problem.plan;
  const std::size_t output_bytes = problem.output_bytes;
  Fusion fusion = Fuser(std::move(problem), plan_chain).run();
  if (fusion.runs.empty()) return fusion;
  place_intermediates(plan, fusion);
  if (!fusion.works_in_output()) return fusion;

  // Passes in the output are no saving if earlier ones need as much room in the arena anyway.
  Fusion apart = fusion;
  apart.is_in_output.assign(plan.steps.size(), false);
  place_intermediates(plan, apart);
  if (fusion.arena_bytes + output_bytes / 2 <= apart.arena_bytes) return fusion;
  return apart;
}

}  // namespace einloom::detail
