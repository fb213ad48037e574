#pragma once

// A scheme is one way to give a contraction to one shape of the GETT kernel.

#include <array>
#include <cstdint>
#include <vector>

#include "core/checked.hpp"
#include "cuda/kernels/gett/parameters.hpp"
#include "cuda/plan/cost.hpp"
#include "cuda/plan/modes.hpp"

namespace einloom::detail::cuda::gett {

/// With `depth` in the order in which the kernel steps through it.
struct Parts : Dimensions {
  explicit Parts(const Problem& problem);
};

/// How one side's modes are cut into tiles, and how its input is fetched. See `GettSide`.
struct Cut {
  TileModes modes;
  int width = 1;
  int height = 1;
  /// What one tile covers, in the order in which it is written, and held in a stage.
  Modes written;
  Modes held;
  bool is_held_down = false;
  bool is_held_by_depth = false;
  /// Whether it is one plain group in the input's order, which is not D's.
  bool follows_input = false;
  Route route = Route::copied;
  int length = 1;  ///< of an access

  std::int64_t tiles() const {
    return ceil_div(size_of(modes.across), width) * ceil_div(size_of(modes.down), height);
  }
};

/// Every aspect of a 2-D tile, and first one plain group in D's order.
std::vector<Cut> cuts_of(const Problem& problem, const Parts& parts, const GettShape& shape,
                         Role side);

/// Whether an input has no bits that TF32 lacks.
bool fits_tf32(const Problem& problem, Role side);
inline int tf32_products(const Problem& problem) {
  return fits_tf32(problem, A) || fits_tf32(problem, B) ? 2 : 3;
}

/// The modes along which an input's accesses lie.
const Modes& fetched_along(const Parts& parts, const Cut& cut);

/// It only refers to its Problem, Parts and Cuts, so one of those is cheap to exchange for another.
struct Scheme {
  const Problem& problem;
  const Parts& parts;
  GettShape shape;
  std::array<const Cut*, 2> cuts;
  // Of the folded modes.
  std::int64_t ranges;
  std::int64_t range_length;
  int steps_per_chunk;
  /// Whether each block takes many tiles.
  bool is_persistent = false;

  std::int64_t tiles() const;
  std::int64_t steps() const { return ceil_div<std::int64_t>(range_length, shape.depth); }
  /// The side along which consecutive threads write.
  Role written_along() const;
  /// The elements that one access writes.
  int written_length() const;

  int stages_offset() const;
  std::size_t shared_bytes() const;
  /// On one multiprocessor at a time, or 0 if one does not fit.
  int resident_blocks(const Chip& chip) const;
  std::int64_t blocks(const Chip& chip) const;
  /// See `GettParameters`.
  bool has_fixed_columns(const Chip& chip) const;
  bool has_fixed_depths() const { return ranges == 1 && steps() <= shape.steps_per_table(); }
};

// In load.cpp.
/// No scheme on this unit is priced lower.
double least_seconds(const Problem& problem, Unit unit, DType staged, const Chip& chip);
Load load_of(const Scheme& scheme, const Chip& chip);

/// In encode.cpp. `depth` gives the ranges of split-K.
GettParameters encode(const Scheme& scheme, const Chip& chip, const Depth& depth);

}  // namespace einloom::detail::cuda::gett
