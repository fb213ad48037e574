#pragma once

// The seam between the pieces engine and its kernel, as kernels.hpp is for the others.

#include <cstdint>

#include "cuda/kernels/kernels.hpp"

namespace einloom::detail::cuda {

/// A bf16 number that is taken from a float. `leading` and `rest` add up to it, within 2^-16.
enum class Piece : std::uint8_t {
  nearest,
  leading,  ///< the float rounded towards zero, so that the rest has its sign
  rest,
};

inline constexpr int most_products = 3;
/// The neighbours that one thread writes at once: 16 bytes, to which tensor cores like rows
/// aligned.
inline constexpr int split_run = 8;
/// Single elements each have an address, and so need more registers than packs.
EINLOOM_INLINE constexpr int resident_split_blocks(int length) { return length == 1 ? 3 : 4; }

/// A is seen as a batch of matrices, whose lines run along `inner`. D has a matrix for each of
/// those and each product. Zeros fill its lines up to whole runs, and any lines that A lacks.
struct SplitParameters : Common {
  Group inner;
  Group outer;
  Group batch;
  Divisor runs_per_line;
  Divisor lines_per_matrix;
  // Strides in D.
  std::int64_t line_bytes = 0;
  std::int64_t product_bytes = 0;
  std::int64_t batch_bytes = 0;
  int products = 1;
  Piece piece[most_products] = {};
};

/// With `packs`, the first of the inner modes is a whole number of them.
Kernel split_kernel(bool packs);

}  // namespace einloom::detail::cuda
