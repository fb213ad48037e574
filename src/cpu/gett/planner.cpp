// The planner tries each way of laying vectors over the problem, works out what each forces
// operands to pack, and takes the one that the cost model likes best. Only that one is blocked.

#include "cpu/gett/planner.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/checked.hpp"
#include "core/dtypes.hpp"
#include "cpu/gett/blocking.hpp"
#include "cpu/gett/cost.hpp"
#include "cpu/gett/engine.hpp"

namespace einloom::detail::cpu::gett {
namespace {

// Axes are flattened into the lanes until this share of each vector is used.
constexpr double good_occupancy = 0.85;
// Packing an input that could be read in place pays once this many tiles read each element.
constexpr std::int64_t reuse_worth_packing = 4;
// A run of memory this long is read about as fast as a packed one.
constexpr std::int64_t long_run_bytes = 256;
// However many threads there are, their blocks shrink to fit in this.
constexpr std::size_t most_workspace = 60 << 20;
// How many of the model's best schemes autotuning times.
constexpr std::size_t tuning_candidates = 6;

// Narrow integers and booleans are summed in 32 bits, which wraps to the same low bits. A count of
// true products must not wrap at all.
DType arithmetic_for(DType compute, std::int64_t terms) {
  if (compute == DType::boolean && terms >> 32 != 0) return DType::i64;
  return size_of(compute) < 4 ? DType::i32 : compute;
}

const ArithmeticKernels& kernels_for(DType arithmetic, const ContractionKernels& all) {
  switch (arithmetic) {
    case DType::f32: return all.f32;
    case DType::f64: return all.f64;
    case DType::c64: return all.c64;
    case DType::c128: return all.c128;
    default: return size_of(arithmetic) == 4 ? all.int32 : all.int64;
  }
}

Route route_of(const Problem& problem, Role role, DType arithmetic) {
  Route route{.dtype = problem.dtype[role], .op = role == D ? Op::identity : problem.unary[role]};
  if (route.op == Op::conj && (role != C || !is_complex(arithmetic))) {
    route.conjugate = is_complex(arithmetic);
    route.op = Op::identity;
  }
  route.converts = route.dtype != arithmetic || route.op != Op::identity;
  return route;
}

// The problem in the kernels' terms, with nothing chosen yet but which factor is left.
Scheme outline(const Problem& problem, bool swapped, const Machine& machine) {
  const Role first = swapped ? B : A, second = swapped ? A : B;
  const auto group_of = [&](const Mode& mode) {
    if (!mode.in(D)) return depth;
    return !mode.in(second) ? rows : mode.in(first) ? batch : columns;
  };
  Scheme scheme{.table = machine.kernels, .compute = problem.compute, .swapped = swapped};
  scheme.axes.reserve(problem.modes.size());
  for (const Group group : all_groups) {
    for (const Mode& mode : problem.modes) {
      if (group_of(mode) != group) continue;
      const auto& stride = mode.stride;
      scheme.axes.push_back(
          {group, mode.extent, {stride[first], stride[second], stride[D], stride[C]}});
    }
    scheme.group_start[group + 1] = static_cast<int>(scheme.axes.size());
  }
  scheme.arithmetic = arithmetic_for(problem.compute, scheme.extent(depth));
  scheme.kernels = &kernels_for(scheme.arithmetic, *machine.kernels->contraction);
  scheme.element_bytes = static_cast<std::int64_t>(size_of(scheme.arithmetic));
  scheme.width = machine.vector_bytes / scheme.element_bytes;

  const std::array roles{first, second, D, C};
  for (const Side side : {left, right, out, addend}) {
    scheme.route[side] = route_of(problem, roles[side], scheme.arithmetic);
  }
  // The kernels take an addend that is laid out like out; any other meets it in the dense copy.
  Route& addend_route = scheme.route[addend];
  addend_route.present = problem.merge.has_value();
  const auto differs = [](const Axis& axis) { return axis.stride[addend] != axis.stride[out]; };
  if (addend_route.present &&
      (addend_route.converts || std::ranges::any_of(scheme.axes, differs))) {
    scheme.route[out].converts = true;
  }
  return scheme;
}

void sort_by(Scheme& scheme, Group group, Side side) {
  std::ranges::sort(scheme.group(group), {}, [side](const Axis& axis) {
    return std::pair(stride_rank(axis.stride[side]),
                     std::pair(axis.stride[out], axis.stride[left]));
  });
}

// As many of the group's first axes as it takes to fill vectors well.
Lanes filling_lanes(const Scheme& scheme, Group group) {
  Lanes lanes{group, 0};
  std::int64_t count = 1;
  for (const Axis& axis : scheme.group(group)) {
    ++lanes.axes;
    count *= axis.extent;
    if (count >= good_occupancy * round_up(count, scheme.width)) break;
  }
  return lanes;
}

bool lanes_are_neighbours(const Scheme& scheme, Side side) {
  const auto axes = scheme.axes_of(scheme.lanes);
  return contiguous_run(axes, side) == Scheme::product(axes, &Axis::extent);
}

// Whether an input that the kernels could read in place is better packed.
bool is_worth_packing(const Scheme& scheme, Side side, const Machine& machine) {
  const Group own = side == left ? rows : columns, other = side == left ? columns : rows;
  const bool is_broadcast = side == right && scheme.lanes.group == rows;
  const std::int64_t per_tile =
      side == left ? scheme.tile().columns : scheme.tile().rows * (is_broadcast ? scheme.width : 1);
  if (scheme.extent(other) <= reuse_worth_packing * per_tile) return false;

  // What one batch entry touches: the first-level cache has no trouble with any layout that fits.
  const double bytes = 1.0 * scheme.extent(own) * scheme.extent(depth) * scheme.element_bytes *
                       (scheme.lanes.group == batch ? 2 * scheme.width : 1);
  if (bytes <= machine.l1_bytes) return false;
  if (!is_broadcast) return true;
  // Columns that each run along the sum are already what packing would make.
  const std::int64_t run = contiguous_run(scheme.group(depth), right);
  return scheme.extent(depth) >= 2 * scheme.width &&
         run < std::min<std::int64_t>(scheme.extent(depth), long_run_bytes / scheme.element_bytes);
}

// Right's columns are packed with no gaps, unless that would break its own runs across vectors.
Lanes broadcast_lanes(const Scheme& scheme) {
  const auto axes = scheme.group(depth);
  const std::int64_t run = contiguous_run(axes, right);
  const bool has_later_run = std::ranges::any_of(axes, [](const Axis& axis) { return axis.stride[right] == 1; });
  const bool suits = run == 1 ? !has_later_run : run % scheme.width == 0 || run >= 8 * scheme.width;
  return suits ? Lanes{depth, static_cast<int>(axes.size())} : filling_lanes(scheme, depth);
}

void choose_routes(Scheme& scheme, const Machine& machine) {
  const Group group = scheme.lanes.group;
  const auto must_pack = [&](Side side) {
    return has(side, group) && !lanes_are_neighbours(scheme, side);
  };
  auto& route = scheme.route;
  route[left].packs = must_pack(left) || is_worth_packing(scheme, left, machine);
  if (group != depth) {
    // The sum follows the larger input, unless packing frees that one to take any order.
    const bool follows_left = scheme.extent(rows) > scheme.extent(columns) && !route[left].packs;
    sort_by(scheme, depth, follows_left ? left : right);
  }
  route[right].packs = must_pack(right) || is_worth_packing(scheme, right, machine);
  route[out].packs = must_pack(out) || route[out].converts;

  route[left].lanes = route[right].lanes = route[out].lanes = scheme.lanes;
  if (group == rows) route[right].lanes = broadcast_lanes(scheme);
  if (group == depth) route[out].lanes = filling_lanes(scheme, rows);
}

// Adds the schemes with lanes along `group`, following each operand that has it.
void add_schemes(std::vector<Scheme>& schemes, const Scheme& outline, Group group,
                 const Machine& machine) {
  if (outline.count(group) == 0) return;
  const auto known = std::ssize(schemes);
  const auto add = [&](Scheme scheme, Lanes lanes) {
    scheme.lanes = lanes;
    const auto is_same = [&](const Scheme& other) {
      return std::ranges::equal(other.axes_of(other.lanes), scheme.axes_of(lanes));
    };
    if (std::any_of(schemes.begin() + known, schemes.end(), is_same)) return;
    choose_routes(scheme, machine);
    schemes.push_back(std::move(scheme));
  };
  for (const Side leader : {out, left, right}) {
    if (!has(leader, group)) continue;
    Scheme scheme = outline;
    sort_by(scheme, group, leader);
    const Lanes filling = filling_lanes(scheme, group);
    // Half-empty vectors can cost less than the packing that would fill them.
    if (filling.axes > 1 && scheme.group(group)[0].stride[leader] == 1) add(scheme, {group, 1});
    add(std::move(scheme), filling);
    if (outline.count(group) == 1) return;
  }
}

// Adds a twin of each scheme for each input whose packing is a matter of choice.
void add_other_routes(std::vector<Scheme>& schemes) {
  for (const Side side : {left, right}) {
    for (std::size_t i = 0, known = schemes.size(); i < known; ++i) {
      if (has(side, schemes[i].lanes.group) && !lanes_are_neighbours(schemes[i], side)) continue;
      Scheme twin = schemes[i];
      twin.route[side].packs = !twin.route[side].packs;
      schemes.push_back(std::move(twin));
    }
  }
}

}  // namespace

std::vector<LaunchPtr> plan(const Problem& problem, const Target& target, const Machine& machine) {
  const Scheme straight = outline(problem, false, machine);
  const Scheme swapped = outline(problem, true, machine);
  const Scheme& taller = straight.extent(rows) >= swapped.extent(rows) ? straight : swapped;
  std::vector<Scheme> schemes;
  schemes.reserve(8);
  add_schemes(schemes, straight, rows, machine);
  add_schemes(schemes, swapped, rows, machine);
  add_schemes(schemes, taller, batch, machine);
  add_schemes(schemes, taller, depth, machine);
  if (target.search != Search::quick) add_other_routes(schemes);

  std::vector<Scheme*> ranked;
  ranked.reserve(schemes.size());
  for (Scheme& scheme : schemes) {
    estimate(scheme, target.threads, machine);
    ranked.push_back(&scheme);
  }
  std::ranges::sort(ranked, {},
                    [](const Scheme* scheme) { return std::pair(scheme->seconds, scheme); });
  ranked.resize(std::min(ranked.size(), target.search == Search::tuning ? tuning_candidates : 1));

  const std::size_t limit = std::min(target.workspace_limit, most_workspace);
  std::vector<LaunchPtr> launches;
  for (const Scheme* scheme : ranked) {
    // Smaller blocks need less memory, down to those that fit on the stack.
    for (Machine room = machine;; room.l1_bytes /= 2, room.l2_bytes /= 2, room.l3_bytes /= 4) {
      LaunchPtr launch = make_launch(blocked(*scheme, room, limit));
      if (launch->workspace_bytes() > limit) continue;
      launches.push_back(std::move(launch));
      break;
    }
  }
  return launches;
}

}  // namespace einloom::detail::cpu::gett
