// The cublas engine: finds the strided batch of matrix products in a contraction, and gives it to
// cuBLAS.

#include "cuda/plan/gemm.hpp"

#include <algorithm>
#include <cassert>
#include <numeric>
#include <optional>
#include <utility>

#include "core/checked.hpp"
#include "core/dtypes.hpp"
#include "cuda/plan/cost.hpp"
#include "cuda/plan/engines.hpp"
#include "cuda/plan/kernel_launch.hpp"
#include "cuda/runtime/cublas.hpp"
#include "cuda/runtime/runtime.hpp"
#include "problem/canonical.hpp"
#include "problem/dimension.hpp"
#include "problem/program.hpp"

namespace einloom::detail::cuda {
namespace {

/// cuBLAS says nothing of how it adds, and one running f32 sum stalls in the end. So a longer
/// product goes in panels of this depth, each added to D.
constexpr std::int64_t longest_single_sum = 65536;
/// Tensor cores round each term towards zero, so terms of one sign lose a share of their sum that
/// grows with their number. At this many an H100 loses up to 2^-15.
constexpr std::int64_t longest_truncated_sum = 4096;
/// Panels that are a multiple of this deep begin as well aligned as their matrices do.
constexpr std::int64_t panel_unit = 64;
/// What NVIDIA recommends for Hopper and for the chips before it.
constexpr std::size_t hopper_workspace_bytes = std::size_t{32} << 20;
constexpr std::size_t ampere_workspace_bytes = std::size_t{4} << 20;
/// The share of the memory's peak that cuBLAS reaches on skinny products.
constexpr double memory_efficiency = 0.8;
/// How far a block gets along K in the time of one load.
constexpr double bytes_per_latency = 240;
// The shares of their rate which tensor cores keep when lines are aligned to less than 16 bytes: to
// the 4 that an asynchronous copy needs, or not even to those. Measured on an H100.
constexpr double narrow_copy_efficiency = 0.35;
constexpr double plain_load_efficiency = 0.17;
/// The host's work in choosing a kernel, and a possible second launch to add up split-K.
constexpr double call_seconds = 8e-6;

/// A Gemm, and where its parts come from.
struct Match {
  Gemm gemm;
  Role left = A;
  Role right = B;
  Mode depth;
};

/// One operand as matrices of `rows` by `columns`, if cuBLAS can take it so.
std::optional<Matrices> as_matrices(const Problem& problem, Role role, const Mode& rows,
                                    const Mode& columns, const Mode& batch) {
  const auto leading = [role](const Mode& inner, const Mode& outer) -> std::optional<int> {
    const std::int64_t stride = outer.extent == 1 ? inner.extent : outer.stride[role];
    const bool fits = (inner.extent == 1 || inner.stride[role] == 1) && stride >= inner.extent &&
                      stride <= INT32_MAX;
    return fits ? std::optional(static_cast<int>(stride)) : std::nullopt;
  };
  if (batch.stride[role] < 0) return std::nullopt;
  const DType dtype = problem.dtype[role];
  const bool conjugates = role != D && problem.unary[role] == Op::conj && is_complex(dtype);
  if (const auto stride = leading(rows, columns); stride && !conjugates) {
    return Matrices{dtype, Transposition::none, *stride, batch.stride[role]};
  }
  if (const auto stride = leading(columns, rows); stride && role != D) {
    return Matrices{dtype, conjugates ? Transposition::conjugate : Transposition::plain, *stride,
                    batch.stride[role]};
  }
  return std::nullopt;
}

bool has_cublas_inputs(const Problem& problem) {
  const DType input = problem.dtype[A];
  return is_floating(input) && size_of(input) > 1 && problem.dtype[B] == input &&
         problem.compute == compute_type(input) && is_plain(problem, A) && is_plain(problem, B);
}

bool has_cublas_output(const Problem& problem) {
  return (problem.dtype[D] == problem.dtype[A] || problem.dtype[D] == problem.compute) &&
         problem.dtype[C] == problem.dtype[D] && problem.unary[C] == Op::identity;
}

/// The panels are about equal. A `result` of a half type is too coarse to show what tensor cores
/// lose, and so are the inputs that `low` allows.
std::int64_t panel_depth(const Problem& problem, DType result) {
  const std::int64_t depth = size_of(folded_modes(problem));
  if (real_type(problem.compute) == DType::f64) return depth;
  const bool shows_truncation = is_small_float(problem.dtype[A]) && !is_small_float(result) &&
                                problem.precision != Precision::strict &&
                                problem.precision != Precision::low;
  const std::int64_t panels =
      ceil_div(depth, shows_truncation ? longest_truncated_sum : longest_single_sum);
  return panels == 1 ? depth : round_up(ceil_div(depth, panels), panel_unit);
}

/// A half-precision D is rounded once, so it cannot carry the sum from panel to panel.
bool can_write_d(const Problem& problem, std::int64_t panel) {
  return has_cublas_output(problem) &&
         (problem.dtype[D] == problem.compute || panel == size_of(folded_modes(problem)));
}

/// Any of D's modes can be the batch, since an operand that lacks it has a stride of zero.
std::vector<Match> matches(const Problem& problem) {
  Modes kept = kept_modes(problem);
  const Modes folded = folded_modes(problem);
  const auto is_too_long = [](const Mode& mode) { return mode.extent > INT32_MAX; };
  if (kept.size() > 3 || folded.size() != 1 || std::ranges::any_of(problem.modes, is_too_long)) {
    return {};
  }
  kept.resize(3);  // a mode of extent 1 can stand for any dimension
  const auto is_along = [](const Mode& mode, Dimension dimension, Role left) {
    return mode.extent == 1 || dimension_of(mode, left == B) == dimension;
  };

  std::vector<Match> found;
  std::array order{0, 1, 2};
  do {
    const Mode& rows = kept[order[0]];
    const Mode& columns = kept[order[1]];
    const Mode& batch = kept[order[2]];
    for (const auto& [left, right] : {std::pair{A, B}, std::pair{B, A}}) {
      if (!is_along(rows, Dimension::m, left) || !is_along(columns, Dimension::n, left)) continue;
      const auto first = as_matrices(problem, left, rows, folded[0], batch);
      const auto second = as_matrices(problem, right, folded[0], columns, batch);
      const auto output = as_matrices(problem, D, rows, columns, batch);
      if (!first || !second || !output) continue;
      const Gemm gemm{static_cast<int>(rows.extent),
                      static_cast<int>(columns.extent),
                      static_cast<int>(folded[0].extent),
                      static_cast<int>(batch.extent),
                      *first,
                      *second,
                      *output,
                      problem.compute,
                      problem.precision};
      found.push_back({gemm, left, right, folded[0]});
    }
  } while (std::ranges::next_permutation(order).found);
  return found;
}

double alignment_efficiency(const Gemm& gemm) {
  std::int64_t bytes = 16;
  const auto meet = [&](const Matrices& matrices, int rows, int columns) {
    const int line = matrices.transposition == Transposition::none ? rows : columns;
    const std::int64_t elements = std::gcd(std::gcd(line, matrices.leading), matrices.batch_stride);
    bytes = std::gcd(bytes, elements * static_cast<std::int64_t>(size_of(matrices.dtype)));
  };
  meet(gemm.left, gemm.rows, gemm.depth);
  meet(gemm.right, gemm.depth, gemm.columns);
  meet(gemm.output, gemm.rows, gemm.columns);
  return bytes == 16 ? 1 : bytes >= 4 ? narrow_copy_efficiency : plain_load_efficiency;
}

/// How a family of cuBLAS's kernels does on large products.
struct Kernels {
  /// Real multiply-adds a cycle on one multiprocessor.
  double lanes;
  /// What the sides of a matrix are padded to.
  std::int64_t side;
  /// The depth that beginning and ending a tile is worth.
  double fixed_depth;
};

Kernels kernels_for(const Gemm& gemm, const Chip& chip) {
  const bool is_strict = gemm.precision == Precision::strict;
  if (real_type(gemm.compute) == DType::f64) {
    return {0.87 * (is_strict ? chip.f64_lanes : chip.f64_matrix_lanes), 32, 17};
  }
  const double matrix_lanes = 0.68 * chip.f16_matrix_lanes * alignment_efficiency(gemm);
  if (is_small_float(gemm.left.dtype) && !is_strict) return {matrix_lanes, 128, 50};
  const Kernels plain = is_complex(gemm.compute) ? Kernels{0.88 * chip.f32_lanes, 32, 17}
                                                 : Kernels{0.7 * chip.f32_lanes, 64, 17};
  const bool gains_by_tf32 = gemm.precision == Precision::low && matrix_lanes / 2 > plain.lanes;
  return gains_by_tf32 ? Kernels{matrix_lanes / 2, 128, 50} : plain;
}

double estimate(const Problem& problem, const Gemm& gemm, std::int64_t panels, const Chip& chip) {
  const Kernels kernels = kernels_for(gemm, chip);
  // A product with a vector has kernels of its own, with no padding.
  const bool has_vector = gemm.rows == 1 || gemm.columns == 1;
  const auto padded = [&](std::int64_t side) {
    return static_cast<double>(has_vector ? side : round_up(side, kernels.side));
  };
  const double multiply_adds = padded(gemm.rows) * padded(gemm.columns) * gemm.batch *
                               (gemm.depth + kernels.fixed_depth) *
                               (is_complex(gemm.compute) ? 4 : 1);
  const double arithmetic =
      multiply_adds / kernels.lanes / chip.multiprocessors / chip.cycles_per_second;
  const double bytes = footprint_bytes(problem, A) + footprint_bytes(problem, B) +
                       footprint_bytes(problem, D) * static_cast<double>(2 * panels - 1);
  const double moving = bytes / chip.bytes_per_second / memory_efficiency;
  // In a batch, or without room for two sets of sums, it does not split K, and a block goes all the
  // way along it.
  const double sums_bytes = 1.0 * gemm.rows * gemm.columns * size_of(gemm.compute);
  const bool splits_k = gemm.batch == 1 && 2 * sums_bytes <= gemm.workspace_bytes;
  const double line_bytes = 1.0 * gemm.depth * size_of(gemm.left.dtype);
  const double waiting =
      splits_k || has_vector ? 0 : latency_seconds * line_bytes / bytes_per_latency;
  const std::int64_t calls = panels * ceil_div<std::int64_t>(gemm.batch, longest_gemm_batch);
  return call_seconds * static_cast<double>(calls) + overlapped(arithmetic, moving, waiting);
}

/// One call's work, for our own kernels. Its C is its D.
Problem problem_of(const Gemm& gemm) {
  Problem problem{
      .dtype = {gemm.left.dtype, gemm.right.dtype, gemm.output.dtype, gemm.output.dtype},
      .compute = gemm.compute,
      .combine = BinaryOp::mul,
      .fold = BinaryOp::add,
      .merge = BinaryOp::add,
      .precision = gemm.precision};
  Mode rows{gemm.rows, {}, bit(D)}, columns{gemm.columns, {}, bit(D)};
  Mode batch{gemm.batch, {}, bit(D)}, depth{gemm.depth};
  const auto describe = [&](Role role, const Matrices& matrices, Mode& down, Mode& across) {
    const bool is_transposed = matrices.transposition != Transposition::none;
    down.stride[role] = is_transposed ? matrices.leading : 1;
    across.stride[role] = is_transposed ? 1 : matrices.leading;
    batch.stride[role] = matrices.batch_stride;
    if (matrices.transposition == Transposition::conjugate) problem.unary[role] = Op::conj;
  };
  describe(A, gemm.left, rows, depth);
  describe(B, gemm.right, depth, columns);
  for (const Role role : {C, D}) describe(role, gemm.output, rows, columns);
  problem.modes = {rows, columns, batch, depth};
  static_cast<void>(canonicalize(problem));  // no stride is negative, so nothing is turned round
  return problem;
}

/// cuBLAS adds to its output in place, so a C that is not D is copied there first.
class GemmLaunch final : public Launch {
 public:
  GemmLaunch(const Problem& problem, const Chip& chip, const Match& match, int panel,
             double seconds)
      : chip_(chip), match_(match), panel_(panel), seconds_(seconds) {
    if (!problem.merge) return;
    Problem copy{.modes = kept_modes(problem), .compute = compute_type(problem.dtype[D])};
    copy.dtype.fill(problem.dtype[D]);
    for (Mode& mode : copy.modes) {
      c_is_laid_out_as_d_ &= mode.stride[C] == mode.stride[D];
      mode = {
          mode.extent, {mode.stride[C], 0, 0, mode.stride[D]}, static_cast<Roles>(bit(A) | bit(D))};
    }
    static_cast<void>(canonicalize(copy));  // it only fuses: D's strides are positive
    copy_c_ = plan_step(copy, chip);
  }

