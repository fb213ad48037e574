#include "problem/program.hpp"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <tuple>
#include <utility>

#include "core/checked.hpp"
#include "core/dtypes.hpp"
#include "problem/backend.hpp"
#include "problem/canonical.hpp"

namespace einloom::detail {
namespace {

constexpr Roles matrices = bit(A) | bit(B) | bit(D);

// Tells a contraction's modes apart: batch, rows, columns and summed.
Roles group_of(const Mode& mode) { return mode.roles & matrices; }

void add_step(Program& program, Step step) {
  canonicalize(step);
  program.steps.push_back(std::move(step));
}

// A step that takes an A of type `from` to a D of type `to`. It has no modes yet.
Step unary_step(DType from, Op op, DType compute, DType to) {
  Step step{.scaling = Scaling::none};
  step.problem.dtype = {from, to, to, to};
  step.problem.compute = compute;
  step.problem.unary[A] = op;
  return step;
}

// The tail of the caller's formula, merge(s * a * A, c * fC(C)). Its A is the result of `source`,
// which has the caller's modes, and which a fill lacks.
Step final_step(const Step& callers, DType dtype, Place place, const Problem* source = nullptr) {
  Step step = callers;
  Problem& problem = step.problem;
  problem.modes.clear();
  for (std::size_t i = 0; i < callers.problem.modes.size(); ++i) {
    Mode mode = callers.problem.modes[i];
    if (!mode.in(D)) continue;
    mode.stride[A] = source != nullptr ? source->modes[i].stride[D] : 0;
    mode.stride[B] = 0;
    mode.twin = 0;
    problem.modes.push_back(mode);
  }
  problem.symmetry = Symmetry::none;
  problem.dtype[A] = dtype;
  problem.dtype[B] = problem.dtype[D];
  problem.unary[A] = problem.unary[B] = Op::identity;
  problem.combine.reset();
  step.place[A] = place;
  step.place[B] = step.place[D];
  return step;
}

// D = merge(s * a, c * fC(C)), with the scalars that `scaling` gives.
Program lower_fill(const Problem& problem, Scaling scaling) {
  Program program;
  if (std::ranges::none_of(problem.modes,
                           [](const Mode& mode) { return mode.extent == 0 && mode.in(D); })) {
    Step step = final_step({problem}, problem.dtype[D], {Place::nowhere});
    step.problem.is_fill = true;
    step.scaling = scaling;
    add_step(program, std::move(step));
  }
  return program;
}

// Runs `step`, a unary one, ahead of `product`, in which its dense result replaces `role`. The
// modes of its D must come first, and be those that `role` has in `product`, in the same order.
void replace_factor(Program& program, Step& product, Role role, Step step) {
  const DType dtype = step.problem.dtype[D];
  step.place.fill(allocate(program, make_dense(step.problem, D), dtype));
  step.place[A] = product.place[role];

  auto result = step.problem.modes.begin();
  for (Mode& mode : product.problem.modes) {
    if (mode.in(role)) mode.stride[role] = (result++)->stride[D];
  }
  product.problem.dtype[role] = dtype;
  product.problem.unary[role] = Op::identity;
  product.place[role] = step.place[D];
  add_step(program, std::move(step));
}

void sum_lone_modes(Program& program, Step& product, Role role) {
  Problem& problem = product.problem;
  const Role other = role == A ? B : A;
  const auto is_lone = [other](const Mode& mode) {
    return !mode.in(D) && mode.extent > 1 && mode.stride[other] == 0;
  };
  if (std::ranges::none_of(problem.modes, is_lone)) return;

  Step sum = unary_step(problem.dtype[role], problem.unary[role], problem.compute, problem.compute);
  sum.problem.fold = BinaryOp::add;
  const auto lone = std::ranges::partition(problem.modes, std::not_fn(is_lone));
  for (Mode& mode : problem.modes) {
    const std::int64_t stride = mode.stride[role];
    if (is_lone(mode)) {
      sum.problem.modes.push_back({mode.extent, {stride, 0, 0, 0}, bit(A)});
    } else if (stride != 0) {
      sum.problem.modes.push_back({mode.extent, {stride, 0, 0, stride}, bit(A) | bit(D)});
      mode.roles |= bit(role);
    } else {
      mode.roles &= ~bit(role);
    }
  }
  problem.modes.erase(lone.begin(), lone.end());
  replace_factor(program, product, role, std::move(sum));
}

// For each mode, a number whose order is that of its stride in the matrix form of `role`. Within a
// group the modes follow an operand that stays as it is, so that they fuse. The group that holds
// the operand's own innermost mode stays innermost, which keeps the transposition cheap.
std::vector<std::int64_t> matrix_order(const Problem& problem, Role role, Roles transposed) {
  const auto leader = [transposed](Roles group) {
    for (const Role candidate : {D, A, B}) {
      if ((group & ~transposed & bit(candidate)) != 0) return candidate;
    }
    return (group & bit(A)) != 0 ? A : B;
  };
  const Mode& innermost = *std::ranges::min_element(problem.modes, {}, [role](const Mode& mode) {
    return std::tuple(!mode.in(role), group_of(mode) == matrices, std::abs(mode.stride[role]));
  });
  std::vector<std::tuple<int, std::int64_t, std::size_t>> keys;
  keys.reserve(problem.modes.size());
  for (const Mode& mode : problem.modes) {
    const Roles group = group_of(mode);
    const int depth = group == matrices ? 2 : group == group_of(innermost) ? 0 : 1;
    keys.emplace_back(depth, std::abs(mode.stride[leader(group)]), keys.size());
  }
  std::ranges::sort(keys);
  std::vector<std::int64_t> order(keys.size());
  for (std::size_t i = 0; i < keys.size(); ++i) order[std::get<2>(keys[i])] = i + 1;
  return order;
}

// The type in which a transposed factor is kept: its own, unless that would round what its operator
// gives, or leave two real or two complex factors that BLAS cannot pair. Where bits may be
// dropped, a half type pairs with any.
DType transposed_dtype(const Problem& problem, Role role, bool keeps_halves) {
  const auto is_exact = [&problem](Role factor) {
    return problem.unary[factor] == Op::identity || problem.unary[factor] == Op::conj;
  };
  const bool alike = problem.dtype[A] == problem.dtype[B] && is_exact(A) && is_exact(B);
  const bool real_by_complex = is_complex(problem.compute) && !is_complex(problem.dtype[role]);
  const bool drops_bits =
      problem.precision == Precision::high || problem.precision == Precision::low;
  const bool stays_half = keeps_halves && drops_bits && is_small_float(problem.dtype[role]);
  return alike || ((real_by_complex || stays_half) && is_exact(role)) ? problem.dtype[role]
                                                                      : problem.compute;
}

void drop_c(Problem& problem) {
  for (Mode& mode : problem.modes) mode.stride[C] = 0;
  problem.dtype[C] = problem.dtype[D];
  problem.unary[C] = Op::identity;
  problem.merge.reset();
}

// Sends a product to a dense buffer, whose strides are in the order of the modes' numbers.
void redirect(Program& program, Step& product, std::span<const std::int64_t> order) {
  Problem& problem = product.problem;
  for (std::size_t i = 0; i < order.size(); ++i)
    problem.modes[i].stride[D] = problem.modes[i].in(D) ? order[i] : 0;
  product.place[D] = allocate(program, make_dense(problem, D), problem.dtype[D]);
}

// The buffer holds the sums, and the last step takes the scalars and C.
void append_through_buffer(Program& program, Step product, std::span<const std::int64_t> order) {
  const Step callers = product;
  Problem& problem = product.problem;
  problem.dtype[D] = problem.compute;
  drop_c(problem);
  redirect(program, product, order);
  product.place[C] = product.place[D];
  product.scaling = Scaling::none;

  Step last = final_step(callers, problem.compute, product.place[D], &problem);
  add_step(program, std::move(product));
  add_step(program, std::move(last));
}

// The product takes the scalars and C, so the buffer holds the result, which is rounded once.
void append_then_copy(Program& program, Step product, std::span<const std::int64_t> order) {
  const Step callers = product;
  redirect(program, product, order);
  Step copy{copy_of_output(product.problem, callers.problem), callers.place, Scaling::none};
  copy.place[A] = product.place[D];
  add_step(program, std::move(product));
  add_step(program, std::move(copy));
}

bool is_all_of_one_half_type(const Problem& problem) {
  return is_small_float(problem.dtype[D]) && problem.unary[C] == Op::identity &&
         std::ranges::count(problem.dtype, problem.dtype[D]) == 4;
}

void append_transposed(Program& program, Step product, Lowering lowering) {
  const Roles transposed = lowering.transposed;
  const Problem given = product.problem;
  for (const Role role : {A, B}) {
    if ((transposed & bit(role)) == 0) continue;
    const std::vector<std::int64_t> order = matrix_order(given, role, transposed);
    Step copy = unary_step(given.dtype[role], given.unary[role], given.compute,
                           transposed_dtype(given, role, lowering.keeps_halves));
    for (std::size_t i = 0; i < order.size(); ++i) {
      const Mode& mode = given.modes[i];
      if (!mode.in(role)) continue;
      copy.problem.modes.push_back(
          {mode.extent, {mode.stride[role], 0, 0, order[i]}, bit(A) | bit(D)});
    }
    replace_factor(program, product, role, std::move(copy));
  }
  if ((transposed & bit(D)) == 0) {
    add_step(program, std::move(product));
  } else if (lowering.keeps_halves && is_all_of_one_half_type(product.problem)) {
    append_then_copy(program, std::move(product), matrix_order(given, D, transposed));
  } else {
    append_through_buffer(program, std::move(product), matrix_order(given, D, transposed));
  }
}

}  // namespace

void canonicalize(Step& step) {
  const Offsets offsets = canonicalize(step.problem);
  for (const Role role : {A, B, C, D}) {
    step.place[role].offset +=
        offsets[role] * static_cast<std::int64_t>(size_of(step.problem.dtype[role]));
  }
}

Place allocate(Program& program, std::int64_t elements, DType dtype) {
  const std::size_t offset = program.scratch_bytes;
  const std::int64_t bytes = checked_mul(elements, size_of(dtype), "plan");
  program.scratch_bytes =
      round_up<std::size_t>(checked_add(bytes, offset, "plan"), workspace_alignment);
  return {Place::scratch, static_cast<std::int64_t>(offset)};
}

Program lower(const Problem& problem, Lowering lowering) {
  bool folds_nothing = false;
  for (const Mode& mode : problem.modes) {
    if (mode.extent == 0 && mode.in(D)) return {};
    folds_nothing |= mode.extent == 0;
  }
  if (folds_nothing) {
    // With a fold the caller's a is 1, which is the empty product.
    const bool is_one = problem.fold && traits_of(*problem.fold).neutral == Neutral::one;
    return lower_fill(problem, is_one ? Scaling::callers : Scaling::c_alone);
  }

  Program program;
  Step step{problem};
  if (problem.kind() == Problem::Kind::contraction && lowering.sum_first) {
    sum_lone_modes(program, step, A);
    sum_lone_modes(program, step, B);
  }
  canonicalize(step);
  if (step.problem.kind() == Problem::Kind::contraction && lowering.transposed != 0) {
    append_transposed(program, std::move(step), lowering);
  } else {
    program.steps.push_back(std::move(step));
  }
  return program;
}

Program lower_without_product(const Problem& problem) {
  return lower_fill(problem, Scaling::c_alone);
}

Program lower_through_buffer(const Problem& contraction, std::span<const int> order) {
  std::vector<std::int64_t> position(contraction.modes.size());
  for (std::int64_t i = 0; i < std::ssize(order); ++i) position[order[i]] = i;
  Program program;
  append_through_buffer(program, {contraction}, position);
  return program;
}

Problem without_c(Problem contraction) {
  drop_c(contraction);
  static_cast<void>(canonicalize(contraction));  // it only fuses: C has no say in directions
  return contraction;
}

bool is_matrix_product(const Problem& problem) {
  if (problem.unary[A] != Op::identity || problem.unary[B] != Op::identity) return false;
  unsigned groups_seen = 0;
  for (const Mode& mode : problem.modes) {
    const unsigned group = 1U << group_of(mode);
    if ((groups_seen & group) != 0 || mode.stride[A] < 0 || mode.stride[B] < 0) return false;
    groups_seen |= group;
  }
  return std::ranges::all_of(std::array{A, B, D}, [&problem](Role role) {
    int matrix_modes = 0;
    for (const Mode& mode : problem.modes) {
      if (!mode.in(role) || group_of(mode) == matrices) continue;
      if (mode.stride[role] == 1) return true;
      ++matrix_modes;
    }
    return matrix_modes < 2;
  });
}

Roles fewest_transposes(const Problem& problem, bool keeps_halves) {
  constexpr std::array<Roles, 7> choices = {
      0, bit(A), bit(B), bit(D), bit(A) | bit(B), bit(A) | bit(D), bit(B) | bit(D)};
  Roles best = matrices;
  std::size_t best_bytes = SIZE_MAX;
  for (const Roles transposed : choices) {
    const Program program =
        lower(problem, {.transposed = transposed, .keeps_halves = keeps_halves});
    const bool suffices = std::ranges::all_of(program.steps, [](const Step& step) {
      if (step.problem.kind() != Problem::Kind::contraction) return true;
      // On its way to a buffer, C is copied in any case.
      const bool is_buffered = step.place[D].buffer == Place::scratch;
      return is_matrix_product(is_buffered ? without_c(step.problem) : step.problem);
    });
    if (suffices && transposed == 0) return 0;
    if (suffices && program.scratch_bytes < best_bytes) {
      best = transposed;
      best_bytes = program.scratch_bytes;
    }
  }
  return best;
}

std::int64_t make_dense(Problem& problem, Role role) {
  std::vector<Mode*> modes;
  modes.reserve(problem.modes.size());
  for (Mode& mode : problem.modes) {
    if (mode.in(role)) modes.push_back(&mode);
  }
  std::ranges::sort(modes, {},
                    [role](Mode* mode) { return std::pair(std::abs(mode->stride[role]), mode); });
  std::int64_t elements = 1;
  for (Mode* mode : modes) mode->stride[role] = std::exchange(elements, elements * mode->extent);
  return elements;
}

Problem copy_of_output(const Problem& from, const Problem& to) {
  const DType dtype = to.dtype[D];
  Problem copy = unary_step(dtype, Op::identity, compute_type(dtype), dtype).problem;
  for (std::size_t i = 0; i < to.modes.size(); ++i) {
    const Mode& mode = to.modes[i];
    if (!mode.in(D)) continue;
    copy.modes.push_back(
        {mode.extent, {from.modes[i].stride[D], 0, 0, mode.stride[D]}, bit(A) | bit(D)});
  }
  return copy;
}

}  // namespace einloom::detail
