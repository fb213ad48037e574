#include "problem/problem.hpp"

#include "core/message.hpp"
#include "problem/hasher.hpp"

namespace einloom::detail {
namespace {

constexpr std::array role_names{'A', 'B', 'C', 'D'};

std::string operand_text(const Problem& problem, Role role) {
  std::string text = concat(role_names[role], ':', problem.dtype[role]);
  if (role == D || problem.unary[role] == Op::identity) return text;
  return concat(problem.unary[role], '(', text, ')');
}

std::string mode_text(const Mode& mode) {
  std::vector<std::string> strides;
  for (const Role role : {A, B, C, D}) {
    if (mode.in(role)) strides.push_back(concat(role_names[role], mode.stride[role]));
  }
  if (mode.twin != 0) strides.push_back(concat("twin ", int{mode.twin}));
  return concat(mode.extent, '[', join(strides, " "), ']');
}

}  // namespace

std::vector<std::int64_t> extents_of(const Problem& problem) {
  std::vector<std::int64_t> extents;
  extents.reserve(problem.modes.size());
  for (const Mode& mode : problem.modes) extents.push_back(mode.extent);
  return extents;
}

std::size_t hash(const Problem& problem) {
  Hasher hasher;
  for (const Mode& mode : problem.modes) {
    hasher.add(mode.extent, mode.roles, mode.twin);
    for (const std::int64_t stride : mode.stride) hasher.add(stride);
  }
  for (const DType dtype : problem.dtype) hasher.add(dtype);
  for (const Op op : problem.unary) hasher.add(op);
  for (const auto& op : {problem.combine, problem.fold, problem.merge})
    hasher.add(op ? static_cast<int>(*op) : -1);
  hasher.add(problem.compute, problem.precision, problem.is_fill, problem.symmetry);
  return hasher.value();
}

std::string to_string(BinaryOp op) {
  return op == BinaryOp::divide ? "divide" : to_string(public_op(op));
}

// Reads: D:f32 = add(fold add(mul(A:f32, B:f32)), C:f32) in f32 over 4[B1 C1 D1] 3[A1 B4]
std::string to_string(const Problem& problem) {
  std::string text = problem.is_fill ? "fill" : operand_text(problem, A);
  if (problem.combine)
    text = concat(*problem.combine, '(', text, ", ", operand_text(problem, B), ')');
  if (problem.fold) text = concat("fold ", *problem.fold, '(', text, ')');
  if (problem.merge) text = concat(*problem.merge, '(', text, ", ", operand_text(problem, C), ')');
  text = concat(operand_text(problem, D), " = ", text, " in ", problem.compute);
  if (problem.precision != Precision::standard) text += concat(" (", problem.precision, ')');
  if (!problem.modes.empty()) text += " over";
  for (const Mode& mode : problem.modes) text += ' ' + mode_text(mode);
  return text;
}

}  // namespace einloom::detail
