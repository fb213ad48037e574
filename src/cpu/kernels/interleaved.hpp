#pragma once

// What the interleaved engine's kernels are given, and what each table exports of them.
//
// They work in an *arena* of vectors, in which lane i of every vector belongs to the ith entry of a
// batch. So no arithmetic crosses lanes, and none is wasted however short the other modes are. A
// complex number is two vectors. All offsets are in bytes.

#include <cstdint>

#include "cpu/kernels/contraction.hpp"

namespace einloom::detail::cpu {
namespace interleaved {

using gett::Factor;
using gett::Table;

/// Where a vector lies in the arena.
using Slot = std::int32_t;

/// Memory that the next part will read or write. Every kernel prefetches a little of it at each
/// turn of its inner loop. More than a few lines at once would fill the miss queue, and stall.
struct Lookahead {
  struct Run {
    const char* begin;
    const char* end;
  };
  Run run;
  const Run* next;
  const Run* last;
};

/// So many prefetches at each turn, so many bytes apart: a line or less.
struct Pace {
  int count, bytes;
};

/// Between a tensor and the arena, for groups of as many batch entries as a vector has lanes.
struct Move {
  enum class Lanes : std::uint8_t {
    apart,     ///< anywhere, so words have to be transposed
    adjacent,  ///< a group's are neighbours in memory
    pairs,     ///< the same, of complex numbers
  };
  Lanes kind;
  Table<std::int64_t> lanes;  ///< where each batch entry begins
  Slot group_pitch;
  /// Runs of an entry's words that are a vector long, those that are a window long, and the rest.
  /// Unless the lanes are apart, all are in the last, which for pairs has only the real parts.
  Table<std::int64_t> squares, windows, words;
  const Slot* slots;  ///< for each word of those three in turn
  Pace pace;          ///< for each vector's worth of words
  /// Whole vectors are then stored past the caches, and have to be aligned.
  bool is_non_temporal = false;
};

/// Where one value of an index lies in the three operands of a product.
struct alignas(16) Spot {
  Slot left, right, out;
};

/// How a micro-tile's right operand is read.
enum class Right : std::uint8_t {
  constant,  ///< packed words, which are broadcast: for each term, one for each column
  vectors,   ///< a vector for each column
  paired,    ///< a vector for each row, since there is nothing to reuse; there is one entry, at 0
};

/// out = left . right for each entry. Rows and columns fill their last micro-tile by repeating the
/// last of them. A micro-tile is written after all of its terms are read.
struct Product {
  Table<Spot> entries, rows, columns, terms;
  std::int64_t subtracted;  ///< how many of the first terms; none for a constant
  Pace pace;                ///< for each term of a micro-tile
};

using Multiply = void (*)(const Product& product, char* arena, const char* right, Lookahead& ahead);

/// out = alpha x + beta y, for tensors of one layout.
struct Blend {
  Table<Slot> elements;
  Slot imaginary;  ///< from a real part; 0 if there is none
  Factor alpha, beta;
  int lanes;  ///< of x that count; the others are taken for 0
};

/// Copies each element at `left` to its `out`, as the conjugate if `conjugates`. One that is its
/// own conjugate becomes real.
struct Reflection {
  Table<Spot> pairs;
  Slot imaginary;  ///< as a Blend's
  bool conjugates;
};

inline constexpr int most_rows = 6, most_columns = 16;

struct Kernels {
  /// Lanes from `filled` on repeat the one before.
  void (*load)(const Move& move, const char* tensor, std::int64_t filled, char* arena,
               Lookahead& ahead);
  void (*store)(const Move& move, const char* arena, std::int64_t filled, char* tensor,
                Lookahead& ahead);
  /// `y` may be null, and `out` may be either.
  void (*blend)(const Blend& blend, const char* x, const char* y, char* out);
  /// Puts the sum of a vector's lanes into all of them.
  void (*fold)(Table<Slot> elements, char* arena);
  void (*reflect)(const Reflection& reflection, char* arena);
  /// By `Right`, rows - 1 and columns - 1. Null where there is no such micro-tile.
  Multiply multiply[3][most_rows][most_columns];
};

}  // namespace interleaved

struct InterleavedKernels {
  interleaved::Kernels f32, f64;
};

}  // namespace einloom::detail::cpu
