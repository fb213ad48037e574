#pragma once

// The seam between the planner and the GETT kernel: the shapes that it is built in, and what it is
// given. Plain C++.

#include <cstddef>
#include <cstdint>

#include "cuda/kernels/kernels.hpp"

namespace einloom::detail::cuda {

/// What multiplies. All but the first are on the tensor cores. They have no registers to spare for
/// a unary operator, other than `conj`.
enum class Unit : std::uint8_t {
  fma,
  halves,      ///< f16 or bf16, summed in f32
  tf32,        ///< f32, cut to 11 bits
  split_tf32,  ///< f32 as two TF32 pieces, in two or three products
  doubles,     ///< IEEE's f64, to which f32 is widened
};

/// One build of the kernel.
struct GettShape {
  Unit unit;
  /// What the inputs are held as in shared memory. f16 stands for bf16 too, and an unsigned type
  /// for every integer that it can hold.
  DType staged;
  int rows;
  int columns;
  int depth;
  /// The part of the tile that one warp sums.
  int part_rows;
  int part_columns;
  /// Steps on their way from memory to the multiply: latency hidden against shared memory.
  int stages;
  /// Sets the budget of registers.
  int blocks_per_multiprocessor;

  EINLOOM_INLINE constexpr int threads() const {
    return rows / part_rows * (columns / part_columns) * warp_size;
  }
  EINLOOM_INLINE constexpr int lines(int side) const { return side == A ? rows : columns; }
  /// The offsets of the folded indices are tabulated for this many steps at once.
  EINLOOM_INLINE constexpr int steps_per_table() const { return depth > 32 ? 2 : 4; }
  EINLOOM_INLINE constexpr int table_bytes() const {
    return 8 * (6 * (rows + columns) + 4 * steps_per_table() * depth);
  }

  constexpr int stage_bytes() const {
    return (rows + columns) * depth * static_cast<int>(size_of(staged));
  }
  /// The folded indices that are multiplied at once, with zeros past the end.
  constexpr int depth_unit() const {
    return unit == Unit::fma ? pack_length(size_of(staged)) : unit == Unit::halves ? 16 : 8;
  }
  /// A warp is 8 lanes by 4. These are the distances between neighbours' rows or columns, as logs.
  constexpr int log_lane_spacing(int side) const {
    return unit == Unit::fma ? log2_of(depth_unit()) : side == A ? 0 : 1;
  }
};

// clang-format off
inline constexpr GettShape gett_shapes[] = {
    // unit            staged       tile          part    stages, blocks
    {Unit::halves,     DType::f16,  128, 128, 64, 64, 32, 3, 2},
    {Unit::halves,     DType::f16,  128, 128, 32, 64, 32, 2, 2},
    {Unit::halves,     DType::f16,  256,  32, 32, 32, 32, 3, 2},
    {Unit::halves,     DType::f16,  128,  32, 64, 16, 32, 3, 2},
    {Unit::tf32,       DType::f32,  128, 128, 32, 64, 32, 3, 2},
    {Unit::tf32,       DType::f32,  256,  32, 16, 32, 32, 3, 2},
    {Unit::split_tf32, DType::f32,  128,  64, 16, 32, 32, 4, 2},
    {Unit::split_tf32, DType::f32,  256,  32, 16, 32, 32, 3, 2},
    {Unit::doubles,    DType::f32,  128, 128, 32, 64, 32, 3, 1},
    {Unit::doubles,    DType::f32,  128,  64, 16, 32, 32, 4, 2},
    {Unit::doubles,    DType::f32,  256,  32, 16, 32, 32, 3, 2},
    {Unit::doubles,    DType::f32,  128,  32, 32, 16, 32, 3, 2},
    {Unit::doubles,    DType::f64,  128,  64, 16, 32, 32, 3, 2},
    {Unit::doubles,    DType::f64,  128,  32, 16, 16, 32, 3, 2},
    {Unit::doubles,    DType::c64,   64,  32, 16, 32, 16, 3, 3},
    {Unit::doubles,    DType::c64,  128,  16, 16, 32, 16, 3, 3},
    {Unit::doubles,    DType::c128,  64,  32,  8, 32, 16, 3, 3},
    {Unit::doubles,    DType::c128,  64,  16,  8, 16, 16, 4, 4},
    {Unit::fma,        DType::f32,  128,  64, 16, 64, 32, 3, 3},
    {Unit::fma,        DType::f32,  256,  32, 16, 64, 32, 3, 2},
    {Unit::fma,        DType::f64,   64,  32, 16, 32, 16, 3, 3},
    {Unit::fma,        DType::c128,  64,  32,  8, 32, 16, 3, 2},
    {Unit::fma,        DType::c64,   64,  32, 16, 32, 16, 3, 3},
    {Unit::fma,        DType::u32,   64,  64, 16, 32, 32, 3, 4},
    {Unit::fma,        DType::u64,   64,  32, 16, 32, 16, 3, 4},
};
// clang-format on

/// How an input gets to its stage.
enum class Route : std::uint8_t {
  copied,   ///< asynchronously, as it is
  widened,  ///< the same, into the start of each 16-byte chunk, and then converted in place
  moved,    ///< element by element through registers, while the block waits
};

/// No asynchronous copy is narrower.
inline constexpr int least_copy_bytes = 4;

/// A's modes, which are the rows of the product, or B's, which are its columns. Either is a line.
struct GettSide {
  TiledMatrix matrix;
  Divisor tiles;
  /// Whether lines are counted with `down` innermost, as the input prefers. D prefers `across`.
  bool is_held_down = false;
  /// Whether a stage has the folded indices innermost, and not the lines.
  bool is_held_by_depth = false;
  Route route = Route::copied;
  /// Whether the multiply is to conjugate it.
  bool conjugates = false;
  /// Whether its low piece for `Unit::split_tf32` is zero.
  bool fits_tf32 = false;
  /// Of the elements that one access fetches.
  int log_length = 0;
  /// See `GettParameters::of_written_bit`.
  int of_line_bit[8] = {};
};

struct GettParameters : Common {
  GettSide side[2];
  Group batch;
  /// The batch's size if neighbouring tiles should differ in batch, else 1.
  Divisor inner_batches;
  /// Its steps a chunk are a power of two.
  Depth depth;
  /// A block takes every `blocks`-th tile.
  std::uint32_t tiles = 0;
  std::uint32_t blocks = 0;
  /// Of one tile, and how many indices its last step has.
  int steps = 0;
  int last_depth = 0;
  /// The `Writer` finds a tile's offsets when it has this many steps left.
  int left_at_tabulating = 0;
  /// Whether all of a block's tiles have the same columns and batch, or the same single table of
  /// folded indices. Those are then not tabulated again.
  bool has_fixed_columns = false;
  bool has_fixed_depths = false;
  /// How far the stages lie beyond the start of the bank of sums. It may be 0 if a block has one
  /// tile of one chunk: the sums then take their place.
  int stages_offset = 0;
  /// Whether consecutive threads store consecutive columns.
  bool stores_along_columns = false;
  /// A sum's byte in the bank is an exclusive or of one mask for each bit of its index: of these
  /// for its index in the order of writing, or of `of_line_bit` for its row and column.
  int of_written_bit[14] = {};
};

/// By its place in `gett_shapes`.
Kernel gett_kernel(std::size_t shape);

}  // namespace einloom::detail::cuda
