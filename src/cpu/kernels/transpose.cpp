// Transposition into a tile buffer: see `Transposition`.

#include "cpu/kernels/block.hpp"
#include "cpu/kernels/rows.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE {
namespace {

template <int Size>
class TileTransposer {
  static constexpr int block_x = Block<Size>::x_count;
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
        move_short_rows(rows, tile.in_end, out, tile.out_rows, static_cast<int>(tile.y_count));
        continue;
      }
      for (std::int64_t line = 0; line < bytes; line += line_bytes) {
        if (tile.next_in != nullptr) {
          for (const std::byte* row : coming) prefetch_to_l2(row + line);
        }
        for (std::int64_t y = line; y < lesser(line + line_bytes, bytes); y += window_bytes) {
          const std::int64_t at = lesser(y, bytes - window_bytes);
          move_block(rows, at, out, tile.out_rows + at / Size, Block<Size>::y_count);
        }
      }
      if (tile.next_in != nullptr) {
        for (const std::byte* row : coming) prefetch_to_l2(row + bytes - 1);
      }
    }
  }

 private:
  EINLOOM_HOT static void move_block(const Rows& rows, std::int64_t at, std::byte* out,
                                     const std::int64_t* out_rows, int count) {
    Block<Size>::move([&](int x) EINLOOM_HOT_LAMBDA { return rows[x] + at; },
                      [&](int y, auto v) EINLOOM_HOT_LAMBDA {
                        if (y < count) store(out + out_rows[y], v);
                      });
  }

  static void move_short_rows(Rows& rows, const std::byte* end, std::byte* out,
                              const std::int64_t* out_rows, int count) {
    std::byte padded[block_x][window_bytes];
    for (int i = 0; i < block_x; ++i) {
      if (end - rows[i] >= window_bytes) continue;
      store(padded[i], Window{});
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

void transpose_tile(const Transposition& tile) {
  if (!fits_registers(tile.size)) return transpose_any_size(tile);
  with_size(tile.size, [&tile]<int Size>() { TileTransposer<Size>::run(tile); });
}

}  // namespace einloom::detail::cpu::EINLOOM_TABLE
