// Moves between a block and a matrix. A run of each of the block's two indices makes a rectangle,
// which is copied by vectors, transposed in registers, or moved an element at a time. Where the
// rectangles would be tiny, tables give every element's place instead.

#include "cpu/kernels/grouped_forms.hpp"
#include "cpu/kernels/register_transpose.hpp"
#include "cpu/kernels/rows.hpp"
#include "cpu/kernels/tile_output.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE::grouped {
namespace {

/// One side of a rectangle, with its strides in the source and in the destination.
struct Side {
  std::int64_t count, from, to;
};

EINLOOM_HOT std::int64_t size_of_block_type(DType dtype) {
  return dtype == DType::f32 ? 4 : dtype == DType::c128 ? 16 : 8;
}

/// Calls `f(index among the values, offset, count)`.
template <class F>
EINLOOM_HOT void for_each_run(const Values& values, F f) {
  const auto [extent, length, stride, starts] = *values.runs;
  const std::int64_t* start = starts;
  std::int64_t within = values.first;
  if (within >= length) {
    start += within / length;
    within %= length;
  }
  for (std::int64_t at = 0; at < values.count; ++start, within = 0) {
    const std::int64_t count = lesser(length - within, values.count - at);
    f(at, *start + within * stride, count);
    at += count;
  }
}

template <class T, int Words, bool Adds>
class Mover {
 public:
  EINLOOM_HOT explicit Mover(const Move& move) : alpha_(move.alpha), beta_(move.beta) {}

  EINLOOM_HOT void operator()(const char* from, char* to, Side x, Side y) const {
    if (x.count == 1 || (y.count > 1 && y.to == bytes)) {
      const Side other = x;
      x = y;
      y = other;
    }
    if (x.to == bytes && x.from == bytes) return copy(from, to, x, y);
    if (x.to == bytes && y.from == bytes && y.count >= Transpose::y_count && x.count > 2)
      return transpose(from, to, x, y);
    x.count < y.count ? one_by_one(from, to, y, x) : one_by_one(from, to, x, y);
  }

  /// For a block whose runs are single elements, so that its tables list them all.
  template <bool ToBlock>
  EINLOOM_HOT void by_tables(const Move& move) const {
    struct Index {
      const std::int64_t* offsets;
      std::int64_t count, stride;
    };
    const Index lanes{move.lanes.runs->starts + move.lanes.first, move.lanes.count, bytes};
    const Index steps{move.steps.runs->starts + move.steps.first, move.steps.count, move.pitch};
    const Index x = lanes.count < steps.count ? steps : lanes;
    const Index y = lanes.count < steps.count ? lanes : steps;
    char *const block = move.block, *const matrix = move.matrix;
    for (std::int64_t j = 0; j < y.count; ++j) {
      char *const listed = block + y.offsets[j], *const plain = matrix + j * y.stride;
      for (std::int64_t i = 0; i < x.count; ++i) {
        ToBlock ? move_one(plain + i * x.stride, listed + x.offsets[i])
                : move_one(listed + x.offsets[i], plain + i * x.stride);
      }
    }
  }

 private:
  static constexpr int bytes = Words * sizeof(T), width = vector_bytes / bytes;
  using V = Vec<T>;
  using Transpose = RegisterTranspose<bytes>;
  template <class Vector>
  using Scaling = gett::Scaling<Vector, Words == 2>;

  EINLOOM_HOT void put(char* to, V v, int count) const {
    v = Scaling<V>(alpha_)(v);
    if constexpr (Adds) v += Scaling<V>(beta_)(load_partial<V>(to, count * Words));
    store_partial(to, v, count * Words);
  }

  EINLOOM_HOT void copy(const char* from, char* to, Side x, Side y) const {
    const std::int64_t last = (x.count - 1) / width * vector_bytes;
    const auto tail = static_cast<int>(x.count - last / bytes);
    for (std::int64_t j = 0; j < y.count; ++j, from += y.from, to += y.to) {
      for (std::int64_t at = 0; at < last; at += vector_bytes)
        put(to + at, load<V>(from + at), width);
      put(to + last, load_partial<V>(from + last, tail * Words), tail);
    }
  }

  // The last square along y steps back to be whole, and the last along x repeats a row.
  void transpose(const char* from, char* to, Side x, Side y) const {
    for (std::int64_t i = 0; i < x.count; i += width, to += vector_bytes) {
      const auto count = static_cast<int>(lesser<std::int64_t>(width, x.count - i));
      const char* rows[width];
      EINLOOM_UNROLL
      for (int n = 0; n < width; ++n) rows[n] = from + (i + lesser(n, count - 1)) * x.from;
      for (std::int64_t next = 0; next < y.count; next += Transpose::y_count) {
        const std::int64_t j = lesser(next, y.count - Transpose::y_count);
        Transpose::move([&](int n) EINLOOM_HOT_LAMBDA { return rows[n] + j * bytes; },
                        [&](int n, auto v) EINLOOM_HOT_LAMBDA {
                          if (!Adds || j + n >= next)
                            put(to + (j + n) * y.to, bits_as<V>(v), count);
                        });
      }
    }
  }

