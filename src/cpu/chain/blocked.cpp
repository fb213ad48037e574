// The blocked engine: each part of a chain is small enough for its intermediates to stay in L2, and
// its steps are ordinary launches on one thread. So it takes any types, and matrices of any size.

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "core/arena.hpp"
#include "core/message.hpp"
#include "cpu/chain/engines.hpp"
#include "cpu/chain/parted.hpp"
#include "cpu/common/cost.hpp"
#include "cpu/plan/plan.hpp"
#include "problem/loop.hpp"

namespace einloom::detail::cpu {
namespace {

double intermediate_bytes(const Chain& chain, int tensor, std::span<const std::int64_t> extents) {
  const Chain::Tensor& it = chain.tensors[tensor];
  return chain.is_intermediate(tensor) ? volume_of(it.axes, extents) * size_of(it.dtype) : 0;
}

/// The most that one step reads and writes of them.
double busiest_step_bytes(const Chain& chain, std::span<const std::int64_t> extents) {
  double most = 0;
  for (int i = 0; i < std::ssize(chain.steps); ++i) {
    double bytes = 0;
    for (const int tensor : {chain.steps[i].left, chain.steps[i].right, chain.inputs() + i})
      bytes += intermediate_bytes(chain, tensor, extents);
    most = std::max(most, bytes);
  }
  return most;
}

// Every part reads all of an operand that lacks a label, so those that the large operands have are
// cut first, beginning with those that leave the longest runs in all of them. Empty if that is not
// enough.
std::vector<Cut> choose_cuts(const Chain& chain, double room, int threads) {
  LabelIds labels = carried_labels(chain);
  std::ranges::sort(labels, {}, [&](LabelId label) {
    double repeated = 0, runs = 0;
    for (int tensor = 0; tensor <= chain.output_index(); ++tensor) {
      if (chain.is_intermediate(tensor)) continue;
      const std::int64_t stride = std::abs(stride_along(chain.tensors[tensor].axes, label));
      if (stride == 0)
        repeated += chain.bytes(tensor);
      else
        runs += chain.elements(tensor) / static_cast<double>(stride);
    }
    return std::tuple(std::max(repeated, room), runs, label);
  });

  std::vector<std::int64_t> extents = chain.extents;
  std::vector<Cut> cuts;
  std::int64_t parts = 1;
  for (const LabelId label : labels) {
    const std::int64_t extent = std::exchange(extents[label], 1);
    const double fitting = std::min(room / busiest_step_bytes(chain, extents), 1.0 * extent);
    if (fitting < 1) {
      cuts.insert(cuts.begin(), {label, extent, 1});
      parts = saturating_mul(parts, extent);
      continue;
    }
    const std::int64_t ranges = round_up(ceil_div(extent, static_cast<std::int64_t>(fitting)),
                                         ceil_div<std::int64_t>(threads, parts));
    cuts.insert(cuts.begin(), {label, extent, even_step(extent, ceil_div(extent, ranges))});
    return cuts;
  }
  return {};
}

/// Ordinary launches multiply by these with half-empty vectors, and are hardly faster in the cache.
/// So more passes of the interleaved engine beat fewer of this one.
bool has_only_tiny_matrices(const Chain& chain) {
  constexpr double largest = 16 * 16;
  return std::ranges::all_of(chain.steps, [&](const Chain::Step& step) {
    return std::min(chain.elements(step.left), chain.elements(step.right)) <= largest;
  });
}

/// Of one part of an input or the output.
double run_bytes(const Chain::Tensor& tensor, std::span<const std::int64_t> extents) {
  std::int64_t run = 1;
  for (const auto [label, stride] : tensor.axes) {
    if (std::abs(stride) == run) run *= extents[label];
  }
  return static_cast<double>(run) * static_cast<double>(size_of(tensor.dtype));
}

/// To read the inputs and write the output. The steps are priced as if those were in the cache.
double traffic_seconds(const Chain& chain, const Sharing& sharing, const Machine& machine) {
  const double room = machine.tuning->chain.l2_unprefetched * machine.l2.bytes;
  const std::vector<std::int64_t> extents = sharing.partition.extents(0, chain.extents);
  Work work;
  double stalls = 0;
  for (int tensor = 0; tensor <= chain.output_index(); ++tensor) {
    if (chain.is_intermediate(tensor)) continue;
    // A cut that an input lacks has it read again, unless what came between is still in L2.
    const Chain::Tensor& whole = chain.tensors[tensor];
    double between = volume_of(whole.axes, extents) * size_of(whole.dtype), times = 1;
    for (const Cut& cut : sharing.partition.cuts()) {
      if (has_label(whole.axes, cut.mode))
        between *= static_cast<double>(cut.ranges());
      else if (between > room && tensor != chain.output_index())
        times *= static_cast<double>(cut.ranges());
    }
    work.working_set += chain.bytes(tensor);
    work.bytes += times * chain.bytes(tensor);
    // Cuts that shorten its runs leave lines partly used, and the prefetchers no time to start.
    const double run = run_bytes(whole, extents), runs = times * chain.bytes(tensor) / run;
    if (between <= room || run == run_bytes(whole, chain.extents)) continue;
    work.bytes += runs * std::max(0.0, line_bytes - run);
    stalls += runs * machine.tuning->prices[event::memory_run] / sharing.threads;
  }
  return (traffic_cycles(work, sharing.threads, machine) + stalls) / machine.tuning->hertz;
}

class BlockedLaunch final : public PartedLaunch {
 public:
  BlockedLaunch(const ChainRequest& request, const Sharing& shared)
      : PartedLaunch(request.chain, shared, request.machine),
        loop_{.partition = shared.partition, .jumps = jumps(), .terms_per_sum = terms_per_sum},
        first_to_merge_(request.chain.steps.size() - (shared.sums() > 0 ? 0 : 1)) {
    lay_out();
    const Target for_step{
        .workspace_limit =
            std::max(request.target.workspace_limit / shared.threads, scratch_bytes_) -
            scratch_bytes_};
    std::size_t step_bytes = 0;
    double seconds = 0;
    for (std::size_t shape = 0; shape < loop_.partition.shapes(); ++shape) {
      const std::vector<std::int64_t> extents = loop_.partition.extents(shape, chain().extents);
      for (std::size_t step = 0; step < loop_.steps.size(); ++step) {
        launches_.push_back(
            plan_program(lower(problem_of(step, extents)), for_step, request.machine));
        step_bytes = std::max(step_bytes, launches_.back()->workspace_bytes());
        if (shape == 0 && step <= first_to_merge_) seconds += launches_.back()->estimated_seconds();
      }
    }
    const auto [shorter, longer] = std::minmax(
        {seconds * shared.most_parts(), traffic_seconds(chain(), shared, request.machine)});
    set_needs(0, scratch_bytes_ + step_bytes,
              longer + request.machine.tuning->chain.blocked_exposed_share * shorter);
  }

