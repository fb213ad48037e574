#include "cuda/emulator/tensor_cores.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "cuda/emulator/tally.hpp"
#include "cuda/emulator/threads.hpp"

namespace einloom::emulator {
namespace {

constexpr int warp_size = 32;

int own_lane() { return static_cast<int>(threadIdx.x % warp_size); }

/// Each lane puts its numbers in their cells, and when all have, takes its sums.
template <class Real>
std::array<double, 4> product(const Real (&sum)[4], const Real* a, const Real* b, int packing) {
  struct Matrices {
    Real a[16][16];
    Real b[8][16];  // transposed
  };
  auto& whole = warp_table<Matrices>();
  for (int n = 0; n < 4 * packing; ++n) {
    const Cell cell = cell_of_a(own_lane(), n, packing);
    whole.a[cell.row][cell.column] = a[n];
  }
  for (int n = 0; n < 2 * packing; ++n) {
    const Cell cell = cell_of_b(own_lane(), n, packing);
    whole.b[cell.column][cell.row] = b[n];
  }
  meet_warp();
  std::array<double, 4> totals{sum[0], sum[1], sum[2], sum[3]};
  for (int n = 0; n < 4; ++n) {
    const Cell cell = cell_of_sum(own_lane(), n);
    for (int k = 0; k < 8 * packing; ++k) {
      totals[n] += double{whole.a[cell.row][k]} * whole.b[cell.column][k];
    }
  }
  return totals;
}

}  // namespace

void load_matrices(std::uint32_t (&registers)[4], const void* row, bool transposes,
                   const std::source_location& where) {
  require_shared(row, 16);
  note_access(row, 16, /*reads=*/true, where);
  if (is_tallying()) return;
  auto& rows = warp_table<std::uint16_t[warp_size][8]>();
  std::copy_n(static_cast<const std::uint16_t*>(row), 8, rows[own_lane()]);
  meet_warp();
  for (int n = 0; n < 4; ++n) {
    registers[n] = 0;
    for (int half = 0; half < 2; ++half) {
      const Cell cell = cell_loaded(own_lane(), half, transposes);
      registers[n] |= std::uint32_t{rows[8 * n + cell.row][cell.column]} << 16 * half;
    }
  }
}

void multiply(float (&sum)[4], const float* a, const float* b, int packing) {
  if (is_tallying()) return;
  std::ranges::transform(product(sum, a, b, packing), sum, [](double total) {
    const auto nearest = static_cast<float>(total);
    const bool went_up = std::isfinite(nearest) && std::fabs(nearest) > std::fabs(total);
    return went_up ? std::nextafter(nearest, 0.0F) : nearest;
  });
}

void multiply(double (&sum)[4], const double (&a)[4], const double (&b)[2]) {
  if (!is_tallying()) std::ranges::copy(product(sum, a, b, 1), sum);
}

}  // namespace einloom::emulator
