#pragma once

#include <cstddef>

namespace einloom::detail::cuda {

/// What the planner knows of a GPU. Rates are the hardware's peaks.
struct Chip {
  int index = 0;
  int major = 0;  ///< of the compute capability
  int multiprocessors = 0;
  std::size_t shared_bytes_per_block = 0;  ///< the most that a kernel may ask for
  std::size_t shared_bytes_per_multiprocessor = 0;
  double cycles_per_second = 0;
  double bytes_per_second = 0;
  // Multiply-adds per cycle on one multiprocessor.
  double f32_lanes = 0;
  double f64_lanes = 0;
  double f64_matrix_lanes = 0;
  double f16_matrix_lanes = 0;
};

/// A chip with only its lanes filled in, from NVIDIA's data sheets. `f64_ratio` is that of the f32
/// rate to the f64 one. The rate of f16 is with f32 sums, which the cards for games halve.
constexpr Chip chip_with_lanes(int major, int minor, int f64_ratio) {
  const bool is_a100 = major == 8 && minor == 0;
  const double f32_lanes = is_a100 ? 64 : 128;
  const double f64_lanes = f32_lanes / f64_ratio;
  const bool has_faster_f64_matrices = (is_a100 || major == 9) && f64_ratio == 2;
  const double f16_matrix_lanes = is_a100 ? 1024 : major == 9 ? 2048 : major == 10 ? 4096 : 256;
  return {.major = major,
          .f32_lanes = f32_lanes,
          .f64_lanes = f64_lanes,
          .f64_matrix_lanes = has_faster_f64_matrices ? 2 * f64_lanes : f64_lanes,
          .f16_matrix_lanes = f16_matrix_lanes};
}

/// Throws as `require_device` does, and `DeviceError` for a GPU older than the kernels.
Chip describe_chip(int index);

}  // namespace einloom::detail::cuda
