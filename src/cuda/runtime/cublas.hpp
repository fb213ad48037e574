#pragma once

// The one thing that einloom asks of cuBLAS. The library is opened at run time, so that a build
// with CUDA loads where it is missing.

#include <cstddef>
#include <cstdint>

#include <einloom/dtype.hpp>
#include <einloom/options.hpp>

#include "problem/backend.hpp"

namespace einloom::detail::cuda {

enum class Transposition : std::uint8_t { none, plain, conjugate };

/// A batch of column-major matrices, with strides in elements.
struct Matrices {
  DType dtype{};
  Transposition transposition = Transposition::none;
  int leading = 1;
  std::int64_t batch_stride = 0;
};

/// output = alpha left right + beta output
struct Gemm {
  int rows = 1;
  int columns = 1;
  int depth = 1;
  int batch = 1;
  Matrices left;
  Matrices right;
  Matrices output;
  DType compute{};
  Precision precision = Precision::standard;
  std::size_t workspace_bytes = 0;
};

/// With a smaller workspace, says its manual, a product may fail for want of memory.
inline constexpr std::size_t least_gemm_workspace_bytes = std::size_t{16} << 10;
/// Some of its kernels count the batch along a side of the grid that holds no more.
inline constexpr int longest_gemm_batch = 65535;

/// Opens the library and makes the device's handle, which allocates. If the library does not open,
/// `why_no_blas()` says so from then on.
void prepare_cublas(int index);

/// Queues the product. Of `arguments`, `a` is left, `b` right, `d` the output, `scalars.s` alpha
/// and `scalars.c` beta. False, with nothing queued, if cuBLAS does not support it or did not open.
[[nodiscard]] bool queue_gemm(int index, const Gemm& gemm, const Arguments& arguments);

}  // namespace einloom::detail::cuda
