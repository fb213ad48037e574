// Plans for the kernel in kernels/fold.cu.

#include <algorithm>
#include <bit>

#include "core/checked.hpp"
#include "cuda/plan/cost.hpp"
#include "cuda/plan/engines.hpp"
#include "cuda/plan/kernel_launch.hpp"
#include "cuda/plan/slicing.hpp"

namespace einloom::detail::cuda {
namespace {

/// What the kernel's registers allow.
constexpr int resident_blocks = 2;
/// Slices aim at this many blocks for each place, so that the last to finish leave little idle.
constexpr int blocks_per_place = 4;
/// A lane takes this many steps before more lanes or slices are worth their combining.
constexpr int steps_per_lane = 4;
/// Shorter chunks cost more in banking than they save in error.
constexpr int least_chunk = 16;
/// Instructions for one thread: to set out and write, to take a step, and for one level of the
/// tree.
constexpr double setup_instructions = 120;
constexpr double step_instructions = 50;
constexpr double level_instructions = 20;

int power_of_two_for(std::int64_t count, int most) {
  return static_cast<int>(
      std::bit_ceil(static_cast<unsigned>(std::clamp<std::int64_t>(count, 1, most))));
}

/// How threads are laid over a Problem.
struct Arrangement {
  Modes kept;
  Modes folded;
  bool lanes_are_adjacent = false;
  int length = 1;  ///< of a pack, which lies along the same modes as a warp
  int lanes = 1;

  const Modes& along_warp() const { return lanes_are_adjacent ? folded : kept; }
  int terms_per_step() const { return lanes * packs_in_flight * (lanes_are_adjacent ? length : 1); }
  int outputs_per_block() const {
    return block_threads / lanes * (lanes_are_adjacent ? 1 : length);
  }
  std::int64_t blocks() const { return ceil_div(size_of(kept), outputs_per_block()); }
};

class FoldPlanner {
 public:
  FoldPlanner(const Problem& problem, const Chip& chip)
      : problem_(problem),
        chip_(chip),
        larger_(footprint_bytes(problem, B) > footprint_bytes(problem, A) ? B : A),
        places_(chip.multiprocessors * resident_blocks) {}

  Arrangement arrange(bool lanes_are_adjacent, bool follows_output) const {
    Arrangement plan{.kept = in_order_of(follows_output ? D : larger_, kept_modes(problem_)),
                     .folded = in_order_of(larger_, folded_modes(problem_)),
                     .lanes_are_adjacent = lanes_are_adjacent};
    // A pack that is not contiguous still shares the cost of finding its place.
    const int length = pack_length(value_bytes(problem_.compute));
    const Modes& along = plan.along_warp();
    if (!along.empty() && along[0].extent % length == 0) plan.length = length;

    const std::int64_t packs = size_of(plan.folded) / (lanes_are_adjacent ? plan.length : 1);
    const std::int64_t seats = size_of(plan.kept) / (lanes_are_adjacent ? 1 : plan.length);
    const int for_one_step = power_of_two_for(ceil_div(packs, packs_in_flight), block_threads);
    if (lanes_are_adjacent) {
      plan.lanes = std::max(std::min(for_one_step, warp_size), for_one_step / steps_per_lane);
      if (packs >= block_threads * packs_in_flight * steps_per_lane) plan.lanes = block_threads;
    } else {
      // Threads that have no output become lanes, and so do all but a warp's if blocks are few.
      const bool fills_chip = seats >= std::int64_t{places_} * blocks_per_place * block_threads;
      const int row = power_of_two_for(seats, fills_chip ? block_threads : warp_size);
      plan.lanes = std::min(block_threads / row, for_one_step);
    }
    return plan;
  }

