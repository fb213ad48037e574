#pragma once

// What the panel engine's kernels are given, and what each table exports of them.
//
// Both inputs are packed into micro-panels, as in any BLAS: for each step of the sum, the elements
// that one micro-tile needs lie side by side. Tensors are reached only through tables of offsets,
// so the kernels know nothing of modes.

#include <cstdint>

#include "cpu/kernels/contraction.hpp"
#include "cpu/kernels/table.hpp"

namespace einloom::detail::cpu {
namespace panel {

using gett::Factor;
using gett::Table;

/// Where one value of an index lies in a tensor.
struct Spot {
  std::int64_t offset;  ///< in bytes
  std::int64_t run;     ///< how many values from this one on are neighbours in memory
};

/// What is packed: a block of a tensor, with a weight for each part of an element.
struct Source {
  const char* data;
  Table<Spot> lanes;  ///< rows of left, or columns of right
  Table<Spot> steps;
  std::int64_t step_gap;  ///< a run of steps has every so-manyth of them
  double real_weight, imaginary_weight;
  bool adds;  ///< to what is packed already; for bf16, as the other half of each pair
};

struct Panels {
  char* data;
  std::int64_t pitch;  ///< bytes from one micro-panel to the next
};

/// out = alpha sums + beta addend. Sums beyond the ends of the tables are dropped.
struct Destination {
  char* out;
  const char* addend;  ///< laid out like out, which it may be; null for none
  Table<Spot> rows, columns;
  Factor alpha, beta;
};

/// A block of a symmetric product. Only the sums on and below the diagonal are made, and those
/// below it are also written to their mirror image.
struct Triangle {
  std::int64_t diagonal;  ///< the block's first row less its first column
  bool is_hermitian;
  Destination mirror;  ///< its rows are the block's columns
};

/// What each of a block's `upcoming` addresses stands for.
inline constexpr int upcoming_bytes = 2 * line_bytes;

/// The product of a packed block of left and one of right.
struct Block {
  Panels left, right;
  std::int64_t rows, columns, steps;
  /// If there are none, the sums stay in `carry`.
  Table<Destination> destinations;
  const Triangle* triangle;  ///< may be null
  char* carry;               ///< a micro-tile of sums after another
  bool adds_carry;
  Table<const char*> upcoming;  ///< to be fetched meanwhile
};

/// The most destinations that a block may have.
inline constexpr int most_destinations = 4;

struct Kernels {
  int tile_rows, tile_columns;
  int vector_rows;    ///< the rows in one vector
  int words;          ///< that are broadcast for each column: two for a complex one
  int element_bytes;  ///< of one step of one row in a micro-panel, and of a sum
  void (*pack[2])(const Source& from, Panels to);  ///< for left and for right
  /// Null, or to be called on micro-panels once they are packed. It writes a line after each.
  void (*seal[2])(Panels panels, std::int64_t lanes, std::int64_t steps);
  void (*multiply)(const Block& block);
};

}  // namespace panel

struct PanelKernels {
  panel::Kernels f32, f64, c64, c128;
  /// Real products for complex tensors: each packs a weighted sum of the parts of its elements.
  panel::Kernels c64_parts, c128_parts;
  /// By dot products of pairs of bf16, into an out of either type. Only tables of 64-byte vectors
  /// have these.
  panel::Kernels bf16, bf16_to_f32;
};

}  // namespace einloom::detail::cpu
