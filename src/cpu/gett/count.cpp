#include "cpu/gett/count.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "core/checked.hpp"
#include "core/dtypes.hpp"
#include "cpu/gett/blocking.hpp"

namespace einloom::detail::cpu::gett {
namespace {

// The memory over which one batch entry of an input is spread.
double entry_bytes(const Scheme& scheme, Side side) {
  const double entries = scheme.lanes.group == batch ? 2.0 * scheme.width : 1;
  return scheme.bytes(side) / scheme.extent(batch) * entries;
}

class Counter {
 public:
  Counter(const Scheme& scheme, const Machine& machine, Work& work)
      : scheme_(scheme), machine_(machine), tuning_(machine.tuning->gett), counts_(work.counts) {
    for (const Group group : all_groups) size_[group] = 1.0 * scheme.extent(group);
    const std::int64_t count = scheme_.lane_count(scheme.lanes);
    const std::int64_t vectors = ceil_div(count, scheme.width);
    size_[scheme.lanes.group] *= 1.0 * vectors / count;
    const bool has_masks =
        scheme.lanes.group == depth ? count % scheme.width != 0 : count < scheme.width;
    masked_share_ = has_masks ? 1.0 / vectors : 0;
    work.working_set = footprint_ = scheme.bytes(left) + scheme.bytes(right) + scheme.bytes(out);
    work.bytes = footprint_ * (scheme.kernel == Kernel::gemv ? tuning_.gemv_traffic_share : 1);
    work.threads = scheme.threads;
  }

  /// `passes` is the number of blocks along K, each of which writes all of out.
  void count_kernel(double passes) {
    if (scheme_.kernel == Kernel::outer) return count_outer();
    if (scheme_.kernel == Kernel::gemv && scheme_.lanes.group == rows) return count_gemv();
    scheme_.uses_matrix_units() ? count_amx(passes) : count_gemm(passes);
    count_scattered_writes();
  }

  /// For an operand that goes through its stages so many `times`.
  void count_stages(Side side, double times) {
    const Access& access = scheme_.access[side];
    if (access.shortcut || access.is_in_place()) return;
    counts_[event::loop_nest] = 1;
    const double elements = times * scheme_.elements(side);
    if (access.packs) count_packing(side, elements);
    if (access.converts) counts_[event::converted_vector] += elements / scheme_.width;
  }

  void count_blocks() {
    counts_[event::cache_block] = 1.0 * scheme_.out_blocks() * scheme_.blocks(depth) - 1;
    counts_[event::merged_vector] = (scheme_.splits - 1) * scheme_.elements(out) / scheme_.width;
    const bool is_far = footprint_ > machine_.l3.bytes;
    for (const Side side : matrices) {
      if (scheme_.bytes(side) > machine_.l2.bytes)
        counts_[is_far ? event::memory_run : event::l3_run] += runs_in_blocks(side);
    }
  }

 private:
  double parts() const { return is_complex(scheme_.arithmetic) ? 2 : 1; }
  double multiply_cycles() const {
    return is_floating(scheme_.arithmetic) ? 1 / machine_.tuning->multiplies_per_cycle
                                           : scheme_.element_bytes / 4.0;
  }

  void count_gemm(double passes) {
    const Tuning& core = *machine_.tuning;
    const Group lanes = scheme_.lanes.group;
    const TileShape most = scheme_.tile();
    const int tallest = size_[columns] == 1 ? scheme_.kernels->column_tile_rows : most.rows;
    const double row_tiles = std::ceil(size_[rows] / tallest);
    const double column_tiles = std::ceil(size_[columns] / most.columns);
    const double tiles = size_[batch] * row_tiles * column_tiles;
    const double height = size_[rows] / row_tiles, width = size_[columns] / column_tiles;
    // The share of tiles, or with lanes along K of steps, that have a partly filled vector.
    const double masked = std::min(1.0, masked_share_ * (lanes == rows ? height : 1));

    // A small tile keeps several sets of sums, which divides the latency of a step.
    const double sums = height * width * parts();
    const double latency = core.multiply_latency / (sums > 4 ? 1 : sums > 2 ? 2 : 4);
    const double loads = height + width * parts() + 2;
    const double steps = tiles * size_[depth];
    const double issue =
        steps * std::max({sums * multiply_cycles(), latency, loads / core.loads_per_cycle});
    counts_[event::issue] += issue;
    if (footprint_ > 2.0 * machine_.l2.bytes) counts_[event::issue_past_l2] += issue;
    if (lanes != rows)
      counts_[lanes == depth ? event::issue_along_k : event::issue_along_batch] += issue;
    count_lines_from_memory();
    count_reads_in_place(left, issue * (column_tiles > 1 ? 1 : tuning_.read_once_share));
    count_reads_in_place(right, issue * (row_tiles > 1 ? 1 : tuning_.read_once_share));
    if (!scheme_.access[left].packs || lanes == depth)
      counts_[event::masked_load] += steps * masked * height;
    count_lone_elements();

    // A tile is slower to start once it has more sums than sixteen registers allow.
    counts_[event::micro_tile] += passes * tiles * std::max(1.0, sums / 12);
    const double results = passes * tiles * height * width;
    counts_[lanes == depth ? event::summed_result : event::result] += results;
    counts_[event::issue] += results * (parts() - 1);
    if (scheme_.bytes(out) > machine_.l2.bytes)
      counts_[event::result_past_l2] += results - results / passes;
    if (lanes != depth && !scheme_.access[out].packs)
      counts_[event::masked_result] += results * masked;
  }

