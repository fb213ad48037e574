#include "cuda/plan/gett/scheme.hpp"

#include <algorithm>

#include "core/dtypes.hpp"
#include "cuda/plan/kernel_launch.hpp"

namespace einloom::detail::cuda::gett {
namespace {

/// CUDA keeps this much shared memory for itself in each block.
constexpr std::size_t reserved_shared_bytes = 1024;
/// No side of a 2-D tile is shorter.
constexpr int least_side = 4;
/// Up to one in this many persistent blocks is given up, if each of the others then keeps to one
/// tile of columns.
constexpr int places_per_spare = 16;

int bank_bytes(const Scheme& scheme) {
  return static_cast<int>(value_bytes(scheme.problem.compute)) * scheme.shape.rows *
         scheme.shape.columns;
}

/// The route by which an input can be copied, and else single elements through registers. An access
/// stays within a row of the tile.
void choose_route(const Problem& problem, const Parts& parts, const GettShape& shape, Role side,
                  Cut& cut) {
  const DType dtype = problem.dtype[side];
  const auto is_packed = [&](int length) {
    return length == 1 || has_packs(problem, fetched_along(parts, cut), side, length);
  };
  const int chunk = static_cast<int>(16 / size_of(shape.staged));
  const int row = cut.is_held_by_depth ? shape.depth : cut.is_held_down ? cut.height : cut.width;
  cut.length = std::min(chunk, row);
  while (!is_packed(cut.length)) cut.length /= 2;

  const bool is_as_staged = size_of(dtype) == size_of(shape.staged) &&
                            (shape.unit == Unit::halves || dtype == problem.compute);
  const bool widens = size_of(dtype) < size_of(shape.staged) && cut.length == chunk;
  if (is_plain(problem, side) && (is_as_staged || widens) &&
      cut.length * size_of(dtype) >= least_copy_bytes) {
    cut.route = is_as_staged ? Route::copied : Route::widened;
  } else {
    cut.route = Route::moved;
    cut.length = 1;
  }
}

}  // namespace

Parts::Parts(const Problem& problem) : Dimensions(problem) {
  // A step's depths should be neighbours in each input whose innermost mode is folded.
  const auto is_led_by_depth = [&](Role role) {
    const Mode mode = innermost(problem.modes, role);
    return mode.extent > 1 && !mode.in(D);
  };
  const Role first = is_led_by_depth(B) && !is_led_by_depth(A) ? B : A;
  depth = in_order_of(first, std::move(depth));
  const auto second = std::ranges::find(depth, innermost(problem.modes, B));
  if (first == A && second != depth.end() && second != depth.begin()) {
    std::rotate(depth.begin() + 1, second, second + 1);
    depth = share_first_two(depth, sector_bytes / size_of(problem.dtype[A]));
  }
}

bool fits_tf32(const Problem& problem, Role side) {
  return is_small_float(problem.dtype[side]) || size_of(problem.dtype[side]) == 1;
}

const Modes& fetched_along(const Parts& parts, const Cut& cut) {
  if (cut.is_held_by_depth) return parts.depth;
  return cut.is_held_down ? cut.modes.down : cut.modes.across;
}

std::vector<Cut> cuts_of(const Problem& problem, const Parts& parts, const GettShape& shape,
                         Role side) {
  const Modes& modes = parts.own[side];
  const int lines = shape.lines(side);
  const Modes step = first_indices(parts.depth, shape.depth);
  const auto begins_denser = [side](const Modes& first, const Modes& second) {
    return !first.empty() && is_denser(first[0], second.empty() ? Mode{} : second[0], side);
  };

  std::vector<Cut> cuts;
  const auto add = [&](const TileModes& shared, int width) {
    Cut& cut = cuts.emplace_back(Cut{shared, width, lines / width});
    const Modes across = first_indices(shared.across, cut.width);
    const Modes down = first_indices(shared.down, cut.height);
    cut.is_held_down = begins_denser(down, across);
    cut.written = joined(across, down);
    cut.held = cut.is_held_down ? joined(down, across) : cut.written;
    cut.is_held_by_depth = begins_denser(step, cut.held);
    choose_route(problem, parts, shape, side, cut);
  };
  add({.across = modes}, lines);
  const Modes in_input = in_order_of(side, modes);
  if (in_input == modes) return cuts;
  add({.across = in_input}, lines);
  cuts.back().follows_input = true;
  const TileModes shared = tile_modes(modes, side);
  for (int width = least_side; width <= lines / least_side; width *= 2) add(shared, width);
  return cuts;
}

std::int64_t Scheme::tiles() const {
  return saturating_mul(saturating_mul(cuts[A]->tiles() * cuts[B]->tiles(), size_of(parts.batch)),
                        ranges);
}

Role Scheme::written_along() const {
  const auto stride = [this](Role side) {
    return cuts[side]->written.empty() ? INT64_MAX : cuts[side]->written[0].stride[D];
  };
  return stride(B) < stride(A) ? B : A;
}

int Scheme::written_length() const {
  const int pack = pack_length(value_bytes(problem.compute));
  return has_packs(problem, cuts[written_along()]->modes.across, D, pack) ? pack : 1;
}

int Scheme::stages_offset() const {
  return is_persistent || steps() > steps_per_chunk ? bank_bytes(*this) : 0;
}

std::size_t Scheme::shared_bytes() const {
  return shape.table_bytes() +
         std::max(bank_bytes(*this), stages_offset() + shape.stages * shape.stage_bytes());
}

int Scheme::resident_blocks(const Chip& chip) const {
  if (shared_bytes() > chip.shared_bytes_per_block) return 0;
  const std::size_t fitting =
      chip.shared_bytes_per_multiprocessor / (shared_bytes() + reserved_shared_bytes);
  return std::clamp(static_cast<int>(fitting), 1, shape.blocks_per_multiprocessor);
}

std::int64_t Scheme::blocks(const Chip& chip) const {
  if (!is_persistent) return tiles();
  const std::int64_t places = chip.multiprocessors * resident_blocks(chip);
  // Tiles are numbered by column first, so with a multiple of the columns a block keeps to one.
  const std::int64_t spare = places % cuts[B]->tiles();
  const bool keeps_columns = parts.batch.empty() && spare * places_per_spare <= places;
  return std::min(tiles(), keeps_columns ? places - spare : places);
}

bool Scheme::has_fixed_columns(const Chip& chip) const {
  return parts.batch.empty() && blocks(chip) % cuts[B]->tiles() == 0;
}

}  // namespace einloom::detail::cuda::gett
