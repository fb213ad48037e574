#include "problems.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <sstream>

#include "core/dtypes.hpp"
#include "execution/stages.hpp"
#include "problem/program.hpp"
#include "support/random.hpp"

namespace einloom::bench {

using namespace detail;

namespace {

void add_modes(Problem& problem, Roles roles, double bits, test::Random& random) {
  for (auto modes = random.integer(1, 3); modes > 0; --modes) {
    const double own = modes == 1 ? bits : bits / modes * random.real(0.6, 1.4);
    auto extent = static_cast<std::int64_t>(std::round(std::exp2(own)));
    if (extent >= 16 && random.chance(0.5)) extent = extent / 8 * 8;
    if (extent > 1) problem.modes.push_back({.extent = extent, .roles = roles});
    bits -= own;
  }
}

// The work is shared out unevenly among M, N, K and a batch. Nothing if an operand would be too
// large.
std::optional<Problem> draw(test::Random& random, std::uint64_t seed,
                            const Population& population) {
  const DType dtype = random.pick(population.dtypes);
  Problem problem{.dtype = {dtype, dtype, dtype, dtype}, .compute = compute_type(dtype)};
  const bool has_b = seed % 10 != 0, has_sum = seed % 10 > 1;
  const auto weight = [&](bool is_present) {
    return is_present ? std::pow(random.real(0.2, 1), 2) : 0;
  };
  const std::array weights{weight(true), weight(has_b), weight(has_sum),
                           weight(!has_b || random.chance(0.25))};
  const std::array<Roles, 4> groups{bit(A) | bit(D), bit(B) | bit(D), bit(A) | bit(B),
                                    static_cast<Roles>(bit(A) | bit(D) | (has_b ? bit(B) : 0))};
  const double bits =
      random.real(population.least_bits, population.most_bits - (is_complex(dtype) ? 2 : 0));
  const double total = weights[0] + weights[1] + weights[2] + weights[3];
  for (std::size_t i = 0; i < groups.size(); ++i)
    add_modes(problem, groups[i], bits * weights[i] / total, random);
  if (has_b) problem.combine = BinaryOp::mul;
  if (std::ranges::any_of(problem.modes, [](const Mode& mode) { return !mode.in(D); }))
    problem.fold = BinaryOp::add;

  for (const Role role : {A, B, D}) {
    for (Mode& mode : problem.modes) mode.stride[role] = mode.in(role) ? random.integer(1, 999) : 0;
    if (make_dense(problem, role) > population.most_bytes / std::int64_t(size_of(dtype)))
      return std::nullopt;
  }
  return lower(problem).steps.back().problem;
}

}  // namespace

Problem random_problem(std::uint64_t seed, const Population& population) {
  test::Random random(seed);
  std::optional<Problem> problem;
  while (!problem) problem = draw(random, seed, population);
  return *problem;
}

Problem dense_problem(const std::string& equation, DType dtype,
                      const std::vector<std::string>& operands) {
  std::vector<Shape> shapes;
  for (const std::string& text : operands) {
    std::vector<std::int64_t> extents;
    std::istringstream in(text);
    for (std::string extent; std::getline(in, extent, 'x');) extents.push_back(std::stoll(extent));
    shapes.emplace_back(extents);
  }
  const Network network = make_network(equation, shapes);
  Problem problem{.dtype = {dtype, dtype, dtype, dtype}, .compute = compute_type(dtype)};
  for (const std::int64_t extent : network.extents) problem.modes.push_back({extent});
  const auto add = [&](Role role, const auto& labels) {
    std::int64_t stride = 1;
    for (auto label = labels.rbegin(); label != labels.rend(); ++label) {
      Mode& mode = problem.modes.at(*label);
      mode.stride[role] += std::exchange(stride, stride * mode.extent);
      mode.roles |= bit(role);
    }
  };
  add(A, network.inputs[0]);
  add(D, network.output);
  if (network.operands() == 2) add(B, network.inputs[1]), problem.combine = BinaryOp::mul;
  if (network.output.size() < problem.modes.size()) problem.fold = BinaryOp::add;
  return problem;
}

}  // namespace einloom::bench
