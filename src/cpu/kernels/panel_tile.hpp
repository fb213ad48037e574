#pragma once

// The panel engine's micro-kernel: the loop that does nearly all the arithmetic of a large product.

#include "cpu/kernels/panel_forms.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE::panel {

/// The sums of a micro-tile, column by column.
template <class T>
using Sums = Vec<T>[tile_words][tile_vectors];

/// The bytes of one step of left, and of one column of sums.
inline constexpr int column_bytes = tile_vectors * vector_bytes;

/// What is fetched behind a micro-tile's arithmetic. It is spread over the turns of the loop,
/// because a burst would overflow the miss queue and stall.
struct Prefetches {
  const char* right;            ///< a line from here on in each turn, into L2
  Table<const char*> columns;   ///< that the sums will be added to: one in each turn, into L1
  Table<const char*> upcoming;  ///< that will be packed: one in each turn, into L2
};

inline constexpr int steps_per_turn = 4;
/// After the last column is asked for: time enough for memory, but not for left to evict it.
inline constexpr int closing_turns = 12;

/// The arithmetic of floats. `factor` makes one of a word of a micro-panel.
struct Fused {
  template <class V>
  EINLOOM_HOT static V factor(V words) {
    return words;
  }
  template <class V>
  EINLOOM_HOT static void add_product(V& sum, V x, V y) {
    add_product_in_place(sum, x, y);
  }
};

/// Compilers keep a whole micro-tile in registers only if its loop has a function to itself.
template <class T, class Arithmetic, int Vectors>
[[gnu::noinline]] void multiply_tile(const char* left, const char* right, std::int64_t steps,
                                     const Prefetches& prefetches, Sums<T>& sums) {
  using V = Vec<T>;
  constexpr std::int64_t left_step = column_bytes, right_step = tile_words * sizeof(T);
  V sum[tile_words][Vectors];
  EINLOOM_UNROLL
  for (int n = 0; n < tile_words * Vectors; ++n) sum[n / Vectors][n % Vectors] = -V{};

  const auto step = [&](int k) EINLOOM_HOT_LAMBDA {
    V x[Vectors];
    EINLOOM_UNROLL
    for (int i = 0; i < Vectors; ++i) {
      const char* const at = left + k * left_step + i * vector_bytes;
      prefetch_if_wide(at, std::int64_t{steps_per_turn} * tile_vectors);
      x[i] = Arithmetic::factor(load<V>(at));
    }
    EINLOOM_UNROLL
    for (int j = 0; j < tile_words; ++j) {
      const V y = Arithmetic::factor(broadcast<V>(load<T>(right + k * right_step + j * sizeof(T))));
      EINLOOM_UNROLL
      for (int i = 0; i < Vectors; ++i) Arithmetic::add_product(sum[j][i], x[i], y);
    }
  };

  const char* ahead = prefetches.right;
  const auto [columns, count] = prefetches.columns;
  const char* const* upcoming = prefetches.upcoming.entries;
  const char* const* const last_upcoming = upcoming + prefetches.upcoming.count;
  const std::int64_t turns = steps / steps_per_turn;
  const std::int64_t first = lesser<std::int64_t>(0, count + closing_turns - turns);
  for (std::int64_t turn = first; turn != first + turns; ++turn) {
    prefetch_to_l2(ahead);
    ahead += line_bytes;
    if (upcoming != last_upcoming) {
      EINLOOM_UNROLL
      for (int at = 0; at < upcoming_bytes; at += line_bytes) prefetch_to_l2(*upcoming + at);
      ++upcoming;
    }
    if (static_cast<std::uint64_t>(turn) < static_cast<std::uint64_t>(count)) {
      EINLOOM_UNROLL
      for (int at = 0; at < column_bytes; at += line_bytes) prefetch(columns[turn] + at);
      prefetch(columns[turn] + column_bytes - 1);
    }
    EINLOOM_UNROLL
    for (int k = 0; k < steps_per_turn; ++k) step(k);
    left += steps_per_turn * left_step;
    right += steps_per_turn * right_step;
  }
  for (steps %= steps_per_turn; steps != 0; --steps, left += left_step, right += right_step)
    step(0);

  EINLOOM_UNROLL
  for (int n = 0; n < tile_words * tile_vectors; ++n) {
    const int j = n / tile_vectors, i = n % tile_vectors;
    sums[j][i] = i < Vectors ? sum[j][i] : V{};
  }
}

/// For a micro-tile that has only so many `vectors` of rows.
template <class T, class Arithmetic, int Vectors = tile_vectors>
EINLOOM_HOT void multiply_tile(std::int64_t vectors, const char* left, const char* right,
                               std::int64_t steps, const Prefetches& prefetches, Sums<T>& sums) {
  if constexpr (Vectors > 1) {
    if (vectors < Vectors)
      return multiply_tile<T, Arithmetic, Vectors - 1>(vectors, left, right, steps, prefetches,
                                                       sums);
  }
  multiply_tile<T, Arithmetic, Vectors>(left, right, steps, prefetches, sums);
}

/// sums += more, in so many columns.
template <class T, int Columns = tile_words>
EINLOOM_HOT void add_sums(Sums<T>& sums, const void* more) {
  EINLOOM_UNROLL
  for (int n = 0; n < Columns * tile_vectors; ++n) {
    sums[n / tile_vectors][n % tile_vectors] +=
        load<Vec<T>>(static_cast<const char*>(more) + n * vector_bytes);
  }
}

/// By vectors, since `memcpy` becomes a string instruction that is slow to start.
template <class T, int Columns>
EINLOOM_HOT void store_sums(char* to, const Sums<T>& sums) {
  EINLOOM_UNROLL
  for (int n = 0; n < Columns * tile_vectors; ++n)
    store(to + n * vector_bytes, sums[n / tile_vectors][n % tile_vectors]);
}

}  // namespace einloom::detail::cpu::EINLOOM_TABLE::panel
