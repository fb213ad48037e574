#include "cpu/gett/worker.hpp"

#include <algorithm>

#include "core/checked.hpp"

namespace einloom::detail::cpu::gett {
namespace {

// Elements converted at a time where a row takes several passes: small enough for L1.
constexpr std::int64_t pass_length = 256;

// Tensor to dense. The operator works in the compute type, which may be narrower than the
// arithmetic's.
void convert_in(const Scheme& scheme, Side side, const Conversion& conversion, const char* tensor,
                char* dense) {
  const KernelTable& table = *scheme.table;
  const Route& route = scheme.route[side];
  const bool in_one_pass = route.op == Op::identity &&
                           (route.dtype == scheme.compute || scheme.compute == scheme.arithmetic);
  const auto step = conversion.stride * static_cast<std::int64_t>(size_of(route.dtype));
  for (const OffsetPair row : std::span(conversion.rows.entries, conversion.rows.count)) {
    if (in_one_pass) {
      table.convert(route.dtype, tensor + row.first, conversion.stride, scheme.arithmetic,
                    dense + row.second, 1, conversion.length);
      continue;
    }
    for (std::int64_t i = 0; i < conversion.length; i += pass_length) {
      alignas(64) std::array<char, pass_length * size_of(DType::c128)> pass;
      const std::int64_t count = std::min(pass_length, conversion.length - i);
      table.convert(route.dtype, tensor + row.first + i * step, conversion.stride, scheme.compute,
                    pass.data(), 1, count);
      if (route.op != Op::identity)
        table.unary(route.op, scheme.compute, pass.data(), pass.data(), count);
      table.convert(scheme.compute, pass.data(), 1, scheme.arithmetic,
                    dense + row.second + i * scheme.element_bytes, 1, count);
    }
  }
}

// Dense to tensor. The compute type is promoted from out's, so it has nothing to add on the way.
void convert_out(const Scheme& scheme, const Conversion& conversion, const char* dense,
                 char* tensor) {
  for (const OffsetPair row : std::span(conversion.rows.entries, conversion.rows.count)) {
    scheme.table->convert(scheme.arithmetic, dense + row.second, 1, scheme.route[out].dtype,
                          tensor + row.first, conversion.stride, conversion.length);
  }
}

}  // namespace

Range share(std::int64_t count, std::int64_t parts, std::int64_t part) {
  const auto start = [&](std::int64_t i) { return count / parts * i + count % parts * i / parts; };
  return {start(part), start(part + 1)};
}

Scratch::Scratch(const Scheme& scheme) {
  const BoxTables sizes = build_tables(scheme, {}, nullptr);
  const auto take = [this](std::size_t size) { return (bytes += size) - size; };
  const bool has_edges = std::ranges::any_of(
      scheme.axes, [](const Axis& axis) { return axis.extent % axis.box != 0; });
  tables = {take(sizes.table_bytes), take(has_edges ? sizes.table_bytes : 0)};
  const std::int64_t lines = sizes.lines[left].count + sizes.lines[right].count + sizes.lines[out].count;
  upcoming = take(round_up<std::size_t>(lines * sizeof(char*), 64));
  slot_bytes = sizes.packed_bytes[out];
  for (const Side side : matrices) {
    dense[side] = take(sizes.dense_bytes[side]);
    packed[side] = take(sizes.packed_bytes[side] * (side == out ? scheme.out_slots : 1));
  }
  parts = take(scheme.part_boxes != 0 ? slot_bytes * scheme.out_slots : 0);
}

std::int64_t Worker::Box::offset_in(Side side) const {
  return offset[depth][side] + offset[rows][side] + offset[columns][side] + offset[batch][side];
}

Worker::BoxIndex Worker::Box::index_in(Side side) const {
  BoxIndex own = index;
  own[lacking(side)] = 0;
  return own;
}

Worker::Worker(const Scheme& scheme, const Scratch& scratch, const Job& job, char* memory)
    : scheme_(scheme), scratch_(scratch), job_(job), memory_(memory) {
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
  const int which = edges == Edges{} ? 0 : 1;
  std::optional<BoxTables>& tables = tables_[which];
  if (!tables || (which == 1 && edges != latest_edges_)) {
    tables = build_tables(scheme_, edges, memory_ + scratch_.tables[which]);
    if (which == 1) latest_edges_ = edges;
  }
  return *tables;
}

// For each strip of cells that share their boxes of right: for each box of the sum: for each cell.
// Each box is multiplied only once the next is known, so that the next can be prefetched.
void Worker::compute(Range cells, std::int64_t split) {
  const Range steps = share(boxes_[depth], scheme_.splits, split);
  const bool holds_slots = scheme_.route[out].packs && steps.end - steps.begin > 1;
  Box box, next;
  bool started = false;
  for (std::int64_t first = cells.begin; first < cells.end;) {
    std::int64_t end = std::min(cells.end, (first / boxes_[rows] + 1) * boxes_[rows]);
    if (holds_slots) end = std::min(end, first + scheme_.out_slots);
    for (std::int64_t step = steps.begin; step < steps.end; ++step) {
      for (std::int64_t cell = first; cell < end; ++cell) {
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
  Block block{.layout = &tables.layout,
              .left = fetch(left, box, tables),
              .right = fetch(right, box, tables),
              .alpha = job_.alpha,
              .beta = adds_addend ? job_.beta : Factor{},
 .upcoming = list_upcoming(box, next, tables, is_last && scheme_.splits == 1)};

  if (!scheme_.route[out].packs) {
    block.out = job_.out + box.offset_in(out);
    block.addend = adds_addend ? job_.addend + box.offset_in(out) : step == 0 ? nullptr : block.out;
    scheme_.kernels->multiply(block);
    return;
  }

  // The first part of the sum goes straight into the total; each later one is added when it ends.
  const std::size_t slot = box.slot * scratch_.slot_bytes;
  char* const total =
      scheme_.splits > 1 ? partial(split, box.cell) : memory_ + scratch_.packed[out] + slot;
  const std::int64_t part = scheme_.part_boxes != 0 ? scheme_.part_boxes : boxes_[depth];
  const std::int64_t done = step - steps.begin;
  block.out = done < part ? total : memory_ + scratch_.parts + slot;
  if (adds_addend) load_addend(box, tables, total);
  block.addend = adds_addend || done % part != 0 ? block.out : nullptr;
  scheme_.kernels->multiply(block);
  if (done >= part && (is_last || (done + 1) % part == 0)) {
    scheme_.kernels->accumulate(total, block.out, tables.packed_bytes[out]);
  }
  if (is_last && scheme_.splits == 1) store(box, tables, total);
}

Table<const char*> Worker::list_upcoming(const Box& box, const Box* next, const BoxTables& tables,
                                         bool stores) const {
  auto* const list = reinterpret_cast<const char**>(memory_ + scratch_.upcoming);
  std::int64_t count = 0;
  const auto add = [&](const char* origin, Table<std::int64_t> lines) {
    for (const std::int64_t line : std::span(lines.entries, lines.count)) list[count++] = origin + line;
  };
  // A packed out is touched only after its last multiplication.
  const bool out_packs = scheme_.route[out].packs;
  if (out_packs && stores) add(job_.out + box.offset_in(out), tables.lines[out]);
  if (next == nullptr) return {list, count};

  // The whole box's lines cover those of any edge.
  const auto& lines = (tables_[0] ? *tables_[0] : tables).lines;
  const std::array<const char*, 3> origins{job_.left, job_.right, job_.out};
  for (const Side side : matrices) {
    if (lines[side].count == 0 || (side == out && out_packs)) continue;
    if (next->index_in(side) != box.index_in(side)) add(origins[side] + next->offset_in(side), lines[side]);
  }
  return {list, count};
}

const char* Worker::fetch(Side side, const Box& box, const BoxTables& tables) {
  const Route& route = scheme_.route[side];
  const bool is_new = fetched_[side] != box.index_in(side);
  fetched_[side] = box.index_in(side);

  const char* data = (side == left ? job_.left : job_.right) + box.offset_in(side);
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

void Worker::load_addend(const Box& box, const BoxTables& tables, char* packed) {
  const char* data = job_.addend + box.offset_in(addend);
  if (scheme_.route[out].converts) {
    char* const dense = memory_ + scratch_.dense[out];
    convert_in(scheme_, addend, tables.conversion[addend], data, dense);
    data = dense;
  }
  scheme_.kernels->pack(tables.packing[out], data, packed);
}

void Worker::store(const Box& box, const BoxTables& tables, const char* packed) {
  char* const tensor = job_.out + box.offset_in(out);
  if (!scheme_.route[out].converts)
    return scheme_.kernels->unpack(tables.packing[out], tensor, packed);
  char* const dense = memory_ + scratch_.dense[out];
  scheme_.kernels->unpack(tables.packing[out], dense, packed);
  convert_out(scheme_, tables.conversion[out], dense, tensor);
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
