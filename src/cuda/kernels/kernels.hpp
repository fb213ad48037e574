#pragma once

// The seam between the planner and the kernels: what each kernel is given, the shapes it was built
// with, and how to find it. Plain C++.

#include <cstddef>
#include <cstdint>

#include <einloom/dtype.hpp>
#include <einloom/op.hpp>

#include "cuda/kernels/digits.hpp"
#include "problem/problem.hpp"

namespace einloom::detail::cuda {

inline constexpr int warp_size = 32;
/// Of the map and fold kernels.
inline constexpr int block_threads = 256;
/// How many packs a thread asks for before it uses the first: latency hidden against registers.
inline constexpr int packs_in_flight = 4;

/// Rounded down.
EINLOOM_INLINE constexpr int log2_of(std::int64_t number) {
  int log = 0;
  while ((number >>= 1) > 0) ++log;
  return log;
}

/// A pack is the neighbouring elements that one access moves: up to four, in up to 16 bytes.
EINLOOM_INLINE constexpr int pack_length(std::size_t element_bytes) {
  return element_bytes <= 4 ? 4 : static_cast<int>(16 / element_bytes);
}

/// Single elements need more loads to keep as many bytes in flight.
EINLOOM_INLINE constexpr int fold_packs(int length, std::size_t element_bytes) {
  return length == 1 && element_bytes == 4 ? 2 * packs_in_flight : packs_in_flight;
}

// How many blocks one multiprocessor must hold, which sets their budget of registers. Each is the
// most that leaves no spills.
EINLOOM_INLINE constexpr int resident_map_blocks(bool only_moves, std::size_t element_bytes) {
  return only_moves ? 4 : element_bytes == 4 ? 3 : 2;
}
EINLOOM_INLINE constexpr int resident_fold_blocks(int length) { return length == 4 ? 3 : 2; }

/// A Scalar, already rounded to the compute type.
struct Factor {
  double real = 0;
  double imag = 0;
  std::uint64_t integer = 0;
  bool is_zero = true;
  bool is_one = false;
};

/// One operand, and what is done to it on the way in.
struct Array {
  std::byte* data = nullptr;
  /// Bytes between the elements of a pack.
  std::int64_t step = 0;
  /// For D, the formula's `s`.
  Factor factor;
  DType dtype{};
  int element_bytes = 0;
  Op unary = Op::identity;
  /// Whether every pack is contiguous and aligned, so that one access moves it.
  bool is_packed = false;
  /// Whether the Problem has the operand.
  bool is_present = false;
};

/// What every kernel is given: the formula in problem.hpp, and the digits of its groups.
struct Common {
  Array array[4];
  DType compute{};
  Problem::Kind kind{};
  // Each means nothing where the Problem has none.
  BinaryOp combine{};
  BinaryOp fold{};
  BinaryOp merge{};
  Digit digits[max_digits];
};

/// Two groups seen as a matrix and cut into tiles, whose area the kernel fixes. `across` begins
/// with D's innermost modes and `down` with an input's, so that a tile holds long runs of both.
struct TiledMatrix {
  Group across;
  Group down;
  Divisor tiles_across;
  /// Tiles are counted down a band of this many, and then across. Those that are at work together
  /// so make a patch, which is long runs of both operands, and not a strip.
  Divisor band;
  int log_width = 0;

  struct Corner {
    std::int64_t left;
    std::int64_t top;
  };
  EINLOOM_INLINE Corner corner(std::uint32_t tile, int log_height) const {
    const std::uint32_t in_band = band.split(tile);
    const std::int64_t column = tiles_across.split(tile);
    const std::int64_t row = tile * static_cast<std::uint32_t>(band.value) + in_band;
    return {column << log_width, row << log_height};
  }
};

struct FlatMapParameters : Common {
  Group elements;
};

struct TiledMapParameters : Common {
  TiledMatrix matrix;
  /// By Role, whether consecutive threads go down the tile instead of across it.
  bool walks_down[4] = {};
};

/// A side of a map tile is at most a block long, so a thread keeps to one row or column.
inline constexpr int longest_tile_side = block_threads;

EINLOOM_INLINE constexpr int map_tile_area(std::size_t element_bytes) {
  return block_threads * packs_in_flight * pack_length(element_bytes);
}

/// Rows are padded by one bank of shared memory, so that a column meets every bank.
EINLOOM_INLINE constexpr int map_tile_pitch(int width, std::size_t element_bytes) {
  return width + (element_bytes < 4 ? static_cast<int>(4 / element_bytes) : 1);
}

/// The folded modes, cut into ranges that separate blocks take (split-K). Each range has a D of its
/// own.
struct Depth {
  Group group;
  std::int64_t range_length = 0;
  std::int64_t range_bytes = 0;  ///< from one range's D to the next
  Divisor ranges;
  /// After this many steps the running sums are banked and begin again, which keeps the error of a
  /// long sum from growing with its length.
  int steps_per_chunk = 0;
};

struct FoldParameters : Common {
  Group kept;
  Depth depth;
  /// 2^log_lanes threads share each output.
  int log_lanes = 0;
  bool lanes_are_adjacent = false;
  /// If so, a pack holds neighbouring terms of one output; if not, one term of several outputs.
  bool packs_are_folded = false;
};

/// What cudaLaunchKernel takes.
using Kernel = const void*;

/// What a kernel holds its values as. The `bits` types are moved and never looked at.
enum class Value : std::uint8_t {
  f32,
  f64,
  c64,
  c128,
  integer,
  bits8,
  bits16,
  bits32,
  bits64,
  bits128
};

Kernel flat_map_kernel(Value value, bool packs);
Kernel tiled_map_kernel(Value value);
Kernel fold_kernel(Value value, bool packs);

}  // namespace einloom::detail::cuda
