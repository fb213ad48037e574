#pragma once

#include <functional>
#include <string>

#include "problem/backend.hpp"
#include "problem/program.hpp"
#include "support/case.hpp"

namespace einloom::test {

/// The Problem that the library makes of a case, before lowering.
detail::Problem problem_of(const Case& problem);

/// Lowers a case, plans each step, and checks every launch that the planner gives against the
/// oracle, on a `Workbench` and with a guarded workspace that is full of NaN. Returns what is
/// wrong, or nothing:
///
///     EXPECT_EQ(check_planner(planner, random_case(Family::contraction, seed)), "");
///
/// A case may have steps of other families, such as a sum that is taken first. If the planner gives
/// no launch for one of them, the case is passed over.
std::string check_planner(const std::function<detail::Planner>& planner, const Case& problem,
                          const detail::Target& target = {.search = detail::Search::tuning},
                          detail::Lowering lowering = {});

}  // namespace einloom::test
