// Permutation, conversion and element-wise operations, in one pass over memory.
//
// The flat kernel counts through the elements in one order. It serves when all operands agree on
// that order, or when a matrix view would be too thin to tile.
//
// The tiled kernel sees the tensor as a TiledMatrix whose rows and columns each span several
// modes. A block first tabulates where its rows and columns lie in each operand, so that an element
// costs one addition whatever the rank. Each operand is then walked in the direction in which it is
// contiguous, and one that goes a different way from D is turned in shared memory.

#include "cuda/kernels/elements.cuh"

namespace einloom::detail::cuda {
namespace {

/// The formula, given `read(role, values)`. The loop is not unrolled, so `read` is compiled once.
template <class T, int Count, class Read>
EINLOOM_DEVICE void evaluate(const Common& common, T (&result)[Count], Read read) {
  if constexpr (is_bits<T>) {
    read(A, result);
  } else {
    fill(result, T{});
#pragma unroll 1
    for (int role = A; role <= C; ++role) {
      if (role == C) scale(common.array[D].factor, common.compute, result);
      const Array& array = common.array[role];
      if (role != A && !array.is_present) continue;

      const BinaryOp op = role == B ? common.combine : common.merge;
      T values[Count];
      if (array.factor.is_zero) {
        if (role == A || op == BinaryOp::add) continue;
        fill(values, T{});
      } else {
        if (array.is_present) {
          read(role, values);
          apply(array.unary, common.compute, values);
        } else {
          fill(values, T{1});  // the A of a fill
        }
        scale(array.factor, common.compute, values);
      }
      if (role == A) {
#pragma unroll
        for (int i = 0; i < Count; ++i) result[i] = values[i];
      } else if (op == BinaryOp::divide) {
        if constexpr (!std::is_integral_v<T>) {
#pragma unroll
          for (int i = 0; i < Count; ++i) result[i] = divide(result[i], values[i]);
        }
      } else {
        absorb(op, common.compute, result, values);
      }
    }
  }
}

template <class T, int Length>
EINLOOM_KERNEL(block_threads, resident_map_blocks(is_bits<T>, sizeof(T)))
flat_map(EINLOOM_PARAMETERS(FlatMapParameters) p) {
  constexpr int packs = packs_in_flight;
  constexpr int pack_spacing = block_threads * Length;
  const std::int64_t first =
      std::int64_t{blockIdx.x} * (packs * pack_spacing) + threadIdx.x * Length;
  if (first >= p.elements.size) return;

  const auto find = [&](int role, std::int64_t(&offset)[packs]) {
    std::int64_t index[packs];
#pragma unroll
    for (int i = 0; i < packs; ++i) {
      // A pack past the end repeats the first, which keeps branches out of the loads.
      index[i] = first + i * pack_spacing < p.elements.size ? first + i * pack_spacing : first;
      offset[i] = 0;
    }
    locate(p.digits, p.elements, role, index, offset);
  };

  T result[packs * Length];
  std::int64_t offset[packs];
  evaluate(p, result, [&](int role, auto& values) {
    find(role, offset);
    load(p.array[role], offset, values);
  });
  find(D, offset);
  bool wanted[packs];
#pragma unroll
  for (int i = 0; i < packs; ++i) wanted[i] = first + i * pack_spacing < p.elements.size;
  store(p.array[D], offset, result, wanted);
}

/// A block's tile: its tables of offsets, and the shared memory in which operands are turned.
template <class T>
class Tile {
 public:
  static constexpr int area = map_tile_area(sizeof(T));
  static constexpr int per_thread = area / block_threads;
  using Values = T[per_thread];

  EINLOOM_DEVICE explicit Tile(const TiledMapParameters& parameters)
      : p_(parameters), width_(1 << p_.matrix.log_width), height_(area >> p_.matrix.log_width) {
    const TiledMatrix& matrix = p_.matrix;
    const auto [left, top] = corner();

    // Rows and columns past the edge repeat the first, which keeps branches out of the loads.
#pragma unroll 1
    for (int entry = threadIdx.x; entry < width_ + height_; entry += block_threads) {
      const int row = entry - width_;
      const Group& group = row < 0 ? matrix.across : matrix.down;
      const std::int64_t first = row < 0 ? left : top;
      const std::int64_t index = first + (row < 0 ? entry : row);
      std::int64_t offset[4] = {};
      locate(p_.digits, group, index < group.size ? index : first, offset);
#pragma unroll
      for (int role = A; role <= D; ++role) {
        if (!is_bits<T> || role == A || role == D) table(role)[entry] = offset[role];
      }
    }
    __syncthreads();
  }

