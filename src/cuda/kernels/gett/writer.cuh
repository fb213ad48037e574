#pragma once

// The end of the pipeline. Sums go from registers to a bank in shared memory, and from there to D
// in D's own order. The planner lays the bank out so that neither side has conflicts.

#include "cuda/kernels/gett/tile.cuh"

namespace einloom::detail::cuda {

/// The exclusive or of the masks of the bits that `index` has.
template <int Bits>
EINLOOM_DEVICE int mask_of(const int* masks, int index) {
  int mask = 0;
#pragma unroll
  for (int bit = 0; bit < Bits; ++bit) {
    if ((index >> bit & 1) != 0) mask ^= masks[bit];
  }
  return mask;
}

template <GettShape Shape>
class Writer : Tile<Shape> {
 public:
  EINLOOM_DEVICE explicit Writer(const GettParameters& parameters) : p_(parameters) {}

  /// Finds where a tile's lines lie in C and D.
  EINLOOM_DEVICE void tabulate(std::uint32_t tile) {
    parity_ = !parity_;
    const int last_side = p_.has_fixed_columns && Base::is_past_second(p_, tile) ? A : B;
#pragma unroll 1
    for (int side = A; side <= last_side; ++side) {
      const int shift = (side == B) == p_.stores_along_columns ? log_length() : 0;
      Base::share_entries(1 + side, Shape.lines(side) >> shift, [&](int entry) {
        const TilePlace place(p_, tile);
        std::int64_t offset[4] = {};
        if (side == A) {
          place.locate_batch(offset);
          offset[D] += place.range() * p_.depth.range_bytes;
        }
        const bool exists = place.locate_line(side, side == A ? log_rows : log_columns,
                                              entry << shift, false, offset);
        tables().in_c[parity_][side * Shape.rows + entry] = offset[C];  // valid even past the edge
        tables().in_d[parity_][side * Shape.rows + entry] = exists ? offset[D] : nowhere;
      });
    }
  }

  /// Moves a thread's sums to the bank, or if `adds`, adds them to what it has there.
  template <class Sums>
  EINLOOM_DEVICE void bank(const Sums& sums, bool adds) const {
    const int own = place_of(unhoisted(own_line<A>()), unhoisted(own_line<B>()));
    if (adds) {
      sums.for_each([&](int row, int column, Number sum) {
        Number* total = banked(own ^ place_of(row, column));
        write_memory(total, add(read_memory(total), sum, p_.compute));
      });
    } else {
      sums.for_each([&](int row, int column, Number sum) {
        write_memory(banked(own ^ place_of(row, column)), sum);
      });
    }
  }

  /// Finishes the tile that was tabulated last, once each thread has banked its sums.
  EINLOOM_DEVICE void write() const {
    __syncthreads();
    if (log_length() != 0) {
      write_packs<pack_of<Number>>();
    } else {
      write_packs<1>();
    }
  }

 private:
  using Base = Tile<Shape>;
  using Base::tables;
  using Base::threads;
  using typename Base::Number;

  static constexpr int log_rows = log2_of(Shape.rows);
  static constexpr int log_columns = log2_of(Shape.columns);
  static constexpr int log_area = log_rows + log_columns;
  template <Role Side>
  static constexpr int log_spacing = Shape.log_lane_spacing(Side);

  template <Role Side>
  EINLOOM_DEVICE static int own_line() {
    return Base::first_line(Side) + (Base::lane_along(Side) << log_spacing<Side>);
  }
  EINLOOM_DEVICE int place_of(int row, int column) const {
    return mask_of<log_rows>(p_.side[A].of_line_bit, row) ^
           mask_of<log_columns>(p_.side[B].of_line_bit, column);
  }
  EINLOOM_DEVICE Number* banked(int place) const {
    return reinterpret_cast<Number*>(Base::data() + place);
  }
  EINLOOM_DEVICE int log_length() const {
    constexpr int log_pack = log2_of(pack_of<Number>);
    return p_.array[D].is_packed ? log_pack : 0;
  }

  template <int Length>
  EINLOOM_DEVICE void write_packs() const {
    constexpr int log_pack = log2_of(Length);
    constexpr int log_threads = log2_of(threads);
    constexpr int count = Shape.rows * Shape.columns / Length;
    constexpr int packs = packs_in_flight;
    static_assert(count % (packs * threads) == 0);
    // Packs are numbered along a line and then from line to line.
    const bool by_columns = p_.stores_along_columns;
    const int log_along = (by_columns ? log_columns : log_rows) - log_pack;
    const int thread = unhoisted(threadIdx.x);
    const auto find = [&](const std::int64_t* table, int round) {
      constexpr bool keeps_place = Shape.rows <= threads * Length;
      const int along = (keeps_place ? thread : thread + round * threads) & ((1 << log_along) - 1);
      const int line = (thread + round * threads) >> log_along;
      return read_memory(table + (by_columns ? Shape.rows : 0) + along) +
             read_memory(table + (by_columns ? 0 : Shape.rows) + line);
    };
    const int* masks = p_.of_written_bit;
    const int own = mask_of<log_threads>(masks + log_pack, thread);
#pragma unroll 1
    for (int round = 0; round < count / threads; round += packs) {
      const int first =
          own ^ mask_of<log_area - log_threads - log_pack>(masks + log_pack + log_threads, round);
      Number values[packs * Length];
      std::int64_t in_d[packs];
      bool wanted[packs];
#pragma unroll
      for (int i = 0; i < packs; ++i) {
        in_d[i] = find(tables().in_d[parity_], round + i);
        wanted[i] = in_d[i] >= 0;
#pragma unroll
        for (int j = 0; j < Length; ++j) {
          values[i * Length + j] =
              read_memory(banked(first ^ mask_of<log_area>(masks, i * threads * Length + j)));
        }
      }
      finish(
          p_, values, [&](int i) { return find(tables().in_c[parity_], round + i); }, in_d, wanted);
    }
  }

  const GettParameters& p_;
  bool parity_ = false;
};

}  // namespace einloom::detail::cuda
