#pragma once

// A thread's share of a GETT tile, in registers. `add_product` takes `gett_depth_unit` lines of A
// and of B from shared memory; `for_each` gives each sum with its row and column.

#include "cuda/kernels/elements.cuh"

namespace einloom::detail::cuda {

/// Outer products by fused multiply-adds. A thread's rows are packs spread over the tile, and a
/// warp is 8 threads by 4, so each read of shared memory is a few packs that many threads share.
template <class T, GettShape Shape>
class OuterProductSums {
 public:
  EINLOOM_DEVICE OuterProductSums() {
    constexpr int warps_down = row_threads / 8;
    const int lane = threadIdx.x % warp_size;
    const int warp = threadIdx.x / warp_size;
    row_ = (warp % warps_down * 8 + lane % 8) * length;
    column_ = (warp / warps_down * 4 + lane / 8) * length;
  }

  EINLOOM_DEVICE void add_product(const T* a, const T* b) {
#pragma unroll
    for (int k = 0; k < gett_depth_unit; ++k) {
      T left[Shape.part_rows];
      T right[Shape.part_columns];
      read<row_threads>(a + k * Shape.stage_pitch(Shape.rows) + row_, left);
      read<column_threads>(b + k * Shape.stage_pitch(Shape.columns) + column_, right);
#pragma unroll
      for (int j = 0; j < Shape.part_columns; ++j) {
#pragma unroll
        for (int i = 0; i < Shape.part_rows; ++i) accumulate(sums_[j][i], left[i], right[j]);
      }
    }
  }

  template <class Visitor>
  EINLOOM_DEVICE void for_each(Visitor visitor) {
#pragma unroll
    for (int j = 0; j < Shape.part_columns; ++j) {
#pragma unroll
      for (int i = 0; i < Shape.part_rows; ++i) {
        visitor(row_ + spread<row_threads>(i), column_ + spread<column_threads>(j), sums_[j][i]);
      }
    }
  }

 private:
  static constexpr int length = pack_of<T>;
  static constexpr int row_threads = Shape.rows / Shape.part_rows;
  static constexpr int column_threads = Shape.columns / Shape.part_columns;
  static_assert(row_threads % 8 == 0 && column_threads % 4 == 0);

  template <int Threads>
  EINLOOM_DEVICE static int spread(int i) {
    return i / length * (Threads * length) + i % length;
  }

  template <int Threads, int Count>
  EINLOOM_DEVICE static void read(const T* line, T (&values)[Count]) {
#pragma unroll
    for (int i = 0; i < Count; i += length) {
      const auto pack = *reinterpret_cast<const Pack<T, length>*>(line + spread<Threads>(i));
#pragma unroll
      for (int j = 0; j < length; ++j) values[i + j] = pack.element[j];
    }
  }

  EINLOOM_DEVICE static void accumulate(T& sum, T x, T y) {
    if constexpr (is_complex_value<T>) {
      sum.real = fma(-x.imag, y.imag, fma(x.real, y.real, sum.real));
      sum.imag = fma(x.imag, y.real, fma(x.real, y.imag, sum.imag));
    } else {
      sum = fma(x, y, sum);
    }
  }

  T sums_[Shape.part_columns][Shape.part_rows] = {};
  int row_;
  int column_;
};

/// f64 on the matrix unit, whose arithmetic is IEEE's and twice as fast as the ordinary unit's.
template <GettShape Shape>
class MatrixUnitSums {
 public:
  EINLOOM_DEVICE MatrixUnitSums() {
    constexpr int warps_down = Shape.rows / Shape.part_rows;
    const int warp = threadIdx.x / warp_size;
    row_ = warp % warps_down * Shape.part_rows;
    column_ = warp / warps_down * Shape.part_columns;
  }

  EINLOOM_DEVICE void add_product(const double* a, const double* b) {
    a += in_quad() * Shape.stage_pitch(Shape.rows) + row_ + quad();
    b += in_quad() * Shape.stage_pitch(Shape.columns) + column_ + quad();
    double right[blocks_across];
#pragma unroll
    for (int j = 0; j < blocks_across; ++j) right[j] = b[8 * j];
#pragma unroll
    for (int i = 0; i < blocks_down; ++i) {
      const double left[2] = {a[16 * i], a[16 * i + 8]};
#pragma unroll
      for (int j = 0; j < blocks_across; ++j) multiply_matrices(sums_[i][j], left, right[j]);
    }
  }

  template <class Visitor>
  EINLOOM_DEVICE void for_each(Visitor visitor) {
#pragma unroll
    for (int i = 0; i < 2 * blocks_down; ++i) {
#pragma unroll
      for (int j = 0; j < 2 * blocks_across; ++j) {
        visitor(row_ + 8 * i + quad(), column_ + j / 2 * 8 + 2 * in_quad() + j % 2,
                sums_[i / 2][j / 2][i % 2][j % 2]);
      }
    }
  }

 private:
  static constexpr int blocks_down = Shape.part_rows / 16;
  static constexpr int blocks_across = Shape.part_columns / 8;
  static_assert(gett_depth_unit == 4);

  EINLOOM_DEVICE static int quad() { return threadIdx.x % warp_size / 4; }
  EINLOOM_DEVICE static int in_quad() { return threadIdx.x % 4; }

  double sums_[blocks_down][blocks_across][2][2] = {};
  int row_;
  int column_;
};

}  // namespace einloom::detail::cuda
