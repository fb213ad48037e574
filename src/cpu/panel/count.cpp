#include "cpu/panel/count.hpp"

#include <algorithm>
#include <cmath>

namespace einloom::detail::cpu::panel {
namespace {

class Counter {
 public:
  Counter(const Matrices& matrices, const Scheme& scheme, const Machine& machine)
      : matrices_(matrices),
        scheme_(scheme),
        kernels_(*scheme.kernels),
        machine_(machine),
        products_(1.0 * scheme.entries * scheme.recipe.products()) {}

  Work count() {
    for (const Role role : {A, B, D}) work_.working_set += matrices_.bytes(role);
    work_.bytes = work_.working_set;
    work_.threads = scheme_.threads;
    count_tiles();
    count_packing(0, 1.0 * scheme_.columns.hands * scheme_.sharers);
    count_packing(1, 1.0 * scheme_.rows.hands);
    const double rounds = 1.0 * scheme_.regions() * scheme_.rounds_per_region();
    if (scheme_.team_size() > 1)
      add(event::shared_line, rounds * scheme_.panel_bytes() / line_bytes);
    add(event::loop_nest, scheme_.threads);
    add(event::panel_task, rounds * (scheme_.packing_tasks() * (1 + scheme_.rows.per_hand) +
                                     scheme_.multiplying_tasks()));
    add(event::idle, (slowdown() - 1) * busy_cycles(work_.counts, machine_));
    return work_;
  }

 private:
  void add(event::Event what, double count) { work_.counts[what] += count; }

  double further_share() const { return 1 - 1 / scheme_.recipe.terms(); }

  // The share of groups of so many lanes that runs of this length leave whole.
  static double whole_share(std::int64_t run, std::int64_t group, std::int64_t extent) {
    return run % group == 0 || run == extent ? 1 : std::max(0.0, run - group + 1.0) / run;
  }

  void count_tiles() {
    const Cut &rows = scheme_.rows, &columns = scheme_.columns;
    const bool is_triangle = matrices_.symmetry != Symmetry::none;
    const double share =
        is_triangle ? std::min(1.0, 0.5 + 0.5 * (rows.unit + columns.unit) / rows.extent) : 1;
    const double vectors = products_ * share *
                           ceil_div<std::int64_t>(rows.extent, kernels_.vector_rows) *
                           columns.units() * columns.unit;
    const double words = 1.0 * scheme_.depth.extent / scheme_.steps_per_word;
    add(event::issue, vectors * words * kernels_.words / machine_.tuning->multiplies_per_cycle);
    const double tiles = products_ * share * rows.units() * columns.units();
    add(event::panel_tile, tiles * scheme_.passes());
    // Each block of left reads the whole panel.
    if (scheme_.panel_bytes() + scheme_.block_bytes() > 1.0 * machine_.l2.bytes ||
        scheme_.team_size() > 1)
      add(event::panel_line, products_ * share * rows.pieces() * columns.extent * words *
                                 kernels_.element_bytes / line_bytes);

    const double flushes = 1.0 * ceil_div(scheme_.passes(), scheme_.carried_passes);
    const double writes =
        vectors * flushes * scheme_.recipe.terms() * (is_triangle || scheme_.recipe.is_3m ? 2 : 1);
    const std::int64_t run = matrices_.m.gap(D) == 1 ? matrices_.m.run(D) : 1;
    const double broken =
        writes * (1 - whole_share(run, kernels_.vector_rows, matrices_.m.extent()));
    add(event::result, writes + vectors * (scheme_.passes() - flushes));
    add(event::further_term, further_share() * writes);
    add(event::masked_result, broken * (1 + (kernels_.vector_rows - 1.0) / run));
    // The carry is written in all passes but a flush, and read in the next.
    if (scheme_.carry_bytes() > 1.0 * machine_.l2.bytes)
      add(event::panel_line,
          tiles * (scheme_.passes() - flushes) * scheme_.tile_bytes() / line_bytes);
    if (matrices_.bytes(D) > machine_.l2.bytes) {
      add(event::panel_line, writes * machine_.vector_bytes / line_bytes);
      const double pieces = scheme_.recipe.terms() * (columns.unit + (is_triangle ? rows.unit : 0));
      add(event::reread_column, tiles * pieces * (flushes - 1));
      if (run < rows.unit) add(event::scattered_write, writes * kernels_.vector_rows / run);
    }
  }

  void count_packing(int side, double times) {
    const Role role = matrices_.inputs[side];
    const FlatIndex &lanes = matrices_.lanes(side), &steps = matrices_.k;
    const Cut& cut = side == 0 ? scheme_.rows : scheme_.columns;
    const std::int64_t group = std::min<std::int64_t>(cut.unit, kernels_.vector_rows);
    const double elements =
        products_ * times * scheme_.recipe.terms() * cut.extent * scheme_.depth.extent;
    const std::int64_t lane_run = lanes.gap(role) == 1 ? lanes.run(role) : 1;
    const std::int64_t step_run = std::min(
        steps.run(role), std::max<std::int64_t>(1, scheme_.depth.longest() / steps.gap(role)));
    const std::int64_t square = std::max<std::int64_t>(1, group / 2);

    const bool transposes = lane_run == 1 && step_run > 1;
    const double whole = transposes ? 1.0 * (step_run - step_run % square) / step_run
                                    : whole_share(lane_run, group, lanes.extent());
    add(transposes ? event::transposed_vector : event::copied_vector, whole * elements / group);
    add(event::gathered_lane, (1 - whole) * elements);
    add(event::further_term, further_share() * elements / group);
    if (matrices_.bytes(role) <= machine_.l2.bytes) return;
    count_repacking(work_, matrices_.bytes(role), times, machine_);

    // A run starts anywhere in a line, and one that is not followed at once is fetched again.
    const double run = 1.0 * std::max({lane_run, step_run,
                                       std::min(lanes.run(role), cut.longest() / lanes.gap(role))});
    const double lines = elements * (1.0 * matrices_.element_bytes[role] / line_bytes + 1 / run);
    add(work_.working_set > machine_.tuning->l3_served * machine_.l3.bytes
            ? event::packed_memory_line
            : event::packed_l3_line,
        lines);
  }

  // The time of the last thread to finish, over the average.
  double slowdown() const {
    const double regions = 1.0 * scheme_.regions() / scheme_.teams;
    const double size = scheme_.team_size(), tasks = 1.0 * scheme_.multiplying_tasks();
    const double rounds = std::ceil(regions) * scheme_.rounds_per_region();
    // In units of the longest task. Rounds overlap, but each waits for its own last round.
    const double longest = 1.0 * scheme_.rows.longest() *
                           ceil_div(scheme_.columns.per_hand, scheme_.sharers) /
                           scheme_.columns.per_hand;
    const double round = 1.0 * scheme_.rows.extent / scheme_.rows.hands / longest;
    const double time =
        std::max({rounds, (rounds - 1) * round / size + std::ceil(tasks / size) * round / tasks});
    return time / (regions * scheme_.rounds_per_region() * round * scheme_.teams / scheme_.threads);
  }

  const Matrices& matrices_;
  const Scheme& scheme_;
  const Kernels& kernels_;
  const Machine& machine_;
  double products_;  // over the whole batch
  Work work_;
};

}  // namespace

Work work_of(const Matrices& matrices, const Scheme& scheme, const Machine& machine) {
  return Counter(matrices, scheme, machine).count();
}

}  // namespace einloom::detail::cpu::panel
