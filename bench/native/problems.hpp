#pragma once

// Problems for the tools that examine a planner.

#include <cstdint>
#include <string>
#include <vector>

#include "problem/problem.hpp"

namespace einloom::bench {

/// What random problems are drawn from.
struct Population {
  std::vector<DType> dtypes;
  /// Of the number of real multiply-adds, which is log-uniform.
  double least_bits;
  double most_bits;
  /// Of one operand.
  std::int64_t most_bytes;
};

/// A canonical contraction, outer product or permutation, of dense operands in any order.
detail::Problem random_problem(std::uint64_t seed, const Population& population);

/// An einsum of one or two row-major operands, whose shapes are written as 1000x500.
detail::Problem dense_problem(const std::string& equation, DType dtype,
                              const std::vector<std::string>& operands);

}  // namespace einloom::bench
