// Blocking goes in three steps. The caches give each group of axes a capacity, as in any GEMM: a
// tile's columns of right stay in L1, a box of left in L2, and a box of right in L3. Each capacity
// is then spent on the axes that make the operands' runs of memory longest, so that a transposition
// moves whole cache lines on both sides. Last, the boxes are counted and dealt to threads.

#include "cpu/gett/blocking.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include "core/checked.hpp"

namespace einloom::detail::cpu::gett {
namespace {

using ByGroup = std::array<std::int64_t, 4>;

constexpr std::int64_t line_bytes = 64;
// Shares of a cache. A box that is read once shares L2 with the next one, which is being
// prefetched, and with its own packed form; one that is read many times has it almost to itself.
constexpr double l1_share_of_broadcast_columns = 0.25;
constexpr double l1_share_of_vector_columns = 0.5;
constexpr double l2_share_of_resident_box = 0.4;
constexpr double l2_share_of_passing_box = 0.25;
// A panel of bf16 pieces is too large for L1. This gives a sum of 512 steps with 2 MiB of L2.
constexpr double l2_share_of_split_panel = 3.0 / 64;
// An input counts as passing if the other one's own extent is no more than this.
constexpr std::int64_t little_reuse = 128;
// Each thread's boxes in L3 are at most this large, and all threads' together at most the second.
constexpr double most_outer_bytes = 4 << 20;
constexpr double most_outer_bytes_in_all = 16 << 20;
// A batch that is innermost gets this many lines before other axes grow. One that is not shares
// the cost of a step between small matrices, up to this share of a passing box.
constexpr double batch_lines = 2;
constexpr double batch_share_of_box = 0.5;
// Operands larger than this share of L3 are prefetched, if a box takes at most that share of L2.
constexpr double l3_share_of_far_operand = 0.2;
constexpr double l2_share_of_prefetched_box = 0.5;
// With no more arithmetic than this on each element there is nothing to hide a prefetch behind.
constexpr std::int64_t reuse_worth_prefetching = 4;
// A run of memory this long is a stream to the hardware prefetcher. The part of out that several
// streams are summed into takes this share of L1.
constexpr std::int64_t stream_bytes = 2048;
constexpr double l1_share_of_streamed_out = 0.5;
// Rows of main memory that one tile may walk along at once before the hardware prefetcher loses
// them. From the last-level cache it can follow twice as many.
constexpr std::int64_t most_streams = 8;
// A sum of more boxes than this is taken in parts, so that its error grows as a square root.
constexpr std::int64_t long_sum_boxes = 128;
// More items than threads even out their speeds, but each starts with nothing prefetched.
constexpr std::int64_t items_per_thread = 8;

// Whether tiles read left in place, once, each step of the sum along its own long run of memory.
bool streams_left(const Scheme& scheme, const Machine& machine) {
  if (scheme.lanes.group == depth || scheme.route[left].packs || scheme.route[left].converts ||
      scheme.bytes(left) <= machine.l2_bytes) {
    return false;
  }
  const std::int64_t run = contiguous_run(scheme.group(scheme.lanes.group), left);
  return scheme.extent(columns) <= scheme.tile().columns &&
         run * scheme.element_bytes >= stream_bytes;
}

std::int64_t at_least_one(double count) {
  return static_cast<std::int64_t>(std::clamp(count, 1.0, 1e15));
}

// Into how many pieces each group is cut for the threads. Each cut goes where it repeats the least
// work: none for the batch, the other input's packing for rows or columns, and out for the sum.
ByGroup thread_pieces(const Scheme& scheme, double partial_bytes_allowed) {
  ByGroup pieces{1, 1, 1, 1};
  const double out_bytes = scheme.bytes(out);
  for (std::int64_t remaining = scheme.threads, factor = 2; remaining > 1;) {
    if (remaining % factor != 0) {
      ++factor;
      continue;
    }
    remaining /= factor;
    const double all_bytes = scheme.bytes(left) + scheme.bytes(right) + out_bytes;
    const auto loss = [&](Group group) {
      const std::int64_t count = pieces[group] * factor;
      const std::int64_t units =
          ceil_div(scheme.extent(group), group == scheme.lanes.group ? scheme.width : 1);
      const double idle = 1.0 * round_up(units, count) / units - 1;
      if (group == depth && 4 * count * out_bytes > partial_bytes_allowed) return HUGE_VAL;
      const double repeated = group == batch   ? 0
                              : group == depth ? 4 * out_bytes + 8192
                                               : scheme.bytes(group == rows ? right : left);
      return 4 * idle + pieces[group] * repeated / all_bytes;
    };
    pieces[std::ranges::min({batch, columns, rows, depth}, {}, loss)] *= factor;
  }
  return pieces;
}

class Blocker {
 public:
  Blocker(Scheme& scheme, const Machine& machine, const ByGroup& pieces)
      : scheme_(scheme), machine_(machine), pieces_(pieces) {
    for (const Side side : matrices) weight_[side] = scheme.bytes(side);
  }

