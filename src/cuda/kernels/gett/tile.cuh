#pragma once

// What the parts of the GETT kernel share: its types, its shared memory, and where a tile lies.

#include "cuda/kernels/elements.cuh"
#include "cuda/kernels/gett/parameters.hpp"

namespace einloom::detail::cuda {

/// The offset of a line or a folded index past the edge. A sum of two offsets keeps the mark.
inline constexpr std::int64_t nowhere = INT64_MIN / 2;
EINLOOM_DEVICE bool is_somewhere(std::int64_t offset) { return offset >= nowhere / 2; }

/// One shape's types and shared memory, which holds the tables, the bank of sums and the stages.
template <GettShape Shape>
struct Tile {
  static constexpr DType staged = Shape.staged;
  /// An element of a stage.
  using Word = std::conditional_t<
      staged == DType::f16, std::uint16_t,
      std::conditional_t<
          staged == DType::c64, Complex<float>,
          std::conditional_t<staged == DType::c128, Complex<double>, element_t<staged>>>>;
  /// The compute type.
  using Number = std::conditional_t<staged == DType::f16, float,
                                    std::conditional_t<std::is_integral_v<Word>, Integer, Word>>;

  static constexpr int threads = Shape.threads();
  static constexpr int lines = Shape.rows + Shape.columns;
  static constexpr int depth_unit = Shape.depth_unit();
  static constexpr int log_spacing = Shape.log_lane_spacing(A);
  static constexpr int stage_bytes = Shape.stage_bytes();

  /// Offsets in bytes. Lines are the rows and then the columns. Along the direction of an operand's
  /// accesses, there is an entry only for the first element of each. There are two of every table,
  /// so that one is filled while slower warps still read the other.
  struct Tables {
    std::int64_t of_line[2][lines];
    std::int64_t of_depth[2][2][Shape.steps_per_table() * Shape.depth];
    std::int64_t in_c[2][lines];
    std::int64_t in_d[2][lines];
  };
  static_assert(sizeof(Tables) == Shape.table_bytes() && sizeof(Tables) % 128 == 0);

  EINLOOM_DEVICE static Tables& tables() { return *reinterpret_cast<Tables*>(shared_memory()); }
  /// Offsets of stages and sums count from here.
  EINLOOM_DEVICE static std::byte* data() { return shared_memory() + sizeof(Tables); }
  EINLOOM_DEVICE static int stage_offset(const GettParameters& p, int stage, int side) {
    return p.stages_offset + stage * stage_bytes +
           side * Shape.rows * Shape.depth * int{sizeof(Word)};
  }

  /// Whether both of the tables that do not change have been filled, by the time of this tile.
  EINLOOM_DEVICE static bool is_past_second(const GettParameters& p, std::uint32_t tile) {
    return tile / 2 >= p.blocks;
  }

  /// The first row or column of this thread's warp.
  EINLOOM_DEVICE static int first_line(int side) {
    constexpr int warps_down = Shape.rows / Shape.part_rows;
    const int warp = threadIdx.x / warp_size;
    return side == A ? warp % warps_down * Shape.part_rows : warp / warps_down * Shape.part_columns;
  }
  /// Of the 8 by 4 lanes of a warp, this thread's row or column.
  EINLOOM_DEVICE static int lane_along(int side) {
    return side == A ? threadIdx.x % warp_size / 4 : threadIdx.x % 4;
  }

  /// Deals out the entries of a table, from one quarter of the block on. Finding an entry is a long
  /// chain of instructions, so short tables begin in different quarters and are filled side by
  /// side.
  template <class Visitor>
  EINLOOM_DEVICE static void share_entries(int quarter, int count, Visitor visitor) {
#pragma unroll 1
    for (int i = (threadIdx.x - quarter * (threads / 4)) % threads; i < count; i += threads) {
      visitor(i);
    }
  }
};

/// A tile's number, taken apart.
class TilePlace {
 public:
  EINLOOM_DEVICE TilePlace(const GettParameters& p, std::uint32_t number) : p_(p) {
    batch_ = p.inner_batches.split(number);
    column_tile_ = p.side[B].tiles.split(number);
    row_tile_ = p.side[A].tiles.split(number);
    range_ = p.depth.ranges.split(number);
    batch_ += number;
  }

  EINLOOM_DEVICE std::int64_t range() const { return range_; }

  EINLOOM_DEVICE void locate_batch(std::int64_t (&offset)[4]) const {
    locate(p_.digits, p_.batch, batch_, offset);
  }

  /// Adds where one of a side's 2^log_lines lines lies to `offset`, if there is such a line.
  EINLOOM_DEVICE bool locate_line(int side, int log_lines, int line, bool counts_down,
                                  std::int64_t (&offset)[4]) const {
    const TiledMatrix& matrix = p_.side[side].matrix;
    const int log_height = log_lines - matrix.log_width;
    const int log_inner = counts_down ? log_height : matrix.log_width;
    const int inner = line & ((1 << log_inner) - 1);
    const int outer = line >> log_inner;
    auto [x, y] = matrix.corner(side == A ? row_tile_ : column_tile_, log_height);
    x += counts_down ? outer : inner;
    y += counts_down ? inner : outer;
    if (x >= matrix.across.size || y >= matrix.down.size) return false;
    locate(p_.digits, matrix.across, x, offset);
    locate(p_.digits, matrix.down, y, offset);
    return true;
  }

 private:
  const GettParameters& p_;
  std::uint32_t batch_;
  std::uint32_t column_tile_;
  std::uint32_t row_tile_;
  std::uint32_t range_;
};

}  // namespace einloom::detail::cuda
