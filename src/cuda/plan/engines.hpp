#pragma once

// The ways to run a Problem on a GPU. Each gives the launches worth timing, in no order, and none
// if the Problem is not its kind. `plan` chooses among them.

#include <cstddef>
#include <vector>

#include "cuda/runtime/chip.hpp"
#include "problem/backend.hpp"

namespace einloom::detail::cuda {

using Launches = std::vector<LaunchPtr>;

/// Any Problem without a fold.
Launches plan_map(const Problem& problem, const Chip& chip);
/// Any Problem with one.
Launches plan_fold(const Problem& problem, const Chip& chip, std::size_t workspace_limit);
/// Any floating-point contraction.
Launches plan_gett(const Problem& problem, const Chip& chip, std::size_t workspace_limit);
/// A contraction that is a strided batch of matrix products, if cuBLAS is there.
Launches plan_cublas(const Problem& problem, const Chip& chip, std::size_t workspace_limit);

/// `launches` must not be empty.
LaunchPtr fastest(const Launches& launches);

}  // namespace einloom::detail::cuda
