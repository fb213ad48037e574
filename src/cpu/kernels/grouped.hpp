#pragma once

// What the joined engine's kernels are given, and what each table exports of them.
//
// They work on plain matrices with a pitch, so a block that is one is used where it lies, and the
// others are moved into their places in a larger one. The product of a list of pairs is the
// batch-reduce GEMM of Georganas et al., "Harnessing Deep Learning via a Single Building Block"
// (IPDPS 2020).

#include <cstdint>

#include "cpu/kernels/contraction.hpp"
#include "cpu/kernels/table.hpp"

namespace einloom::detail::cpu {
namespace grouped {

using gett::Factor;
using gett::Table;

/// Several modes of a block as one index, whose values come in evenly spaced runs of one length.
struct Runs {
  std::int64_t extent, length;
  std::int64_t stride;         ///< in bytes, within a run
  const std::int64_t* starts;  ///< of each run, in bytes
};

/// Some neighbouring values of such an index.
struct Values {
  const Runs* runs;
  std::int64_t first, count;
};

/// to = alpha from + beta to, between a part of a block and a matrix that is contiguous along its
/// `lanes`. What has a factor of 0 is not read.
struct Move {
  char* block;
  DType dtype;  ///< of the block. If it is narrower than the matrix's, beta is 0.
  Values lanes, steps;
  char* matrix;
  std::int64_t pitch;
  Factor alpha, beta;
};

/// One pair of matrices. Left is contiguous along its rows, and the strides are in bytes.
struct Term {
  const char *left, *right;
  std::int64_t left_step, right_step, right_column;
  std::int64_t depth;
};

/// What each upcoming address stands for.
inline constexpr int upcoming_bytes = 2 * line_bytes;
/// One is fetched in so many steps. Any faster, they fill the queue of misses that left needs too.
inline constexpr int steps_per_fetch = 4;

/// Lines to fetch behind the arithmetic. Each whole micro-tile takes up to `quota` addresses.
struct Upcoming {
  const char *const *next, *const *end;
  std::int64_t quota;
};

/// out = alpha (the sum of the terms) + beta out, where out is contiguous along its rows.
struct Sum {
  Table<Term> terms;
  std::int64_t rows, columns;
  char* out;
  std::int64_t pitch;
  Factor alpha, beta;
  bool conjugate_left, conjugate_right;
  bool fetches_out;  ///< whether each micro-tile asks for its part of out before it begins
  Upcoming* upcoming;
};

struct Kernels {
  int vector_rows, tile_rows, tile_columns;
  void (*gather)(const Move& move);   ///< to the matrix
  void (*scatter)(const Move& move);  ///< to the block
  /// Lists the block's memory in a move, if that has long runs, up to `limit`. Returns the new end.
  const char** (*list_lines)(const Move& move, const char** end, const char** limit);
  void (*multiply)(const Sum& sum);
};

}  // namespace grouped

struct GroupedKernels {
  grouped::Kernels f32, f64, c64, c128;
};

}  // namespace einloom::detail::cpu
