// The pieces engine: takes a real contraction to cuBLAS's half-precision product, whatever its
// strides and types. Each input is gathered into aligned matrices of bf16 pieces. The pieces lie
// end to end along K, so that one product of matrices adds up all the products of pieces.

#include <algorithm>
#include <array>
#include <cassert>
#include <span>

#include "core/checked.hpp"
#include "core/dtypes.hpp"
#include "cuda/backend.hpp"
#include "cuda/kernels/split.hpp"
#include "cuda/plan/cost.hpp"
#include "cuda/plan/engines.hpp"
#include "cuda/plan/gemm.hpp"
#include "cuda/plan/kernel_launch.hpp"
#include "problem/program.hpp"
#include "problem/sequence.hpp"

namespace einloom::detail::cuda {
namespace {

constexpr std::int64_t piece_bytes = 2;
/// Instructions to take one piece of one element.
constexpr double piece_instructions = 12;

/// A's piece and B's.
using Product = std::array<Piece, 2>;

// The small products come first, since tensor cores cut a term to the last place of the sum so far.
// Every product has the sign of the whole, so one that overflows gives the right infinity.
constexpr Product of_neither_split[] = {{Piece::nearest, Piece::nearest}};
constexpr Product of_a_split[] = {{Piece::rest, Piece::nearest}, {Piece::leading, Piece::nearest}};
constexpr Product of_b_split[] = {{Piece::nearest, Piece::rest}, {Piece::nearest, Piece::leading}};
constexpr Product of_both_split[] = {
    {Piece::rest, Piece::nearest}, {Piece::leading, Piece::rest}, {Piece::leading, Piece::leading}};

/// Two inputs of f16 need only their layout changed.
DType piece_type(const Problem& problem) {
  const bool are_f16 = problem.dtype[A] == DType::f16 && problem.dtype[B] == DType::f16;
  return are_f16 ? DType::f16 : DType::bf16;
}

std::span<const Product> products_of(const Problem& problem) {
  const auto is_split = [&problem](Role input) {
    const DType dtype = problem.dtype[input];
    return problem.precision != Precision::low && size_of(dtype) > 1 &&
           dtype != piece_type(problem);
  };
  if (is_split(A) && is_split(B)) return of_both_split;
  if (is_split(A)) return of_a_split;
  if (is_split(B)) return of_b_split;
  return of_neither_split;
}

/// Gives `role` the strides of modes that lie together from `stride` up.
void lay_out(Modes& modes, Role role, std::int64_t stride) {
  for (Mode& mode : modes) mode.stride[role] = std::exchange(stride, stride * mode.extent);
}

std::int64_t padded_size(const Modes& modes) {
  return round_up<std::int64_t>(size_of(modes), split_run);
}

class PiecesPlanner {
 public:
  /// The product goes straight to D, or else to a buffer of padded matrices, which lets each input
  /// keep its own order of modes.
  PiecesPlanner(const Problem& problem, const Chip& chip, bool is_buffered)
      : problem_(problem),
        chip_(chip),
        is_buffered_(is_buffered),
        products_(products_of(problem)),
        modes_(problem) {
    modes_.depth = in_order_of(footprint_bytes(problem, A) < footprint_bytes(problem, B) ? B : A,
                               modes_.depth);
    if (!is_buffered) return;
    for (const Role input : {A, B}) modes_.own[input] = in_order_of(input, modes_.own[input]);
  }

  /// Null if the workspace is too small, or cuBLAS cannot write D as it lies.
  LaunchPtr plan(std::size_t workspace_limit) && {
    const std::size_t room =
        std::min(workspace_limit, transposes.recommended_bytes(Device::cuda(chip_.index)));
    if (!fits(room)) return nullptr;

    Step product = is_buffered_ ? product_to_buffer() : product_to_d();
    std::vector<Step> splits;
    for (const Role input : {A, B}) {
      if (is_ready(input)) continue;
      product.place[input] = allocate(program_, elements_of(input), piece_type(problem_));
      splits.push_back(
          {.place = {Place{input}, {}, {}, product.place[input]}, .scaling = Scaling::none});
    }
    // With nothing to split, it would be the cublas engine's launch or a transposed copy's.
    if (splits.empty() || program_.scratch_bytes > room) return nullptr;
    canonicalize(product);
    const LaunchPtr gemm = plan_gemm(product.problem, problem_.dtype[D],
                                     workspace_limit - program_.scratch_bytes, chip_);
    if (gemm == nullptr) return nullptr;

    for (const Step& step : splits) add(step, split(static_cast<Role>(step.place[A].buffer)));
    add(product, gemm);
    if (is_buffered_) {
      const Step last = from_buffer(product.place[D]);
      add(last, plan_step(last.problem, chip_));
    }
    return sequence_over_parts("pieces", problem_, {}, program_, std::move(launches_));
  }

