// The interleaved engine's arithmetic. There is a micro-tile for every short extent, so none has an
// edge; the length of its sum, and where anything lies, are known only at run time.

#include "cpu/kernels/interleaved_forms.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE::interleaved {
namespace {

template <class T, Right Kind, int Rows, int Columns>
struct Tile {
  using V = Vec<T>;
  static constexpr int rights = Kind == Right::paired ? Rows : Columns;

  V sums[Rows][Columns];
  const char* left[Rows];
  const char* right[Kind == Right::constant ? 1 : rights];

  EINLOOM_HOT V factor(int index, const Spot& term) const {
    if constexpr (Kind == Right::constant)
      return broadcast<V>(load<T>(right[0] + index * sizeof(T)));
    else
      return load<V>(right[index] + term.right);
  }

  template <bool IsFirst>
  EINLOOM_HOT void add(const Spot& term, Prefetcher& ahead) {
    ahead.turn();
    const auto add_product = [](V& sum, V x, V y) EINLOOM_HOT_LAMBDA {
      if constexpr (IsFirst)
        sum = x * y;
      else
        add_product_in_place(sum, x, y);
    };
    V x[Rows];
    EINLOOM_UNROLL
    for (int i = 0; i < Rows; ++i) x[i] = load<V>(left[i] + term.left);
    EINLOOM_UNROLL
    for (int j = 0; j < rights; ++j) {
      const V y = factor(j, term);
      if constexpr (Kind == Right::paired) {
        add_product(sums[j][0], x[j], y);
      } else {
        EINLOOM_UNROLL
        for (int i = 0; i < Rows; ++i) add_product(sums[i][j], x[i], y);
      }
    }
    if constexpr (Kind == Right::constant) right[0] += Columns * sizeof(T);
  }

  EINLOOM_HOT void sum(const Product& product, Prefetcher& ahead) {
    const Spot* term = product.terms.entries;
    const Spot* const end = term + product.terms.count;
    add<true>(*term++, ahead);
    if (Kind != Right::constant && product.subtracted > 0) {
      for (; term != product.terms.entries + product.subtracted; ++term) add<false>(*term, ahead);
      EINLOOM_UNROLL
      for (int n = 0; n < Rows * Columns; ++n) sums[n / Columns][n % Columns] *= -1;
    }
    for (; term != end; ++term) add<false>(*term, ahead);
  }
};

/// A paired product of one term, which is element-wise, and all loads and stores.
template <class T, int Rows>
EINLOOM_HOT void multiply_elements(const Product& product, char* arena, Prefetcher& ahead) {
  const char* const left = arena + product.terms.entries->left;
  const char* const right = arena + product.terms.entries->right;
  const Spot* const end = product.rows.entries + product.rows.count;
  for (const Spot* rows = product.rows.entries; rows != end; rows += Rows) {
    ahead.turn();
    Vec<T> results[Rows];
    EINLOOM_UNROLL
    for (int i = 0; i < Rows; ++i)
      results[i] = load<Vec<T>>(left + rows[i].left) * load<Vec<T>>(right + rows[i].right);
    EINLOOM_UNROLL
    for (int i = 0; i < Rows; ++i) store(arena + rows[i].out, results[i]);
  }
}

template <class T, Right Kind, int Rows, int Columns>
void multiply(const Product& product, char* arena, const char* right, Lookahead& lookahead) {
  Prefetcher ahead(lookahead, product.pace);
  if constexpr (Kind == Right::paired) {
    if (product.terms.count == 1 && product.subtracted == 0)
      return multiply_elements<T, Rows>(product, arena, ahead);
  }
  const auto end_of = [](Table<Spot> table) { return table.entries + table.count; };
  for (const Spot* entry = product.entries.entries; entry != end_of(product.entries); ++entry) {
    for (const Spot* rows = product.rows.entries; rows != end_of(product.rows); rows += Rows) {
      Tile<T, Kind, Rows, Columns> tile;
      EINLOOM_UNROLL
      for (int i = 0; i < Rows; ++i) tile.left[i] = arena + entry->left + rows[i].left;
      if constexpr (Kind == Right::constant) tile.right[0] = right + entry->right;
      const Spot* columns = product.columns.entries;
      do {
        if constexpr (Kind != Right::constant) {
          const Spot* const spots = Kind == Right::paired ? rows : columns;
          EINLOOM_UNROLL
          for (int j = 0; j < tile.rights; ++j)
            tile.right[j] = right + entry->right + spots[j].right;
        }
        tile.sum(product, ahead);
        char* out[Rows];
        EINLOOM_UNROLL
        for (int i = 0; i < Rows; ++i) out[i] = arena + entry->out + rows[i].out;
        EINLOOM_UNROLL
        for (int j = 0; j < Columns; ++j) {
          const std::int64_t column = columns[j].out;
          EINLOOM_UNROLL
          for (int i = 0; i < Rows; ++i) store(out[i] + column, tile.sums[i][j]);
        }
      } while ((columns += Columns) != end_of(product.columns));
    }
  }
}

template <class T>
struct Number {
  Vec<T> real, imaginary;

