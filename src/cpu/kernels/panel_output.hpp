#pragma once

// How a micro-tile of the panel engine reaches a destination.

#include "cpu/kernels/panel_tile.hpp"
#include "cpu/kernels/tile_output.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE::panel {

/// Writes up to a vector of sums to neighbouring elements. Whole or not, they are rounded alike,
/// which keeps a mirror image exact.
template <class T, Form F, bool ToHalves>
class RunWriter {
 public:
  static constexpr int element_bytes =
      ToHalves ? 2 : sizeof(T) * (F == Form::complex || F == Form::parts ? 2 : 1);

  EINLOOM_HOT explicit RunWriter(const Destination& to)
      : out_(to.out), addend_(to.addend), alpha_(to.alpha), beta_(to.beta) {
    if constexpr (F == Form::parts)
      weights_ = alternate<V>(static_cast<T>(to.alpha.real), static_cast<T>(to.alpha.imag));
  }

  template <bool Whole>
  EINLOOM_HOT void write(const char* sums, std::int64_t offset, int count) const {
    const V v = read<Whole, V>(sums, count * Shape<T, F>::words);
    if constexpr (F != Form::parts) {
      update<Whole>(alpha_(v), offset, count * Shape<T, F>::words);
    } else {
      constexpr int all = lanes<T>;
      update<Whole>(shuffle<pick_zip<all, all, 0>>(v, v) * weights_, offset,
                    lesser(2 * count, all));
      if (2 * count <= all) return;
      update<Whole>(shuffle<pick_zip<all, all, 1>>(v, v) * weights_, offset + vector_bytes,
                    2 * count - all);
    }
  }

 private:
  using V = Vec<T>;
  using Scaling = gett::Scaling<V, F == Form::complex || F == Form::parts>;

  template <bool Whole, class Vector>
  EINLOOM_HOT static Vector read(const char* from, int words) {
    return Whole ? load<Vector>(from) : load_partial<Vector>(from, words);
  }

  template <bool Whole>
  EINLOOM_HOT void update(V v, std::int64_t offset, int words) const {
    const auto put = [&](auto result) EINLOOM_HOT_LAMBDA {
      Whole ? store(out_ + offset, result) : store_partial(out_ + offset, result, words);
    };
    if constexpr (ToHalves) {
      if (addend_ != nullptr) v += beta_(widen_bf16(read<Whole, Halves>(addend_ + offset, words)));
      put(narrow_bf16(v));
    } else {
      if (addend_ != nullptr) v += beta_(read<Whole, V>(addend_ + offset, words));
      put(v);
    }
  }

  char* out_;
  const char* addend_;
  Scaling alpha_, beta_;
  V weights_{};
};

/// The part of a destination that one micro-tile covers.
struct Window {
  std::int64_t row, column;
  int rows, columns;
};

/// Column j of a window is written from its row `j + first`, and up to its row `j + end`.
struct Band {
  static constexpr std::int64_t far = std::int64_t{1} << 62;
  std::int64_t first = -far, end = far;
};

template <class T, Form F, bool ToHalves>
struct TileWriter {
  using Tile = Shape<T, F>;
  using Run = RunWriter<T, F, ToHalves>;
  static constexpr int bytes = Tile::element_bytes;
  static constexpr int row_bytes = tile_words * sizeof(T);

  EINLOOM_HOT static Window within(const Destination& to, Window at) {
    at.rows = static_cast<int>(lesser<std::int64_t>(at.rows, to.rows.count - at.row));
    at.columns = static_cast<int>(lesser<std::int64_t>(at.columns, to.columns.count - at.column));
    return at;
  }

  EINLOOM_HOT static Window transposed(Window at) {
    return {at.column, at.row, at.columns, at.rows};
  }

  /// The most that `list_columns` gives for each column.
  static constexpr int most_pieces = 3;

