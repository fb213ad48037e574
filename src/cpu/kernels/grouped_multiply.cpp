// The joined engine's micro-kernel. Blocks come in every size, so there is a compiled micro-tile
// for each number of vectors and of columns, and each keeps its sums through a whole list of terms.

#include "cpu/kernels/bytes.hpp"
#include "cpu/kernels/grouped_forms.hpp"
#include "cpu/kernels/tile_output.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE::grouped {
namespace {

// Each column takes a general register as well, which keeps the micro-tile narrow.
constexpr int tile_vectors = vector_registers == 32 ? 4 : 2;
constexpr int tile_words = vector_registers == 16 && vector_bytes == 16 ? 4 : 6;
// Where a mask is free, every micro-tile has one, and half as many are compiled.
constexpr bool always_masks = vector_bytes == 64;

template <class T, int Words>
struct Multiplier {
  using V = Vec<T>;
  using Scaling = gett::Scaling<V, Words == 2>;
  static constexpr int bytes = Words * sizeof(T), vector_rows = vector_bytes / bytes;
  static constexpr int tile_rows = tile_vectors * vector_rows, tile_columns = tile_words / Words;

  // Left was multiplied by right's real parts and by its imaginary ones.
  EINLOOM_HOT static V join(const Sum& sum, V by_real, V by_imag) {
    const T left = sum.conjugate_left ? -1 : 1, right = sum.conjugate_right ? -1 : 1;
    return fma(swap_parts(by_imag), alternate<V>(-left * right, right),
               by_real * alternate<V>(1, left));
  }

  /// So many micro-tiles below each other, from `row` on. Their last vector has `tail` lanes.
  template <int Vectors, int Columns, bool Masks>
  [[gnu::noinline]] static void tiles(const Sum& sum, std::int64_t row, std::int64_t count,
                                      std::int64_t column, int tail) {
    constexpr int words = Columns * Words;
    constexpr bool is_whole = Vectors == tile_vectors && Columns == tile_columns;
    const auto read = [tail](const char* at, int i) EINLOOM_HOT_LAMBDA {
      at += i * vector_bytes;
      return Masks && i == Vectors - 1 ? load_partial<V>(at, tail) : load<V>(at);
    };
    for (std::int64_t down = row * bytes; count != 0; --count, down += Vectors * vector_bytes) {
      V sums[words][Vectors];
      EINLOOM_UNROLL
      for (int n = 0; n < words * Vectors; ++n) sums[n / Vectors][n % Vectors] = -V{};
      if (is_whole && sum.fetches_out) {
        for (int j = 0; j < Columns; ++j)
          prefetch_bytes(reinterpret_cast<std::byte*>(sum.out + down + (column + j) * sum.pitch),
                         Vectors * vector_bytes);
      }
      Upcoming& upcoming = *sum.upcoming;
      const char* const* line = upcoming.next;
      const char* const* const last_line = line + lesser(upcoming.quota, upcoming.end - line);

      for (std::int64_t t = 0; t < sum.terms.count; ++t) {
        const Term term = sum.terms.entries[t];
        const char* left = term.left + down;
        const char* right = term.right + column * term.right_column;
        for (std::int64_t k = term.depth; k != 0; --k) {
          if (is_whole && k % steps_per_fetch == 0 && line != last_line) {
            prefetch_to_l2(*line);
            prefetch_to_l2(*line++ + line_bytes);
          }
          V x[Vectors];
          EINLOOM_UNROLL
          for (int i = 0; i < Vectors; ++i) x[i] = read(left, i);
          EINLOOM_UNROLL
          for (int j = 0; j < words; ++j) {
            const V y = broadcast<V>(
                load<T>(right + j / Words * term.right_column + j % Words * sizeof(T)));
            EINLOOM_UNROLL
            for (int i = 0; i < Vectors; ++i) add_product_in_place(sums[j][i], x[i], y);
          }
          left += term.left_step;
          right += term.right_step;
        }
      }

      if constexpr (is_whole) upcoming.next = line;
      const Scaling alpha(sum.alpha), beta(sum.beta);
      const bool adds = !is_zero(sum.beta);
      const std::int64_t pitch = sum.pitch;
      char* out = sum.out + down + column * pitch;
      EINLOOM_UNROLL
      for (int j = 0; j < words; j += Words, out += pitch) {
        EINLOOM_UNROLL
        for (int i = 0; i < Vectors; ++i) {
          V v = alpha(Words == 1 ? sums[j][i] : join(sum, sums[j][i], sums[j + Words - 1][i]));
          if (adds) v += beta(read(out, i));
          char* const to = out + i * vector_bytes;
          Masks&& i == Vectors - 1 ? store_partial(to, v, tail) : store(to, v);
        }
      }
    }
  }