  /// Gives each thread the elements of an input that it will write to D.
  EINLOOM_DEVICE void read(int role, Values& values) const {
    const Array& array = p_.array[role];
    const bool down = p_.walks_down[role];
    const bool turns = down || array.is_packed != p_.array[D].is_packed;
    walk(role, [&](auto path) {
      std::int64_t offset[path.packs];
      find(role, down, path, offset);
      load(array, offset, values);
      if (turns) for_each_shared(down, path, [&](int i, T& shared) { shared = values[i]; });
    });
    if (!turns) return;
    __syncthreads();
    walk(D, [&](auto path) {
      for_each_shared(false, path, [&](int i, T& shared) { values[i] = shared; });
    });
    if constexpr (!is_bits<T>) __syncthreads();  // another input may follow
  }

  EINLOOM_DEVICE void write(const Values& values) const {
    const auto first = corner();  // again, which spares the registers to keep it
    walk(D, [&](auto path) {
      if (first.left + path.along >= p_.matrix.across.size) return;
      const std::int64_t below = p_.matrix.down.size - first.top;
      const int rows = below < height_ ? static_cast<int>(below) : height_;
      std::int64_t offset[path.packs];
      find(D, false, path, offset);
      bool wanted[path.packs];
#pragma unroll
      for (int i = 0; i < path.packs; ++i) wanted[i] = path.line + i * path.line_step < rows;
      store(p_.array[D], offset, values, wanted);
    });
  }

 private:
  static constexpr int log_area = log2_of(area);

  EINLOOM_DEVICE TiledMatrix::Corner corner() const {
    return p_.matrix.corner(blockIdx.x, log_area - p_.matrix.log_width);
  }

  /// A thread's packs: at one place `along` every `line_step`-th line, a line being a row or
  /// column.
  template <int Length>
  struct Path {
    static constexpr int packs = per_thread / Length;

    EINLOOM_DEVICE explicit Path(int log_line)
        : along(threadIdx.x * Length & ((1 << log_line) - 1)),
          line(threadIdx.x * Length >> log_line),
          line_step(block_threads * Length >> log_line) {}

    int along;
    int line;
    int line_step;
  };

  template <class Visitor>
  EINLOOM_DEVICE void walk(int role, Visitor visitor) const {
    const int log_line = p_.walks_down[role] ? log_area - p_.matrix.log_width : p_.matrix.log_width;
    if (pack_of<T> > 1 && p_.array[role].is_packed) {
      visitor(Path<pack_of<T>>(log_line));
    } else {
      visitor(Path<1>(log_line));
    }
  }

  template <int Length>
  EINLOOM_DEVICE void find(int role, bool down, Path<Length> path,
                           std::int64_t (&offset)[Path<Length>::packs]) const {
    const std::int64_t along = table(role)[(down ? width_ : 0) + path.along];
    const std::int64_t* lines = table(role) + (down ? 0 : width_) + path.line;
#pragma unroll
    for (int i = 0; i < path.packs; ++i) offset[i] = along + lines[i * path.line_step];
  }

  template <int Length, class Visitor>
  EINLOOM_DEVICE void for_each_shared(bool down, Path<Length> path, Visitor visitor) const {
    const int pitch = map_tile_pitch(width_, sizeof(T));
    const int along_stride = down ? pitch : 1;
    const int line_stride = down ? 1 : pitch;
    T* elements =
        reinterpret_cast<T*>(table(4)) + path.along * along_stride + path.line * line_stride;
#pragma unroll
    for (int i = 0; i < per_thread; ++i) {
      visitor(i, elements[i / Length * path.line_step * line_stride + i % Length * along_stride]);
    }
  }

  /// An operand's offsets: the columns', then the rows'. The elements follow the last table.
  EINLOOM_DEVICE std::int64_t* table(int role) const {
    return reinterpret_cast<std::int64_t*>(shared_memory()) + role * (width_ + height_);
  }

  const TiledMapParameters& p_;
  int width_;
  int height_;
};

template <class T>
EINLOOM_KERNEL(block_threads, resident_map_blocks(is_bits<T>, sizeof(T)))
tiled_map(EINLOOM_PARAMETERS(TiledMapParameters) p) {
  const Tile<T> tile(p);
  typename Tile<T>::Values result;
  evaluate(p, result, [&](int role, auto& values) { tile.read(role, values); });
  tile.write(result);
}

template <class Visitor>
Kernel visit_value(Value value, Visitor visitor) {
  switch (value) {
    case Value::bits8: return visitor(Bits<std::uint8_t>{});
    case Value::bits16: return visitor(Bits<std::uint16_t>{});
    case Value::bits32: return visitor(Bits<std::uint32_t>{});
    case Value::bits64: return visitor(Bits<std::uint64_t>{});
    case Value::bits128: return visitor(Bits<std::uint64_t, 2>{});
    default: return visit_number(value, visitor);
  }
}

}  // namespace

Kernel flat_map_kernel(Value value, bool packs) {
  return visit_value(value, [packs]<class T>(T) {
    return entry_point(packs ? flat_map<T, pack_of<T>> : flat_map<T, 1>);
  });
}

Kernel tiled_map_kernel(Value value) {
  return visit_value(value, []<class T>(T) { return entry_point(tiled_map<T>); });
}

}  // namespace einloom::detail::cuda
