#include "support/variations.hpp"

#include <algorithm>
#include <string>

#include "core/dtypes.hpp"
#include "problem/formula.hpp"
#include "support/elements.hpp"
#include "support/tangles.hpp"

namespace einloom::test {
namespace {

using Cases = std::vector<Case>;

// Adds, for each operand, a case in which that one is changed.
template <class Change>
void change_each(Cases& cases, const Case& plain, bool outputs_too, Change change) {
  for (int role = 0; role < (outputs_too ? 4 : 3); ++role) {
    if (plain.operand(role) == nullptr || plain.operand(role)->layout.rank() == 0) continue;
    change(*cases.emplace_back(plain).operand(role));
  }
}

// No term drops out, and no scalar is skipped.
Case with_scalars(Case problem) {
  (problem.fold ? problem.scale_s : problem.scale_a) = 2;
  if (problem.c) problem.scale_c = 3;
  return problem;
}

void reverse(Operand& operand, std::size_t axis) {
  const Shape shape = operand.layout.shape();
  Strides strides = operand.layout.strides();
  const std::int64_t last = strides[axis] * (shape[axis] - 1);
  strides[axis] = -strides[axis];
  operand.layout = Layout(shape, strides, last);
}

// Row-major, with `step` between neighbours and `gap` more after each run.
void spread(Operand& operand, std::int64_t step, std::int64_t gap) {
  const Shape shape = operand.layout.shape();
  Strides strides = shape;
  for (std::size_t axis = shape.size(); axis-- > 0; step = step * shape[axis] + gap)
    strides[axis] = step;
  operand.layout = Layout(shape, strides);
}

void add_outer_mode(Operand& operand, std::int64_t label, std::int64_t extent) {
  Shape labels{label};
  Shape shape{extent};
  for (std::size_t axis = 0; axis < operand.labels.size(); ++axis) {
    labels.push_back(operand.labels[axis]);
    shape.push_back(operand.layout.shape()[axis]);
  }
  operand = Operand(operand.dtype, Layout(shape), labels);
}

Cases in_place(const Case& plain) {
  if (!plain.c) return {};
  Case problem = with_scalars(plain);
  problem.c = problem.d;
  problem.in_place = true;
  return {problem, with_dtype(problem, DType::bf16), with_dtype(problem, DType::c128)};
}

Cases strides(const Case& plain) {
  const Case scaled = with_scalars(plain);
  Cases cases;
  change_each(cases, scaled, true, [](Operand& x) { reverse(x, 0); });
  change_each(cases, scaled, true, [](Operand& x) { reverse(x, x.layout.rank() - 1); });
  change_each(cases, scaled, true, [](Operand& x) { spread(x, 1, 3); });
  change_each(cases, scaled, true, [](Operand& x) { spread(x, 2, 0); });
  change_each(cases, scaled, true,
              [](Operand& x) { x.layout = Layout(x.layout.shape(), x.layout.strides(), 1); });
  change_each(cases, scaled, false, [](Operand& x) {
    Strides steps = x.layout.strides();
    steps[0] = 0;
    x.layout = Layout(x.layout.shape(), steps);
  });
  return cases;
}

// Each tangle is read as it lies, through a conversion, and through an operator.
Cases windows(const Case& plain) {
  Cases cases;
  for (int role = 0; role < 2; ++role) {
    if (plain.operand(role) == nullptr || plain.operand(role)->layout.rank() < 2) continue;
    const Layout& dense = plain.operand(role)->layout;
    const std::size_t last = dense.rank() - 1;
    for (const Layout& layout :
         {tied(dense, 0, last), tied(dense, last - 1, last), interleaved(dense)}) {
      Case problem = plain;
      problem.operand(role)->layout = layout;
      cases.push_back(problem);
      cases.emplace_back(problem).operand(role)->dtype = DType::u8;
      cases.emplace_back(problem).operand(role)->op = Op::abs;
    }
  }
  Case& output = cases.emplace_back(with_scalars(plain));
  output.d.layout = interleaved(plain.d.layout);
  return cases;
}

Cases zero_scalars(const Case& plain) {
  Cases cases;
  const Case scaled = with_scalars(plain);
  if (!plain.fold) {
    cases.emplace_back(scaled).scale_a = 0;
    if (plain.b) cases.emplace_back(scaled).scale_b = 0;
  }
  if (!plain.c) return cases;
  cases.emplace_back(scaled).scale_c = 0;
  for (Case problem : in_place(plain)) {  // D is then full of NaN
    problem.scale_c = 0;
    cases.push_back(problem);
  }
  return cases;
}

Cases labels(const Case& plain) {
  const Case scaled = with_scalars(plain);
  Cases cases;
  change_each(cases, scaled, false,  // a diagonal
              [](Operand& x) { add_outer_mode(x, x.labels[0], x.layout.shape()[0]); });
  change_each(cases, scaled, false, [](Operand& x) {  // an extent of 1, whose stride means nothing
    Shape shape = x.layout.shape();
    Strides steps = x.layout.strides();
    shape[0] = 1;
    steps[0] = -7;
    x.layout = Layout(shape, steps);
  });
  if (plain.fold) add_outer_mode(cases.emplace_back(scaled).a, 'Z', 3);  // a label of A's alone
  return cases;
}

Cases types(const Case& plain) {
  using enum DType;
  const Case scaled = with_scalars(plain);
  Cases cases;
#define EINLOOM_ADD(enumerator, Host) cases.push_back(with_dtype(plain, enumerator));
  EINLOOM_FOR_EACH_DTYPE(EINLOOM_ADD)
#undef EINLOOM_ADD
  Case& exact = cases.emplace_back(with_dtype(scaled, i64));
  (exact.fold ? exact.scale_s : exact.scale_a) = (std::int64_t{1} << 53) + 1;

  cases.emplace_back(with_dtype(scaled, f16)).d.dtype = f32;
  cases.emplace_back(with_dtype(scaled, c64)).a.dtype = f32;
  cases.emplace_back(with_dtype(scaled, c64)).a.op = Op::conj;
  if (plain.b) {
    cases.emplace_back(with_dtype(scaled, c64)).b->dtype = f32;
    cases.emplace_back(with_dtype(scaled, c64)).b->op = Op::conj;
  }
  return cases;
}

Cases special_values(const Case& plain) {
  Cases cases;
  for (const DType dtype : {DType::f32, DType::f64, DType::bf16}) {
    Case problem = with_dtype(plain, dtype);
    problem.special_values = true;
    cases.push_back(with_scalars(problem));
    cases.push_back(problem);
    for (const Op op : {Op::max, Op::min}) {
      if (plain.family == Family::reduction) cases.emplace_back(problem).fold = op;
      if (plain.c && !plain.fold) cases.emplace_back(problem).merge = op;
    }
  }
  for (std::size_t i = 0; i < cases.size(); ++i) cases[i].seed = i;
  return cases;
}

}  // namespace

std::vector<Variation> variations() {
  return {{"in_place", in_place},
          {"strides", strides},
          {"windows", windows},
          {"zero_scalars", zero_scalars},
          {"labels", labels},
          {"types", types},
          {"special_values", special_values}};
}

std::vector<Case> windows_of_every_conversion() {
  Cases cases;
  for (const DType from : detail::all_dtypes) {
    for (const DType to : detail::all_dtypes) {
      if (detail::loses_kind(from, to)) continue;
      Case& problem =
          cases.emplace_back(dense_case(Family::contraction, "ik,k->i", {{'i', 21}, {'k', 3}}, to));
      problem.a.dtype = from;
      problem.a.layout = tied(problem.a.layout, 0, 1);
    }
  }
  return cases;
}

Case with_dtype(Case problem, DType dtype) {
  for (int role = 0; role < 4; ++role) {
    if (Operand* operand = problem.operand(role)) operand->dtype = dtype;
  }
  return problem;
}

}  // namespace einloom::test