 private:
  /// Strides of an input's matrices of pieces.
  struct Strides {
    std::int64_t own;
    std::int64_t depth;
    std::int64_t batch;
  };

  std::int64_t total_depth() const { return std::ssize(products_) * padded_size(modes_.depth); }
  std::int64_t elements_of(Role input) const {
    return strides_of(input).batch * size_of(modes_.batch);
  }

  /// Also keeps the sizes of a plan that is only inspected from overflowing.
  bool fits(std::size_t room) const {
    const auto size = [](const Modes& modes) { return static_cast<double>(size_of(modes)); };
    const double inputs =
        (size(modes_.own[A]) + size(modes_.own[B])) * size(modes_.depth) * size(modes_.batch);
    const double output = is_buffered_ ? size(kept_modes(problem_)) : 0;
    return std::max(inputs, output) <= static_cast<double>(room);
  }

  /// The matrices keep the input's innermost mode innermost, if they can.
  bool runs_along_depth(Role input) const {
    return modes_.own[input].empty() ||
           !in_order_of(input, {modes_.depth[0], modes_.own[input][0]})[0].in(D);
  }

  Strides strides_of(Role input) const {
    const std::int64_t lines = padded_size(modes_.own[input]);
    if (runs_along_depth(input)) return {total_depth(), 1, lines * total_depth()};
    return {1, lines, lines * total_depth()};
  }

  /// Whether an input is already what splitting would make of it.
  bool is_ready(Role input) const {
    if (products_.size() > 1 || problem_.dtype[input] != piece_type(problem_) ||
        size_of(modes_.depth) % split_run != 0 || size_of(modes_.own[input]) % split_run != 0) {
      return false;
    }
    const auto lies_from = [input](const Modes& modes, std::int64_t stride) {
      Modes dense = modes;
      lay_out(dense, input, stride);
      return dense == modes;
    };
    const Strides strides = strides_of(input);
    return lies_from(modes_.own[input], strides.own) && lies_from(modes_.depth, strides.depth) &&
           lies_from(modes_.batch, strides.batch);
  }

  /// The caller's contraction, of the pieces, with these modes in D.
  Step product_over(std::array<Modes, 2> own, Modes batch) const {
    Mode depth{.extent = total_depth(), .roles = static_cast<Roles>(bit(A) | bit(B))};
    Step step{problem_};
    for (const Role input : {A, B}) {
      const Strides strides = strides_of(input);
      lay_out(own[input], input, strides.own);
      lay_out(batch, input, strides.batch);
      depth.stride[input] = strides.depth;
      step.problem.dtype[input] = piece_type(problem_);
    }
    step.problem.modes = joined(joined(own[A], own[B]), joined(batch, {depth}));
    return step;
  }

  Step product_to_d() const { return product_over(modes_.own, modes_.batch); }

  /// The stride in the buffer of A's own modes or B's. D's innermost mode stays in the inner group.
  std::int64_t buffer_stride(Role input) const {
    const Role inner = problem_.modes[0].in(A) ? A : B;
    return input == inner ? 1 : padded_size(modes_.own[inner]);
  }
  std::int64_t buffer_matrix() const {
    return padded_size(modes_.own[A]) * padded_size(modes_.own[B]);
  }

  Step product_to_buffer() {
    const auto in_buffer = [](std::int64_t extent, std::int64_t stride) {
      return Modes{{extent, {0, 0, 0, stride}, bit(D)}};
    };
    Step step = product_over({in_buffer(padded_size(modes_.own[A]), buffer_stride(A)),
                              in_buffer(padded_size(modes_.own[B]), buffer_stride(B))},
                             in_buffer(size_of(modes_.batch), buffer_matrix()));
    step.problem.dtype[D] = DType::f32;
    step.problem = without_c(step.problem);
    step.place[C] = step.place[D] =
        allocate(program_, buffer_matrix() * size_of(modes_.batch), DType::f32);
    step.scaling = Scaling::none;
    return step;
  }

  /// D = s * buffer + c * fC(C)
  Step from_buffer(Place buffer) const {
    std::array groups{modes_.own[A], modes_.own[B], modes_.batch};
    for (const Role input : {A, B}) lay_out(groups[input], A, buffer_stride(input));
    lay_out(groups.back(), A, buffer_matrix());
    Step step{problem_};
    Problem& problem = step.problem;
    problem.modes = joined(joined(groups[A], groups[B]), groups.back());
    for (Mode& mode : problem.modes) mode.stride[B] = 0;
    problem.dtype[A] = DType::f32;
    problem.dtype[B] = problem.dtype[D];
    problem.unary[A] = problem.unary[B] = Op::identity;
    problem.combine.reset();
    problem.fold.reset();
    step.place[A] = buffer;
    canonicalize(step);
    return step;
  }