  void count_reads_in_place(Side side, double issue) {
    if (!may_gain_from_packing(scheme_, side, machine_)) return;
    const auto axes = scheme_.group(depth);
    if (contiguous_run(axes, side) >= 4 * scheme_.width) {
      issue *= tuning_.along_k_share;
    } else if (!axes.empty() && axes[0].extent > 8 &&
               axes[0].stride[side] * scheme_.element_bytes % tuning_.conflict_stride_bytes == 0) {
      counts_[event::set_conflict] += issue;
    }
    const bool is_broadcast = side == right && scheme_.lanes.group == rows;
    counts_[is_broadcast ? event::broadcast_past_l1 : event::vectors_past_l1] += issue;
    if (entry_bytes(scheme_, side) > machine_.l2.bytes)
      counts_[is_broadcast ? event::broadcast_past_l2 : event::vectors_past_l2] += issue;
  }

  void count_lines_from_memory() {
    if (scheme_.lanes.group != depth || scheme_.kernel == Kernel::gemv ||
        size_[rows] + size_[columns] <= read_sequences ||
        footprint_ <= machine_.tuning->l3_served * machine_.l3.bytes)
      return;
    for (const Side side : {left, right}) {
      if (scheme_.access[side].is_in_place())
        counts_[event::direct_line] += scheme_.bytes(side) / line_bytes;
    }
  }

  void count_lone_elements() {
    const auto is_near = [&](Group group) {
      return scheme_.count(group) != 0 &&
             std::abs(scheme_.group(group)[0].stride[right]) < scheme_.width;
    };
    if (scheme_.lanes.group == rows && !scheme_.access[right].packs &&
        scheme_.bytes(right) > machine_.l1.bytes && !is_near(depth) && !is_near(columns))
      counts_[event::lone_element] += scheme_.elements(right);
  }

  void count_scattered_writes() {
    if (!scheme_.access[out].is_in_place() || scheme_.bytes(out) <= machine_.l2.bytes) return;
    // Tiles that follow each other go on along the rows, or else along the columns.
    std::int64_t run =
        contiguous_run(scheme_.group(scheme_.lanes.group == batch ? batch : rows), out);
    if (scheme_.count(columns) != 0 && scheme_.group(columns)[0].stride[out] == run)
      run *= scheme_.group(columns)[0].extent;
    counts_[event::scattered_write] += scheme_.elements(out) / run;
  }

  void count_outer() {
    const double vectors = size_[batch] * size_[rows] * size_[columns];
    const double steps = vectors * size_[depth];
    counts_[event::outer_vector] += vectors;
    counts_[event::outer_step] += steps;
    counts_[event::outer_complex] += (vectors + steps) * (parts() - 1);
    counts_[event::outer_masked] += vectors * masked_share_;
    counts_[event::outer_entry] += std::sqrt(vectors);
    count_lone_elements();

    const std::int64_t run = ceil_div(scheme_.lane_count(scheme_.lanes), scheme_.width);
    if (vectors <= run) {
      counts_[event::outer_lone_vector] += vectors;
      return;
    }
    std::int64_t inner = run;
    for (const int i : StrideOrder(scheme_, out)) {
      if (scheme_.is_lane(scheme_.lanes, i)) continue;
      if (scheme_.axes[i].extent > tuning_.most_inner_vectors / inner) break;
      inner *= scheme_.axes[i].extent;
    }
    counts_[event::outer_turn] += vectors / inner;
    if (!scheme_.access[left].packs && scheme_.bytes(left) > machine_.l1.bytes)
      counts_[event::outer_jump] += steps / run;
  }

  void count_gemv() {
    const double steps = size_[batch] * size_[depth];
    counts_[event::gemv_pass] += steps / read_sequences * size_[columns];
    counts_[event::gemv_vector] += steps * size_[rows];
    counts_[event::issue] += steps * size_[rows] * size_[columns] * parts() * multiply_cycles();
  }

  void count_amx(double passes) {
    const TileShape panel = scheme_.tile();
    const double row_panels = std::ceil(size_[rows] / panel.rows);
    const double column_panels = std::ceil(size_[columns] / panel.columns);
    const double pairs = size_[batch] * row_panels * column_panels;
    const double chunks = std::ceil(size_[depth] / panel_size);
    counts_[event::loop_nest] = 1;
    counts_[event::amx_product] += pairs * chunks * scheme_.products.size();
    counts_[event::amx_result] += pairs * passes;
    counts_[event::amx_split] += size_[batch] * chunks *
                                 (row_panels * (scheme_.access[left].pieces + 1) +
                                  column_panels * (scheme_.access[right].pieces + 1));
  }

