// What a scheme asks of a GPU. The constants are fitted to timings on an H100: see cost.hpp.

#include <algorithm>

#include "cuda/plan/gett/scheme.hpp"

namespace einloom::detail::cuda::gett {
namespace {

// Cycles of a multiprocessor, stalls included, for one warp: to begin a tile, and to take a step.
constexpr double tile_cycles = 59;
constexpr double step_cycles = 17;
// To fetch a whole chunk for each lane, a narrower pack, or an element through registers; and to
// widen a pack.
constexpr double chunk_cycles = 9;
constexpr double narrow_cycles = 16.5;
constexpr double moving_cycles = 6;
constexpr double widening_cycles = 10;
// To pass a sum for each lane through the bank, to write a pack, and for each run in those packs.
constexpr double banking_cycles = 2.7;
constexpr double write_cycles = 10;
constexpr double run_cycles = 1;
constexpr double longest_run = 128;

// What a run of D costs in bytes of memory, beyond the usual. Tiles that follow an input leave its
// neighbours to be written much later, when an output that L2 cannot hold has gone. And a sector
// may be shared by tiles, which persistent blocks come to at more distant times.
constexpr double cached_bytes = 32 << 20;
constexpr double scattered_run_bytes = 130;
constexpr double shared_run_bytes = 15;
constexpr double drifting_run_bytes = 65;

/// Loads that a tile waits for, other than its steps'. A persistent block has fetched ahead.
constexpr double tile_latencies = 4.1;
constexpr double persistent_latencies = 2.6;

/// Real multiply-adds a cycle, allowing for the instructions that prepare their operands.
double multiply_lanes(const Problem& problem, Unit unit, DType staged, const Chip& chip) {
  switch (unit) {
    case Unit::halves: return chip.f16_matrix_lanes;
    case Unit::tf32: return std::min(chip.f16_matrix_lanes / 2, 480.0);
    case Unit::split_tf32:
      return std::min(chip.f16_matrix_lanes / 2, 330.0) / tf32_products(problem);
    case Unit::doubles: return chip.f64_matrix_lanes;
    case Unit::fma: break;
  }
  const DType real = real_type(staged);
  if (real == DType::f64) return 0.75 * chip.f64_lanes;
  return 0.75 * chip.f32_lanes / (real == DType::f32 ? 1 : real == DType::u32 ? 2 : 8);
}

void add_input(const Scheme& scheme, Role side, Load& load) {
  const Problem& problem = scheme.problem;
  const GettShape& shape = scheme.shape;
  const Cut& cut = *scheme.cuts[side];
  const auto run_in = [&](int steps) {
    const Modes depths = first_indices(scheme.parts.depth, std::int64_t{steps} * shape.depth);
    return run_bytes(problem, joined(cut.held, depths), side);
  };
  // It is read again for each tile of the other side. Steps that follow closely share their runs.
  const double bytes = footprint_bytes(problem, side);
  load.read_memory(bytes, run_in(4));
  // Whole chunks go past L1, so nothing else gets the rest of their sector.
  const bool is_whole = cut.route == Route::copied && cut.length * size_of(shape.staged) == 16;
  const double run = run_in(1);
  const double unused = is_whole ? std::max(0.0, sector_bytes / run - 1) : 0;
  const double fetched = bytes * static_cast<double>(scheme.cuts[1 - side]->tiles());
  load.read_cache(fetched, run);
  load.cycles_per_block +=
      fetched * unused / sector_bytes / static_cast<double>(scheme.tiles()) * run_cycles;

  const double accesses =
      static_cast<double>(scheme.steps()) * shape.depth * shape.lines(side) / cut.length;
  const bool is_moved = cut.route == Route::moved;
  load.cycles_per_block += accesses / warp_size *
                           (is_moved   ? moving_cycles
                            : is_whole ? chunk_cycles
                                       : narrow_cycles);
  if (cut.route == Route::widened) load.cycles_per_block += accesses / warp_size * widening_cycles;
  if (is_moved) load.latencies_per_block += accesses / shape.threads() / packs_in_flight;
}

void add_output(const Scheme& scheme, Load& load) {
  const Problem& problem = scheme.problem;
  const Role along = scheme.written_along();
  const int length = scheme.written_length();
  const Modes written = joined(scheme.cuts[along]->written, scheme.cuts[1 - along]->written);
  const double warps_run = run_bytes(problem, first_indices(written, warp_size * length), D);
  const double bytes = footprint_bytes(problem, D) * static_cast<double>(scheme.ranges);
  const double run = run_bytes(problem, written, D);
  load.write_memory(bytes, run);
  const bool is_scattered = scheme.cuts[A]->follows_input || scheme.cuts[B]->follows_input;
  if (is_scattered && bytes > cached_bytes) {
    load.memory_bytes += bytes / run * scattered_run_bytes;
  } else if (run < sector_bytes) {
    load.memory_bytes +=
        bytes / run * (scheme.is_persistent ? drifting_run_bytes : shared_run_bytes);
  }
  load.write_cache(bytes, warps_run);

  const double area = scheme.shape.rows * scheme.shape.columns;
  const double runs =
      bytes / static_cast<double>(scheme.tiles()) / std::min(warps_run, longest_run);
  load.cycles_per_block +=
      area / warp_size * (banking_cycles + write_cycles / length) + runs * run_cycles;
}

}  // namespace

double least_seconds(const Problem& problem, Unit unit, DType staged, const Chip& chip) {
  const double multiply_adds =
      static_cast<double>(size_of(problem.modes)) * (is_complex(staged) ? 4 : 1);
  const double cycles =
      multiply_adds / multiply_lanes(problem, unit, staged, chip) / chip.multiprocessors;
  return launch_seconds +
         std::max(tile_latencies * latency_seconds, cycles / chip.cycles_per_second);
}

Load load_of(const Scheme& scheme, const Chip& chip) {
  const GettShape& shape = scheme.shape;
  const auto steps = static_cast<double>(scheme.steps());
  const std::int64_t blocks = scheme.blocks(chip);
  const auto depth = static_cast<double>(round_up<std::int64_t>(
      scheme.range_length, shape.unit == Unit::halves ? shape.depth : shape.depth_unit()));
  const double multiply_adds =
      depth * shape.rows * shape.columns * (is_complex(shape.staged) ? 4 : 1);

  // Each tile counts as a block. The busiest multiprocessor has the most blocks, with the most
  // tiles.
  Load load{.blocks = static_cast<double>(ceil_div(scheme.tiles(), blocks)) *
                      static_cast<double>(ceil_div(blocks, chip.multiprocessors)) *
                      chip.multiprocessors,
            .resident_blocks = scheme.resident_blocks(chip),
            .cycles_per_block =
                multiply_adds / multiply_lanes(scheme.problem, shape.unit, shape.staged, chip) +
                (tile_cycles + steps * step_cycles) * shape.threads() / warp_size,
            .latencies_per_block = (scheme.is_persistent ? persistent_latencies : tile_latencies) +
                                   steps / (shape.stages - 1)};
  for (const Role side : {A, B}) add_input(scheme, side, load);
  add_output(scheme, load);
  // Its warps move from barrier to barrier together, so a block's own work hides none of its
  // waiting.
  load.latencies_per_block += load.cycles_per_block / chip.cycles_per_second / latency_seconds;
  return load;
}

}  // namespace einloom::detail::cuda::gett