  /// A real factor never meets the other part, which may be infinite.
  EINLOOM_HOT Number times(const Factor& factor) const {
    const auto x = static_cast<T>(factor.real), y = static_cast<T>(factor.imag);
    if (y == 0) return {real * x, imaginary * x};
    return {real * x - imaginary * y, real * y + imaginary * x};
  }
};

template <class T>
void blend(const Blend& given, const char* x, const char* y, char* out) {
  using V = Vec<T>;
  const Blend how = given;
  const auto counts = lane_numbers<V>() < static_cast<T>(how.lanes);
  for (std::int64_t i = 0; i < how.elements.count; ++i) {
    const Slot real = how.elements.entries[i], imaginary = real + how.imaginary;
    Number<T> sum = Number<T>{load<V>(x + real), load<V>(x + imaginary)}.times(how.alpha);
    sum = {counts ? sum.real : V{}, counts ? sum.imaginary : V{}};
    if (y != nullptr) {
      const auto addend = Number<T>{load<V>(y + real), load<V>(y + imaginary)}.times(how.beta);
      sum = {sum.real + addend.real, sum.imaginary + addend.imaginary};
    }
    if (how.imaginary != 0) store(out + imaginary, sum.imaginary);
    store(out + real, sum.real);
  }
}

template <class V>
EINLOOM_HOT Lane<V> sum_of_lanes(V v) {
  if constexpr (lanes_of<V> == 2)
    return v[0] + v[1];
  else
    return sum_of_lanes(low_half(v) + high_half(v));
}

template <class T>
void fold(Table<Slot> elements, char* arena) {
  for (std::int64_t i = 0; i < elements.count; ++i) {
    char* const vector = arena + elements.entries[i];
    store(vector, broadcast<Vec<T>>(sum_of_lanes(load<Vec<T>>(vector))));
  }
}

template <class T>
void reflect(const Reflection& given, char* arena) {
  using V = Vec<T>;
  const auto [pairs, imaginary, conjugates] = given;
  for (std::int64_t i = 0; i < pairs.count; ++i) {
    const Spot pair = pairs.entries[i];
    store(arena + pair.out, load<V>(arena + pair.left));
    if (imaginary == 0) continue;
    const V part = load<V>(arena + pair.left + imaginary);
    store(arena + pair.out + imaginary, !conjugates ? part : pair.left == pair.out ? V{} : -part);
  }
}

/// Beside the sums, the registers hold a vector for each row and one for a column.
constexpr bool is_built(Right kind, int rows, int columns) {
  if (rows * columns + rows + 1 > vector_registers) return false;
  // The widest lets a gate on three qubits work in place. The others would run out of pointers.
  if (kind == Right::constant) return columns <= 8 || columns == most_columns;
  return kind == Right::vectors ? rows <= 4 && columns <= 4 : rows == 4 && columns == 1;
}

template <class T, int Index>
constexpr void add_tile(Kernels& all) {
  constexpr int kind = Index / (most_rows * most_columns);
  constexpr int rows = Index / most_columns % most_rows + 1, columns = Index % most_columns + 1;
  if constexpr (is_built(Right{kind}, rows, columns))
    all.multiply[kind][rows - 1][columns - 1] = multiply<T, Right{kind}, rows, columns>;
}

template <class T, int... Index>
constexpr Kernels kernels_of(std::integer_sequence<int, Index...> /*tiles*/) {
  Kernels all{.load = load_part<T>,
              .store = store_part<T>,
              .blend = blend<T>,
              .fold = fold<T>,
              .reflect = reflect<T>};
  // A fold expression this long is beyond Clang's limit.
  [[maybe_unused]] const int each[]{(add_tile<T, Index>(all), 0)...};
  return all;
}

constexpr std::make_integer_sequence<int, 3 * most_rows * most_columns> tiles;

}  // namespace

constinit const InterleavedKernels kernels{kernels_of<float>(tiles), kernels_of<double>(tiles)};

}  // namespace einloom::detail::cpu::EINLOOM_TABLE::interleaved
