#pragma once

// The CPU's engines one by one, whatever the cost model thinks of them.

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "cpu/gett/scheme.hpp"
#include "cpu/runtime/machine.hpp"
#include "problem/backend.hpp"

namespace einloom::test {

/// The ways of working that share little code: each engine has one or several.
/// Those that sum nothing come first, then the reductions, and then the contractions.
enum class Method : std::uint8_t {
  rows,
  staging,
  transpose,
  reduce_along,
  reduce_across,
  direct,
  packed,
  panel,
  short_sum,
  gemv,
  ttgt,
  matrix_unit,
  outer_product,
};

inline constexpr std::array method_names{
    "rows",  "staging",   "transpose", "reduce_along", "reduce_across", "direct",       "packed",
    "panel", "short_sum", "gemv",      "ttgt",         "matrix_unit",   "outer_product"};

inline const char* name_of(Method method) { return method_names.at(static_cast<int>(method)); }

/// Caches so small that problems which the oracle can afford cross every kind of block boundary.
/// The emulated table also gets its matrix units, and dot products of bf16.
detail::cpu::Machine shrunk(detail::cpu::Machine machine);

/// Every choice of lanes and micro-kernel with every choice of packing, each cut up for all of
/// `threads`.
std::vector<detail::cpu::gett::Scheme> every_scheme(const detail::Problem& contraction, int threads,
                                                    const detail::cpu::Machine& machine);

/// A planner that gives every launch that works by this method for a step, which may be none. A sum
/// that is taken before a contraction is planned as usual.
std::function<detail::Planner> only(Method method, detail::cpu::Machine machine);

}  // namespace einloom::test