  void choose_boxes() {
    const double element = scheme_.element_bytes * std::max(1.0, scheme_.pieces / 2.0);
    // A streamed box is never whole in any cache: only its part of out must stay near.
    const double passing = streams_left(scheme_, machine_)
                               ? depth_capacity(scheme_, machine_) * l1_share_of_streamed_out *
                                     machine_.l1_bytes / element
                               : l2_share_of_passing_box * machine_.l2_bytes / element;
    const double resident = l2_share_of_resident_box * machine_.l2_bytes / element;
    const double outer = outer_bytes() / element;

    // Lanes along the batch need their own run of memory before anything else may grow.
    const bool batch_first = scheme_.lanes.group == batch || is_innermost(batch);
    const double entries = batch_first ? fill(batch, batch_lines * line_bytes / element) : 1;
    const double terms =
        fill(depth, std::min<double>(depth_capacity(scheme_, machine_), passing / entries));

    // Tables take room too: a slot is as large as a few elements.
    const double per_slot = entries * std::max(terms, 8.0);
    const bool out_passes = scheme_.route[out].packs && scheme_.boxes(depth) == 1;
    const double out_room = (out_passes ? passing : outer) / entries;
    const auto out_allows = [&](double other) {
      return scheme_.route[out].packs ? out_room / other : HUGE_VAL;
    };
    const double all_columns = 1.0 * scheme_.extent(columns);
    const double height =
        fill(rows, std::min((all_columns <= little_reuse ? passing : resident) / per_slot,
                            out_allows(std::min(all_columns, std::sqrt(out_room)))));
    const bool right_passes = scheme_.boxes(rows) == 1;
    const double width =
        fill(columns, std::min((right_passes ? passing : outer) / per_slot, out_allows(height)));

    const double largest = std::max({height * terms, width * terms, height * width, 8.0});
    if (scheme_.boxes(rows) * scheme_.boxes(columns) == 1) {
      fill(batch, std::max(entries, batch_share_of_box * passing / largest));
    }
  }

  double outer_bytes() const {
    return std::min({most_outer_bytes, most_outer_bytes_in_all / scheme_.threads,
                     machine_.l3_bytes / 4.0 / scheme_.threads + machine_.l2_bytes});
  }

 private:
  bool is_innermost(Group group) const {
    return std::ranges::any_of(scheme_.group(group), [](const Axis& axis) {
      return axis.stride[left] == 1 || axis.stride[right] == 1 || axis.stride[out] == 1;
    });
  }

  // How much the operands would gain from a larger box on this axis: most where it is nearest.
  double appetite(const Axis& axis) const {
    double sum = 0;
    for (const Side side : matrices) {
      if (axis.stride[side] != 0)
        sum += weight_[side] / (1.0 * std::abs(axis.stride[side]) * axis.box);
    }
    return sum;
  }

  // The multiple that a box on this axis should be, if it may be as large as `most`.
  std::int64_t granule(const Axis& axis, const Axis* last_lane, std::int64_t most) const {
    std::int64_t unit = 1;
    if (&axis == last_lane) {
      const auto inner = scheme_.axes_of(scheme_.lanes).first(scheme_.lanes.axes - 1);
      unit = scheme_.width / std::gcd(Scheme::product(inner, &Axis::extent), scheme_.width);
    } else if (std::ranges::find(axis.stride, 1) != axis.stride.end()) {
      unit = 16 / scheme_.element_bytes;  // what packing transposes at once
    }
    if (scheme_.count(depth) == 1 && axis.group == depth && scheme_.pieces != 0) unit = panel_size;
    if (scheme_.count(axis.group) == 1 && (axis.group == rows || axis.group == columns)) {
      const std::int64_t tile = axis.group == rows
                                    ? scheme_.tile().rows * (&axis == last_lane ? unit : 1)
                                    : scheme_.tile().columns;
      if (most >= 3 * tile) return tile;
    }
    return most >= unit ? unit : 1;
  }