  // The last step writes while it reads.
  bool works_in_place(int input) const override {
    const Chain::Step& last = chain().steps.back();
    return input != last.left && input != last.right && PartedLaunch::works_in_place(input);
  }

 private:
  // Where a sum is cut, the chain's last step makes one part's term by itself: it could add to a
  // running sum many times over. A further step adds that to the cascade, and one more passes on
  // each sum. So `tensors_` has the term and the sums between the intermediates and the output.
  void lay_out() {
    const std::vector<std::int64_t> extents = loop_.partition.extents(0, chain().extents);
    const int sums = sharing().sums();
    tensors_ = chain().tensors;
    tensors_.insert(tensors_.end() - 1, sums > 0 ? sums + 1 : 0,
                    {chain().output().axes, chain().compute});
    const int inputs = chain().inputs(), steps = static_cast<int>(tensors_.size()) - inputs;

    std::vector<ArenaBlock> blocks;
    for (int step = 0; step + 1 < steps; ++step) {
      Chain::Tensor& result = tensors_[inputs + step];
      result.axes = dense(result.axes, extents);
      const auto bytes = static_cast<std::size_t>(volume_of(result.axes, extents));
      blocks.push_back({round_up<std::size_t>(bytes * size_of(result.dtype), line_bytes),
                        merges(step) ? 0 : step, steps});
    }
    for (int step = 0; step < std::ssize(chain().steps); ++step) {
      for (const int tensor : {chain().steps[step].left, chain().steps[step].right}) {
        if (tensor >= inputs) blocks[tensor - inputs].last_step = step;
      }
    }
    scratch_bytes_ = round_up(place_blocks(blocks), workspace_alignment);

    const auto place = [&](int tensor) -> Place {
      if (tensor < 0) return {};
      if (tensor < inputs) return {tensor};
      if (tensor == inputs + steps - 1) return {inputs};
      return {Place::scratch, static_cast<std::int64_t>(blocks[tensor - inputs].offset)};
    };
    for (int step = 0; step < steps; ++step) {
      const auto [left, right] = operands_of(step);
      if (std::cmp_greater(step, first_to_merge_)) loop_.begin_stage();
      const Place result = place(inputs + step);
      loop_.steps.push_back(
          {.place = {place(left), place(right), merges(step) ? result : Place{}, result},
           .scaling = step + 1 == steps ? Scaling::callers : Scaling::none});
    }
  }

