// The two loops round the panel engine's micro-kernel. A micro-panel of right meets every one of
// left's, which stay in L2. Meanwhile the next of right's is fetched from L3, and so are the lines
// that each micro-tile will be written to, and those that will be packed next.

#include "cpu/kernels/panel_output.hpp"
#include "cpu/kernels/panel_pairs.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE::panel {
namespace {

// Left was multiplied by right's real parts and by its imaginary ones, in neighbouring columns.
template <class T>
EINLOOM_HOT void join_parts(Sums<T>& sums) {
  EINLOOM_UNROLL
  for (int n = 0; n < tile_words / 2 * tile_vectors; ++n) {
    const int j = n / tile_vectors, i = n % tile_vectors;
    sums[j][i] = fma(swap_parts(sums[2 * j + 1][i]), alternate<Vec<T>>(-1, 1), sums[2 * j][i]);
  }
}

template <class T, Form F, bool ToHalves>
struct Multiplier {
  using Tile = Shape<T, F>;
  using Writer = TileWriter<T, F, ToHalves>;
  static constexpr int carry_bytes = Tile::rows * Tile::columns * Tile::element_bytes;

  // For each destination, a mirror image, and the carry.
  static constexpr int most_columns =
      Writer::most_pieces * (most_destinations * Tile::columns + Tile::rows) + Tile::columns;

  EINLOOM_HOT static Table<const char*> list_columns(const Block& block, Window at,
                                                     const char* carry, const char** list) {
    const char** end = list;
    for (std::int64_t n = 0; n < block.destinations.count; ++n) {
      if (block.triangle != nullptr)
        end = Writer::list_columns(block.triangle->mirror, Writer::transposed(at), end);
      end = Writer::list_columns(block.destinations.entries[n], at, end);
    }
    for (int n = 0; carry != nullptr && n < carry_bytes; n += column_bytes) *end++ = carry + n;
    return {list, end - list};
  }

  EINLOOM_HOT static void finish(const Block& block, Window at, char* carry, Sums<T>& sums) {
    if constexpr (F == Form::complex) join_parts<T>(sums);
    if (block.adds_carry) add_sums<T, Tile::columns>(sums, carry);
    if (block.destinations.count == 0) return store_sums<T, Tile::columns>(carry, sums);
    if constexpr (F != Form::parts) {
      if (block.triangle != nullptr)
        return Writer::write(block.destinations.entries[0], *block.triangle, at, sums);
    }
    for (std::int64_t n = 0; n < block.destinations.count; ++n)
      Writer::write(block.destinations.entries[n], at, sums);
  }

  static void multiply(const Block& block) {
    const char* columns[most_columns];
    const std::int64_t row_tiles = parts_of(block.rows, Tile::rows);
    const std::int64_t fetched = block.steps / steps_per_turn * line_bytes;  // by each micro-tile
    const std::int64_t quota =
        parts_of(block.upcoming.count, row_tiles * parts_of(block.columns, Tile::columns));
    std::int64_t asked = 0;  // of the upcoming addresses
    Panels right = block.right;
    for (std::int64_t j = 0; j * Tile::columns < block.columns; ++j, right.data += right.pitch) {
      const std::int64_t column = j * Tile::columns;
      const std::int64_t first =
          block.triangle == nullptr
              ? 0
              : greater<std::int64_t>(column - block.triangle->diagonal, 0) / Tile::rows;
      for (std::int64_t i = first; i < row_tiles; ++i) {
        const Window at{
            i * Tile::rows, column,
            static_cast<int>(lesser<std::int64_t>(Tile::rows, block.rows - i * Tile::rows)),
            static_cast<int>(lesser<std::int64_t>(Tile::columns, block.columns - column))};
        char* const carry =
            block.carry == nullptr ? nullptr : block.carry + (j * row_tiles + i) * carry_bytes;
        const Panels left{block.left.data + i * block.left.pitch, block.left.pitch};
        // The last micro-tiles share the next micro-panel. The others fetch what is there already.
        const std::int64_t ahead =
            greater(2 * right.pitch - (row_tiles - i) * fetched, std::int64_t{0});
        const Prefetches prefetches{
            right.data + ahead,
            list_columns(block, at, carry, columns),
            {block.upcoming.entries + asked, lesser(quota, block.upcoming.count - asked)}};
        asked += prefetches.upcoming.count;
        const std::int64_t vectors = parts_of(at.rows, Tile::vector_rows);
        Sums<T> sums;
        if constexpr (F == Form::pairs) {
          multiply_pairs(vectors, left, right, block.steps, prefetches, sums);
        } else {
          multiply_tile<T, Fused>(vectors, left.data, right.data, block.steps, prefetches, sums);
        }
        finish(block, at, carry, sums);
      }
    }
  }
};

template <class T, Form F, bool ToHalves = false>
constexpr Kernels kernels_of() {
  using Tile = Shape<T, F>;
  Kernels result{.tile_rows = Tile::rows,
                 .tile_columns = Tile::columns,
                 .vector_rows = Tile::vector_rows,
                 .words = Tile::words,
                 .element_bytes = Tile::element_bytes,
                 .pack = {pack<T, F, 0>, pack<T, F, 1>},
                 .multiply = Multiplier<T, F, ToHalves>::multiply};
  if constexpr (F == Form::pairs) {
    result.seal[0] = note_exponents<Tile::rows>;
    result.seal[1] = note_exponents<Tile::columns>;
  }
  return result;
}

}  // namespace

constinit const PanelKernels kernels{
    .f32 = kernels_of<float, Form::real>(),
    .f64 = kernels_of<double, Form::real>(),
    .c64 = kernels_of<float, Form::complex>(),
    .c128 = kernels_of<double, Form::complex>(),
    .c64_parts = kernels_of<float, Form::parts>(),
    .c128_parts = kernels_of<double, Form::parts>(),
#if EINLOOM_VECTOR_BYTES == 64
    .bf16 = kernels_of<float, Form::pairs, true>(),
    .bf16_to_f32 = kernels_of<float, Form::pairs>(),
#endif
};

}  // namespace einloom::detail::cpu::EINLOOM_TABLE::panel
