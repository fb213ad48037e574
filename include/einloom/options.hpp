#pragma once

// The choices that go into a plan.

#include <string>

#include <einloom/export.hpp>

namespace einloom {

/// How a contraction is run. The numbers are cuTENSOR's.
enum class Algorithm : int {
  automatic = -1,  ///< whichever the cost model favours
  ttgt = -2,       ///< transpose the inputs, multiply matrices, transpose the result
  tgett = -3,      ///< transpose one input
  gett = -4,       ///< no transposes
  patient = -6,    ///< a wider search by the cost model
};

/// How much temporary memory a plan may trade for speed.
enum class Workspace : int {
  min = 1,          ///< only temporaries for sums that are taken first
  recommended = 2,  ///< also packing buffers, partial sums and moderate transposed copies
  max = 3,          ///< any amount
};

/// Whether candidates are timed, rather than only modelled.
enum class Autotune : int {
  none = 0,       ///< never, so a result has the same bits on every run
  automatic = 1,  ///< over the first executions
  benchmark = 2,  ///< while planning
};

/// What contractions may give up for speed. `high` and `low` apply only to f32 and c64.
///
/// **`high` is less precise than `standard`.** Only `standard` and `strict` keep all of f32's
/// accuracy.
enum class Precision : int {
  standard,  ///< as accurate as f32 fused multiply-adds, by the fastest means
  strict,    ///< only IEEE operations of the element type
  high,      ///< about 16 significant bits, of f32's 24
  low,       ///< inputs may be rounded to bf16 or TF32
  normwise,  ///< the error is bounded by the inputs' norms, not element by element; also f64, c128
};

/// Each gives the enumerator's name.
EINLOOM_API std::string to_string(Algorithm algorithm);
EINLOOM_API std::string to_string(Workspace workspace);
EINLOOM_API std::string to_string(Autotune autotune);
EINLOOM_API std::string to_string(Precision precision);

}  // namespace einloom
