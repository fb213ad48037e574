#include "cpu/engines/staging.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace einloom::detail::cpu {
namespace {

/// Runs this long are read in place: they are mostly whole lines, in any order.
constexpr std::int64_t longest_unit_bytes = 128;
/// X goes on past a mode of Y, so leaving D's order, only while it is shorter than this.
constexpr std::int64_t ample_x_bytes = line_bytes;
/// Below this many elements, setting a transposition up costs more than it saves.
constexpr std::int64_t least_elements = 128;

constexpr double cycles_per_call = 30;
/// Fetching a line again from L2 or beyond, because a row used only part of it.
constexpr double cycles_per_refetch = 4;

/// What it costs to read rows straight from the input.
double direct_cycles(const Tiling& tiling, const ModeOrder& order, const PerMode& strides,
                     std::int64_t size, bool shuffles) {
  // The row touches `clusters` stretches of memory, of `span` bytes each, and wants `used` of them.
  double clusters = 1;
  double span = size;
  double used = size;
  for (const int mode : order) {
    if (mode > tiling.row_mode) continue;
    const std::int64_t count = mode == tiling.row_mode ? tiling.row_step : tiling.tile[mode];
    used *= count;
    if (std::abs(strides[mode]) < span + line_bytes) {
      span += (count - 1) * std::abs(strides[mode]);
    } else {
      clusters *= count;
    }
  }
  const bool fits_l1 = tiling.tile_elements * size <= 4096;
  const double wasted_lines =
      fits_l1 ? 0 : (clusters * (span + line_bytes - size) - used) / line_bytes;
  return RowAccess::cycles_per_element(tiling.row_axes(strides), size, shuffles) +
         cycles_per_refetch * wasted_lines / (tiling.row_inner * tiling.row_step);
}

}  // namespace

void Staging::arrange(const Tiling& tiling, std::int64_t size, const KernelTable& kernels) {
  x_ = {};
  for (int mode = unit_modes_; mode < tiling.modes; ++mode) {
    if (contains(y_.modes, mode)) {
      if (x_.count * unit_bytes_ >= ample_x_bytes) break;
    } else if (tiling.tile[mode] > 1) {
      x_.add(mode, tiling.tile);
      if (tiling.is_split(mode)) break;
    }
  }

  bytes_ = size;
  const auto place = [&](int mode) {
    strides_[mode] = bytes_;
    bytes_ *= tiling.tile[mode];
  };
  for (int mode = 0; mode < unit_modes_; ++mode) place(mode);
  for (const int mode : x_.modes) place(mode);
  bytes_ = std::max<std::int64_t>(bytes_, kernels.vector_bytes);
  bool padded = false;
  for (int mode = unit_modes_; mode < tiling.modes; ++mode) {
    if (contains(x_.modes, mode)) continue;
    // Rows a power of two apart would compete for a few sets of the cache.
    if (!padded && mode > tiling.row_mode && bytes_ % (4 * line_bytes) == 0) {
      bytes_ += line_bytes;
      padded = true;
    }
    place(mode);
  }
  bytes_ = round_up(bytes_ + window_bytes, line_bytes);

  double cycles = (2 + unit_bytes_ / 16.0) * x_.count * y_.count;
  if (unit_bytes_ <= window_bytes && std::has_single_bit<std::uint64_t>(unit_bytes_)) {
    const std::int64_t block_x = kernels.vector_bytes / unit_bytes_;
    const std::int64_t block_y = window_bytes / unit_bytes_;
    const double per_row = (unit_bytes_ <= 2 ? 1.5 : 1.0);
    cycles = per_row * round_up(x_.count, block_x) * ceil_div(y_.count, block_y);
  }
  const std::int64_t elements = x_.count * y_.count * unit_bytes_ / size;
  cycles_per_element_ = (cycles + cycles_per_call) / elements +
                        RowAccess::cycles_per_element(tiling.row_axes(strides_), size,
                                                      kernels.map->shuffle != nullptr);
}

std::optional<Staging> Staging::plan(const Problem& problem, Role role, const Tiling& tiling,
                                     std::int64_t most_bytes, const KernelTable& kernels) {
  if (tiling.tile_elements < least_elements) return std::nullopt;
  const auto size = static_cast<std::int64_t>(size_of(problem.dtype[role]));
  const PerMode source = byte_strides(problem, role);

  Staging trial;
  trial.unit_bytes_ = size;
  for (int& mode = trial.unit_modes_; mode < tiling.modes && source[mode] == trial.unit_bytes_;
       ++mode) {
    trial.unit_bytes_ *= tiling.extent[mode];
    if (tiling.is_split(mode) || trial.unit_bytes_ > longest_unit_bytes) return std::nullopt;
  }

  const ModeOrder order = memory_order(problem, role);
  double least = direct_cycles(tiling, order, source, size, kernels.map->shuffle != nullptr);
  std::optional<Staging> best;
  for (const int mode : order) {
    if (mode < trial.unit_modes_) continue;
    if (source[mode] != trial.unit_bytes_ * trial.y_.count || tiling.tile[mode] == 1) break;
    trial.y_.add(mode, tiling.tile);
    trial.arrange(tiling, size, kernels);
    // Memory prefers long runs, which the count of cycles does not see.
    const double cycles = trial.cycles_per_element_ +
                          cycles_per_refetch * size / (trial.unit_bytes_ * trial.y_.count);
    if (cycles < least && trial.bytes_ <= most_bytes && !trial.x_.modes.empty()) {
      least = cycles;
      best = trial;
    }
    if (tiling.is_split(mode)) break;
  }
  if (!best) return best;

  best->x_.tabulate(tiling.tile, source);
  best->furthest_row_ = std::ranges::max(best->x_.offsets);
  best->y_.tabulate(tiling.tile, best->strides_);
  const auto add_if_left = [&](int mode) {
    if (mode < best->unit_modes_ || tiling.tile[mode] == 1) return;
    if (contains(best->x_.modes, mode) || contains(best->y_.modes, mode)) return;
    best->rest_.push_back({mode, 1, {source[mode], 0, 0, best->strides_[mode]}});
  };
  for (int mode = 0; mode < tiling.modes; ++mode) {
    if (source[mode] == 0) add_if_left(mode);
  }
  std::ranges::for_each(order, add_if_left);
  return best;
}

void Staging::run(const MapKernels& kernels, const std::byte* tile, const std::byte* end,
                  const std::byte* next_tile, const PerMode& extents, std::byte* buffer) const {
  Transposition step{.size = unit_bytes_,
                     .in_rows = x_.offsets.data(),
                     .x_count = x_.count_within(extents),
                     .out_rows = y_.offsets.data(),
                     .y_count = y_.count_within(extents)};
  Cursor cursor(rest_, extents);
  for (bool more = true; more;) {
    step.in = tile + cursor.offsets()[A];
    step.may_read_on = furthest_row_ + window_bytes <= end - step.in;
    step.out = buffer + cursor.offsets()[D];
    more = cursor.next();
    step.next_in = more && next_tile != nullptr ? tile + cursor.offsets()[A] : next_tile;
    kernels.transpose(step);
  }
}

}  // namespace einloom::detail::cpu
