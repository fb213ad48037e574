// The register-tile kernel of every contraction.
//
// A tile is Rows x Columns vectors of sums. Each step of the sum loads Rows vectors of left and,
// for each column, one vector or one broadcast element of right. Every row and column has its own
// pointer and every step its own offsets, so no layout is special. A block is cut into strips of
// equal tiles, which leaves no tile with idle rows or columns.

#include "cpu/kernels/multiply.hpp"

#include "cpu/kernels/tile_output.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE::gett {
namespace {

// Steps between prefetches of the next box. Spread out, they never fill the miss queue.
constexpr int unroll = 4;
// How many tiles ahead out is prefetched: enough for memory's latency when the sum is short.
constexpr int tiles_ahead = 3;

// The lines that are still to be prefetched.
struct Upcoming {
  const char* const* next;
  const char* const* end;
  std::int64_t per_tile;
};

// Tiles of one size, side by side.
struct Strip {
  const Slot* first;
  const Slot* end;
};

template <int Rows, int Columns>
struct TileWalk {
  const Slot* row;
  const Slot* column;

  // Starts again after the last tile, and then returns false.
  EINLOOM_HOT bool advance(Strip row_strip, Strip column_strip, bool columns_innermost) {
    if (columns_innermost) return step<Columns>(column, column_strip) || step<Rows>(row, row_strip);
    return step<Rows>(row, row_strip) || step<Columns>(column, column_strip);
  }

  template <int Size>
  EINLOOM_HOT static bool step(const Slot*& slot, Strip strip) {
    slot += Size;
    if (slot != strip.end) return true;
    slot = strip.first;
    return false;
  }
};

template <int Part>
constexpr int pick_part(int i) {
  return i / 2 * 2 + Part;
}

template <class T, bool Complex, bool Broadcast, int Rows, int Columns>
struct Tile {
  using V = Vec<T>;
  static constexpr int parts = Complex ? 2 : 1;
  static constexpr int size = Rows * Columns * parts;
  // A small tile keeps several sets of sums, or it would wait on the latency of each addition.
  static constexpr int sets = size <= 2 ? 4 : size <= 4 ? 2 : 1;

  V sum[sets][Columns * parts][Rows];
  const char* left[Rows];
  const char* right[Columns];

  EINLOOM_HOT Tile(const Block& block, const Slot& entry, const Slot* row, const Slot* column) {
    EINLOOM_UNROLL
    for (int i = 0; i < Rows; ++i) left[i] = block.left + entry.left + row[i].left;
    EINLOOM_UNROLL
    for (int j = 0; j < Columns; ++j) right[j] = block.right + entry.right + column[j].right;
    EINLOOM_UNROLL
    for (int n = 0; n < sets * size; ++n) sum[n / size][n % size / Rows][n % Rows] = V{};
  }

  // `fetch(address, i)` loads a vector for row i.
  template <class Fetch>
  EINLOOM_HOT void step(OffsetPair offset, int set, Fetch fetch) {
    V x[Rows];
    EINLOOM_UNROLL
    for (int i = 0; i < Rows; ++i) x[i] = fetch(left[i] + offset.first, i);
    EINLOOM_UNROLL
    for (int j = 0; j < Columns * parts; ++j) {
      const char* const address = right[j / parts] + offset.second;
      V y;
      if constexpr (Broadcast) {
        y = broadcast<V>(load<T>(address + j % parts * sizeof(T)));
      } else {
        y = fetch(address, 0);
        if constexpr (Complex)
          y = j % 2 ? shuffle<pick_part<1>>(y, y) : shuffle<pick_part<0>>(y, y);
      }
      EINLOOM_UNROLL
      for (int i = 0; i < Rows; ++i) sum[set][j][i] = fma(x[i], y, sum[set][j][i]);
    }
  }

  EINLOOM_HOT V total(int j, int i) const {
    if constexpr (sets == 4) return (sum[0][j][i] + sum[1][j][i]) + (sum[2][j][i] + sum[3][j][i]);
    if constexpr (sets == 2) return sum[0][j][i] + sum[1][j][i];
    return sum[0][j][i];
  }

