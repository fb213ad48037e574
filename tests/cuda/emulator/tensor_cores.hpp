#pragma once

// The warp-wide matrix instructions. The layouts of their fragments are those of the PTX manual,
// and agree with CuTe's `MMA_Traits` and `Copy_Traits` in CUTLASS 4.2.

#include <cstdint>
#include <source_location>

namespace einloom::emulator {

struct Cell {
  int row;
  int column;
};

// Where a lane's nth number is, in a product of 16 x K by K x 8 with `packing` numbers a register.

constexpr Cell cell_of_a(int lane, int n, int packing) {
  const int reg = n / packing;
  return {lane / 4 + reg % 2 * 8, (lane % 4 + reg / 2 * 4) * packing + n % packing};
}
constexpr Cell cell_of_b(int lane, int n, int packing) {
  return {(lane % 4 + n / packing * 4) * packing + n % packing, lane / 4};
}
constexpr Cell cell_of_sum(int lane, int n) { return {lane / 4 + n / 2 * 8, lane % 4 * 2 + n % 2}; }

/// Which of an 8 x 8 matrix of halves `ldmatrix` puts in each half of a lane's register.
constexpr Cell cell_loaded(int lane, int half, bool transposes) {
  const Cell plain{lane / 4, lane % 4 * 2 + half};
  return transposes ? Cell{plain.column, plain.row} : plain;
}

void load_matrices(std::uint32_t (&registers)[4], const void* row, bool transposes,
                   const std::source_location& where);

/// `a` has four registers' numbers and `b` two. Sums of f32 are rounded toward zero, as an H100's
/// are.
void multiply(float (&sum)[4], const float* a, const float* b, int packing);
void multiply(double (&sum)[4], const double (&a)[4], const double (&b)[2]);

}  // namespace einloom::emulator
