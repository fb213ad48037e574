// Kernels that move elements without looking at them, and so depend only on their size.

#include "cpu/kernels/lanewise.hpp"
#include "cpu/kernels/rows.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE {
namespace {

using Bytes = Vec<std::uint8_t>;
using Window = Vec<std::uint8_t, window_bytes>;

template <int Size>
using Bits = std::conditional_t<
    Size == 1, std::uint8_t,
    std::conditional_t<Size == 2, std::uint16_t,
                       std::conditional_t<Size == 4, std::uint32_t, std::uint64_t>>>;

EINLOOM_HOT void copy_bytes(std::byte* out, const std::byte* in, std::int64_t bytes) {
  if (bytes < vector_bytes) return copy_short<vector_bytes / 2>(out, in, static_cast<int>(bytes));
  const std::int64_t last = bytes - vector_bytes;
  for (std::int64_t i = 0; i < last; i += vector_bytes) store(out + i, load<Bytes>(in + i));
  store(out + last, load<Bytes>(in + last));
}

EINLOOM_HOT void prefetch_bytes(const std::byte* in, std::int64_t bytes) {
  for (std::int64_t i = 0; i < bytes; i += line_bytes) prefetch(in + i);
  prefetch(in + bytes - 1);
}

constexpr int pick_pair(int i) { return i % 2; }

template <int Size>
EINLOOM_HOT void fill(std::byte* out, const std::byte* element, std::int64_t bytes) {
  using V = Vec<Bits<Size>>;
  V v;
  if constexpr (Size == 16) {
    const auto pair = load<Vec<std::uint64_t, 2>>(element);
    v = shuffle<pick_pair, lanes_of<V>>(pair, pair);
  } else {
    v = broadcast<V>(load<Bits<Size>>(element));
  }
  if (bytes < vector_bytes) return copy_short<vector_bytes / 2>(out, &v, static_cast<int>(bytes));
  const std::int64_t last = bytes - vector_bytes;
  for (std::int64_t i = 0; i < last; i += vector_bytes) store(out + i, v);
  store(out + last, v);
}

/// Calls `f(offset of the run, index of its first element, its length)`.
template <class F>
EINLOOM_HOT void for_runs(const RowPattern pattern, std::int64_t count, F f) {
  std::int64_t base = 0;
  for (std::int64_t done = 0, run = 0; done < count; done += pattern.run) {
    f(base + pattern.offsets[run], done, lesser(pattern.run, count - done));
    if (++run == pattern.runs_per_period) {
      run = 0;
      base += pattern.period_stride;
    }
  }
}

/// Calls `f(offset of the element, its index)`.
template <class F>
EINLOOM_HOT void for_elements(const RowPattern pattern, std::int64_t count, F f) {
  if (pattern.run > 1) {
    for_runs(pattern, count, [&](std::int64_t offset, std::int64_t first, std::int64_t length) {
#pragma GCC unroll 4
      for (std::int64_t i = 0; i < length; ++i) f(offset + i * pattern.step, first + i);
    });
    return;
  }
  const std::int64_t period = pattern.runs_per_period;
  for (std::int64_t done = 0, base = 0; done < count; done += period) {
    const std::int64_t length = lesser(period, count - done);
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < length; ++i) f(base + pattern.offsets[i], done + i);
    base += pattern.period_stride;
  }
}

EINLOOM_HOT Window pick_bytes(Window from, Window indices) {
#if defined(__AVX2__)
  return bits_as<Window>(_mm_shuffle_epi8(bits_as<__m128i>(from), bits_as<__m128i>(indices)));
#elif defined(__aarch64__)
  return vqtbl1q_u8(from, indices);
#else
  Window picked{};
  for (int i = 0; i < window_bytes; ++i) {
    picked[i] = indices[i] == RowShuffle::none ? 0 : from[indices[i]];
  }
  return picked;
#endif
}

/// `Picks` is 0 for a number that is known only at run time.
template <int Picks>
void shuffle_windows(const RowShuffle shuffle, const std::byte* in, std::byte* out,
                     std::int64_t windows) {
  const int picks = Picks != 0 ? Picks : shuffle.picks_per_window;
  for (; windows > 0; windows -= shuffle.windows_per_period, in += shuffle.period_stride) {
    const RowShuffle::Pick* pick = shuffle.picks;
    for (std::int64_t left = lesser(windows, shuffle.windows_per_period); left > 0; --left) {
      Window window{};
#pragma GCC unroll 4
      for (int i = 0; i < picks; ++i, ++pick) {
        window |= pick_bytes(load<Window>(in + pick->offset), load<Window>(pick->bytes));
      }
      store(out, window);
      out += window_bytes;
    }
  }
}