  template <int Columns, int Vectors = tile_vectors>
  EINLOOM_HOT static void last_tile(const Sum& sum, std::int64_t row, std::int64_t column) {
    const auto tail = static_cast<int>(sum.rows - row - (Vectors - 1) * vector_rows) * Words;
    if constexpr (Vectors > 1) {
      if (tail <= 0) return last_tile<Columns, Vectors - 1>(sum, row, column);
    }
    tiles<Vectors, Columns, true>(sum, row, 1, column, tail);
  }

  template <int Columns = tile_columns>
  EINLOOM_HOT static void strip(const Sum& sum, std::int64_t column, std::int64_t columns) {
    if constexpr (Columns > 1) {
      if (columns < Columns) return strip<Columns - 1>(sum, column, columns);
    }
    const std::int64_t whole = sum.rows / tile_rows;
    if (whole != 0) tiles<tile_vectors, Columns, always_masks>(sum, 0, whole, column, lanes<T>);
    if (sum.rows % tile_rows != 0) last_tile<Columns>(sum, whole * tile_rows, column);
  }

  /// Whether there is one row, whose vectors can run along the sum instead.
  EINLOOM_HOT static bool is_dot(const Sum& sum) {
    if (sum.rows != 1) return false;
    std::int64_t spare_steps = 0;
    for (std::int64_t t = 0; t < sum.terms.count; ++t) {
      const Term& term = sum.terms.entries[t];
      if (term.depth > 1 && (term.left_step != bytes || term.right_step != bytes)) return false;
      spare_steps += term.depth - 1;
    }
    return spare_steps >= vector_rows * sum.columns / 2 || spare_steps >= 4 * vector_rows;
  }

  static void dot(const Sum& sum, std::int64_t column) {
    V by_real{}, by_imag{};
    const auto add = [&](V x, V y) EINLOOM_HOT_LAMBDA {
      by_real = fma(x, Words == 1 ? y : shuffle<pick_real>(y, y), by_real);
      if constexpr (Words == 2) by_imag = fma(x, shuffle<pick_imaginary>(y, y), by_imag);
    };
    for (std::int64_t t = 0; t < sum.terms.count; ++t) {
      const Term& term = sum.terms.entries[t];
      const char *left = term.left, *right = term.right + column * term.right_column;
      std::int64_t words = term.depth * Words;
      for (; words > lanes<T>; words -= lanes<T>, left += vector_bytes, right += vector_bytes)
        add(load<V>(left), load<V>(right));
      add(load_partial<V>(left, static_cast<int>(words)),
          load_partial<V>(right, static_cast<int>(words)));
    }
    const V parts = Words == 1 ? by_real : join(sum, by_real, by_imag);
    V total{};
    EINLOOM_UNROLL
    for (int i = 0; i < lanes<T>; ++i) total[i % Words] += parts[i];
    char* const out = sum.out + column * sum.pitch;
    total = Scaling(sum.alpha)(total);
    if (!is_zero(sum.beta)) total += Scaling(sum.beta)(load_partial<V>(out, Words));
    store_partial(out, total, Words);
  }

  static void multiply(const Sum& sum) {
    if (is_dot(sum)) {
      for (std::int64_t column = 0; column < sum.columns; ++column) dot(sum, column);
      return;
    }
    // A narrow strip has too few sums to keep the multipliers busy, so the last two are evened out.
    for (std::int64_t column = 0; column < sum.columns;) {
      const std::int64_t left = sum.columns - column;
      const std::int64_t columns = left <= tile_columns      ? left
                                   : left < 2 * tile_columns ? (left + 1) / 2
                                                             : tile_columns;
      strip(sum, column, columns);
      column += columns;
    }
  }

  static constexpr Kernels kernels{.vector_rows = vector_rows,
                                   .tile_rows = tile_rows,
                                   .tile_columns = tile_columns,
                                   .gather = move_block<T, Words, false>,
                                   .scatter = move_block<T, Words, true>,
                                   .list_lines = list_lines,
                                   .multiply = multiply};
};

}  // namespace

constinit const GroupedKernels kernels{.f32 = Multiplier<float, 1>::kernels,
                                       .f64 = Multiplier<double, 1>::kernels,
                                       .c64 = Multiplier<float, 2>::kernels,
                                       .c128 = Multiplier<double, 2>::kernels};

}  // namespace einloom::detail::cpu::EINLOOM_TABLE::grouped
