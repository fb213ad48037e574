#pragma once

#include <cstddef>

#include "cuda/runtime/chip.hpp"
#include "problem/backend.hpp"

namespace einloom::detail::cuda {

/// cuBLAS's launch, straight into D, of a Problem that `cublas_takes`. Null if it has none.
/// `result` is the type that the sums end up in, which is not D's if D is only a buffer.
LaunchPtr plan_gemm(const Problem& problem, DType result, std::size_t workspace_limit,
                    const Chip& chip);

}  // namespace einloom::detail::cuda
