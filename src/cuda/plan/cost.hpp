#pragma once

// The cost model. A GPU's rates are its own peaks. The other constants, here and in the engines,
// come from counting instructions and from the timings that bench/native/gpu_regret.cpp gives on an
// H100.

#include <algorithm>
#include <cmath>

#include "cuda/runtime/chip.hpp"

namespace einloom::detail::cuda {

/// From one kernel's end to the next one's first load.
inline constexpr double launch_seconds = 3e-6;
/// A load that misses every cache.
inline constexpr double latency_seconds = 0.6e-6;
/// The share of the memory's peak that a plain copy reaches.
inline constexpr double copy_efficiency = 0.9;
/// How much faster the second-level cache is than memory.
inline constexpr double cache_speedup = 2;
/// What neighbouring accesses use of a sector comes from memory about once, however often it
/// crosses the caches.
inline constexpr double most_memory_waste = 2;
/// Thread instructions that a multiprocessor issues in a cycle, allowing for stalls.
inline constexpr double issue_lanes = 100;
/// Sectors that a multiprocessor's first-level cache serves in a cycle, when they are scattered.
inline constexpr double sectors_per_cycle = 2;
/// The share of the lesser costs that fails to hide behind the greatest.
inline constexpr double unhidden_share = 0.15;

/// What one kernel asks of a GPU.
struct Load {
  double blocks = 1;
  int resident_blocks = 1;  ///< on one multiprocessor at a time
  double cycles_per_block = 0;
  /// Loads that one block waits for, one after another.
  double latencies_per_block = 1;
  double memory_bytes = 0;
  double cache_bytes = 0;

  // Traffic in contiguous runs, each of which costs some bytes more than it holds.
  void read_memory(double bytes, double run) { memory_bytes += bytes * (1 + 14 / run); }
  void write_memory(double bytes, double run) { memory_bytes += bytes * (1 + 19 / run); }
  void read_cache(double bytes, double run) { cache_bytes += bytes * (1 + 25 / run); }
  void write_cache(double bytes, double run) { cache_bytes += bytes * (1 + 40 / run); }
};

inline double overlapped(double first, double second, double third) {
  const double greatest = std::max({first, second, third});
  return greatest + unhidden_share * (first + second + third - greatest);
}

inline double seconds_for(const Load& load, const Chip& chip) {
  const double blocks_each = std::ceil(load.blocks / chip.multiprocessors);
  const double bandwidth = chip.bytes_per_second * copy_efficiency;
  const double moving = std::max(load.memory_bytes, load.cache_bytes / cache_speedup) / bandwidth;
  const double issuing = blocks_each * load.cycles_per_block / chip.cycles_per_second;
  const double waiting =
      std::ceil(blocks_each / load.resident_blocks) * load.latencies_per_block * latency_seconds;
  return launch_seconds + overlapped(moving, issuing, waiting);
}

/// Instructions to find one index of a group in one operand.
inline double locating_instructions(std::size_t digits) {
  return 6 + 7 * static_cast<double>(std::max<std::size_t>(digits, 1) - 1);
}

}  // namespace einloom::detail::cuda
