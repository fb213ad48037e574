// The cublas engine: finds the strided batch of matrix products in a contraction, and gives it to
// cuBLAS.

#include <algorithm>
#include <cassert>
#include <optional>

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
/// What NVIDIA recommends for Hopper and for the chips before it.
constexpr std::size_t hopper_workspace_bytes = std::size_t{32} << 20;
constexpr std::size_t ampere_workspace_bytes = std::size_t{4} << 20;
// The shares of the peaks that cuBLAS reaches on large products and on skinny ones.
constexpr double arithmetic_efficiency = 0.8;
constexpr double memory_efficiency = 0.75;
/// The side of its smallest tiles, to which a matrix is padded.
constexpr std::int64_t least_side = 32;
/// The host's work in choosing a kernel, and a possible second launch to add up split-K.
constexpr double call_seconds = 6e-6;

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

bool has_cublas_types(const Problem& problem) {
  const DType input = problem.dtype[A];
  const auto is_plain = [&](Role role) {
    return problem.unary[role] == Op::identity || problem.unary[role] == Op::conj;
  };
  return is_floating(input) && size_of(input) > 1 && problem.dtype[B] == input &&
         problem.compute == compute_type(input) &&
         (problem.dtype[D] == input || problem.dtype[D] == problem.compute) &&
         problem.dtype[C] == problem.dtype[D] && is_plain(A) && is_plain(B) &&
         problem.unary[C] == Op::identity;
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

double multiply_lanes(const Gemm& gemm, const Chip& chip) {
  const bool is_strict = gemm.precision == Precision::strict;
  const double parts = is_complex(gemm.compute) ? 4 : 1;
  if (real_type(gemm.compute) == DType::f64) {
    return (is_strict ? chip.f64_lanes : chip.f64_matrix_lanes) / parts;
  }
  if (is_small_float(gemm.left.dtype) && !is_strict) return chip.f16_matrix_lanes;
  return (gemm.precision == Precision::low ? chip.f16_matrix_lanes / 2 : chip.f32_lanes) / parts;
}

double estimate(const Problem& problem, const Gemm& gemm, std::int64_t panels, const Chip& chip) {
  // A product with a vector has kernels of its own, with no padding.
  const bool has_vector = gemm.rows == 1 || gemm.columns == 1;
  const auto padded = [has_vector](std::int64_t side) {
    return static_cast<double>(has_vector ? side : round_up(side, least_side));
  };
  const double tiles =
      padded(gemm.rows) * padded(gemm.columns) * gemm.batch / least_side / least_side;
  const double depth = static_cast<double>(round_up<std::int64_t>(gemm.depth, least_side));
  // Without a workspace, or in a batch, it does not split K to fill the GPU.
  const bool splits_k = gemm.workspace_bytes != 0 && gemm.batch == 1;
  const double busy =
      splits_k ? chip.multiprocessors : std::clamp<double>(tiles, 1, chip.multiprocessors);
  const double arithmetic = tiles * least_side * least_side * depth / multiply_lanes(gemm, chip) /
                            busy / chip.cycles_per_second / arithmetic_efficiency;
  const double bytes = footprint_bytes(problem, A) + footprint_bytes(problem, B) +
                       footprint_bytes(problem, D) * static_cast<double>(2 * panels - 1);
  // An input that the batch shares is read again for every matrix.
  const double read = (static_cast<double>(gemm.rows) + gemm.columns) * gemm.depth * gemm.batch *
                      static_cast<double>(size_of(gemm.left.dtype));
  const double moving = std::max(bytes, read / cache_speedup) / chip.bytes_per_second /
                        memory_efficiency * chip.multiprocessors / busy;
  // Each matrix of a batch costs a block, however small it is.
  const double waiting = latency_seconds * gemm.batch / chip.multiprocessors / 4;
  return call_seconds * static_cast<double>(panels) + std::max({arithmetic, moving, waiting}) +
         unhidden_share * std::min(arithmetic, moving);
}

/// cuBLAS adds to its output in place, so a C that is not D is copied there first.
class GemmLaunch final : public Launch {
 public:
  GemmLaunch(const Problem& problem, const Chip& chip, const Match& match, int panel,
             double seconds)
      : device_(chip.index), match_(match), panel_(panel), seconds_(seconds) {
    prepare_cublas(device_);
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
    const std::array inputs{arguments.a, arguments.b};
    Gemm gemm = match_.gemm;
    for (const Role role : {A, B}) require_aligned(role, inputs[role], gemm.left.dtype);
    require_aligned(D, arguments.d, gemm.output.dtype);

    Arguments call = arguments;
    if (!copy_c_) call.scalars.c = 0;
    if (!call.scalars.c.is_zero() && !(arguments.c == arguments.d && c_is_laid_out_as_d_)) {
      copy_c_->run({.a = arguments.c, .d = arguments.d, .stream = arguments.stream});
    }
    for (std::int64_t done = 0; done < match_.depth.extent; done += panel_) {
      const auto from = [&](Role role) {
        return static_cast<const std::byte*>(inputs[role]) +
               done * match_.depth.stride[role] * size_of(gemm.left.dtype);
      };
      call.a = from(match_.left);
      call.b = from(match_.right);
      gemm.depth = static_cast<int>(std::min<std::int64_t>(panel_, match_.depth.extent - done));
      queue_gemm(device_, gemm, call);
      call.scalars.c = 1;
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
    result.add("precision", to_string(gemm.precision));
    return result;
  }

 private:
  int device_;
  Match match_;
  int panel_;
  double seconds_;
  LaunchPtr copy_c_;
  bool c_is_laid_out_as_d_ = true;
};

}  // namespace

bool cublas_takes(const Problem& problem) {
  return problem.kind() == Problem::Kind::contraction && has_cublas_types(problem);
}

void offer_cublas(const Problem& problem, const Target& target, const Chip& chip,
                  Launches& offers) {
  assert(cublas_takes(problem));
  const std::vector<Match> found = matches(without_c(problem));
  if (found.empty()) return;

  const std::int64_t depth = found[0].depth.extent;
  const std::int64_t panel =
      real_type(problem.compute) == DType::f32 ? std::min(depth, longest_single_sum) : depth;
  // A half-precision D is rounded once, so it cannot carry the sum from panel to panel.
  if (panel < depth && problem.dtype[D] != problem.compute) return;
  if (!runtime.why_no_blas().empty()) return;

  const std::size_t recommended = chip.major >= 9 ? hopper_workspace_bytes : ampere_workspace_bytes;
  const std::size_t allowed = std::min(recommended, target.workspace_limit);
  // The smallest batch has the largest matrices.
  Match best = std::ranges::min(found, {}, [](const Match& match) { return match.gemm.batch; });
  best.gemm.workspace_bytes = allowed - allowed % workspace_alignment;
  const double seconds = estimate(problem, best.gemm, ceil_div(depth, panel), chip);
  offers.push_back(
      std::make_shared<GemmLaunch>(problem, chip, best, static_cast<int>(panel), seconds));
}

}  // namespace einloom::detail::cuda