  // The largest box of at most `most` that cuts the axis about evenly.
  std::int64_t even_box(const Axis& axis, const Axis* last_lane, std::int64_t most) const {
    if (most >= axis.extent) return axis.extent;
    const std::int64_t unit = granule(axis, last_lane, most);
    const std::int64_t count = ceil_div(axis.extent, most / unit * unit);
    return round_up(ceil_div(axis.extent, count), unit);
  }

  // Grows the group's box to at most `room` elements, and gives its size.
  double fill(Group group, double room) {
    const std::span<Axis> axes = scheme_.group(group);
    const std::int64_t capacity =
        std::min(at_least_one(room), ceil_div(scheme_.extent(group), pieces_[group]));
    Axis* last_lane = nullptr;
    if (group == scheme_.lanes.group) {
      for (Axis& axis : axes.first(scheme_.lanes.axes - 1)) axis.box = axis.extent;
      last_lane = &axes[scheme_.lanes.axes - 1];
    }
    if (capacity == scheme_.extent(group)) {
      for (Axis& axis : axes) axis.box = axis.extent;
      return 1.0 * capacity;
    }

    std::int64_t size = scheme_.box(group);
    const auto grow = [&](Axis& axis, std::int64_t wanted) {
      const std::int64_t others = size / axis.box;
      const std::int64_t most = std::min(wanted, capacity / others);
      if (most <= axis.box) return false;
      const std::int64_t box = even_box(axis, last_lane, most);
      if (box <= axis.box) return false;
      axis.box = box;
      size = others * box;
      return true;
    };
    if (last_lane != nullptr) grow(*last_lane, granule(*last_lane, last_lane, scheme_.width));
    std::uint64_t settled = 0;
    for (;;) {
      Axis* hungriest = nullptr;
      double most_appetite = -1;
      int open = 0;
      for (Axis& axis : axes) {
        if (axis.box == axis.extent || (settled >> (&axis - axes.data()) & 1) != 0) continue;
        ++open;
        const double wish = appetite(axis);
        if (wish > most_appetite) most_appetite = wish, hungriest = &axis;
      }
      if (hungriest == nullptr) break;
      if (!grow(*hungriest, open == 1 ? capacity : 2 * hungriest->box + 1)) {
        settled |= std::uint64_t{1} << (hungriest - axes.data());
      }
    }
    balance(group, last_lane);
    return 1.0 * scheme_.box(group);
  }

  // With only a few boxes, threads finish together only if each gets the same number.
  void balance(Group group, const Axis* last_lane) {
    const std::int64_t boxes = scheme_.boxes(group), pieces = pieces_[group];
    if (boxes % pieces == 0 || boxes >= 16 * pieces) return;
    Axis& axis = *std::ranges::max_element(scheme_.group(group), {}, &Axis::boxes);
    const std::int64_t others = boxes / axis.boxes();
    const std::int64_t wanted = round_up(axis.boxes(), pieces / std::gcd(others, pieces));
    const std::int64_t box = ceil_div(axis.extent, wanted);
    axis.box = std::min(axis.box, round_up(box, granule(axis, last_lane, box)));
  }

