#include "problem/twins.hpp"

#include <algorithm>
#include <cassert>

#include "core/dtypes.hpp"
#include "problem/canonical.hpp"

namespace einloom::detail {

Symmetry symmetry_of(Op first, Op second, DType compute) {
  if (!is_floating(compute)) return Symmetry::none;
  if (first == second) return Symmetry::symmetric;
  if (std::minmax({first, second}) != std::minmax({Op::identity, Op::conj})) return Symmetry::none;
  return is_complex(compute) ? Symmetry::hermitian : Symmetry::symmetric;
}

std::optional<Problem> with_one_factor_twice(const Problem& problem) {
  if (problem.symmetry != Symmetry::none || problem.combine != BinaryOp::mul ||
      problem.merge.value_or(BinaryOp::add) != BinaryOp::add ||
      problem.dtype[A] != problem.dtype[B])
    return std::nullopt;
  Problem result = problem;
  result.symmetry = symmetry_of(problem.unary[A], problem.unary[B], problem.compute);
  // Exchanging the factors must only exchange modes: each is its own image, or has one.
  std::vector<Mode*> unmatched;
  for (Mode& mode : result.modes) {
    if (mode.extent > 1 && mode.stride[A] != mode.stride[B]) unmatched.push_back(&mode);
  }
  std::int8_t twins = 0;
  while (!unmatched.empty()) {
    Mode& mode = *unmatched.back();
    unmatched.pop_back();
    const auto image = std::ranges::find_if(unmatched, [&](const Mode* other) {
      return other->extent == mode.extent && other->in(D) == mode.in(D) &&
             other->stride[A] == mode.stride[B] && other->stride[B] == mode.stride[A];
    });
    if (image == unmatched.end()) return std::nullopt;
    if (mode.in(D)) mode.twin = (*image)->twin = ++twins;
    unmatched.erase(image);
  }
  if (twins == 0 || result.symmetry == Symmetry::none) return std::nullopt;
  return result;
}

Problem without_symmetry(Problem problem) {
  problem.symmetry = Symmetry::none;
  for (Mode& mode : problem.modes) mode.twin = 0;
  [[maybe_unused]] const Offsets offsets = canonicalize(problem);
  assert(offsets == Offsets{});
  return problem;
}

void align_with_twin(Mode& mode, std::array<std::int64_t, 4>& origin) {
  if (mode.twin < 0) reverse(mode, origin);
}

}  // namespace einloom::detail