  LaunchPtr launch(const Arrangement& plan, std::size_t workspace_limit) const {
    const std::int64_t wanted =
        std::min(places_ * blocks_per_place / plan.blocks(),
                 size_of(plan.folded) / plan.terms_per_step() / steps_per_lane);
    const Slicing slicing(problem_, wanted, plan.terms_per_step(), workspace_limit);
    const Problem& part = slicing.part();
    // Slices give D other strides, though in the same order.
    const Modes kept = plan.kept == kept_modes(problem_) ? kept_modes(part)
                                                         : in_order_of(larger_, kept_modes(part));

    FoldParameters parameters{};
    Encoder encoder(part, parameters);
    parameters.kept = encoder.group(kept);
    parameters.depth = slicing.depth(encoder.group(plan.folded), least_chunk);
    parameters.log_lanes = log2_of(plan.lanes);
    parameters.lanes_are_adjacent = plan.lanes_are_adjacent;
    for (const Role role : {A, B}) encoder.pack(role, plan.along_warp(), plan.length);
    for (const Role role : {C, D}) encoder.pack(role, kept, 1);

    const Grid grid{fold_kernel(value_of(part.compute), plan.length > 1),
                    plan.blocks() * slicing.count(), block_threads,
                    value_bytes(part.compute) * block_threads * plan.length};
    const Outline outline{
        .grid = grid,
        .pack_length = plan.length,
        .seconds = estimate(plan, slicing),
        .description = concat("fold: warps along the ", plan.lanes_are_adjacent ? "folded" : "kept",
                              " modes, ", plan.lanes, " lanes an output, packs of ", plan.length,
                              slicing.describe(), ", ", grid.blocks, " blocks")};
    return slicing.complete(make_launch(chip_, parameters, outline), chip_);
  }

  bool has_two_orders() const {
    return in_order_of(larger_, kept_modes(problem_)) != kept_modes(problem_);
  }

 private:
  double estimate(const Arrangement& plan, const Slicing& slicing) const {
    const auto steps = static_cast<double>(ceil_div(slicing.length(), plan.terms_per_step()));
    const Modes outputs = first_indices(plan.kept, plan.outputs_per_block());
    const Modes covered = joined(outputs, first_indices(plan.folded, slicing.length()));
    const int adjacent =
        (plan.lanes_are_adjacent ? plan.lanes : block_threads / plan.lanes) * plan.length;
    const Modes walk = joined(first_indices(plan.along_warp(), adjacent),
                              plan.lanes_are_adjacent ? plan.kept : plan.folded);

    Load load{.blocks = static_cast<double>(plan.blocks()) * slicing.count(),
              .resident_blocks = resident_blocks,
              .latencies_per_block = 1 + steps * (problem_.combine ? 2 : 1),
              .memory_bytes = footprint_bytes(slicing.part(), D) * slicing.count() *
                              waste(problem_, outputs, D)};
    double instructions = step_instructions;
    double sectors = 0;
    for (const Role role : {A, B}) {
      if (!has_operand(problem_, role)) continue;
      const double excess = waste(problem_, covered, role);
      load.memory_bytes += footprint_bytes(problem_, role) * excess;
      load.cache_bytes += load.blocks * footprint_bytes(problem_, covered, role) * excess;
      instructions +=
          packs_in_flight * (locating_instructions(plan.folded.size()) + 2 * plan.length);
      sectors += packs_in_flight * plan.length * sectors_per_warp(problem_, walk, role);
    }
    const double per_thread =
        setup_instructions + log2_of(plan.lanes) * level_instructions + steps * instructions;
    load.cycles_per_block = per_thread * block_threads / issue_lanes +
                            steps * sectors / sectors_per_cycle * block_threads / warp_size;
    return seconds_for(load, chip_);
  }

  const Problem& problem_;
  const Chip& chip_;
  Role larger_;
  int places_;
};

}  // namespace

Launches plan_fold(const Problem& problem, const Chip& chip, std::size_t workspace_limit) {
  if (!problem.fold) return {};
  const FoldPlanner planner(problem, chip);
  Launches launches{planner.launch(planner.arrange(true, true), workspace_limit)};
  if (kept_modes(problem).empty()) return launches;
  launches.push_back(planner.launch(planner.arrange(false, true), workspace_limit));
  if (planner.has_two_orders()) {
    launches.push_back(planner.launch(planner.arrange(false, false), workspace_limit));
  }
  return launches;
}

}  // namespace einloom::detail::cuda