  void count_packing(Side side, double elements) {
    const Lanes lanes = scheme_.access[side].lanes;
    const auto axes = scheme_.axes_of(lanes);
    const std::int64_t count = scheme_.lane_count(lanes), run = contiguous_run(axes, side);
    const double vectors = elements / count * ceil_div(count, scheme_.width);
    counts_[event::packed_row] += elements / count;
    if (scheme_.bytes(side) > machine_.l1.bytes) counts_[event::packed_past_l1] += vectors;
    if (scheme_.bytes(side) > machine_.l2.bytes) counts_[event::packed_past_l2] += vectors;
    if (side == out) counts_[event::unpacked_vector] += vectors;
    if (takes_every_other(scheme_, side)) {
      counts_[event::transposed_vector] += vectors;
      return;
    }
    const double copied = run == count ? 1 : std::max(0.0, run - scheme_.width + 1.0) / run;
    counts_[event::copied_vector] += copied * vectors;
    if (run == count) return;
    count_gathers(side, axes, (1 - copied) * vectors);
    counts_[event::issue] += (scheme_.width + 8) * ceil_div(count, scheme_.width);  // lane offsets
  }

  // Vectors whose lanes are not neighbours.
  void count_gathers(Side side, std::span<const Axis> lanes, double vectors) {
    std::int64_t run = 1;
    for (const int i : StrideOrder(scheme_, side)) {
      const Axis& axis = scheme_.axes[i];
      if (std::ranges::find(lanes, axis) != lanes.end()) continue;
      if (axis.stride[side] != run) break;
      run *= axis.extent;
    }
    const std::int64_t square = window_bytes / scheme_.element_bytes;
    if ((run == 2 || run == 3) && lanes.size() == 1 && lanes[0].stride[side] == run) {
      counts_[event::transposed_vector] += vectors;  // interleaved
    } else if (run >= square) {
      counts_[event::transposed_vector] += vectors * round_up(run, square) / run;
    } else {
      counts_[event::gathered_lane] += vectors * scheme_.width;
    }
  }

  double runs_in_blocks(Side side) const {
    const auto size = static_cast<std::int64_t>(size_of(scheme_.access[side].dtype));
    std::int64_t span = 1, run = 1;
    for (const int i : StrideOrder(scheme_, side)) {
      const Axis& axis = scheme_.axes[i];
      if (std::abs(axis.stride[side]) > span + tuning_.bridged_gap_bytes / size) break;
      span += std::abs(axis.stride[side]) * (axis.block - 1);
      run *= axis.block;
    }
    return scheme_.bytes(side) / (size * run);
  }

  const Scheme& scheme_;
  const Machine& machine_;
  const Tuning::Gett& tuning_;
  PerEvent& counts_;
  std::array<double, 4> size_{};  // of each group; that of the lanes in vectors
  double masked_share_;           // of the vectors
  double footprint_;
};

}  // namespace

Work least_work_of(const Scheme& scheme, const Machine& machine) {
  Work work;
  Counter counter(scheme, machine, work);
  counter.count_kernel(ceil_div(scheme.extent(depth), depth_capacity(scheme, machine)));
  for (const Side side : matrices) counter.count_stages(side, 1);
  return work;
}

// A worker keeps one block of each input. Its loops go over the columns, then K, then the rows.
Work work_of(const Scheme& scheme, const Machine& machine) {
  const std::int64_t height = scheme.blocks(rows), width = scheme.blocks(columns);
  const std::int64_t passes = scheme.blocks(depth);
  const std::int64_t sharers = ceil_div(scheme.threads, scheme.blocks(batch) * scheme.splits);
  const bool keeps_left = height * passes <= scheme.splits;
  const bool is_buffered = scheme.access[out].packs && passes > scheme.splits;

  Work work;
  Counter counter(scheme, machine, work);
  counter.count_kernel(passes);
  const std::array<std::int64_t, 2> times{
      keeps_left ? std::min(width, sharers) : width,
      std::max(std::min(height, ceil_div(sharers, width)),
               is_buffered ? ceil_div(height, scheme.out_buffers) : 1)};
  for (const Side side : {left, right}) {
    counter.count_stages(side, times[side]);
    count_repacking(work, scheme.bytes(side), times[side], machine);
  }
  counter.count_stages(out, 1);
  counter.count_blocks();
  count_starts(scheme, work);
  return work;
}

void count_starts(const Scheme& scheme, Work& work) {
  if (scheme.uses_matrix_units() && work.threads > 1) work.counts[event::amx_start] = work.threads;
}

bool may_gain_from_packing(const Scheme& scheme, Side side, const Machine& machine) {
  return may_choose_to_pack(scheme, side) && entry_bytes(scheme, side) > machine.l1.bytes;
}

}  // namespace einloom::detail::cpu::gett
