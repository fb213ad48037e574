// The cost model counts cycles of a core that issues two fused multiply-adds and two or three loads
// in each, and lets them overlap the memory traffic, but not perfectly.

#include "cpu/gett/cost.hpp"

#include <algorithm>
#include <cmath>

#include "core/checked.hpp"
#include "core/dtypes.hpp"
#include "cpu/gett/blocking.hpp"
#include "cpu/plan/rates.hpp"

namespace einloom::detail::cpu::gett {
namespace {

constexpr double loads_per_cycle = 2.2;
// Starting and ending a tile, apart from its results.
constexpr double tile_cycles = 22;
// Writing one vector of a tile: whole, partly filled, or summed across its lanes.
constexpr double whole_result_cycles = 1.5;
constexpr double partial_result_cycles = 7;
constexpr double summed_result_cycles = 5;
// Packing or unpacking one vector: by a copy, by transposing, and for each element otherwise.
constexpr double copy_cycles = 2;
constexpr double transpose_cycles = 3;
constexpr double element_cycles = 1.2;
constexpr double convert_cycles = 3;
// Building tables and stepping through boxes, which a single box read in place is spared.
constexpr double setup_cycles = 1200;
// Reading an input in place costs this much more for each doubling past the first-level cache.
constexpr double unpacked_penalty = 0.04;
// The share of the shorter of arithmetic and traffic that the longer does not hide.
constexpr double exposed_share = 0.4;

class Model {
 public:
  Model(const Scheme& scheme, const Machine& machine) : scheme_(scheme), machine_(machine) {
    for (const Group group : all_groups)
      extent_[group] = slots_[group] = 1.0 * scheme.extent(group);
    const std::int64_t count = lane_count(scheme.lanes);
    vectors_per_run_ = 1.0 * ceil_div(count, scheme.width);
    has_partial_vectors_ = count % scheme.width != 0;
    slots_[scheme.lanes.group] *= vectors_per_run_ / count;
  }

  double cycles() const {
    double cycles = multiply_cycles();
    bool has_stops = false;
    for (const Side side : matrices) {
      const Route& route = scheme_.route[side];
      if (route.packs) cycles += pack_cycles(side);
      if (route.converts) cycles += convert_cycles * elements(side) / scheme_.width;
      has_stops |= route.packs || route.converts;
    }
    return cycles + (has_stops ? setup_cycles : 0);
  }

  double bytes(Side side) const { return elements(side) * size_of(scheme_.route[side].dtype); }

 private:
  std::int64_t lane_count(Lanes lanes) const {
    return Scheme::product(scheme_.axes_of(lanes), &Axis::extent);
  }

  double elements(Side side) const {
    double count = 1;
    for (const Group group : all_groups) count *= has(side, group) ? extent_[group] : 1;
    return count;
  }

  double multiply_cycles() const {
    const TileShape most = scheme_.tile();
    const double row_tiles = std::ceil(slots_[rows] / most.rows);
    const double column_tiles = std::ceil(slots_[columns] / most.columns);
    const double height = slots_[rows] / row_tiles, width = slots_[columns] / column_tiles;
    const double parts = is_complex(scheme_.arithmetic) ? 2 : 1;
    const double product_cycles =
        is_floating(scheme_.arithmetic) ? 0.5 : scheme_.element_bytes / 4.0;
    const double sums = height * width * parts;
    const double step = std::max({sums * product_cycles,
                                  sums > 4   ? 4.0
                                  : sums > 2 ? 2.0
                                             : 1.0,
                                  (height + width * parts + 2) / loads_per_cycle});

    double result = whole_result_cycles;
    if (scheme_.lanes.group == depth) {
      result = summed_result_cycles;
    } else if (has_partial_vectors_ && !scheme_.route[out].packs) {
      const double in_one_tile = scheme_.lanes.group == rows ? height : 1;
      result += (partial_result_cycles - result) * std::min(1.0, in_one_tile / vectors_per_run_);
    }
    const double passes = std::ceil(extent_[depth] / depth_capacity(scheme_, machine_));
    const double tile = slots_[depth] * step * in_place_factor(left, column_tiles) *
                            in_place_factor(right, row_tiles) +
                        passes * (tile_cycles + height * width * (result + parts - 1));
    return slots_[batch] * row_tiles * column_tiles * tile;
  }

  double in_place_factor(Side side, double reads) const {
    const double overflow = bytes(side) / slots_[batch] / machine_.l1_bytes;
    if (scheme_.route[side].packs || overflow <= 1 || reads <= 1) return 1;
    return 1 + unpacked_penalty * std::min(std::log2(overflow), 4.0) * (1 - 1 / reads);
  }

  double pack_cycles(Side side) const {
    const Lanes lanes = scheme_.route[side].lanes;
    const auto axes = scheme_.axes_of(lanes);
    const std::int64_t count = lane_count(lanes), run = contiguous_run(axes, side);
    const double vectors_per_row = 1.0 * ceil_div(count, scheme_.width);
    const double rows_in_all = elements(side) / count;
    if (run == count) return rows_in_all * (vectors_per_row + 1) * copy_cycles;

    std::int64_t row_run = 1;
    for (const int i : StrideOrder(scheme_, side)) {
      const Axis& axis = scheme_.axes[i];
      if (&axis >= axes.data() && &axis < axes.data() + axes.size()) continue;
      if (axis.stride[side] != row_run) break;
      row_run *= axis.extent;
    }
    const std::int64_t square = 16 / scheme_.element_bytes;
    const double gathered = row_run >= square
                                ? transpose_cycles * round_up(row_run, square) / row_run
                                : element_cycles * scheme_.width;
    const double copied = std::max(0.0, run - scheme_.width + 1.0) / run;
    const double start = (scheme_.width + 8.0) / rows_in_all;
    return rows_in_all * vectors_per_row * (copied * copy_cycles + (1 - copied) * gathered + start);
  }

  const Scheme& scheme_;
  const Machine& machine_;
  std::array<double, 4> extent_{}, slots_{};
  double vectors_per_run_;
  bool has_partial_vectors_;
};

}  // namespace

void estimate(Scheme& scheme, int available_threads, const Machine& machine) {
  const Model model(scheme, machine);
  const double arithmetic = model.cycles() / rates::cycles_per_second;
  const double bytes = model.bytes(left) + model.bytes(right) + model.bytes(out);
  const auto seconds_on = [&](int threads) {
    const double traffic = rates::transfer_seconds(bytes, bytes, threads, machine);
    const double own = arithmetic / threads;
    return std::max(own, traffic) + exposed_share * std::min(own, traffic);
  };
  scheme.threads = rates::useful_threads(seconds_on(1), available_threads);
  scheme.seconds = rates::launch_seconds + seconds_on(scheme.threads) +
                   (scheme.threads > 1 ? rates::dispatch_seconds : 0);
}

}  // namespace einloom::detail::cpu::gett
