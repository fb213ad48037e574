#include "cpu/gett/boxes.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "core/checked.hpp"
#include "cpu/common/growth.hpp"

namespace einloom::detail::cpu::gett {
namespace {

// Starting a run of memory costs about as much as reading this many elements again.
constexpr double run_elements = 32;
// A sweep's outer slot starts a loop, so it weighs as much as this many inner ones.
constexpr std::int64_t outer_slot_weight = 4;
// Threads that get fewer boxes than this each must all get the same number.
constexpr std::int64_t few_boxes = 16;

}  // namespace

Boxes::Boxes(Scheme& scheme, const ByGroup& pieces) : scheme_(scheme), pieces_(pieces) {
  for (const Side side : matrices) weight_[side] = scheme.bytes(side);
  const std::span<Axis> lanes = scheme.group(scheme.lanes.group).first(scheme.lanes.axes);
  for (Axis& axis : lanes.first(lanes.size() - 1)) axis.box = axis.extent;
  last_lane_ = &lanes.back();
}

// How much the operands would gain from a larger box on this axis: most where it is nearest.
double Boxes::appetite(const Axis& axis) const {
  double sum = 0;
  for (const Side side : matrices) {
    if (axis.stride[side] != 0)
      sum += weight_[side] / (1.0 * std::abs(axis.stride[side]) * axis.box);
  }
  return sum;
}

// An input that lacks the axis is fetched again for each box along it.
double Boxes::appetite_for_reuse(const Axis& axis) const {
  if (axis.group == batch) return 0;
  const double fetches = 1.0 * scheme_.extent(axis.group) / scheme_.box(axis.group);
  return weight_[axis.group == rows ? right : left] * fetches / run_elements;
}

// The multiple that a box on this axis should be, if it may be as large as `most`.
std::int64_t Boxes::granule(const Axis& axis, std::int64_t most) const {
  std::int64_t unit = 1;
  if (&axis == last_lane_) {
    const auto inner = scheme_.axes_of(scheme_.lanes).first(scheme_.lanes.axes - 1);
    unit = scheme_.width / std::gcd(Scheme::product(inner, &Axis::extent), scheme_.width);
  } else if (std::ranges::find(axis.stride, 1) != axis.stride.end()) {
    unit = window_bytes / scheme_.element_bytes;  // what packing transposes at once
  }
  if (scheme_.count(depth) == 1 && axis.group == depth && scheme_.uses_matrix_units())
    unit = panel_size;
  if (scheme_.walk == Walk::tiles && scheme_.count(axis.group) == 1 &&
      (axis.group == rows || axis.group == columns)) {
    const std::int64_t tile = axis.group == rows
                                  ? scheme_.tile().rows * (&axis == last_lane_ ? unit : 1)
                                  : scheme_.tile().columns;
    if (most >= 3 * tile) return tile;
  }
  return most >= unit ? unit : 1;
}

// The largest box of at most `most` that cuts the axis about evenly.
std::int64_t Boxes::even_box(const Axis& axis, std::int64_t most) const {
  if (most >= axis.extent) return axis.extent;
  const std::int64_t unit = granule(axis, most);
  const std::int64_t count = ceil_div(axis.extent, most / unit * unit);
  return round_up(ceil_div(axis.extent, count), unit);
}

// The most that a group's box may hold and still leave a piece for each thread.
std::int64_t Boxes::piece_of(Group group) const {
  const std::int64_t piece = ceil_div(scheme_.extent(group), pieces_[group]);
  if (pieces_[group] == 1 || scheme_.count(group) != 1) return piece;
  // Rounded down to whole tiles, it would take one more box than there are threads.
  return round_up(piece, granule(scheme_.group(group)[0], piece));
}

// Grows one axis's box towards `wanted`, within its group's `capacity`, and says whether it grew.
bool Boxes::grow(Axis& axis, std::int64_t wanted, std::int64_t capacity) const {
  const std::int64_t most = std::min(wanted, capacity / (scheme_.box(axis.group) / axis.box));
  if (most <= axis.box) return false;
  const std::int64_t box = even_box(axis, most);
  if (box <= axis.box) return false;
  axis.box = box;
  return true;
}

double Boxes::fill(Group group, double room) {
  const std::span<Axis> axes = scheme_.group(group);
  const std::int64_t capacity = std::min(at_least_one(room), piece_of(group));
  if (capacity == scheme_.extent(group)) {
    for (Axis& axis : axes) axis.box = axis.extent;
    return 1.0 * capacity;
  }

  if (group == scheme_.lanes.group)
    grow(*last_lane_, granule(*last_lane_, scheme_.width), capacity);
  feed_hungriest(
      axes.size(), [&](std::size_t i) { return appetite(axes[i]); },
      [&](std::size_t i, bool is_alone) {
        Axis& axis = axes[i];
        return grow(axis, is_alone ? capacity : 2 * axis.box + 1, capacity) &&
               axis.box < axis.extent;
      });
  balance(group);
  return 1.0 * scheme_.box(group);
}

void Boxes::balance(Group group) {
  const std::int64_t boxes = scheme_.boxes(group), pieces = pieces_[group];
  if (boxes % pieces == 0 || boxes >= few_boxes * pieces || scheme_.count(group) == 0) return;
  Axis& axis = *std::ranges::max_element(scheme_.group(group), {}, &Axis::boxes);
  const std::int64_t others = boxes / axis.boxes();
  const std::int64_t wanted = round_up(axis.boxes(), pieces / std::gcd(others, pieces));
  const std::int64_t box = ceil_div(axis.extent, wanted);
  axis.box = std::min(axis.box, round_up(box, granule(axis, box)));
}

// Divides out's axes between the sweep's two tables so that they weigh least, and gives the weight.
std::int64_t Boxes::split_sweep() {
  const std::int64_t lanes = Scheme::product(scheme_.axes_of(scheme_.lanes), &Axis::box);
  std::int64_t inner = ceil_div(lanes, scheme_.width);
  std::int64_t outer = scheme_.box(rows) * scheme_.box(columns) * scheme_.box(batch) / lanes;
  scheme_.inner_axes = 0;
  for (const int i : StrideOrder(scheme_, out)) {
    if (scheme_.is_lane(scheme_.lanes, i)) continue;
    const std::int64_t box = scheme_.axes[i].box, rest = outer / box;
    const bool is_heavier =
        inner * box + outer_slot_weight * rest > inner + outer_slot_weight * outer;
    if (is_heavier || (box > 1 && rest < 2)) break;
    inner *= box;
    outer = rest;
    ++scheme_.inner_axes;
  }
  return inner + outer_slot_weight * outer;
}

void Boxes::fill_sweep(SweepRoom room) {
  for (Axis& axis : scheme_.group(depth)) axis.box = axis.extent;
  const auto fits = [&] {
    const double of_out = scheme_.box_elements(out);
    const double kept = scheme_.box_elements(left) + scheme_.box_elements(right) +
                        (scheme_.route[out].is_in_place() ? 0 : of_out);
    return kept <= room.kept &&
           (outer_slot_weight * of_out <= room.slots || split_sweep() <= room.slots);
  };
  const auto grow_if_it_fits = [&](Axis& axis, std::int64_t wanted) {
    const std::int64_t before = axis.box;
    if (grow(axis, wanted, piece_of(axis.group)) && !fits()) axis.box = before;
    return axis.box != before && axis.box != axis.extent;
  };
  const std::span<Axis> axes = std::span(scheme_.axes).subspan(scheme_.count(depth));
  grow_if_it_fits(*last_lane_, granule(*last_lane_, scheme_.width));
  feed_hungriest(
      axes.size(), [&](std::size_t i) { return appetite(axes[i]) + appetite_for_reuse(axes[i]); },
      [&](std::size_t i, bool /*is_alone*/) {
        return grow_if_it_fits(axes[i], 2 * axes[i].box + 1);
      });
  for (const Group group : {rows, columns, batch}) balance(group);
  split_sweep();
}

}  // namespace einloom::detail::cpu::gett
