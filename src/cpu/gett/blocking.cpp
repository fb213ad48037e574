// Blocking goes in three steps. The caches give each group of axes a capacity, as in any GEMM: a
// micro-panel of right stays in L1 (KC), a block of left in L2 (MC), and a block of right in L3
// (NC). See Low et al., "Analytical Modeling Is Enough for High-Performance BLIS" (ACM TOMS 43,
// 2016). Each capacity is then spent on axes (block_shape.hpp). Last, the blocks are shared among
// threads.

#include "cpu/gett/blocking.hpp"

#include <algorithm>
#include <cmath>

#include "core/checked.hpp"
#include "cpu/common/growth.hpp"
#include "cpu/gett/block_shape.hpp"
#include "cpu/gett/low_reuse.hpp"

namespace einloom::detail::cpu::gett {
namespace {

// A sum of more blocks than this is taken in parts, so that its error grows as a square root.
constexpr std::int64_t long_sum_blocks = 128;

class Blocker {
 public:
  Blocker(Scheme& scheme, const Machine& machine, double fill)
      : scheme_(scheme),
        machine_(machine),
        tuning_(machine.tuning->gett),
        fill_(fill),
        l2_elements_(fill * machine.l2.bytes / scheme.element_bytes),
        l3_bytes_(fill * fill * machine.l3.bytes),
        passing_(tuning_.l2_passing_block * l2_elements_) {}

  void run(std::size_t workspace_limit) {
    const ByGroup ways =
        thread_ways(std::min({tuning_.most_split_bytes, 1.0 * workspace_limit, l3_bytes_}));
    const std::int64_t kc = depth_capacity(scheme_, machine_, fill_);
    Access& result = scheme_.access[out];
    result.packs |= ways[depth] > 1 || ceil_div(scheme_.extent(depth), kc) > long_sum_blocks;

    BlockShaper shaper(scheme_, ways);
    switch (scheme_.kernel) {
      case Kernel::gemm: shape_gemm(shaper, kc); break;
      case Kernel::gemv: shape_gemv(shaper, kc); break;
      case Kernel::outer:
        shaper.fill_outer(
            {.kept = passing_,
             .entries = tuning_.l1_outer_tables * fill_ * machine_.l1.bytes / sizeof(Scatter)});
    }
    // There is one dense copy of out, so it cannot gather a sum from several blocks.
    result.packs |= result.converts && scheme_.blocks(depth) > 1;
    result.non_temporal = gains_from_non_temporal_stores();
    scheme_.splits = std::min(ways[depth], scheme_.blocks(depth));
    assign_to_threads();
    if (!result.packs) scheme_.part_blocks = 0;
    result.shortcut &= scheme_.splits == 1 && scheme_.part_blocks == 0;
    choose_prefetching();
    // Tiles that write a vector of the batch in place had better finish its lines before moving on.
    scheme_.entries_innermost =
        scheme_.lanes.group == batch && !result.packs && scheme_.bytes(out) > machine_.l1.bytes;
    scheme_.columns_innermost = prefers_columns_innermost();
  }

 private:
  // How many sequences of memory a cut across this group would break: those of a GEMV's matrix, or
  // of an outer product's result.
  double sequences_cut(Group group) const {
    if (scheme_.kernel == Kernel::gemv && group == scheme_.lanes.group)
      return scheme_.elements(left) / scheme_.extent(group);
    if (scheme_.kernel != Kernel::outer) return 0;
    double span = 1;
    for (const Axis& axis : scheme_.group(group))
      span = std::max(span, 1.0 * axis.stride[out] * axis.extent);
    return scheme_.elements(out) / span;
  }

  // How many ways each group is cut for the threads. Each cut goes where it repeats the least work:
  // none for the batch, the other input's packing for rows or columns, and out for K.
  ByGroup thread_ways(double partial_bytes_allowed) const {
    ByGroup ways{1, 1, 1, 1};
    const double all_bytes = scheme_.bytes(left) + scheme_.bytes(right) + scheme_.bytes(out);
    const double partial_bytes = tuning_.split_k_passes * scheme_.bytes(out);
    for (std::int64_t remaining = scheme_.threads, factor = 2; remaining > 1;) {
      if (remaining % factor != 0) {
        ++factor;
        continue;
      }
      remaining /= factor;
      const auto loss = [&](Group group) {
        const std::int64_t count = ways[group] * factor;
        const std::int64_t units =
            ceil_div(scheme_.extent(group), group == scheme_.lanes.group ? scheme_.width : 1);
        const double idle = 1.0 * round_up(units, count) / units - 1;
        if (group == depth &&
            (scheme_.kernel == Kernel::outer || count * partial_bytes > partial_bytes_allowed))
          return HUGE_VAL;
        double repeated = group == batch   ? 0
                          : group == depth ? partial_bytes + tuning_.meeting_bytes
                                           : scheme_.bytes(group == rows ? right : left);
        repeated += tuning_.sequence_start_bytes * sequences_cut(group);
        return tuning_.idle_weight * idle + ways[group] * repeated / all_bytes;
      };
      ways[std::ranges::min({batch, columns, rows, depth}, {}, loss)] *= factor;
    }
    return ways;
  }