  EINLOOM_HOT void collect(const BlockLayout& layout, V (&result)[Columns * Rows]) const {
    EINLOOM_UNROLL
    for (int n = 0; n < Columns * Rows; ++n) {
      const int j = n / Rows, i = n % Rows;
      if constexpr (Complex) {
        result[n] = ComplexJoin<V>(layout)(total(2 * j, i), total(2 * j + 1, i));
      } else {
        result[n] = total(j, i);
      }
    }
  }
};

template <int Rows, int Columns>
EINLOOM_HOT void prefetch_tile(const char* out, TileWalk<Rows, Columns> at) {
  EINLOOM_UNROLL
  for (int i = 0; i < Rows; ++i) {
    // From the first byte of the first vector to the last of the last: out need not be aligned.
    const char* const row = out + at.row[i].out + i * (vector_bytes - 1) / greater(Rows - 1, 1);
    EINLOOM_UNROLL
    for (int j = 0; j < Columns; ++j) prefetch(row + at.column[j].out);
  }
}

// The common end of a tile: whole vectors and real factors.
template <int Rows, int Columns, class V>
EINLOOM_HOT void write_whole(const Block& block, const TileSlots& at, V (&tile)[Columns * Rows]) {
  const V alpha = broadcast<V>(real_part<Lane<V>>(block.alpha));
  std::int64_t row[Rows];
  EINLOOM_UNROLL
  for (int i = 0; i < Rows; ++i) row[i] = at.entry->out + at.row[i].out;
  char* const out = block.out;
  const auto write = [&](auto value) EINLOOM_HOT_LAMBDA {
    EINLOOM_UNROLL
    for (int j = 0; j < Columns; ++j) {
      const std::int64_t column = at.column[j].out;
      EINLOOM_UNROLL
      for (int i = 0; i < Rows; ++i) {
        store(out + column + row[i], value(tile[j * Rows + i] * alpha, column, row[i]));
      }
    }
  };
  if (const char* const addend = block.addend) {
    const V beta = broadcast<V>(real_part<Lane<V>>(block.beta));
    write([&](V v, std::int64_t column, std::int64_t offset)
              EINLOOM_HOT_LAMBDA { return fma(load<V>(addend + column + offset), beta, v); });
  } else {
    write([](V v, std::int64_t, std::int64_t) EINLOOM_HOT_LAMBDA { return v; });
  }
}

template <class T, bool Complex, bool Broadcast, int Rows, int Columns>
void multiply_strips(const Block& block, Strip row_strip, Strip column_strip, Upcoming& upcoming) {
  using V = Vec<T>;
  const BlockLayout& layout = *block.layout;
  const bool sums_lanes = !Broadcast && layout.lanes == depth;
  const bool real_factors = !Complex || (block.alpha.imag == 0 && block.beta.imag == 0);
  const OffsetPair* const steps = layout.steps.entries;
  const auto whole = [](const char* address, int) EINLOOM_HOT_LAMBDA { return load<V>(address); };
  const char* const* line = upcoming.next;

  TileWalk<Rows, Columns> at{row_strip.first, column_strip.first};
  TileWalk<Rows, Columns> ahead = at;
  const Slot* entry = layout.batch_slots.entries;
  const Slot* const last_entry = entry + layout.batch_slots.count - 1;
  const Slot* entry_ahead = entry;
  const auto look_ahead = [&]() EINLOOM_HOT_LAMBDA {
    const bool same_entry = ahead.advance(row_strip, column_strip, layout.columns_innermost);
    if (!same_entry && entry_ahead != last_entry) ++entry_ahead;
  };
  if (layout.prefetch_out) {
    for (int n = 0; n < tiles_ahead; ++n) look_ahead();
  }

  do {
    if (layout.prefetch_out) {
      prefetch_tile(block.out + entry_ahead->out, ahead);
      look_ahead();
    }
    const auto filled = [&](int i) EINLOOM_HOT_LAMBDA {
      return Broadcast ? at.row[i].filled : sums_lanes ? layout.step_filled : entry->filled;
    };
    bool partial = false;
    EINLOOM_UNROLL
    for (int i = 0; i < Rows; ++i) partial |= filled(i) != vector_bytes;

    Tile<T, Complex, Broadcast, Rows, Columns> tile(block, *entry, at.row, at.column);
    const OffsetPair* step = steps;
    if (!partial || !layout.exact_loads || sums_lanes) {
      const auto* const last_line = line + lesser(upcoming.per_tile, upcoming.end - line);
      for (const auto* end = steps + layout.whole_steps / unroll * unroll; step != end;) {
        if (line != last_line) prefetch_to_l2(*line++);
        EINLOOM_UNROLL
        for (int u = 0; u < unroll; ++u) tile.step(step[u], u % tile.sets, whole);
        step += unroll;
      }
      for (const auto* end = steps + layout.whole_steps; step != end;) tile.step(*step++, 0, whole);
      while (line != last_line) prefetch_to_l2(*line++);
    }
    if (partial) {
      int counts[Rows];
      EINLOOM_UNROLL
      for (int i = 0; i < Rows; ++i) counts[i] = filled(i) / sizeof(T);
      for (const auto* end = steps + layout.steps.count; step != end;) {
        tile.step(*step++, 0, [&](const char* address, int i) EINLOOM_HOT_LAMBDA {
          return load_partial<V>(address, counts[i]);
        });
      }
    }

    V result[Columns * Rows];
    tile.collect(layout, result);
    if (!sums_lanes && real_factors && !(partial && layout.exact_stores)) {
      write_whole<Rows, Columns>(block, {entry, at.row, at.column}, result);
    } else {
      V spilled[Columns * Rows];  // a copy, so that `result` has no address and stays in registers
      EINLOOM_UNROLL
      for (int n = 0; n < Columns * Rows; ++n) spilled[n] = result[n];
      const auto write = sums_lanes ? write_sums<T, Complex> : write_vectors<T, Complex>;
      write(block, {entry, at.row, at.column, Rows, Columns}, spilled);
    }
  } while (at.advance(row_strip, column_strip, layout.columns_innermost) || entry++ != last_entry);
  upcoming.next = line;
}

// Calls `f(size, strip)` for strips of tiles, as large as may be, that cover the slots.
template <int Most, class F>
EINLOOM_HOT void for_each_strip(Table<Slot> slots, F f) {
  const Slot* first = slots.entries;
  for (std::int64_t left = slots.count; left != 0;) {
    std::int64_t size = Most;
    std::int64_t span = left / Most * Most;
    if (left < Most) {
      size = span = left;
    } else if (Most > 2 && left - span == 1) {
      // A tile one slot wide runs at half speed, so the last two share their slots evenly.
      span -= Most;
      if (span == 0) size = span = Most / 2 + 1;
    }
    f(static_cast<int>(size), Strip{first, first + span});
    first += span;
    left -= span;
  }
}

template <class T, bool Complex, bool Broadcast, int... N>
void multiply_block(const Block& block, std::integer_sequence<int, N...> /*shapes*/) {
  constexpr TileShape most = tile_shape<T, Complex>(Broadcast);
  static constexpr void (*kernels[])(const Block&, Strip, Strip, Upcoming&) = {
      multiply_strips<T, Complex, Broadcast, N % most.rows + 1, N / most.rows + 1>...};

  const BlockLayout& layout = *block.layout;
  const Table<const char*> lines = block.upcoming;
  Upcoming upcoming{lines.entries, lines.entries + lines.count, 0};
  if (lines.count != 0) {
    const std::int64_t tiles = layout.batch_slots.count *
                               ((layout.row_slots.count + most.rows - 1) / most.rows) *
                               ((layout.column_slots.count + most.columns - 1) / most.columns);
    upcoming.per_tile = (lines.count + tiles - 1) / tiles;
  }
  for_each_strip<most.columns>(layout.column_slots, [&](int width, Strip column_strip) {
    for_each_strip<most.rows>(layout.row_slots, [&](int height, Strip row_strip) {
      kernels[(width - 1) * most.rows + height - 1](block, row_strip, column_strip, upcoming);
    });
  });
}

template <class T, bool Complex, bool Broadcast>
EINLOOM_HOT void multiply_block(const Block& block) {
  constexpr TileShape most = tile_shape<T, Complex>(Broadcast);
  multiply_block<T, Complex, Broadcast>(
      block, std::make_integer_sequence<int, most.rows * most.columns>{});
}

}  // namespace

template <class T, bool Complex>
void multiply(const Block& block) {
  if (block.layout->lanes == rows) return multiply_block<T, Complex, true>(block);
  multiply_block<T, Complex, false>(block);
}

template void multiply<float, false>(const Block&);
template void multiply<double, false>(const Block&);
template void multiply<float, true>(const Block&);
template void multiply<double, true>(const Block&);
template void multiply<std::uint32_t, false>(const Block&);
template void multiply<std::uint64_t, false>(const Block&);

}  // namespace einloom::detail::cpu::EINLOOM_TABLE::gett
