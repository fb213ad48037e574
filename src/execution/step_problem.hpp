#pragma once

// From the labelled tensors of one step to its Problem.

#include <cstdint>
#include <span>

#include "einsum/layouts.hpp"
#include "execution/converting.hpp"
#include "problem/loop.hpp"
#include "problem/problem.hpp"

namespace einloom::detail {

/// What a step needs to know of an operand.
struct Factor {
  const Axes* axes = nullptr;
  DType dtype{};
  Op op = Op::identity;
  Conversion conversion;
  Place place;
};

/// Adds an operand's axes to a Problem whose modes so far have the given labels.
void add_axes(Problem& problem, LabelIds& labels, Role role, const Axes& axes,
              std::span<const std::int64_t> extents);

/// d = s * sum(a * b), or the same without b. With `merges`, c * d is added. `extents` are by
/// label, and so are `twins`, if there are any.
Problem make_problem(const Factor& a, const Factor& b, const Factor& d, DType compute, bool merges,
                     std::span<const std::int64_t> extents,
                     std::span<const std::int8_t> twins = {});

}  // namespace einloom::detail
