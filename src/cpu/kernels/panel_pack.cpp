// Packing micro-panels, a group of lanes at a time: as many as fit in one vector.
//
// Where a group's lanes are neighbours in the tensor, it is loaded whole. Where its steps are, each
// lane gives a piece of a vector, and those are transposed in registers. The rest is gathered.

#include "cpu/kernels/panel_forms.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE::panel {
namespace {

template <class T, Form F, int Width, bool Adds>
class Packer {
 public:
  Packer(const Source& from, Panels to) : from_(from), to_(to) {}

  void pack() const {
    if (from_.lanes.entries[0].run > 1 || from_.steps.entries[0].run == 1) return step_by_step();
    for (std::int64_t lane = 0; lane < from_.lanes.count; lane += group) transpose_group(lane);
  }

 private:
  static constexpr int words = Shape<T, F>::words, bytes = Shape<T, F>::element_bytes;
  static constexpr int source_bytes = F == Form::pairs ? 2 : F == Form::parts ? 2 * bytes : bytes;
  static constexpr int group = lesser(Width, Shape<T, F>::vector_rows);
  // Half as wide as a group, a square takes twice the loads, and spares the dearest shuffles.
  static constexpr int square = lesser(group, greater(window_bytes / bytes, group / 2));
  static constexpr std::int64_t step_bytes = std::int64_t{Width} * bytes;

  template <int Count>
  using Elements = Vec<T, Count * words>;

  // `Count` neighbours in the tensor, weighted.
  template <int Count>
  EINLOOM_HOT Elements<Count> read(const char* at) const {
    using V = Elements<Count>;
    const auto real = static_cast<T>(from_.real_weight);
    const auto imaginary = static_cast<T>(from_.imaginary_weight);
    if constexpr (F == Form::real) {
      return load<V>(at) * real;
    } else if constexpr (F == Form::complex) {
      return load<V>(at) * alternate<V>(real, imaginary);
    } else if constexpr (F == Form::parts) {
      const V low = load<V>(at), high = load<V>(at + sizeof(V));
      return shuffle<pick_unzip<1, 0>>(low, high) * real +
             shuffle<pick_unzip<1, 1>>(low, high) * imaginary;
    } else if constexpr (Count == lanes<float>) {
      return widen_bf16(load<Halves>(at));
    } else {
      using Words = Vec<std::uint32_t, Count>;
      return bits_as<V>(__builtin_convertvector(load<Vec<std::uint16_t, Count>>(at), Words) << 16);
    }
  }

  template <class V>
  EINLOOM_HOT static void write(char* at, V v) {
    if constexpr (Adds && F == Form::pairs) {
      using Words = Vec<std::uint32_t, lanes_of<V>>;
      store(at, bits_as<Words>(v) | load<Words>(at) >> 16);
    } else if constexpr (Adds) {
      store(at, v + load<V>(at));
    } else {
      store(at, v);
    }
  }

  EINLOOM_HOT char* place_of(std::int64_t lane) const {
    const auto index = static_cast<std::uint64_t>(lane);
    return to_.data + index / Width * to_.pitch + index % Width * bytes;
  }

  EINLOOM_HOT void gather(const char* step, const Spot* lane, std::int64_t count, char* to) const {
    for (std::int64_t i = 0; i < count; ++i) write(to + i * bytes, read<1>(step + lane[i].offset));
  }