  /// Where the window's columns begin; and where they go on, if they are broken or long. A few more
  /// breaks are left to chance.
  EINLOOM_HOT static const char** list_columns(const Destination& to, Window given,
                                               const char** list) {
    const Window at = within(to, given);
    const Spot* const column = to.columns.entries + at.column;
    for (std::int64_t i = 0, piece = 0; i < at.rows && piece < most_pieces; ++piece) {
      const Spot row = to.rows.entries[at.row + i];
      for (int j = 0; j < at.columns; ++j) *list++ = to.out + row.offset + column[j].offset;
      i += lesser<std::int64_t>(row.run, column_bytes / Run::element_bytes);
    }
    return list;
  }

  /// `sums` has `pitch` bytes for each column.
  static void write(const Destination& to, Window given, const char* sums, int pitch, Band band) {
    const Window at = within(to, given);
    const Run run(to);
    for (int j = 0; j < at.columns; ++j, sums += pitch) {
      const std::int64_t column = to.columns.entries[at.column + j].offset;
      const std::int64_t end = lesser<std::int64_t>(at.rows, j + band.end);
      for (std::int64_t i = greater<std::int64_t>(0, j + band.first); i < end;) {
        const Spot row = to.rows.entries[at.row + i];
        const int count =
            static_cast<int>(lesser(lesser<std::int64_t>(row.run, Tile::vector_rows), end - i));
        if (count == Tile::vector_rows) {
          run.template write<true>(sums + i * bytes, column + row.offset, Tile::vector_rows);
        } else {
          run.template write<false>(sums + i * bytes, column + row.offset, count);
        }
        i += count;
      }
    }
  }

  EINLOOM_HOT static void write(const Destination& to, Window given, const Sums<T>& sums) {
    const Window at = within(to, given);
    const auto* column = reinterpret_cast<const char*>(sums);
    if (at.rows != Tile::rows || to.rows.entries[at.row].run < Tile::rows)
      return write(to, at, column, column_bytes, {});
    const Run run(to);
    const std::int64_t row = to.rows.entries[at.row].offset;
    for (int j = 0; j < at.columns; ++j, column += column_bytes) {
      const std::int64_t offset = row + to.columns.entries[at.column + j].offset;
      EINLOOM_UNROLL
      for (int i = 0; i < tile_vectors; ++i) {
        run.template write<true>(column + i * vector_bytes,
                                 offset + i * Tile::vector_rows * Run::element_bytes,
                                 Tile::vector_rows);
      }
    }
  }

  /// Writes the sums on and below the diagonal to `to`, and those below it to the mirror image.
  static void write(const Destination& to, const Triangle& triangle, Window at, Sums<T>& sums) {
    auto* const tile = reinterpret_cast<char*>(sums);
    const std::int64_t diagonal = triangle.diagonal + at.row - at.column;
    if (diagonal >= Tile::columns) {
      write(to, at, sums);
    } else {
      for (std::int64_t j = greater<std::int64_t>(diagonal, 0);
           triangle.is_hermitian && j < Tile::columns && j - diagonal < Tile::rows; ++j)
        store(tile + j * column_bytes + (j - diagonal) * bytes + sizeof(T), T{});
      write(to, at, tile, column_bytes, {.first = -diagonal});
    }
    alignas(line_bytes) char image[Tile::rows * row_bytes];
    transpose(tile, image, triangle.is_hermitian);
    write(triangle.mirror, transposed(at), image, row_bytes, {.end = diagonal});
  }

 private:
  EINLOOM_HOT static void transpose(const char* tile, char* image, bool conjugates) {
    constexpr int side = window_bytes / bytes;
    using Part = Vec<T, side * Tile::words>;
    const Part signs = alternate<Part>(1, conjugates ? -1 : 1);
    for (int i = 0; i < Tile::rows; i += side) {
      EINLOOM_UNROLL
      for (int j = 0; j < Tile::columns; j += side) {
        Part v[side];
        EINLOOM_UNROLL
        for (int n = 0; n < side; ++n) v[n] = load<Part>(tile + (j + n) * column_bytes + i * bytes);
        transpose_squares<Tile::words>(v);
        EINLOOM_UNROLL
        for (int n = 0; n < side; ++n)
          store(image + (i + n) * row_bytes + j * bytes, F == Form::complex ? v[n] * signs : v[n]);
      }
    }
  }
};

}  // namespace einloom::detail::cpu::EINLOOM_TABLE::panel
