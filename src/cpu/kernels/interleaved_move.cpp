// Into the interleaved layout and out of it: for each group of batch entries, a transposition.

#include "cpu/kernels/interleaved_forms.hpp"
#include "cpu/kernels/register_transpose.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE::interleaved {
namespace {

template <class T>
constexpr int window_words = window_bytes / sizeof(T);
constexpr int vector_windows = vector_bytes / window_bytes;
constexpr int lines_ahead = 3;  // along each lane, from L2 into L1

/// Words within windows first, and then whole windows, so that no shuffle needs a table.
template <class T>
EINLOOM_HOT void transpose_square(Vec<T> (&rows)[lanes<T>]) {
  constexpr int side = window_words<T>;
  EINLOOM_UNROLL
  for (int first = 0; first < lanes<T>; first += side) {
    Vec<T> block[side];
    EINLOOM_UNROLL
    for (int i = 0; i < side; ++i) block[i] = rows[first + i];
    transpose_squares<1>(block);
    EINLOOM_UNROLL
    for (int i = 0; i < side; ++i) rows[first + i] = block[i];
  }
  EINLOOM_UNROLL
  for (int stage = 1; stage < vector_windows; stage *= 2) {
    Vec<T> unzipped[lanes<T>];
    EINLOOM_UNROLL
    for (int i = 0; i < lanes<T> / 2; ++i) {
      const int even = i / side * 2 * side + i % side;
      unzipped[i] = shuffle<pick_unzip<side, 0>>(rows[even], rows[even + side]);
      unzipped[i + lanes<T> / 2] = shuffle<pick_unzip<side, 1>>(rows[even], rows[even + side]);
    }
    EINLOOM_UNROLL
    for (int i = 0; i < lanes<T>; ++i) rows[i] = unzipped[i];
  }
}

/// Gives `put` the number and the value of each window of a vector.
template <int First = 0, class V, class Put>
EINLOOM_HOT void for_each_window(V v, Put put) {
  if constexpr (sizeof(V) == window_bytes) {
    put(First, v);
  } else {
    for_each_window<First>(low_half(v), put);
    for_each_window<First + sizeof(V) / 2 / window_bytes>(high_half(v), put);
  }
}

/// One group's way in.
template <class T>
struct Loader {
  using V = Vec<T>;

  const char* lane[lanes<T>];
  char* arena;

  EINLOOM_HOT void square(std::int64_t at, const Slot* slots) const {
    V rows[lanes<T>];
    EINLOOM_UNROLL
    for (int i = 0; i < lanes<T>; ++i) {
      prefetch_if_wide(lane[i] + at, lines_ahead);
      rows[i] = load<V>(lane[i] + at);
    }
    transpose_square<T>(rows);
    EINLOOM_UNROLL
    for (int i = 0; i < lanes<T>; ++i) store(arena + slots[i], rows[i]);
  }

  EINLOOM_HOT void window(std::int64_t at, const Slot* slots) const {
    RegisterTranspose<sizeof(T)>::move([&](int i) EINLOOM_HOT_LAMBDA { return lane[i] + at; },
                                       [&](int i, auto v)
                                           EINLOOM_HOT_LAMBDA { store(arena + slots[i], v); });
  }

  EINLOOM_HOT void word(std::int64_t at, const Slot* slots) const {
    V v{};
    EINLOOM_UNROLL
    for (int i = 0; i < lanes<T>; ++i) v[i] = load<T>(lane[i] + at);
    store(arena + slots[0], v);
  }

  EINLOOM_HOT void adjacent(std::int64_t at, const Slot* slots) const {
    store(arena + slots[0], load<V>(lane[0] + at));
  }

  EINLOOM_HOT void pairs(std::int64_t at, const Slot* slots) const {
    const V low = load<V>(lane[0] + at), high = load<V>(lane[0] + at + vector_bytes);
    store(arena + slots[0], shuffle<pick_unzip<1, 0>>(low, high));
    store(arena + slots[1], shuffle<pick_unzip<1, 1>>(low, high));
  }
};

/// One group's way out. Lanes that repeat another write its values again.
template <class T, bool IsNonTemporal>
struct Storer {
  using V = Vec<T>;

  char* lane[lanes<T>];
  const char* arena;

  EINLOOM_HOT static void put(char* to, V v) {
    IsNonTemporal ? store_non_temporal(to, v) : store(to, v);
  }

  EINLOOM_HOT void square(std::int64_t at, const Slot* slots) const {
    V rows[lanes<T>];
    EINLOOM_UNROLL
    for (int i = 0; i < lanes<T>; ++i) rows[i] = load<V>(arena + slots[i]);
    transpose_square<T>(rows);
    EINLOOM_UNROLL
    for (int i = 0; i < lanes<T>; ++i) {
      if constexpr (!IsNonTemporal) prefetch_if_wide(lane[i] + at, lines_ahead);
      put(lane[i] + at, rows[i]);
    }
  }

