#pragma once

#include <cstddef>

#include "cuda/runtime/chip.hpp"
#include "problem/backend.hpp"

namespace einloom::detail::cuda {

/// cuBLAS's launch, straight into D, of a Problem that `cublas_takes`. Null if it has none.
/// `result` is the type that the sums end up in, which is not D's if D is only a buffer.
LaunchPtr plan_gemm(const Problem& problem, DType result, std::size_t workspace_limit,
                    const Chip& chip);

// In gemm_buffer.cpp.

/// The same for a D of any type. It goes in parts if the buffer would take over half the workspace.
LaunchPtr plan_gemm_through_buffer(const Problem& problem, std::size_t workspace_limit,
                                   const Chip& chip);

/// A launch of `problem`, given one for the runs that have no C.
LaunchPtr adding_c_with_one_rounding(const Problem& problem, LaunchPtr without_c, const Chip& chip);

}  // namespace einloom::detail::cuda
