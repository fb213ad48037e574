#include "cpu/gett/worker.hpp"

#include <algorithm>

#include "cpu/gett/conversion.hpp"

namespace einloom::detail::cpu::gett {
namespace {

// A box takes from a microsecond to some tens of milliseconds.
constexpr int boxes_per_poll = 4;

}  // namespace

Scratch::Scratch(const Scheme& scheme) {
  const BoxTables sizes = build_tables(scheme, {}, nullptr);
  const auto take = [this](std::size_t size) { return (bytes += size) - size; };
  const bool has_edges = std::ranges::any_of(
      scheme.axes, [](const Axis& axis) { return axis.extent % axis.box != 0; });
  table_bytes = sizes.table_bytes;
  tables = {take(table_bytes), take(has_edges ? table_bytes : 0)};
  slot_bytes = sizes.packed_bytes[out];
  for (const Side side : matrices) {
    dense[side] = take(sizes.dense_bytes[side]);
    packed[side] = take(sizes.packed_bytes[side] * (side == out ? scheme.out_slots : 1));
  }
  split = {take(sizes.split_bytes[left]), take(sizes.split_bytes[right])};
  parts = take(scheme.part_boxes != 0 ? slot_bytes * scheme.out_slots : 0);
}

std::int64_t Worker::Box::offset_in(Side side) const {
  return offset[depth][side] + offset[rows][side] + offset[columns][side] + offset[batch][side];
}

Worker::Part Worker::Box::part_of(Side side) const {
  Part part{offset_in(side), edges};
  part.edges[lacking(side)] = 0;
  return part;
}

Worker::Worker(const Scheme& scheme, const Scratch& scratch, const BoxTables* kept, const Job& job,
               char* memory)
    : scheme_(scheme),
      scratch_(scratch),
      job_(job),
      memory_(memory),
      checkpoint_(job.interrupt, boxes_per_poll),
      whole_(kept) {
  for (const Group group : all_groups) boxes_[group] = scheme.boxes(group);
}

void Worker::move_to(Box& box, std::int64_t cell, std::int64_t step) const {
  const std::int64_t strip = cell / boxes_[rows];
  const BoxIndex index{step, cell % boxes_[rows], strip % boxes_[columns], strip / boxes_[columns]};
  box.cell = cell;
  for (const Group group : all_groups) {
    if (box.index[group] == index[group]) continue;
    std::int64_t rest = box.index[group] = index[group];
    box.edges[group] = 0;
    box.offset[group] = {};
    const std::span<const Axis> axes = scheme_.group(group);
    for (std::size_t i = 0; rest != 0; ++i) {
      const Axis& axis = axes[i];
      if (axis.box == axis.extent) continue;
      const std::int64_t count = axis.boxes(), start = rest % count * axis.box;
      rest /= count;
      if (start + axis.box > axis.extent) box.edges[group] |= std::uint64_t{1} << i;
      for (const Side side : {left, right, out, addend}) {
        box.offset[group][side] += start * axis.stride[side] *
                                   static_cast<std::int64_t>(size_of(scheme_.route[side].dtype));
      }
    }
  }
}

const BoxTables& Worker::tables_for(const Edges& edges) {
  const auto build = [&](std::size_t at) { return build_tables(scheme_, edges, memory_ + at); };
  if (edges == Edges{}) {
    if (whole_ == nullptr) whole_ = &own_whole_.emplace(build(scratch_.tables[0]));
    return *whole_;
  }
  if (edges != latest_edges_) {
    latest_edge_ = build(scratch_.tables[1]);
    latest_edges_ = edges;
  }
  return *latest_edge_;
}

// For each strip of cells that share their boxes of right: for each box of the sum: for each cell.
// Each box is multiplied only once the next is known, so that the next can be prefetched.
void Worker::compute(Range cells, std::int64_t split) {
  const Range steps = Range::share(boxes_[depth], scheme_.splits, split);
  const bool holds_slots = scheme_.route[out].packs && steps.end - steps.begin > 1;
  Box box, next;
  bool started = false;
  for (std::int64_t first = cells.begin; first < cells.end;) {
    std::int64_t end = std::min(cells.end, (first / boxes_[rows] + 1) * boxes_[rows]);
    if (holds_slots) end = std::min(end, first + scheme_.out_slots);
    for (std::int64_t step = steps.begin; step < steps.end; ++step) {
      for (std::int64_t cell = first; cell < end; ++cell) {
        checkpoint_.pass();
        move_to(next, cell, step);
        next.slot = holds_slots ? cell - first : 0;
        if (started) multiply(box, &next, steps, split);
        box = next;
        started = true;
      }
    }
    first = end;
  }
  if (started) multiply(box, nullptr, steps, split);
}

void Worker::multiply(const Box& box, const Box* next, Range steps, std::int64_t split) {
  const BoxTables& tables = tables_for(box.edges);
  const std::int64_t step = box.index[depth];
  const bool is_last = step + 1 == steps.end;
  const bool adds_addend = step == 0 && job_.addend != nullptr;
  Block block{
      .layout = &tables.layout, .alpha = job_.alpha, .beta = adds_addend ? job_.beta : Factor{}};
  if (next != nullptr) look_ahead(block, box, *next, tables);

  if (!scheme_.route[out].packs) {
    block.out = unpacked_out(box);
    block.addend = adds_addend ? unpacked_addend(box, tables) : step == 0 ? nullptr : block.out;
    if (!call_kernel(block, box, tables, is_last)) finish_out(box, tables);
    return;
  }

  // The first part of the sum goes straight into the total; each later one is added when it ends.
  const std::size_t slot = box.slot * scratch_.slot_bytes;
  char* const total =
      scheme_.splits > 1 ? partial(split, box.cell) : memory_ + scratch_.packed[out] + slot;
  const std::int64_t part = scheme_.part_boxes != 0 ? scheme_.part_boxes : boxes_[depth];
  const std::int64_t done = step - steps.begin;
  block.out = done < part ? total : memory_ + scratch_.parts + slot;
  if (adds_addend) scheme_.kernels->pack(tables.packing[out], unpacked_addend(box, tables), total);
  block.addend = adds_addend || done % part != 0 ? block.out : nullptr;
  if (call_kernel(block, box, tables, is_last)) return;
  if (done >= part && (is_last || (done + 1) % part == 0)) {
    scheme_.kernels->accumulate(total, block.out, tables.packed_bytes[out]);
  }
  if (is_last && scheme_.splits == 1) store(box, tables, total);
}

void Worker::look_ahead(Block& block, const Box& box, const Box& next,
                        const BoxTables& tables) const {
  for (const Side side : {left, right}) {
    if (!scheme_.route[side].prefetches || next.offset_in(side) == box.offset_in(side)) continue;
    // The whole box's lines cover those of any edge.
    const Table<std::int64_t> lines = (whole_ != nullptr ? *whole_ : tables).lines[side];
    block.upcoming = {(side == left ? job_.left : job_.right) + next.offset_in(side), lines.entries,
                      lines.entries + lines.count};
    return;
  }
}

bool Worker::call_kernel(Block& block, const Box& box, const BoxTables& tables, bool is_last) {
  if (std::optional<SplitBlock> inputs =
          scheme_.uses_matrix_units() ? split_inputs(box, tables) : std::nullopt) {
    const Route& route = scheme_.route[out];
    if (is_last && route.shortcut)
      inputs->result = {&tables.shortcuts, job_.out + box.offset_in(out), route.dtype};
    scheme_.kernels->matrix_unit->multiply(block, *inputs);
    return inputs->result.data != nullptr;
  }
  block.left = fetch(left, box, tables);
  block.right = fetch(right, box, tables);
  scheme_.kernels->multiply(block);
  return false;
}

std::optional<SplitBlock> Worker::split_inputs(const Box& box, const BoxTables& tables) {
  const auto split = [&](Side side, int shift) {
    const Route& route = scheme_.route[side];
    const Part part = box.part_of(side);
    const char* const tensor = (side == left ? job_.left : job_.right) + part.offset;
    const FloatBox<const char> from =
        route.shortcut
            ? FloatBox<const char>{&tables.shortcuts, tensor, route.dtype, route.transposed}
            : FloatBox<const char>{&tables.layout, fetch(side, box, tables)};
    const SplitBox to{memory_ + scratch_.split[side], route.pieces, shift};
    const Exponents exponents = scheme_.kernels->matrix_unit->split[side](from, to);
    split_[side] = {part, to, PieceRange(exponents, route.pieces)};
  };
  for (const Side side : {left, right}) {
    if (!split_[side] || split_[side]->part != box.part_of(side)) split(side, 0);
  }
  const auto shifts =
      shifts_into_range(split_[left]->range, split_[right]->range, tables.layout.steps.count);
  if (!shifts) return std::nullopt;
  for (const Side side : {left, right}) {
    if (split_[side]->box.shift != (*shifts)[side]) split(side, (*shifts)[side]);
  }
  return SplitBlock{split_[left]->box,
                    split_[right]->box,
                    {scheme_.products.data(), std::ssize(scheme_.products)}};
}

const char* Worker::fetch(Side side, const Box& box, const BoxTables& tables) {
  const Route& route = scheme_.route[side];
  const Part part = box.part_of(side);
  const bool is_new = fetched_[side] != part;
  fetched_[side] = part;

  const char* data = (side == left ? job_.left : job_.right) + part.offset;
  if (route.converts) {
    char* const dense = memory_ + scratch_.dense[side];
    if (is_new) convert_in(scheme_, side, tables.conversion[side], data, dense);
    data = dense;
  }
  if (route.packs) {
    char* const packed = memory_ + scratch_.packed[side];
    if (is_new) scheme_.kernels->pack(tables.packing[side], data, packed);
    data = packed;
  }
  return data;
}

const char* Worker::unpacked_addend(const Box& box, const BoxTables& tables) {
  const char* const tensor = job_.addend + box.offset_in(addend);
  if (!scheme_.route[out].converts) return tensor;
  convert_in(scheme_, addend, tables.conversion[addend], tensor, unpacked_out(box));
  return unpacked_out(box);
}

char* Worker::unpacked_out(const Box& box) const {
  return scheme_.route[out].converts ? memory_ + scratch_.dense[out]
                                     : job_.out + box.offset_in(out);
}

void Worker::finish_out(const Box& box, const BoxTables& tables) {
  if (!scheme_.route[out].converts) return;
  convert_out(scheme_, tables.conversion[out], unpacked_out(box), job_.out + box.offset_in(out));
}

void Worker::store(const Box& box, const BoxTables& tables, const char* packed) {
  scheme_.kernels->unpack(tables.packing[out], unpacked_out(box), packed);
  finish_out(box, tables);
}

char* Worker::partial(std::int64_t split, std::int64_t cell) const {
  return job_.partials + (cell * scheme_.splits + split) * scratch_.slot_bytes;
}

void Worker::merge(std::int64_t cell) {
  Box box;
  move_to(box, cell, 0);
  const BoxTables& tables = tables_for(box.edges);
  for (std::int64_t split = 1; split < scheme_.splits; ++split) {
    scheme_.kernels->accumulate(partial(0, cell), partial(split, cell), tables.packed_bytes[out]);
  }
  store(box, tables, partial(0, cell));
}

}  // namespace einloom::detail::cpu::gett