  EINLOOM_HOT void window(std::int64_t at, const Slot* slots) const {
    constexpr int side = window_words<T>;
    V rows[side];
    EINLOOM_UNROLL
    for (int i = 0; i < side; ++i) rows[i] = load<V>(arena + slots[i]);
    transpose_squares<1>(rows);
    EINLOOM_UNROLL
    for (int i = 0; i < side; ++i) {
      for_each_window(rows[i], [&](int n, auto words)
                                   EINLOOM_HOT_LAMBDA { store(lane[n * side + i] + at, words); });
    }
  }

  EINLOOM_HOT void word(std::int64_t at, const Slot* slots) const {
    const char* const from = arena + slots[0];
    EINLOOM_UNROLL
    for (int i = 0; i < lanes<T>; ++i) store(lane[i] + at, load<T>(from + i * sizeof(T)));
  }

  EINLOOM_HOT void adjacent(std::int64_t at, const Slot* slots) const {
    put(lane[0] + at, load<V>(arena + slots[0]));
  }

  EINLOOM_HOT void pairs(std::int64_t at, const Slot* slots) const {
    const V real = load<V>(arena + slots[0]), imaginary = load<V>(arena + slots[1]);
    put(lane[0] + at, shuffle<pick_zip<lanes<T>, lanes<T>, 0>>(real, imaginary));
    put(lane[0] + at + vector_bytes, shuffle<pick_zip<lanes<T>, lanes<T>, 1>>(real, imaginary));
  }
};

template <class T, class Mover>
EINLOOM_HOT void move_group(const Move& move, const Mover& mover, bool is_full, Prefetcher& ahead) {
  const Slot* slots = move.slots;
  const auto for_each = [&](Table<std::int64_t> offsets, int words, auto act) EINLOOM_HOT_LAMBDA {
    const int turns = lanes<T> / words;
    for (std::int64_t i = 0; i < offsets.count; ++i, slots += words) {
      if (i % turns == 0) ahead.turn();
      act(offsets.entries[i]);
    }
  };
  if (move.kind == Move::Lanes::pairs) {
    return for_each(move.words, 2, [&](std::int64_t at) EINLOOM_HOT_LAMBDA {
      if (is_full) return mover.pairs(at, slots);
      for (int part = 0; part < 2; ++part) mover.word(at + part * sizeof(T), slots + part);
    });
  }
  if (move.kind == Move::Lanes::adjacent && is_full)
    return for_each(move.words, 1,
                    [&](std::int64_t at) EINLOOM_HOT_LAMBDA { mover.adjacent(at, slots); });
  for_each(move.squares, lanes<T>,
           [&](std::int64_t at) EINLOOM_HOT_LAMBDA { mover.square(at, slots); });
  for_each(move.windows, window_words<T>,
           [&](std::int64_t at) EINLOOM_HOT_LAMBDA { mover.window(at, slots); });
  for_each(move.words, 1, [&](std::int64_t at) EINLOOM_HOT_LAMBDA { mover.word(at, slots); });
}

/// Moves the groups that hold the first `count` lanes.
template <class T, class Mover>
EINLOOM_HOT void move_groups(const Move& given, auto* tensor, auto* arena, std::int64_t filled,
                             std::int64_t count, Lookahead& lookahead) {
  const Move move = given;  // which no store can then be taken to change
  Prefetcher ahead(lookahead, move.pace);
  for (std::int64_t first = 0; first < count; first += lanes<T>, arena += move.group_pitch) {
    Mover mover;
    mover.arena = arena;
    EINLOOM_UNROLL
    for (int i = 0; i < lanes<T>; ++i)
      mover.lane[i] = tensor + move.lanes.entries[lesser(first + i, filled - 1)];
    move_group<T>(move, mover, first + lanes<T> <= filled, ahead);
  }
}

}  // namespace

template <class T>
void load_part(const Move& move, const char* tensor, std::int64_t filled, char* arena,
               Lookahead& ahead) {
  move_groups<T, Loader<T>>(move, tensor, arena, filled, move.lanes.count, ahead);
}

template <class T>
void store_part(const Move& move, const char* arena, std::int64_t filled, char* tensor,
                Lookahead& ahead) {
  if (move.is_non_temporal)
    move_groups<T, Storer<T, true>>(move, tensor, arena, filled, filled, ahead);
  else
    move_groups<T, Storer<T, false>>(move, tensor, arena, filled, filled, ahead);
}

template void load_part<float>(const Move&, const char*, std::int64_t, char*, Lookahead&);
template void load_part<double>(const Move&, const char*, std::int64_t, char*, Lookahead&);
template void store_part<float>(const Move&, const char*, std::int64_t, char*, Lookahead&);
template void store_part<double>(const Move&, const char*, std::int64_t, char*, Lookahead&);

}  // namespace einloom::detail::cpu::EINLOOM_TABLE::interleaved