/// Transposes blocks that are a window long in y and a vector long in x. Loading each window of a
/// vector from another row leaves only the cheap shuffles, those within windows, to do.
template <int Size>
class Transposer {
  static constexpr int block_y = window_bytes / Size;
  static constexpr int block_x = vector_bytes / Size;
  using V = Vec<Bits<Size>>;
  using Rows = const std::byte* [block_x];

 public:
  static void run(const Transposition tile) {
    const std::int64_t bytes = tile.y_count * Size;
    for (std::int64_t next = 0; next < tile.x_count;) {
      // The last block steps back to be whole.
      const std::int64_t x = greater<std::int64_t>(0, lesser(next, tile.x_count - block_x));
      next = x + block_x;
      Rows rows;
      Rows coming;
      const bool is_last = next >= tile.x_count;
      const std::byte* const coming_in = is_last ? tile.next_in : tile.in;
      for (int i = 0; i < block_x; ++i) {
        rows[i] = tile.in + tile.in_rows[lesser(x + i, tile.x_count - 1)];
        if (tile.next_in == nullptr) continue;
        coming[i] = coming_in + tile.in_rows[lesser((is_last ? 0 : next) + i, tile.x_count - 1)];
      }
      std::byte* const out = tile.out + x * Size;
      if (bytes < window_bytes) {
        move_short_rows(rows, out, tile.out_rows, static_cast<int>(tile.y_count));
        continue;
      }
      for (std::int64_t line = 0; line < bytes; line += line_bytes) {
        if (tile.next_in != nullptr) {
          for (const std::byte* row : coming) prefetch_to_l2(row + line);
        }
        for (std::int64_t y = line; y < lesser(line + line_bytes, bytes); y += window_bytes) {
          const std::int64_t at = lesser(y, bytes - window_bytes);
          move_block(rows, at, out, tile.out_rows + at / Size, block_y);
        }
      }
      if (tile.next_in != nullptr) {
        for (const std::byte* row : coming) prefetch_to_l2(row + bytes - 1);
      }
    }
  }

 private:
  template <int Windows>
  EINLOOM_HOT static auto load_windows(const std::byte* const* rows, std::int64_t at) {
    if constexpr (Windows == 1) {
      return load<Vec<Bits<Size>, window_bytes / sizeof(Bits<Size>)>>(*rows + at);
    } else {
      return join(load_windows<Windows / 2>(rows, at),
                  load_windows<Windows / 2>(rows + Windows / 2 * block_y, at));
    }
  }

  EINLOOM_HOT static void move_block(const Rows& rows, std::int64_t at, std::byte* out,
                                     const std::int64_t* out_rows, int count) {
    V block[block_y];
    EINLOOM_UNROLL
    for (int i = 0; i < block_y; ++i) {
      block[i] = load_windows<vector_bytes / window_bytes>(rows + i, at);
    }
    if constexpr (block_y > 1) {
      EINLOOM_UNROLL
      for (int stage = 1; stage < block_y; stage *= 2) {
        V zipped[block_y];
        EINLOOM_UNROLL
        for (int i = 0; i < block_y / 2; ++i) {
          zipped[2 * i] = shuffle<pick_zip<block_x, block_y, 0>>(block[i], block[i + block_y / 2]);
          zipped[2 * i + 1] =
              shuffle<pick_zip<block_x, block_y, 1>>(block[i], block[i + block_y / 2]);
        }
        EINLOOM_UNROLL
        for (int i = 0; i < block_y; ++i) block[i] = zipped[i];
      }
    }
    EINLOOM_UNROLL
    for (int i = 0; i < block_y; ++i) {
      if (i < count) store(out + out_rows[i], block[i]);
    }
  }

  static void move_short_rows(Rows& rows, std::byte* out, const std::int64_t* out_rows, int count) {
    std::byte padded[block_x][window_bytes] = {};
    for (int i = 0; i < block_x; ++i) {
      copy_short<window_bytes / 2>(padded[i], rows[i], count * Size);
      rows[i] = padded[i];
    }
    move_block(rows, 0, out, out_rows, count);
  }
};

