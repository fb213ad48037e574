#pragma once

// A thread's share of a tile, summed by fused multiply-adds. Its rows and its columns come in
// packs, so it reads a square of either input with one 16-byte load for each line or for each
// folded index, whichever way the stage is held.

#include "cuda/kernels/gett/stage.cuh"

namespace einloom::detail::cuda {

template <GettShape Shape>
class FmaSums : Tile<Shape> {
 public:
  EINLOOM_DEVICE explicit FmaSums(const GettParameters& parameters) : p_(parameters) {}

  template <class Stage>
  EINLOOM_DEVICE static LineAndDepth own_place() {
    return {Base::first_line(Stage::side) + Base::lane_along(Stage::side) * length, 0};
  }

  /// Adds the products of the stages' first `count` folded indices.
  template <class Left, class Right>
  EINLOOM_DEVICE void add_product(const Left& a, const Right& b, int count) {
#pragma unroll 1
    for (int k = 0; k < count; k += length) {
      Square left[squares_down];
#pragma unroll
      for (int i = 0; i < squares_down; ++i) read(a.from(k), i * 8 * length, left[i]);
#pragma unroll
      for (int j = 0; j < squares_across; ++j) {
        Square right;
        read(b.from(k), j * 4 * length, right);
#pragma unroll
        for (int i = 0; i < squares_down; ++i) multiply(sums_[i][j], left[i], right);
      }
    }
  }

  /// Gives each sum with its row and column, counted from the thread's first.
  template <class Visitor>
  EINLOOM_DEVICE void for_each(Visitor visitor) const {
#pragma unroll
    for (int i = 0; i < squares_down * length; ++i) {
#pragma unroll
      for (int j = 0; j < squares_across * length; ++j) {
        const Word sum = sums_[i / length][j / length][i % length][j % length];
        visitor(i / length * 8 * length + i % length, j / length * 4 * length + j % length,
                as_number(sum));
      }
    }
  }

 private:
  using Base = Tile<Shape>;
  using typename Base::Word;

  static constexpr int length = Base::depth_unit;
  static constexpr int squares_down = Shape.part_rows / (8 * length);
  static constexpr int squares_across = Shape.part_columns / (4 * length);
  using Square = Word[length][length];

  /// By line, and then by folded index.
  template <class Stage>
  EINLOOM_DEVICE void read(const Stage& stage, int line, Square& square) const {
#pragma unroll
    for (int i = 0; i < length; ++i) {
      const auto pack = read_memory(stage.template at<Pack<Word, length>>(
          Stage::by_depth ? line + i : line, Stage::by_depth ? 0 : i));
#pragma unroll
      for (int j = 0; j < length; ++j) {
        (Stage::by_depth ? square[i][j] : square[j][i]) =
            conjugated_if(p_.side[Stage::side].conjugates, pack.element[j]);
      }
    }
  }

  EINLOOM_DEVICE static void multiply(Square& sums, const Square& left, const Square& right) {
#pragma unroll
    for (int k = 0; k < length; ++k) {
#pragma unroll
      for (int i = 0; i < length * length; ++i) {
        accumulate(sums[i / length][i % length], left[i / length][k], right[i % length][k]);
      }
    }
  }

  EINLOOM_DEVICE static void accumulate(Word& sum, Word x, Word y) {
    if constexpr (is_complex_value<Word>) {
      sum.real = fma(-x.imag, y.imag, fma(x.real, y.real, sum.real));
      sum.imag = fma(x.imag, y.real, fma(x.real, y.imag, sum.imag));
    } else if constexpr (std::is_integral_v<Word>) {
      sum += x * y;
    } else {
      sum = fma(x, y, sum);
    }
  }

  EINLOOM_DEVICE auto as_number(Word sum) const {
    if constexpr (std::is_integral_v<Word>) {
      return wrap(sum, p_.compute);
    } else {
      return sum;
    }
  }

  const GettParameters& p_;
  Square sums_[squares_down][squares_across] = {};
};

}  // namespace einloom::detail::cuda