  LaunchPtr split(Role input) const {
    // The kernel reads the input as its A, and works out for itself where D's elements lie.
    const auto as_read = [input](Modes modes) {
      for (Mode& mode : modes) mode = {mode.extent, {mode.stride[input]}, bit(A)};
      return modes;
    };
    const bool along_depth = runs_along_depth(input);
    const Modes inner = as_read(along_depth ? modes_.depth : modes_.own[input]);
    const Modes outer = as_read(along_depth ? modes_.own[input] : modes_.depth);
    const Modes batch = as_read(modes_.batch);
    Problem read{.modes = joined(joined(inner, outer), batch), .compute = DType::f32};
    read.dtype.fill(piece_type(problem_));
    read.dtype[A] = problem_.dtype[input];

    const Strides strides = strides_of(input);
    const std::int64_t runs_per_line = padded_size(inner) / split_run;
    SplitParameters parameters{};
    Encoder encoder(read, parameters);
    parameters.inner = encoder.group(inner);
    parameters.outer = encoder.group(outer);
    parameters.batch = encoder.group(batch);
    parameters.runs_per_line = Divisor::make<std::uint64_t>(runs_per_line);
    parameters.lines_per_matrix = Divisor::make<std::uint64_t>(padded_size(outer));
    parameters.line_bytes = piece_bytes * (along_depth ? strides.own : strides.depth);
    parameters.product_bytes = piece_bytes * strides.depth * padded_size(modes_.depth);
    parameters.batch_bytes = piece_bytes * strides.batch;
    parameters.products = static_cast<int>(products_.size());
    std::ranges::transform(products_, parameters.piece,
                           [input](const Product& product) { return product[input]; });
    constexpr int pack = pack_length(sizeof(float));
    const int length = inner[0].extent % pack == 0 ? pack : 1;
    encoder.pack(A, inner, length);

    const std::int64_t blocks =
        ceil_div<std::int64_t>(runs_per_line * padded_size(outer) * size_of(batch), block_threads);
    Outline outline{
        .grid = {split_kernel(length > 1), blocks},
        .pack_length = length,
        .seconds = split_seconds(read, blocks, parameters.array[A].is_packed ? length : 1),
        .info = {"split"}};
    outline.info.add("pack", length);
    return make_launch(chip_, parameters, std::move(outline));
  }

  /// For a split that counts through the modes of `read` in order, and loads `length` at once.
  double split_seconds(const Problem& read, std::int64_t blocks, int length) const {
    constexpr int area = block_threads * split_run;
    const auto products = static_cast<double>(products_.size());
    const double loads = static_cast<double>(area) / length;
    const double instructions =
        area * products * piece_instructions + loads * locating_instructions(read.modes.size());
    const double written = static_cast<double>(blocks) * area * products * piece_bytes;
    return seconds_for(
        {.blocks = static_cast<double>(blocks),
         .resident_blocks = resident_split_blocks(length),
         // A thread has a run to itself, so each of its loads is of a sector of its own.
         .cycles_per_block = std::max(instructions / issue_lanes, loads / sectors_per_cycle),
         .memory_bytes =
             footprint_bytes(read, A) * waste(read, first_indices(read.modes, area), A) + written},
        chip_);
  }

  void add(const Step& step, LaunchPtr launch) {
    program_.steps.push_back(step);
    launches_.push_back(std::move(launch));
  }

  const Problem& problem_;
  const Chip& chip_;
  bool is_buffered_;
  std::span<const Product> products_;
  Dimensions modes_;
  Program program_;
  Launches launches_;
};

}  // namespace

bool pieces_takes(const Problem& problem) {
  const auto can_split = [&problem](Role input) {
    return is_floating(problem.dtype[input]) && is_plain(problem, input);
  };
  if (problem.kind() != Problem::Kind::contraction || problem.compute != DType::f32 ||
      problem.precision == Precision::strict || !can_split(A) || !can_split(B)) {
    return false;
  }
  // Two small floats lose nothing: one of them at most is split, and two pieces hold it.
  return problem.precision == Precision::high || problem.precision == Precision::low ||
         (is_small_float(problem.dtype[A]) && is_small_float(problem.dtype[B]));
}

void offer_pieces(const Problem& problem, const Target& target, const Chip& chip,
                  Launches& offers) {
  assert(pieces_takes(problem));
  // It makes three launches or so, and reads and writes each input before it multiplies.
  const double least_seconds =
      3 * launch_seconds +
      std::min(footprint_bytes(problem, A), footprint_bytes(problem, B)) / chip.bytes_per_second;
  const auto is_unbeatable = [&](const LaunchPtr& offer) {
    return offer->estimated_seconds() < least_seconds;
  };
  if (std::ranges::any_of(offers, is_unbeatable)) return;
  for (const bool is_buffered : {false, true}) {
    if (LaunchPtr launch = PiecesPlanner(problem, chip, is_buffered).plan(target.workspace_limit))
      offers.push_back(std::move(launch));
  }
}

}  // namespace einloom::detail::cuda
