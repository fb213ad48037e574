#include "cpu/grouped/worker.hpp"

#include <algorithm>

namespace einloom::detail::cpu::grouped {
namespace {

constexpr int chunks_per_poll = 16;
constexpr Factor zero{.real = 0}, one{};

Factor factor_of(std::complex<double> value) { return {value.real(), value.imag()}; }

// A real factor never meets the other part, as in the kernels.
std::complex<double> times(std::complex<double> x, std::complex<double> y) {
  return y.imag() == 0 ? x * y.real() : x * y;
}

}  // namespace

struct Worker::Piece {
  std::int64_t band;
  std::int64_t first;  ///< in the band
  std::int64_t place;  ///< in the stretch
  std::int64_t count;

  Values of(const Runs& runs) const { return {&runs, first, count}; }
};

struct Worker::Stretch {
  Stretch(Edges all, Range some)
      : edges(all.data()),
        values(some),
        band(some.begin == 0 ? 0 : std::ranges::upper_bound(all, some.begin) - all.begin() - 1) {}

  void for_each(bool joined, const auto& f) const {
    for (std::int64_t at = values.begin, i = band; at < values.end; ++i) {
      const std::int64_t end = joined ? values.end : std::min(edges[i + 1], values.end);
      f(Piece{i, at - edges[i], at - values.begin, end - at});
      at = end;
    }
  }