  // The elements that one thread may keep in L3.
  double outer_room() const {
    const double l3 = l3_bytes_ / std::min<double>(scheme_.threads, machine_.l3.cpus);
    return std::min(tuning_.most_outer_bytes,
                    tuning_.l3_outer_blocks * l3 + fill_ * machine_.l2.bytes) /
           scheme_.element_bytes;
  }

  void shape_gemm(BlockShaper& shaper, std::int64_t kc) const {
    const double resident = tuning_.l2_resident_block * l2_elements_, outer = outer_room();
    // A vector of bf16 pieces takes more or less room than one of the arithmetic's own type.
    const auto room_for = [&](Side side, double room) {
      const int pieces = scheme_.access[side].pieces;
      return pieces == 0 ? room : room * 2 / pieces;
    };

    // Lanes along the batch need their own run of memory before anything else may grow.
    const bool along_batch = scheme_.lanes.group == batch;
    const bool batch_first =
        along_batch || std::ranges::any_of(scheme_.group(batch), [](const Axis& axis) {
          return axis.stride[left] == 1 || axis.stride[right] == 1 || axis.stride[out] == 1;
        });
    const double lines = along_batch ? tuning_.lane_batch_lines : tuning_.batch_lines;
    const double entries =
        batch_first ? shaper.fill(batch, lines * line_bytes / scheme_.element_bytes) : 1;
    const double terms = shaper.fill(depth, std::min<double>(kc, passing_ / entries));

    const Access& result = scheme_.access[out];
    const double per_row = entries * std::max(terms, tuning_.entry_elements);
    const bool out_passes = !result.is_in_place() && !result.shortcut && scheme_.blocks(depth) == 1;
    const double out_room = (out_passes ? passing_ : outer) / entries;
    const auto out_allows = [&](double other) {
      return result.is_in_place() ? HUGE_VAL : out_room / other;
    };
    const double all_columns = 1.0 * scheme_.extent(columns);
    const double left_room =
        room_for(left, all_columns <= tuning_.little_reuse ? passing_ : resident);
    const double height = shaper.fill(
        rows,
        std::min(left_room / per_row, out_allows(std::min(all_columns, std::sqrt(out_room)))));
    const double right_room = room_for(right, scheme_.blocks(rows) == 1 ? passing_ : outer);
    const double width = shaper.fill(columns, std::min(right_room / per_row, out_allows(height)));

    if (scheme_.blocks(rows) * scheme_.blocks(columns) != 1) return;
    const double largest =
        std::max({height * terms, width * terms, height * width, tuning_.entry_elements});
    shaper.fill(batch, std::max(entries, tuning_.batch_share_of_block * passing_ / largest));
  }

  // The matrix is never whole in any cache, so only out's block and its scatter table have to fit.
  void shape_gemv(BlockShaper& shaper, std::int64_t kc) const {
    const double terms = shaper.fill(depth, 1.0 * kc);
    const double width = shaper.fill(columns, HUGE_VAL);
    const double lanes = scheme_.lanes.group == rows ? 1.0 * scheme_.width : 1;
    const double per_row = width * scheme_.element_bytes + sizeof(Scatter) / lanes;
    const double height =
        shaper.fill(rows, tuning_.l2_gemv_out * fill_ * machine_.l2.bytes / per_row);
    shaper.fill(batch, passing_ / std::max(terms * height, tuning_.entry_elements));
  }

  void assign_to_threads() const {
    const std::int64_t steps = ceil_div(scheme_.blocks(depth), scheme_.splits);
    const bool shares_right = steps > 1 && scheme_.blocks(rows) > 1;
    // Each cut across the rows then fetches right again, so there are only those that threads need.
    const std::int64_t needed = ceil_div<std::int64_t>(scheme_.threads, scheme_.splits);
    const std::int64_t wanted =
        shares_right || needed == 1 ? needed : needed * tuning_.tasks_per_thread;
    const std::int64_t results = scheme_.out_blocks();
    scheme_.items = results >= 4 * wanted ? wanted : std::min(results, needed);
    scheme_.threads =
        static_cast<int>(std::min<std::int64_t>(scheme_.threads, scheme_.items * scheme_.splits));
    if (shares_right && scheme_.access[out].packs) {
      scheme_.out_buffers =
          std::min(scheme_.blocks(rows), at_least_one(outer_room() / scheme_.block_elements(out)));
    }
    if (steps > long_sum_blocks) {
      scheme_.part_blocks = at_least_one(std::sqrt(steps));
    } else if (steps > 1 && scheme_.kernel == Kernel::gemv && scheme_.lanes.group == rows) {
      scheme_.part_blocks = 1;  // each block already adds to out many times
    }
  }