  void run(const Arguments& arguments) const override {
    const Gemm& whole = match_.gemm;
    const std::array inputs{arguments.a, arguments.b};
    for (const Role role : {A, B}) require_aligned(role, inputs[role], whole.left.dtype);
    require_aligned(D, arguments.d, whole.output.dtype);

    const Scalar beta = copy_c_ ? arguments.scalars.c : 0;
    if (!beta.is_zero() && !(arguments.c == arguments.d && c_is_laid_out_as_d_)) {
      copy_c_->run({.a = arguments.c, .d = arguments.d, .stream = arguments.stream});
    }
    Gemm part = whole;
    Arguments call = arguments;
    for (std::int64_t first = 0; first < whole.batch; first += part.batch) {
      part.batch =
          static_cast<int>(std::min<std::int64_t>(longest_gemm_batch, whole.batch - first));
      call.c = call.d = static_cast<std::byte*>(arguments.d) +
                        first * whole.output.batch_stride * size_of(whole.output.dtype);
      for (std::int64_t done = 0; done < whole.depth; done += part.depth) {
        const auto from = [&](Role role, const Matrices& matrices) {
          return static_cast<const std::byte*>(inputs[role]) +
                 (first * matrices.batch_stride + done * match_.depth.stride[role]) *
                     size_of(matrices.dtype);
        };
        part.depth = static_cast<int>(std::min<std::int64_t>(panel_, whole.depth - done));
        call.a = from(match_.left, whole.left);
        call.b = from(match_.right, whole.right);
        call.scalars.c = done == 0 ? beta : 1;
        if (!queue_gemm(chip_.index, part, call)) plan_step(problem_of(part), chip_)->run(call);
      }
    }
  }