  const std::int64_t* edges;
  Range values;
  std::int64_t band;
};

Worker::Worker(const Schemes& schemes, const GroupArguments& arguments, Interrupt* interrupt,
               const Buffers& buffers, char* memory)
    : schemes_(schemes),
      group_(*schemes.group),
      arguments_(arguments),
      checkpoint_(interrupt, chunks_per_poll),
      left_{memory},
      right_{left_.data + buffers.left},
      out_{right_.data + buffers.right},
      terms_(reinterpret_cast<Term*>(out_.data + buffers.out)) {}

Worker::Cell Worker::cell(Role role, std::size_t index) const {
  const std::int32_t block = group_.products.cells[index];
  const Form& form = schemes_.forms.of(role, block);
  char* data = arguments_.operands[role].block(block);
  if (entry_ != 0) {
    const Runs& batch = form.index[batch_index];
    data += batch.starts[entry_ / batch.length] + entry_ % batch.length * batch.stride;
  }
  return {data, form, block};
}

std::size_t Worker::output_cell(const Piece& row, const Piece& column) const {
  return scheme_->left == A ? product_->output_cell(row.band, column.band)
                            : product_->output_cell(column.band, row.band);
}

void Worker::pack(Role role, int lanes, const Stretch& own, const Stretch& steps, Matrix to) const {
  Move move{.dtype = group_.operands[role].dtype, .pitch = to.pitch, .beta = zero};
  own.for_each(false, [&](const Piece& band) {
    steps.for_each(false, [&](const Piece& step) {
      const Cell from = cell(role, product_->input_cell(role, band.band, step.band));
      const Piece &x = lanes == own_index ? band : step, &y = lanes == own_index ? step : band;
      move.block = from.data;
      move.lanes = x.of(from.form.index[lanes]);
      move.steps = y.of(from.form.index[1 - lanes]);
      move.matrix = to.data + x.place * schemes_.element_bytes + y.place * to.pitch;
      move.alpha = factor_of(arguments_.operands[role].factor(from.block));
      schemes_.kernels.gather(move);
    });
  });
}

void Worker::unpack(const Stretch& rows, const Stretch& columns, Matrix from,
                    std::complex<double> alpha, std::complex<double> beta) const {
  Move move{.dtype = group_.operands[D].dtype, .pitch = from.pitch, .beta = factor_of(beta)};
  for (std::int32_t image = 0; image < product_->images; ++image) {
    columns.for_each(false, [&](const Piece& column) {
      rows.for_each(false, [&](const Piece& row) {
        const Cell to = cell(D, output_cell(row, column) + image);
        move.block = to.data;
        move.lanes = row.of(to.form.index[scheme_->left]);
        move.steps = column.of(to.form.index[scheme_->right()]);
        move.matrix = from.data + row.place * schemes_.element_bytes + column.place * from.pitch;
        move.alpha = factor_of(times(alpha, arguments_.operands[D].factor(to.block)));
        schemes_.kernels.scatter(move);
      });
    });
  }
}

Term Worker::term(const Piece& row, const Piece& column, const Piece& steps) const {
  const std::int64_t bytes = schemes_.element_bytes;
  const auto locate = [&](Role role, const Piece& own, std::int64_t& across, std::int64_t& along) {
    const Cell block = cell(role, product_->input_cell(role, own.band, steps.band));
    across = block.form.index[own_index].stride;
    along = block.form.index[summed_index].stride;
    return block.data + own.first * across + steps.first * along;
  };
  Term term{.depth = steps.count};
  if (scheme_->packs_left) {
    term.left_step = left_.pitch;
    term.left = left_.data + row.place * bytes + steps.place * left_.pitch;
  } else {
    std::int64_t contiguous = 0;
    term.left = locate(scheme_->left, row, contiguous, term.left_step);
  }
  if (scheme_->packs_right) {
    const bool is_along_sum = scheme_->right_lanes == summed_index;
    term.right_column = is_along_sum ? right_.pitch : bytes;
    term.right_step = is_along_sum ? bytes : right_.pitch;
    term.right = right_.data + column.place * term.right_column + steps.place * term.right_step;
  } else {
    term.right = locate(scheme_->right(), column, term.right_column, term.right_step);
  }
  return term;
}

void Worker::multiply(const Stretch& rows, const Stretch& columns, const Stretch& steps, Matrix out,
                      bool is_first) const {
  const Scheme& scheme = *scheme_;
  Sum sum{.pitch = out.pitch,
          .alpha = scheme.buffers ? one : factor_of(arguments_.alpha),
          .beta = !is_first        ? one
                  : scheme.buffers ? zero
                                   : factor_of(arguments_.beta),
          .conjugate_left = group_.operands[scheme.left].conjugates,
          .conjugate_right = group_.operands[scheme.right()].conjugates};
  columns.for_each(scheme.joins_columns(), [&](const Piece& column) {
    rows.for_each(scheme.joins_rows(), [&](const Piece& row) {
      Term* end = terms_;
      steps.for_each(scheme.joins_depth(),
                     [&](const Piece& step) { *end++ = term(row, column, step); });
      sum.terms = {terms_, end - terms_};
      sum.rows = row.count;
      sum.columns = column.count;
      if (scheme.buffers) {
        sum.out = out.data + row.place * schemes_.element_bytes + column.place * out.pitch;
      } else {
        const Cell block = cell(D, output_cell(row, column));
        sum.pitch = block.form.index[scheme.right()].stride;
        sum.out = block.data + row.first * schemes_.element_bytes + column.first * sum.pitch;
      }
      schemes_.kernels.multiply(sum);
    });
  });
}

void Worker::run_entry(const Part& part) {
  const Scheme& scheme = *scheme_;
  const Edges row_edges = schemes_.edges(part.product, scheme.left);
  const Edges depth_edges = schemes_.depth_edges(part.product);
  const Stretch columns(schemes_.edges(part.product, scheme.right()), part.columns);
  const std::int64_t depth = depth_edges.back(), chunk = schemes_.chunk(part);
  if (depth == 0 || arguments_.alpha == 0.0) {
    if (arguments_.beta != 1.0) unpack({row_edges, part.rows}, columns, out_, 0, arguments_.beta);
    return;
  }

  const std::int64_t round = schemes_.machine.tuning->grouped.passes_per_round;
  for (std::int64_t pass = 0, k = 0; k < depth; ++pass, k += scheme.pass) {
    const Stretch steps(depth_edges, {k, std::min(k + scheme.pass, depth)});
    const bool ends_round = steps.values.end == depth || (pass + 1) % round == 0;
    if (scheme.packs_right) pack(scheme.right(), scheme.right_lanes, columns, steps, right_);
    for (std::int64_t i = part.rows.begin, end = 0; i < part.rows.end; i = end) {
      checkpoint_.pass();
      end = i + chunk >= part.rows.end ? part.rows.end
                                       : cut_point(row_edges, scheme.joins_rows(), i, i + chunk,
                                                   schemes_.kernels.tile_rows);
      const Stretch rows(row_edges, {i, end});
      const std::int64_t kept = scheme.buffers && depth > scheme.pass ? i - part.rows.begin : 0;
      const Matrix out{out_.data + kept * schemes_.element_bytes, out_.pitch};
      if (scheme.packs_left) pack(scheme.left, own_index, rows, steps, left_);
      multiply(rows, columns, steps, out, pass == 0 || pass % round == 0);
      if (scheme.buffers && ends_round)
        unpack(rows, columns, out, arguments_.alpha, pass < round ? arguments_.beta : 1);
    }
  }
}

void Worker::run(const Part& part) {
  product_ = &group_.products.list[part.product];
  scheme_ = &schemes_.list[part.product];
  if (scheme_->packs_left) left_.pitch = schemes_.pitch(schemes_.chunk(part));
  if (scheme_->packs_right)
    right_.pitch =
        schemes_.pitch(scheme_->right_lanes == own_index ? part.columns.size() : scheme_->pass);
  if (scheme_->buffers) out_.pitch = schemes_.pitch(schemes_.buffered_rows(part));
  for (entry_ = part.entries.begin; entry_ < part.entries.end; ++entry_) run_entry(part);
}

}  // namespace einloom::detail::cpu::grouped