  Scheme& scheme_;
  const Machine& machine_;
  ByGroup pieces_;
  std::array<double, 3> weight_{};
};

void deal_to_threads(Scheme& scheme, double outer_bytes) {
  const std::int64_t steps = ceil_div(scheme.boxes(depth), scheme.splits);
  const bool shares_right = steps > 1 && scheme.boxes(rows) > 1;
  // Cutting a strip of cells makes each piece fetch right again, so that is done only for threads.
  const std::int64_t needed = ceil_div<std::int64_t>(scheme.threads, scheme.splits);
  const std::int64_t wanted = shares_right || needed == 1 ? needed : needed * items_per_thread;
  scheme.items = scheme.cells() >= 4 * wanted ? wanted : std::min(scheme.cells(), needed);
  scheme.threads =
      static_cast<int>(std::min<std::int64_t>(scheme.threads, scheme.items * scheme.splits));
  if (shares_right && scheme.route[out].packs) {
    const double slot =
        1.0 * scheme.box(rows) * scheme.box(columns) * scheme.box(batch) * scheme.element_bytes;
    scheme.out_slots = std::min(scheme.boxes(rows), at_least_one(outer_bytes / slot));
  }
  if (steps > long_sum_boxes) scheme.part_boxes = at_least_one(std::sqrt(steps));
}

// The hardware keeps up with a few long runs that are read steadily. It needs help where reads
// come in bursts between stretches of arithmetic, and where tiles cut across the order of memory.
void choose_prefetching(Scheme& scheme, const Machine& machine) {
  const auto is_far = [&](Side side) {
    return scheme.bytes(side) > l3_share_of_far_operand * machine.l3_bytes;
  };
  for (const Side side : {left, right}) {
    Route& route = scheme.route[side];
    double box = static_cast<double>(size_of(route.dtype));
    for (const Axis& axis : scheme.axes) box *= has(side, axis.group) ? axis.box : 1;
    const bool runs_along_sum = contiguous_run(scheme.group(depth), side) > 1;
    const bool cuts_across = !runs_along_sum && scheme.box(depth) > most_streams &&
                             scheme.bytes(side) > machine.l3_bytes;
    route.prefetches =
        is_far(side) && box <= l2_share_of_prefetched_box * machine.l2_bytes &&
        (route.packs || cuts_across || scheme.box(lacking(side)) > reuse_worth_prefetching);
  }
  scheme.route[out].prefetches =
      is_far(out) && !scheme.route[out].packs && scheme.lanes.group != depth;
}

// Tiles go along the columns first if a tile's rows of left stay in L1 meanwhile, and either that
// saves reading left again from further away, or out continues that way.
bool prefers_columns_innermost(const Scheme& scheme, const Machine& machine) {
  if (scheme.count(columns) == 0) return false;
  const std::int64_t steps =
      ceil_div(scheme.box(depth), scheme.lanes.group == depth ? scheme.width : 1);
  if (1.0 * steps * scheme.tile().rows * machine.vector_bytes > machine.l1_bytes / 2.0)
    return false;
  if (!scheme.route[left].packs && scheme.box(columns) <= 4 * scheme.tile().columns) return true;
  const std::int64_t run = contiguous_run(scheme.group(rows), out);
  return !scheme.route[out].packs && scheme.group(columns)[0].stride[out] == run &&
         run <= 2 * scheme.tile().rows * scheme.width;
}

}  // namespace

std::int64_t depth_capacity(const Scheme& scheme, const Machine& machine) {
  if (scheme.pieces != 0) {
    return round_up(at_least_one(l2_share_of_split_panel * machine.l2_bytes /
                                 (panel_size * 2 * std::max(scheme.pieces, 2))),
                    panel_size);
  }
  if (streams_left(scheme, machine))
    return most_streams * (scheme.bytes(left) > machine.l3_bytes ? 1 : 2);
  if (scheme.lanes.group == rows) {
    return at_least_one(l1_share_of_broadcast_columns * machine.l1_bytes /
                        (scheme.tile().columns * scheme.element_bytes));
  }
  const std::int64_t width = std::min<std::int64_t>(scheme.tile().columns, scheme.extent(columns));
  const std::int64_t steps =
      at_least_one(l1_share_of_vector_columns * machine.l1_bytes / (width * machine.vector_bytes));
  return steps * (scheme.lanes.group == depth ? scheme.width : 1);
}

Scheme blocked(Scheme scheme, const Machine& machine, std::size_t workspace_limit) {
  const double partial_bytes =
      std::min({most_outer_bytes_in_all, 1.0 * workspace_limit, 1.0 * machine.l3_bytes});
  const ByGroup pieces = thread_pieces(scheme, partial_bytes);
  const std::int64_t steps =
      ceil_div(scheme.extent(depth), pieces[depth] * depth_capacity(scheme, machine));
  Route& out_route = scheme.route[out];
  out_route.packs |= pieces[depth] > 1 || steps > long_sum_boxes;

  Blocker blocker(scheme, machine, pieces);
  blocker.choose_boxes();
  scheme.splits = std::min(pieces[depth], scheme.boxes(depth));
  deal_to_threads(scheme, blocker.outer_bytes());
  if (!out_route.packs) scheme.part_boxes = 0;
  choose_prefetching(scheme, machine);
  scheme.columns_innermost = prefers_columns_innermost(scheme, machine);
  return scheme;
}

}  // namespace einloom::detail::cpu::gett
