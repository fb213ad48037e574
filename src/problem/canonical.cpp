#include "problem/canonical.hpp"

#include <algorithm>
#include <cstdlib>
#include <tuple>

namespace einloom::detail {
namespace {

// An input that does not move along a mode is as good as one that lacks it, and planners find more
// reuse that way. But a fold's engines need every mode to belong to a factor, and a folded one to
// belong to both.
Roles effective_roles(const Mode& mode, const Problem& problem) {
  Roles roles = mode.roles & bit(D);
  for (const Role role : {A, B, C}) {
    if (mode.stride[role] != 0) roles |= bit(role);
  }
  if (!mode.in(D)) return problem.kind() == Problem::Kind::contraction ? bit(A) | bit(B) : bit(A);
  if (problem.fold && (roles & (bit(A) | bit(B))) == 0) roles |= bit(A);
  return roles;
}

bool runs_backwards(const Mode& mode) {
  if (mode.in(D)) return mode.stride[D] < 0;
  return mode.stride[A] != 0 ? mode.stride[A] < 0 : mode.stride[B] < 0;
}

bool is_inside(const Mode& x, const Mode& y) {
  const auto key = [](const Mode& mode) {
    return std::tuple(!mode.in(D), mode.stride[D], mode.stride[A], std::abs(mode.stride[B]),
                      mode.stride[B], mode.extent);
  };
  return key(x) < key(y);
}

bool continues(const Mode& inner, const Mode& outer) {
  std::int64_t product = 0;
  if (inner.roles != outer.roles || inner.twin != 0 || outer.twin != 0 ||
      __builtin_mul_overflow(inner.extent, outer.extent, &product)) {
    return false;
  }
  for (const Role role : {A, B, C, D}) {
    if (__builtin_mul_overflow(inner.stride[role], inner.extent, &product) ||
        product != outer.stride[role]) {
      return false;
    }
  }
  return true;
}

// Sorting puts a mode's continuation after it, but not always next to it: an input's modes may
// interleave or share a stride. Says whether any were fused.
bool fuse(std::vector<Mode>& modes) {
  const std::size_t before = modes.size();
  for (std::size_t inner = 0; inner < modes.size(); ++inner) {
    for (std::size_t outer = inner + 1; outer < modes.size();) {
      if (continues(modes[inner], modes[outer])) {
        modes[inner].extent *= modes[outer].extent;
        modes.erase(modes.begin() + static_cast<std::ptrdiff_t>(outer));
      } else {
        ++outer;
      }
    }
  }
  return modes.size() != before;
}

bool has_valid_operators(const Problem& problem) {
  const auto is_defined = [&](auto op) { return has_meaning(op, problem.compute); };
  if (!std::ranges::all_of(problem.unary, is_defined)) return false;
  for (const auto& op : {problem.combine, problem.fold, problem.merge}) {
    if (op && !is_defined(*op)) return false;
  }
  const bool adds_c = problem.merge.value_or(BinaryOp::add) == BinaryOp::add;
  switch (problem.kind()) {
    case Problem::Kind::elementwise: return problem.combine != BinaryOp::divide;
    case Problem::Kind::reduction: return adds_c && problem.fold != BinaryOp::divide;
    case Problem::Kind::contraction:
      return adds_c && problem.combine == BinaryOp::mul && problem.fold == BinaryOp::add;
  }
  return false;
}

}  // namespace

void reverse(Mode& mode, Offsets& offsets) {
  for (const Role role : {A, B, C, D}) {
    offsets[role] += mode.stride[role] * (mode.extent - 1);
    mode.stride[role] = -mode.stride[role];
  }
  mode.twin = static_cast<std::int8_t>(-mode.twin);
}

Offsets canonicalize(Problem& problem) {
  std::vector<Mode>& modes = problem.modes;
  std::erase_if(modes, [](const Mode& mode) { return mode.extent == 1; });
  if (std::ranges::all_of(modes, [](const Mode& mode) { return mode.in(D); })) problem.fold.reset();

  Offsets offsets{};
  for (Mode& mode : modes) {
    mode.roles = effective_roles(mode, problem);
    if (runs_backwards(mode)) reverse(mode, offsets);
  }
  // Modes of equal strides are in order of their extents, which fusing changes.
  do {
    std::ranges::sort(modes, is_inside);
  } while (fuse(modes));
  return offsets;
}

bool is_canonical(const Problem& problem) {
  for (const Mode& mode : problem.modes) {
    if (mode.extent < 2 || (mode.in(D) ? mode.stride[D] < 1 : !problem.fold)) return false;
    for (const Role role : {A, B, C, D}) {
      if (mode.stride[role] != 0 && !(mode.in(role) && has_operand(problem, role))) return false;
    }
  }
  if (!has_valid_operators(problem) || (problem.is_fill && (problem.combine || problem.fold)))
    return false;
  Problem again = problem;
  return canonicalize(again) == Offsets{} && again == problem;
}

}  // namespace einloom::detail
