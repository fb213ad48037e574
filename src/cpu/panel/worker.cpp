#include "cpu/panel/worker.hpp"

#include <algorithm>
#include <complex>
#include <cstring>

#include "cpu/common/factor.hpp"

namespace einloom::detail::cpu::panel {
namespace {

// A table of rows and one of columns for each destination. Packing borrows the first two.
constexpr int tables = 2 * most_destinations;

std::int64_t table_length(const Scheme& scheme) {
  return std::max({scheme.rows.longest(), scheme.columns.longest(), scheme.depth.longest()});
}

// A piece of the given part of an index, whose last parts may be short.
Range in_part(Range piece, int part, const Cut& cut, const FlatIndex& index) {
  const auto at = [&](std::int64_t i) { return std::min(part * cut.extent + i, index.extent()); };
  return {at(piece.begin), at(piece.end)};
}

}  // namespace

std::size_t Worker::own_bytes(const Scheme& scheme) {
  return scheme.block_bytes() + round_up<std::size_t>(tables * table_length(scheme) * sizeof(Spot) +
                                                          scheme.lookahead * sizeof(char*),
                                                      line_bytes);
}

std::size_t Worker::shared_bytes(const Scheme& scheme) {
  return scheme.panels() * scheme.panel_bytes() + scheme.carry_bytes();
}

Worker::Worker(const Matrices& matrices, const Scheme& scheme, const Arguments& arguments,
               Interrupt* interrupt, char* memory)
    : matrices_(matrices),
      scheme_(scheme),
      kernels_(*scheme.kernels),
      arguments_(arguments),
      interrupt_(interrupt),
      memory_(memory) {}

void Worker::work_for(Team& team, char* shared) {
  while (const std::optional<Task> task = team.claim()) {
    if (interrupt_ != nullptr) interrupt_->poll();
    product_ = scheme_.recipe.product(task->product);
    char* const panel = shared + task->round % scheme_.panels() * scheme_.panel_bytes();
    if (task->packs) {
      team.await_free_panel(*task, interrupt_);
      pack_right(*task, panel);
    } else {
      multiply(*task, team, panel, shared + scheme_.panels() * scheme_.panel_bytes());
    }
    team.finish(*task);
  }
}

void Worker::pack_right(const Task& task, char* panel) {
  const Cut& columns = scheme_.columns;
  const std::int64_t pitch = scheme_.pitch(columns.unit);
  pack(1, task, columns.piece(task.column_hand, task.index),
       {panel + columns.units_before(task.column_hand, task.index) * pitch, pitch});
}

void Worker::multiply(const Task& task, const Team& team, char* panel, char* carry) {
  const Cut &rows = scheme_.rows, &columns = scheme_.columns;
  const bool is_triangle = matrices_.symmetry != Symmetry::none;
  const std::int64_t index = block_of(task);
  const Range own_rows = rows.piece(task.row_hand, index);
  Range chunks = Range::share(columns.per_hand, scheme_.sharers, task.index % scheme_.sharers);
  while (is_triangle && chunks.size() > 0 &&
         columns.piece(task.column_hand, chunks.end - 1).begin >= own_rows.end)
    --chunks.end;

  Block block{.left = {memory_, scheme_.pitch(rows.unit)},
              .right = {nullptr, scheme_.pitch(columns.unit)},
              .rows = own_rows.size(),
              .steps = words_of(task),
              .adds_carry = task.pass % scheme_.carried_passes != 0};
  if (chunks.size() > 0) pack(0, task, own_rows, block.left);
  const Lookahead lookahead = look_ahead(task, team);

  std::array<Destination, most_destinations> destinations;
  Triangle triangle{.is_hermitian = matrices_.symmetry == Symmetry::hermitian};
  const Terms& terms = product_.out;
  if ((task.pass + 1) % scheme_.carried_passes == 0 || task.pass + 1 == scheme_.passes())
    block.destinations = {destinations.data(), terms.count};
  for (int i = 0; i < block.destinations.count; ++i) {
    destinations[i] = destination(task, terms.list[i]);
    destinations[i].rows =
        list_out(matrices_.m, in_part(own_rows, terms.list[i].row, rows, matrices_.m), 2 * i);
  }
  if (is_triangle) {
    triangle.mirror = destination(task, terms.list[0]);
    triangle.mirror.columns = list_out(matrices_.n, own_rows, 2);
    block.triangle = &triangle;
  }

  team.await_operands(task, interrupt_);
  for (std::int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
    const Range own_columns = columns.piece(task.column_hand, chunk);
    if (own_rows.size() == 0 || own_columns.size() == 0) break;
    for (int i = 0; i < block.destinations.count; ++i) {
      destinations[i].columns = list_out(
          matrices_.n, in_part(own_columns, terms.list[i].column, columns, matrices_.n), 2 * i + 1);
    }
    if (is_triangle) {
      triangle.diagonal = own_rows.begin - own_columns.begin;
      triangle.mirror.rows = list_out(matrices_.m, own_columns, 3);
    }
    block.columns = own_columns.size();
    block.right.data = panel + columns.units_before(task.column_hand, chunk) * block.right.pitch;
    if (scheme_.carried_passes > 1) block.carry = carry + scheme_.carry_offset(index, chunk);
    block.upcoming = lookahead.share(chunks.size(), chunk - chunks.begin);
    kernels_.multiply(block);
  }
}

// Whichever thread packs them, the lines will be in a cache that it shares with this one.
Lookahead Worker::look_ahead(const Task& task, const Team& team) const {
  Lookahead lookahead(
      {reinterpret_cast<const char**>(table(tables)), static_cast<std::size_t>(scheme_.lookahead)});
  if (scheme_.lookahead == 0) return lookahead;
  const Range chunks =
      Range::share(scheme_.packing_tasks(), scheme_.multiplying_tasks(), task.index);
  for (std::int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
    if (const std::optional<Task> next = team.peek(task.round + 1, true, chunk))
      list_lines(1, *next, scheme_.columns.piece(next->column_hand, chunk), lookahead);
  }
  if (const std::optional<Task> next =
          team.peek(task.round, false, task.index + scheme_.team_size()))
    list_lines(0, *next, scheme_.rows.piece(next->row_hand, block_of(*next)), lookahead);
  return lookahead;
}

void Worker::list_lines(int side, const Task& task, Range lanes, Lookahead& lookahead) const {
  const Role role = matrices_.inputs[side];
  const std::int64_t size = matrices_.element_bytes[role];
  const FlatIndex &index = matrices_.lanes(side), &k = matrices_.k;
  if (std::max(index.run(role), k.run(role)) * size < line_bytes) return;
  const Product product = scheme_.recipe.product(task.product);
  for (const Term& term : product.inputs[side]) {
    const Table<Spot> across = index.list(
        role, size, in_part(lanes, term.row, side == 0 ? scheme_.rows : scheme_.columns, index),
        table(0), index.gap(role));
    const Table<Spot> along = k.list(
        role, size, in_part(scheme_.depth.piece(0, task.pass), term.column, scheme_.depth, k),
        table(1), k.gap(role));
    if (index.run(role) > k.run(role)) {
      lookahead.add(input_of(role, task), across, index.gap(role), along, size);
    } else {
      lookahead.add(input_of(role, task), along, k.gap(role), across, size);
    }
  }
}

void Worker::pack(int side, const Task& task, Range lanes, Panels to) {
  if (lanes.size() == 0) return;
  const Role role = matrices_.inputs[side];
  const std::int64_t size = matrices_.element_bytes[role], words = words_of(task);
  const Cut& cut = side == 0 ? scheme_.rows : scheme_.columns;
  const FlatIndex& index = matrices_.lanes(side);
  const Range pass = scheme_.depth.piece(0, task.pass);

  Source source{.data = input_of(role, task), .step_gap = matrices_.k.gap(role)};
  for (const Term& term : product_.inputs[side]) {
    source.lanes = index.list(role, size, in_part(lanes, term.row, cut, index), table(0));
    source.real_weight = term.weight.real();
    source.imaginary_weight = matrices_.conjugate[role] ? -term.weight.imag() : term.weight.imag();
    // A word of bf16 pairs a step with the one that is half a pass later.
    for (std::int64_t first = pass.begin; first < pass.end; first += words, source.adds = true) {
      const Range steps = in_part({first, std::min(first + words, pass.end)}, term.column,
                                  scheme_.depth, matrices_.k);
      source.steps = matrices_.k.list(role, size, steps, table(1), source.step_gap);
      if (!source.adds) {
        const std::int64_t filled = steps.size() == words ? source.lanes.count / cut.unit : 0;
        std::memset(to.data + filled * to.pitch, 0,
                    (ceil_div(lanes.size(), cut.unit) - filled) * to.pitch);
      }
      if (source.lanes.count != 0 && steps.size() != 0) kernels_.pack[side](source, to);
    }
  }
  if (kernels_.seal[side] != nullptr) kernels_.seal[side](to, lanes.size(), words);
}

Destination Worker::destination(const Task& task, const Term& term) const {
  const Scalars& scalars = arguments_.scalars;
  const std::int64_t offset = offset_of_entry(D, task);
  char* const out = static_cast<char*>(arguments_.d) + offset;
  const std::complex alpha(scalars.s.real(), scalars.s.imag());
  Destination to{.out = out,
                 .addend = out,
                 .alpha = factor_of(term.weight == 1.0 ? alpha : alpha * term.weight)};
  if (term.is_first && task.pass < scheme_.carried_passes) {
    to.addend = arguments_.c != nullptr ? static_cast<const char*>(arguments_.c) + offset : nullptr;
    to.beta = {scalars.c.real(), scalars.c.imag()};
  }
  return to;
}

Table<Spot> Worker::list_out(const FlatIndex& index, Range values, int number) const {
  return index.list(D, matrices_.element_bytes[D], values, table(number));
}

// The longest tasks go first, and those of a triangle are at its foot.
std::int64_t Worker::block_of(const Task& task) const {
  const std::int64_t turn = task.index / scheme_.sharers;
  return matrices_.symmetry != Symmetry::none ? scheme_.rows.per_hand - 1 - turn : turn;
}

const char* Worker::input_of(Role role, const Task& task) const {
  return static_cast<const char*>(role == A ? arguments_.a : arguments_.b) +
         offset_of_entry(role, task);
}

std::int64_t Worker::offset_of_entry(Role role, const Task& task) const {
  return (matrices_.origin[role] + matrices_.batch.offset(role, task.entry)) *
         matrices_.element_bytes[role];
}

std::int64_t Worker::words_of(const Task& task) const {
  return ceil_div<std::int64_t>(scheme_.depth.piece(0, task.pass).size(), scheme_.steps_per_word);
}

Spot* Worker::table(int index) const {
  return reinterpret_cast<Spot*>(memory_ + scheme_.block_bytes()) + index * table_length(scheme_);
}

}  // namespace einloom::detail::cpu::panel
