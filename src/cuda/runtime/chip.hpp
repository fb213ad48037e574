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

/// Throws as `require_device` does, and `DeviceError` for a GPU older than the kernels.
Chip describe_chip(int index);

}  // namespace einloom::detail::cuda
