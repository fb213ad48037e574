#include "support/case.hpp"

#include <algorithm>
#include <array>
#include <sstream>
#include <utility>

#include "problem/formula.hpp"
#include "problem/twins.hpp"

namespace einloom::test {

const Operand* Case::operand(int role) const {
  return std::array{&a, b ? &*b : nullptr, c ? &*c : nullptr, &d}.at(role);
}

Operand* Case::operand(int role) {
  return const_cast<Operand*>(std::as_const(*this).operand(role));
}

std::size_t storage_bytes(const Operand& operand) {
  const Layout& layout = operand.layout;
  if (layout.size() == 0) return 0;
  std::int64_t last = layout.offset();
  for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
    last += std::max<std::int64_t>(0, layout.strides()[axis] * (layout.shape()[axis] - 1));
  }
  return (last + 1) * size_of(operand.dtype);
}

detail::Problem problem_of(const Case& problem) {
  const detail::Problem bound = bind(detail::Formula{
      .name = "case",
      .operands = {problem.operand(0), problem.operand(1), problem.operand(2), problem.operand(3)},
      .combine = problem.combine,
      .fold = problem.fold,
      .merge = problem.merge,
      .converts = problem.family == Family::permutation,
      .precision = problem.precision});
  return problem.is_square ? with_one_factor_twice(bound).value_or(bound) : bound;
}

std::string to_string(const Case& problem) {
  std::ostringstream out;
  out << "seed " << problem.seed << (problem.in_place ? ", in place" : "")
      << (problem.is_square ? ", B is A" : "") << ", scalars a " << problem.scale_a << " b "
      << problem.scale_b << " s " << problem.scale_s << " c " << problem.scale_c;
  if (problem.combine) out << ", combine " << *problem.combine;
  if (problem.fold) out << ", fold " << *problem.fold;
  if (problem.merge) out << ", merge " << *problem.merge;
  for (int role = 0; role < 4; ++role) {
    const Operand* operand = problem.operand(role);
    if (operand == nullptr) continue;
    out << "\n  " << "ABCD"[role] << " \"";
    for (std::size_t axis = 0; axis < operand->labels.size(); ++axis) {
      out << static_cast<char>(operand->labels[axis]);
    }
    out << "\" " << operand->dtype << ' ' << operand->layout << ' ' << operand->op;
  }
  return out.str();
}

Case dense_case(Family family, std::string_view equation,
                const std::map<char, std::int64_t>& extents, DType dtype) {
  const auto take_operand = [&] {
    const std::string_view labels = equation.substr(0, equation.find_first_of(",-"));
    equation.remove_prefix(labels.size());
    if (!equation.empty()) equation.remove_prefix(equation.front() == ',' ? 1 : 2);
    Shape shape;
    for (const char label : labels) shape.push_back(extents.at(label));
    return Operand(dtype, Layout(shape), labels);
  };
  const Operand a = take_operand();
  Case problem{.family = family, .a = a, .d = a};
  if (family == Family::contraction || family == Family::trinary) {
    problem.b = take_operand();
    problem.combine = family == Family::contraction ? Op::mul : Op::add;
  }
  if (family == Family::binary || family == Family::trinary) {
    problem.c = take_operand();
    problem.scale_c = 1;
  }
  problem.d = take_operand();
  if (family == Family::contraction || family == Family::reduction) {
    problem.c = problem.d;
    problem.fold = Op::add;
  }
  if (problem.c) problem.merge = Op::add;
  return problem;
}

}  // namespace einloom::test
