#pragma once

// Which copy of cuBLAS to open. A process can hold only one of each major version, and PyTorch,
// CuPy and JAX each need the one that they came with, so finding a copy does not load it.

#include <string>

namespace einloom::detail::cuda {

/// What to give `dlopen`. Empty if there is no copy.
std::string locate_cublas();

}  // namespace einloom::detail::cuda