  // Several steps go side by side, because one core needs several sequences to read at full speed.
  void step_by_step() const {
    constexpr std::int64_t together = gett::read_sequences;
    const Table<Spot> steps = from_.steps;
    for (std::int64_t first = 0; first < steps.count; first += together) {
      const std::int64_t end = lesser(first + together, steps.count);
      const std::int64_t ahead = end + together <= steps.count ? together : 0;
      for (std::int64_t i = 0; i < from_.lanes.count; i += group) {
        const Spot* const lane = from_.lanes.entries + i;
        char* const to = place_of(i);
        if (lane->run >= group) {
          const char* const origin = from_.data + lane->offset;
          for (std::int64_t k = first; k < end; ++k) {
            prefetch_to_l2(origin + steps.entries[k + ahead].offset);
            write(to + k * step_bytes, read<group>(origin + steps.entries[k].offset));
          }
          continue;
        }
        for (std::int64_t k = first; k < end; ++k) {
          gather(from_.data + steps.entries[k].offset, lane,
                 lesser<std::int64_t>(group, from_.lanes.count - i), to + k * step_bytes);
        }
      }
    }
  }

  EINLOOM_HOT void transpose_square(const char* const* lane, std::int64_t offset, char* to,
                                    std::int64_t pitch) const {
    Elements<group> v[square];
    EINLOOM_UNROLL
    for (int n = 0; n < square; ++n) {
      if constexpr (square == group) {
        v[n] = read<square>(lane[n] + offset);
      } else {
        v[n] = join(read<square>(lane[n] + offset), read<square>(lane[n + square] + offset));
      }
    }
    transpose_squares<words>(v);
    EINLOOM_UNROLL
    for (int n = 0; n < square; ++n) write(to + n * pitch, v[n]);
  }

  // Meanwhile the next group's lines are fetched, for its runs are too short for the hardware to.
  void transpose_group(std::int64_t first) const {
    const Spot* const spots = from_.lanes.entries + first;
    const std::int64_t count = lesser<std::int64_t>(group, from_.lanes.count - first);
    const char* lane[group];
    const char* next[group];
    for (int n = 0; n < group; ++n) {
      lane[n] = from_.data + spots[lesser<std::int64_t>(n, count - 1)].offset;
      next[n] =
          from_.data + spots[lesser(std::int64_t{n + group}, from_.lanes.count - first - 1)].offset;
    }
    char* const to = place_of(first);
    const Table<Spot> steps = from_.steps;
    const std::int64_t gap = from_.step_gap;
    std::int64_t fetched = 0;  // the offset of the latest prefetch
    for (std::int64_t start = 0; start < gap; ++start) {
      for (std::int64_t k = start; k < steps.count;) {
        const Spot step = steps.entries[k];
        if (step.run < square || count < group) {
          gather(from_.data + step.offset, spots, count, to + k * step_bytes);
          k += gap;
          continue;
        }
        if (k == start || static_cast<std::uint64_t>(step.offset - fetched) >= line_bytes) {
          fetched = step.offset;
          EINLOOM_UNROLL
          for (const char* const ahead : next) prefetch_to_l2(ahead + step.offset);
        }
        transpose_square(lane, step.offset, to + k * step_bytes, gap * step_bytes);
        k += square * gap;
      }
    }
  }

  const Source from_;
  const Panels to_;
};

}  // namespace

template <class T, Form F, int Side>
void pack(const Source& from, Panels to) {
  constexpr int width = Side == 0 ? Shape<T, F>::rows : Shape<T, F>::columns;
  if (from.adds) return Packer<T, F, width, true>(from, to).pack();
  Packer<T, F, width, false>(from, to).pack();
}

#define EINLOOM_PACKERS(T, F)                         \
  template void pack<T, F, 0>(const Source&, Panels); \
  template void pack<T, F, 1>(const Source&, Panels);
EINLOOM_PACKERS(float, Form::real)
EINLOOM_PACKERS(double, Form::real)
EINLOOM_PACKERS(float, Form::complex)
EINLOOM_PACKERS(double, Form::complex)
EINLOOM_PACKERS(float, Form::parts)
EINLOOM_PACKERS(double, Form::parts)
#if EINLOOM_VECTOR_BYTES == 64
EINLOOM_PACKERS(float, Form::pairs)
#endif

}  // namespace einloom::detail::cpu::EINLOOM_TABLE::panel