  bool merges(std::size_t step) const { return step >= first_to_merge_; }

  Chain::Step operands_of(std::size_t step) const {
    if (step < chain().steps.size()) return chain().steps[step];
    return {chain().inputs() + static_cast<int>(step) - 1, -1};
  }

  Problem problem_of(std::size_t step, std::span<const std::int64_t> extents) const {
    const auto [left, right] = operands_of(step);
    const Chain::Tensor& result = tensors_[chain().inputs() + step];
    Problem problem = make_problem(
        tensors_[left].factor(), right < 0 ? Factor{} : tensors_[right].factor(), result.factor(),
        merges(step) ? chain().compute : result.dtype, merges(step), extents);
    problem.precision = chain().precision;
    return problem;
  }

  void run_task(const Task& task, const ChainArguments& arguments) const override {
    const LoopArguments for_loop{
        .inputs = arguments.inputs,
        .output = arguments.output,
        .scalars = {.s = arguments.alpha, .c = arguments.beta},
        .scratch = arguments.workspace,
        .workspace = static_cast<std::byte*>(arguments.workspace) + scratch_bytes_};
    LoopRun run(loop_, for_loop, [&](std::size_t step, std::size_t shape, const Arguments& given) {
      launches_[shape * loop_.steps.size() + step]->run(given);
    });
    Checkpoint checkpoint(task.interrupt, 1);
    for (std::int64_t output = task.outputs.begin; output < task.outputs.end; ++output) {
      for (std::int64_t term = task.terms.begin; term < task.terms.end; ++term) {
        checkpoint.pass();
        run.run_part(output * loop_.partition.terms() + term);
      }
      run.finish();
    }
  }

  LaunchInfo own_info() const override {
    LaunchInfo info{"blocked"};
    info.add("through", format_bytes(static_cast<double>(scratch_bytes_)));
    for (std::size_t step = 0; step < chain().steps.size(); ++step)
      info.steps.push_back(launches_[step]->info());
    return info;
  }

  Loop loop_;
  std::size_t first_to_merge_;
  std::vector<Chain::Tensor> tensors_;
  std::vector<LaunchPtr> launches_;  // for each step of shape 0, and then of shape 1
  std::size_t scratch_bytes_ = 0;
};

}  // namespace

void offer_blocked(const ChainRequest& request, ChainLaunches& offers) {
  const auto& [chain, target, machine, seconds_to_beat] = request;
  const double room = machine.tuning->chain.l2_blocked_part * machine.l2.bytes;
  if (chain.symmetry != Symmetry::none ||
      busiest_step_bytes(chain, chain.extents) <= room * target.threads ||
      (interleaved_takes(chain) && has_only_tiny_matrices(chain)))
    return;
  std::vector<Cut> cuts = choose_cuts(chain, room, target.threads);
  if (cuts.empty()) return;
  const Sharing sharing(chain, std::move(cuts), target.threads, machine);
  if (traffic_seconds(chain, sharing, machine) < seconds_to_beat)
    offers.push_back(std::make_shared<BlockedLaunch>(request, sharing));
}

}  // namespace einloom::detail::cpu