void transpose_any_size(const Transposition tile) {
  const std::int64_t size = tile.size;
  // Enough rows ahead to cover the memory's latency.
  const std::int64_t lead = lesser(1 + 2048 / (tile.y_count * size), tile.x_count);
  for (std::int64_t x = 0; x < tile.x_count; ++x) {
    const std::byte* const in = tile.in + tile.in_rows[x];
    if (tile.next_in != nullptr) {
      const std::int64_t coming = x + lead;
      prefetch_bytes(coming < tile.x_count ? tile.in + tile.in_rows[coming]
                                           : tile.next_in + tile.in_rows[coming - tile.x_count],
                     tile.y_count * size);
    }
    for (std::int64_t y = 0; y < tile.y_count; ++y) {
      copy_bytes(tile.out + tile.out_rows[y] + x * size, in + y * size, size);
    }
  }
}

}  // namespace

void gather_row(const RowPattern& pattern, const std::byte* in, std::int64_t ahead, std::byte* out,
                std::int64_t count) {
  const std::int64_t size = pattern.size;
  if (pattern.run > 1 && pattern.step == size) {
    return for_runs(pattern, count,
                    [=](std::int64_t offset, std::int64_t first, std::int64_t length) {
                      if (ahead != 0) prefetch_bytes(in + offset + ahead, length * size);
                      copy_bytes(out + first * size, in + offset, length * size);
                    });
  }
  with_size(size, [&pattern, in, out, count]<int Size>() {
    if (pattern.run > 1 && pattern.step == 0) {
      for_runs(pattern, count,
               [in, out](std::int64_t offset, std::int64_t first, std::int64_t length) {
                 fill<Size>(out + first * Size, in + offset, length * Size);
               });
    } else {
      for_elements(pattern, count, [in, out](std::int64_t offset, std::int64_t index) {
        __builtin_memcpy(out + index * Size, in + offset, Size);
      });
    }
  });
}

void scatter_row(const RowPattern& pattern, const std::byte* in, std::byte* out,
                 std::int64_t count) {
  const std::int64_t size = pattern.size;
  if (pattern.run > 1 && pattern.step == size) {
    return for_runs(pattern, count,
                    [=](std::int64_t offset, std::int64_t first, std::int64_t length) {
                      copy_bytes(out + offset, in + first * size, length * size);
                    });
  }
  with_size(size, [&pattern, in, out, count]<int Size>() {
    for_elements(pattern, count, [in, out](std::int64_t offset, std::int64_t index) {
      __builtin_memcpy(out + offset, in + index * Size, Size);
    });
  });
}

void shuffle_row(const RowShuffle& shuffle, const std::byte* in, std::byte* out,
                 std::int64_t windows) {
  switch (shuffle.picks_per_window) {
    case 1: return shuffle_windows<1>(shuffle, in, out, windows);
    case 2: return shuffle_windows<2>(shuffle, in, out, windows);
    case 3: return shuffle_windows<3>(shuffle, in, out, windows);
    case 4: return shuffle_windows<4>(shuffle, in, out, windows);
    default: return shuffle_windows<0>(shuffle, in, out, windows);
  }
}

void stream_row(const std::byte* in, std::int64_t ahead, std::byte* out, std::int64_t bytes) {
  const std::int64_t head =
      lesser<std::int64_t>(-reinterpret_cast<std::uintptr_t>(out) % line_bytes, bytes);
  copy_short<line_bytes / 2>(out, in, static_cast<int>(head));
  std::int64_t i = head;
  for (; i + line_bytes <= bytes; i += line_bytes) {
    if (ahead != 0) prefetch(in + i + ahead);
    EINLOOM_UNROLL
    for (int j = 0; j < line_bytes; j += vector_bytes) stream(out + i + j, load<Bytes>(in + i + j));
  }
  copy_short<line_bytes / 2>(out + i, in + i, static_cast<int>(bytes - i));
}

void fence_streams() { finish_streaming(); }

void transpose_tile(const Transposition& tile) {
  if (tile.size > window_bytes || (tile.size & (tile.size - 1)) != 0)
    return transpose_any_size(tile);
  with_size(tile.size, [&tile]<int Size>() { Transposer<Size>::run(tile); });
}

}  // namespace einloom::detail::cpu::EINLOOM_TABLE