  EINLOOM_HOT void move_one(const char* from, char* to) const {
    using Element = Vec<T, window_bytes / sizeof(T)>;
    const auto read = [](const char* at) EINLOOM_HOT_LAMBDA {
      if constexpr (Words == 1) return Element{load<T>(at)};
      return Element{load<T>(at), load<T>(at + (Words - 1) * sizeof(T))};
    };
    Element v = Scaling<Element>(alpha_)(read(from));
    if constexpr (Adds) v += Scaling<Element>(beta_)(read(to));
    __builtin_memcpy(to, &v, bytes);
  }

  EINLOOM_HOT void one_by_one(const char* from, char* to, Side x, Side y) const {
    for (std::int64_t j = 0; j < y.count; ++j, from += y.from, to += y.to) {
      for (std::int64_t i = 0; i < x.count; ++i) move_one(from + i * x.from, to + i * x.to);
    }
  }

  const Factor alpha_, beta_;
};

/// Calls `f(from, to, lanes, steps)` for each rectangle.
template <int Bytes, bool ToBlock, class F>
EINLOOM_HOT void for_each_rectangle(const Move& move, const F& f) {
  const std::int64_t across = move.lanes.runs->stride, along = move.steps.runs->stride;
  const std::int64_t pitch = move.pitch;
  for_each_run(move.lanes, [&](auto i, auto lane_offset, auto lanes) EINLOOM_HOT_LAMBDA {
    for_each_run(move.steps, [&](auto j, auto step_offset, auto steps) EINLOOM_HOT_LAMBDA {
      char* const block = move.block + lane_offset + step_offset;
      char* const matrix = move.matrix + i * Bytes + j * pitch;
      if constexpr (ToBlock) {
        f(matrix, block, Side{lanes, Bytes, across}, Side{steps, pitch, along});
      } else {
        f(block, matrix, Side{lanes, across, Bytes}, Side{steps, along, pitch});
      }
    });
  });
}

// For a source that is not to be read, or that has another type.
template <class T, int Words, bool ToBlock, bool Adds>
[[gnu::noinline]] void move_slowly(const Move& move, DType dtype) {
  static constexpr T zero[Words]{};
  constexpr std::int64_t bytes = sizeof zero;
  const std::int64_t source_bytes = size_of_block_type(move.dtype);
  const Mover<T, Words, Adds> mover(move);
  for_each_rectangle<bytes, ToBlock>(move, [&](const char* from, char* to, Side x, Side y) {
    if (is_zero(move.alpha)) {
      from = reinterpret_cast<const char*>(zero);
      x.from = y.from = 0;
    } else {
      const Side &row = x.count < y.count ? y : x, &other = x.count < y.count ? x : y;
      for (std::int64_t j = 0; j < other.count; ++j) {
        convert(move.dtype, from + j * other.from, row.from / source_bytes, dtype,
                to + j * other.to, row.to / bytes, row.count);
      }
      from = to;
      x.from = x.to;
      y.from = y.to;
    }
    mover(from, to, x, y);
  });
}

template <class T, int Words, bool ToBlock, bool Adds>
EINLOOM_HOT void move_with(const Move& move) {
  constexpr DType dtype = sizeof(T) == 4 ? (Words == 1 ? DType::f32 : DType::c64)
                                         : (Words == 1 ? DType::f64 : DType::c128);
  if (is_zero(move.alpha) || move.dtype != dtype)
    return move_slowly<T, Words, ToBlock, Adds>(move, dtype);
  const Mover<T, Words, Adds> mover(move);
  if (move.lanes.runs->length == 1 && move.steps.runs->length == 1)
    return mover.template by_tables<ToBlock>(move);
  for_each_rectangle<Words * sizeof(T), ToBlock>(move, mover);
}

}  // namespace

template <class T, int Words, bool ToBlock>
void move_block(const Move& move) {
  if constexpr (ToBlock) {
    if (!is_zero(move.beta)) return move_with<T, Words, ToBlock, true>(move);
  }
  move_with<T, Words, ToBlock, false>(move);
}

const char** list_lines(const Move& move, const char** end, const char** limit) {
  const std::int64_t bytes = size_of_block_type(move.dtype);
  const auto is_long = [bytes](const Runs& runs) {
    return runs.stride == bytes && runs.length * bytes >= line_bytes;
  };
  if (!is_long(*move.lanes.runs) && !is_long(*move.steps.runs)) return end;
  const bool is_along_lanes = is_long(*move.lanes.runs);
  for_each_rectangle<0, false>(move, [&](const char* from, char* /*to*/, Side x, Side y) {
    const Side &row = is_along_lanes ? x : y, &other = is_along_lanes ? y : x;
    for (std::int64_t j = 0; j < other.count && end != limit; ++j, from += other.from) {
      const std::int64_t skew = reinterpret_cast<std::uintptr_t>(from) % line_bytes;
      for (std::int64_t at = -skew; at < row.count * bytes && end != limit; at += upcoming_bytes)
        *end++ = from + at;
    }
  });
  return end;
}

#define EINLOOM_MOVES(T, Words)                           \
  template void move_block<T, Words, false>(const Move&); \
  template void move_block<T, Words, true>(const Move&);
EINLOOM_MOVES(float, 1)
EINLOOM_MOVES(double, 1)
EINLOOM_MOVES(float, 2)
EINLOOM_MOVES(double, 2)

}  // namespace einloom::detail::cpu::EINLOOM_TABLE::grouped