  std::size_t workspace_bytes() const override { return match_.gemm.workspace_bytes; }
  double estimated_seconds() const override { return seconds_; }

  LaunchInfo info() const override {
    const Gemm& gemm = match_.gemm;
    const auto letter = [](const Matrices& matrices) {
      return "NTC"[static_cast<int>(matrices.transposition)];
    };
    LaunchInfo result{"cublas"};
    result.add("transposes", std::string{letter(gemm.left), letter(gemm.right)});
    result.add("size", std::vector<std::int64_t>{gemm.rows, gemm.columns, gemm.depth});
    if (gemm.batch > 1) result.add("batch", gemm.batch);
    if (panel_ < gemm.depth) result.add("panels", ceil_div(gemm.depth, panel_));
    result.add("of", to_string(gemm.left.dtype));
    if (gemm.precision == Precision::strict || !is_small_float(gemm.left.dtype))
      result.add("precision", to_string(gemm.precision));
    return result;
  }

 private:
  Chip chip_;
  Match match_;
  int panel_;
  double seconds_;
  LaunchPtr copy_c_;
  bool c_is_laid_out_as_d_ = true;
};

}  // namespace

LaunchPtr plan_gemm(const Problem& problem, DType result, std::size_t workspace_limit,
                    const Chip& chip) {
  const std::int64_t panel = panel_depth(problem, result);
  if (workspace_limit < least_gemm_workspace_bytes || !can_write_d(problem, panel)) return nullptr;
  // Some of cuBLAS's kernels round the product to a half type before they add it to their output.
  if (problem.merge && is_small_float(problem.dtype[D])) {
    LaunchPtr product = plan_gemm(without_c(problem), result, workspace_limit, chip);
    return product ? adding_c_with_one_rounding(problem, std::move(product), chip) : nullptr;
  }
  const std::vector<Match> found = matches(without_c(problem));
  if (found.empty() || !runtime.why_no_blas().empty()) return nullptr;

  const std::size_t recommended = chip.major >= 9 ? hopper_workspace_bytes : ampere_workspace_bytes;
  const std::size_t allowed = std::min(recommended, workspace_limit);
  // The smallest batch has the largest matrices.
  Match best = std::ranges::min(found, {}, [](const Match& match) { return match.gemm.batch; });
  best.gemm.workspace_bytes = allowed - allowed % workspace_alignment;
  const double seconds = estimate(problem, best.gemm, ceil_div(best.depth.extent, panel), chip);
  return std::make_shared<GemmLaunch>(problem, chip, best, static_cast<int>(panel), seconds);
}

bool cublas_takes(const Problem& problem) {
  return problem.kind() == Problem::Kind::contraction && has_cublas_inputs(problem);
}

void offer_cublas(const Problem& problem, const Target& target, const Chip& chip,
                  Launches& offers) {
  assert(cublas_takes(problem));
  LaunchPtr launch = can_write_d(problem, panel_depth(problem, problem.dtype[D]))
                         ? plan_gemm(problem, problem.dtype[D], target.workspace_limit, chip)
                         : plan_gemm_through_buffer(problem, target.workspace_limit, chip);
  if (launch != nullptr) offers.push_back(std::move(launch));
}

}  // namespace einloom::detail::cuda