  // The hardware keeps up with a few long runs that are read steadily. It needs help where reads
  // come in bursts between stretches of arithmetic, and where tiles cut across the order of memory.
  void choose_prefetching() const {
    // The matrix units' kernels prefetch for themselves.
    if (scheme_.kernel == Kernel::gemv || scheme_.uses_matrix_units()) return;
    const auto is_far = [&](Side side) {
      return scheme_.bytes(side) > tuning_.l3_unprefetched * machine_.l3.bytes;
    };
    for (const Side side : {left, right}) {
      if (!is_far(side)) continue;
      Access& access = scheme_.access[side];
      const double block = scheme_.block_elements(side) * size_of(access.dtype);
      const bool cuts_across = contiguous_run(scheme_.group(depth), side) == 1 &&
                               scheme_.block(depth) > read_sequences &&
                               scheme_.bytes(side) > machine_.l3.bytes;
      access.prefetches = block <= tuning_.l2_prefetched_block * fill_ * machine_.l2.bytes &&
                          (access.packs || cuts_across ||
                           scheme_.block(lacking(side)) > tuning_.reuse_worth_prefetching);
    }
    scheme_.access[out].prefetches =
        is_far(out) && scheme_.access[out].is_in_place() && scheme_.lanes.group != depth;
  }

  // Unpacking has no arithmetic to wait behind, so it stalls on each line that it has to fetch from
  // memory. A dense copy takes its scattered stores instead, and goes out without fetching any.
  bool gains_from_non_temporal_stores() const {
    const Access& result = scheme_.access[out];
    if (!result.packs || result.converts ||
        scheme_.bytes(out) <= machine_.tuning->l3_served * machine_.l3.bytes)
      return false;
    std::int64_t run = 1;
    for (const int i : StrideOrder(scheme_, out)) {
      if (scheme_.axes[i].stride[out] != run) break;
      run *= scheme_.axes[i].block;
    }
    return run * scheme_.element_bytes >= tuning_.shortest_non_temporal_bytes;
  }

  // Tiles go along the columns first if a tile's rows of left stay in L1 meanwhile, and either that
  // saves reading left again from further away, or out continues that way.
  bool prefers_columns_innermost() const {
    if (scheme_.count(columns) == 0) return false;
    const TileShape tile = scheme_.tile();
    const std::int64_t steps =
        ceil_div(scheme_.block(depth), scheme_.lanes.group == depth ? scheme_.width : 1);
    if (1.0 * steps * tile.rows * machine_.vector_bytes >
        tuning_.l1_vector_panel * machine_.l1.bytes)
      return false;
    if (!scheme_.access[left].packs &&
        scheme_.block(columns) <= tuning_.few_column_tiles * tile.columns)
      return true;
    const std::int64_t run = contiguous_run(scheme_.group(rows), out);
    return !scheme_.access[out].packs && scheme_.group(columns)[0].stride[out] == run &&
           run <= tuning_.few_row_tiles * tile.rows * scheme_.width;
  }

  Scheme& scheme_;
  const Machine& machine_;
  const Tuning::Gett& tuning_;
  double fill_;
  double l2_elements_;
  double l3_bytes_;  // shrinks faster than L2, so that the smallest blocks never split K
  double passing_;   // the elements of a block that is read once
};

}  // namespace

std::int64_t depth_capacity(const Scheme& scheme, const Machine& machine, double fill) {
  const Tuning::Gett& tuning = machine.tuning->gett;
  const double l1 = fill * machine.l1.bytes, l2 = fill * machine.l2.bytes;
  if (scheme.uses_matrix_units()) {
    const int pieces = std::max(scheme.access[left].pieces, scheme.access[right].pieces);
    return round_up(at_least_one(tuning.l2_amx_panel * l2 / (panel_size * 2 * pieces)), panel_size);
  }
  if (scheme.kernel == Kernel::outer) return scheme.extent(depth);
  if (scheme.kernel == Kernel::gemv) {
    if (scheme.lanes.group == rows) return at_least_one(l1 / sizeof(OffsetPair));
    return std::min(terms_within_row(scheme),
                    at_least_one(tuning.l1_gemv_row * l1 / scheme.element_bytes));
  }
  if (scheme.lanes.group == rows) {
    const double terms =
        tuning.l1_broadcast_panel * l1 / (scheme.tile().columns * scheme.element_bytes);
    return scheme.extent(depth) <= tuning.whole_k_slack * terms ? scheme.extent(depth)
                                                                : at_least_one(terms);
  }
  // A dot product reuses nothing, so only what it packs has to fit anywhere.
  if (scheme.lanes.group == depth && scheme.count(rows) + scheme.count(columns) == 0)
    return at_least_one(tuning.l2_dot_block * l2 / scheme.element_bytes);
  const std::int64_t width = std::min<std::int64_t>(scheme.tile().columns, scheme.extent(columns));
  const std::int64_t steps =
      at_least_one(tuning.l1_vector_panel * l1 / (width * machine.vector_bytes));
  return steps * (scheme.lanes.group == depth ? scheme.width : 1);
}

Scheme blocked(Scheme scheme, const Machine& machine, std::size_t workspace_limit, double fill) {
  Blocker(scheme, machine, fill).run(workspace_limit);
  return scheme;
}

}  // namespace einloom::detail::cpu::gett
