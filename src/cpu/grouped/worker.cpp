#include "cpu/grouped/worker.hpp"

#include <algorithm>
#include <array>

#include "cpu/common/factor.hpp"

namespace einloom::detail::cpu::grouped {
namespace {

constexpr int turns_per_poll = 16;
constexpr Factor zero{.real = 0}, one{};

/// Small blocks lie anywhere, and the hardware cannot guess the next. So each move waits behind a
/// few others, while its block is fetched.
class MoveQueue {
 public:
  explicit MoveQueue(void (*kernel)(const Move&)) : kernel_(kernel) {}

  void push(const Move& move, std::int64_t small_bytes) {
    if (small_bytes == 0) return kernel_(move);
    for (std::int64_t at = 0; at < small_bytes; at += line_bytes)
      __builtin_prefetch(move.block + at);
    __builtin_prefetch(move.block + small_bytes - 1);
    Move& slot = moves_[count_ % length];
    if (count_++ >= length) kernel_(slot);
    slot = move;
  }

  void finish() {
    for (unsigned i = count_ - std::min(count_, length); i < count_; ++i)
      kernel_(moves_[i % length]);
  }

 private:
  static constexpr unsigned length = 4;

  void (*kernel_)(const Move&);
  std::array<Move, length> moves_;
  unsigned count_ = 0;
};

}  // namespace

Worker::Worker(const Schemes& schemes, const GroupArguments& arguments, Interrupt* interrupt,
               const Buffers& buffers, char* memory)
    : schemes_(schemes),
      group_(*schemes.group),
      arguments_(arguments),
      checkpoint_(interrupt, turns_per_poll),
      left_{memory},
      right_{left_.data + buffers.left},
      out_{right_.data + buffers.right},
      terms_(reinterpret_cast<Term*>(out_.data + buffers.out)),
      lines_(reinterpret_cast<const char**>(out_.data + buffers.out + buffers.terms),
             buffers.lines / sizeof(char*)) {}

inline Worker::Cell Worker::cell(const Turn& turn, Role role, std::size_t index) const {
  const std::int32_t block = group_.products.cells[index];
  const Form& form = schemes_.forms.of(role, block);
  char* data = arguments_.operands[role].block(block);
  if (turn.entry != 0) {
    const Runs& batch = form.index[batch_index];
    data += batch.starts[turn.entry / batch.length] + turn.entry % batch.length * batch.stride;
  }
  return {data, form, block};
}

void Worker::for_each_input(const Turn& turn, Role role, int lanes, Matrix matrix,
                            const auto& f) const {
  Move move{.dtype = group_.operands[role].dtype, .pitch = matrix.pitch, .beta = zero};
  (role == turn.scheme->left ? turn.rows : turn.columns).for_each(false, [&](const Piece& own) {
    turn.steps.for_each(false, [&](const Piece& step) {
      const Cell from = cell(turn, role, turn.product->input_cell(role, own.band, step.band));
      const Piece &x = lanes == own_index ? own : step, &y = lanes == own_index ? step : own;
      move.block = from.data;
      move.lanes = x.of(from.form.index[lanes]);
      move.steps = y.of(from.form.index[1 - lanes]);
      move.matrix = matrix.data + x.place * schemes_.element_bytes + y.place * matrix.pitch;
      f(move, from);
    });
  });
}

void Worker::for_each_output(const Turn& turn, Matrix matrix, const auto& f) const {
  Move move{.dtype = group_.operands[D].dtype, .pitch = matrix.pitch};
  const auto visit = [&](const Piece& row, const Piece& column, std::int32_t image) {
    const Cell to = cell(turn, D, turn.output_cell(row, column) + image);
    move.block = to.data;
    move.lanes = row.of(to.form.index[turn.scheme->left]);
    move.steps = column.of(to.form.index[turn.scheme->right()]);
    move.matrix = matrix.data + row.place * schemes_.element_bytes + column.place * matrix.pitch;
    f(move, to);
  };
  for (std::int32_t image = 0; image < turn.product->images; ++image) {
    turn.columns.for_each(false, [&](const Piece& column) {
      turn.rows.for_each(false, [&](const Piece& row) { visit(row, column, image); });
    });
  }
}

void Worker::pack(const Turn& turn, Role role, int lanes, Matrix to) const {
  MoveQueue queue(schemes_.kernels.gather);
  for_each_input(turn, role, lanes, to, [&](Move& move, const Cell& from) {
    move.alpha = factor_of(arguments_.operands[role].factor(from.block));
    queue.push(move, from.form.small_bytes);
  });
  queue.finish();
}

void Worker::unpack(const Turn& turn, Matrix from, std::complex<double> alpha,
                    std::complex<double> beta) const {
  MoveQueue queue(schemes_.kernels.scatter);
  for_each_output(turn, from, [&](Move& move, const Cell& to) {
    move.alpha = factor_of(times(alpha, arguments_.operands[D].factor(to.block)));
    move.beta = factor_of(beta);
    queue.push(move, to.form.small_bytes);
  });
  queue.finish();
}

inline Term Worker::term(const Turn& turn, const Piece& row, const Piece& column,
                         const Piece& steps) const {
  const Scheme& scheme = *turn.scheme;
  const std::int64_t bytes = schemes_.element_bytes;
  const auto locate = [&](Role role, const Piece& own, std::int64_t& across, std::int64_t& along) {
    const Cell block = cell(turn, role, turn.product->input_cell(role, own.band, steps.band));
    across = block.form.index[own_index].stride;
    along = block.form.index[summed_index].stride;
    return block.data + own.first * across + steps.first * along;
  };
  Term term{.depth = steps.count};
  if (scheme.packs_left) {
    term.left_step = left_.pitch;
    term.left = left_.data + row.place * bytes + steps.place * left_.pitch;
  } else {
    std::int64_t contiguous = 0;
    term.left = locate(scheme.left, row, contiguous, term.left_step);
  }
  if (scheme.packs_right) {
    const bool is_along_sum = scheme.right_lanes == summed_index;
    term.right_column = is_along_sum ? right_.pitch : bytes;
    term.right_step = is_along_sum ? bytes : right_.pitch;
    term.right = right_.data + column.place * term.right_column + steps.place * term.right_step;
  } else {
    term.right = locate(scheme.right(), column, term.right_column, term.right_step);
  }
  return term;
}

void Worker::multiply(const Turn& turn, Matrix out) {
  const Scheme& scheme = *turn.scheme;
  const bool is_first = turn.pass % passes_per_round == 0;
  Sum sum{.pitch = out.pitch,
          .alpha = scheme.buffers ? one : factor_of(arguments_.alpha),
          .beta = !is_first        ? one
                  : scheme.buffers ? zero
                                   : factor_of(arguments_.beta),
          .conjugate_left = group_.operands[scheme.left].conjugates,
          .conjugate_right = group_.operands[scheme.right()].conjugates,
          .fetches_out = turn.pass != 0 && turn.chunk < turn.part->rows.size(),
          .upcoming = &upcoming_};
  turn.columns.for_each(scheme.joins_columns(), [&](const Piece& column) {
    turn.rows.for_each(scheme.joins_rows(), [&](const Piece& row) {
      Term* end = terms_;
      turn.steps.for_each(scheme.joins_depth(),
                          [&](const Piece& step) { *end++ = term(turn, row, column, step); });
      sum.terms = {terms_, end - terms_};
      sum.rows = row.count;
      sum.columns = column.count;
      if (scheme.buffers) {
        sum.out = out.data + row.place * schemes_.element_bytes + column.place * out.pitch;
      } else {
        const Cell block = cell(turn, D, turn.output_cell(row, column));
        sum.pitch = block.form.index[scheme.right()].stride;
        sum.out = block.data + row.first * schemes_.element_bytes + column.first * sum.pitch;
      }
      schemes_.kernels.multiply(sum);
    });
  });
}

// Lists the lines that the next turn will be the first to touch, for this one's micro-tiles to
// fetch.
void Worker::look_ahead(const Turn& turn, const Turn& next) {
  const Kernels& kernels = schemes_.kernels;
  const Scheme& scheme = *next.scheme;
  const std::int64_t tiles = turn.rows.values.size() / kernels.tile_rows *
                             (turn.columns.values.size() / kernels.tile_columns);
  const std::int64_t room =
      std::min<std::int64_t>(lines_.size(), tiles * turn.steps.values.size() / steps_per_fetch);
  const char **end = lines_.data(), **const limit = end + room;
  const auto list = [&](const Move& move, const Cell& /*cell*/) {
    if (end != limit) end = kernels.list_lines(move, end, limit);
  };
  const Matrix nowhere{left_.data, 0};
  for_each_input(next, scheme.left, own_index, nowhere, list);
  if (next.begins_pass()) for_each_input(next, scheme.right(), own_index, nowhere, list);
  if (scheme.buffers ? next.steps.values.end == next.depth : next.pass == 0)
    for_each_output(next, nowhere, list);
  upcoming_ = {lines_.data(), end, ceil_div(end - lines_.data(), std::max<std::int64_t>(tiles, 1))};
}

void Worker::take(const Turn& turn) {
  const Scheme& scheme = *turn.scheme;
  if (turn.depth == 0) {
    if (arguments_.beta != 1.0) unpack(turn, {out_.data, 0}, 0, arguments_.beta);
    return;
  }
  if (scheme.packs_right && turn.begins_pass()) {
    right_.pitch =
        schemes_.pitch(scheme.right_lanes == own_index ? turn.columns.values.size() : scheme.pass);
    pack(turn, scheme.right(), scheme.right_lanes, right_);
  }
  if (scheme.packs_left) {
    left_.pitch = schemes_.pitch(turn.chunk);
    pack(turn, scheme.left, own_index, left_);
  }
  if (!scheme.buffers) return multiply(turn, {});

  const std::int64_t kept = schemes_.buffered_rows(*turn.part);
  const std::int64_t row = kept > turn.chunk ? turn.rows.values.begin - turn.part->rows.begin : 0;
  const Matrix out{out_.data + row * schemes_.element_bytes, schemes_.pitch(kept)};
  multiply(turn, out);
  if (turn.steps.values.end == turn.depth || (turn.pass + 1) % passes_per_round == 0)
    unpack(turn, out, arguments_.alpha, turn.pass < passes_per_round ? arguments_.beta : 1);
}

void Worker::run(std::span<const Part> parts) {
  const bool has_sum = arguments_.alpha != 0.0;
  Turn next(schemes_, parts[0], has_sum);
  for (bool goes_on = true; goes_on;) {
    checkpoint_.pass();
    const Turn turn = next;
    if (!next.advance()) {
      parts = parts.subspan(1);
      goes_on = !parts.empty();
      if (goes_on) next = Turn(schemes_, parts[0], has_sum);
    }
    upcoming_ = {};
    if (goes_on && has_sum && turn.scheme->hides_fetches && !lines_.empty()) look_ahead(turn, next);
    take(turn);
  }
}

}  // namespace einloom::detail::cpu::grouped
