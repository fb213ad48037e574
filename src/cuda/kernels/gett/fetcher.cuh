#pragma once

// The front of the pipeline. It goes through the steps of all of a block's tiles, some way ahead of
// the multiply, so the next tile is on its way while one is written.

#include "cuda/kernels/gett/stage.cuh"

namespace einloom::detail::cuda {

template <GettShape Shape>
class Fetcher : Tile<Shape> {
 public:
  EINLOOM_DEVICE explicit Fetcher(const GettParameters& parameters) : p_(parameters) {}

  /// Fills the tables that the next `fetch` needs. A barrier must come between.
  EINLOOM_DEVICE void prepare() {
    if (tile_ >= p_.tiles || step_ % Shape.steps_per_table() != 0) return;
    parities_ ^= step_ == 0 ? 3 : 1;
    const bool is_late = Base::is_past_second(p_, tile_);
    if (step_ == 0) tabulate_lines(p_.has_fixed_columns && is_late ? A : B);
    if (!p_.has_fixed_depths || !is_late) tabulate_depths();
  }

  /// Starts the next step of both inputs on its way to a stage, with zeros past every edge.
  EINLOOM_DEVICE void fetch(int stage) {
    if (tile_ >= p_.tiles) return;
    if (has_whole_chunks(A)) copy_chunks<A>(stage);
    if (has_whole_chunks(B)) copy_chunks<B>(stage);
    if (!has_whole_chunks(A) || !has_whole_chunks(B)) {
#pragma unroll 1
      for (int side = A; side <= B; ++side) {
        if (p_.side[side].route == Route::moved) {
          move(p_.array[side], accesses(side, stage));
        } else if (!has_whole_chunks(side)) {
          copy_narrowly(side, accesses(side, stage));
        }
      }
    }
    if (static_cast<int>(++step_) < p_.steps) return;
    step_ = 0;
    tile_ += p_.blocks;
  }

  /// Converts what this thread has copied to a stage, which it must have awaited. A barrier must
  /// follow.
  EINLOOM_DEVICE void widen(int stage) const {
    if constexpr (Shape.unit != Unit::halves) {
      if (p_.side[A].route != Route::widened && p_.side[B].route != Route::widened) return;
#pragma unroll 1
      for (int side = A; side <= B; ++side) {
        if (p_.side[side].route != Route::widened) continue;
        const Accesses step = accesses(side, stage);
#pragma unroll 1
        for (int number = unhoisted(threadIdx.x); number < step.count; number += threads) {
          Number values[16 / sizeof(Word)];
          unpack(p_.array[side], read_memory(step.template target<std::uint64_t>(number)), values);
          Pack<Word, 16 / sizeof(Word)> chunk;
#pragma unroll
          for (std::size_t i = 0; i < 16 / sizeof(Word); ++i)
            chunk.element[i] = static_cast<Word>(values[i]);
          write_memory(step.template target<decltype(chunk)>(number), chunk);
        }
      }
    }
  }

 private:
  using Base = Tile<Shape>;
  using Base::tables;
  using Base::threads;
  using typename Base::Number;
  using typename Base::Word;

  static constexpr int log_word = log2_of(sizeof(Word));
  static constexpr int log_depth = log2_of(Shape.depth);

  EINLOOM_DEVICE static int log_lines(int side) {
    constexpr int log_rows = log2_of(Shape.rows);
    constexpr int log_columns = log2_of(Shape.columns);
    return side == A ? log_rows : log_columns;
  }
  // Of the lines, and of the folded indices, that one access covers.
  EINLOOM_DEVICE int line_shift(int side) const {
    return p_.side[side].is_held_by_depth ? 0 : p_.side[side].log_length;
  }
  EINLOOM_DEVICE int depth_shift(int side) const {
    return p_.side[side].is_held_by_depth ? p_.side[side].log_length : 0;
  }
  EINLOOM_DEVICE std::int64_t* line_table(int side) const {
    return tables().of_line[parities_ >> 1] + side * Shape.rows;
  }
  EINLOOM_DEVICE std::int64_t* depth_table(int side) const {
    return tables().of_depth[parities_ & 1][side];
  }

  EINLOOM_DEVICE void tabulate_lines(int last_side) const {
#pragma unroll 1
    for (int side = A; side <= last_side; ++side) {
      Base::share_entries(3 * side, Shape.lines(side) >> line_shift(side), [&](int entry) {
        const TilePlace place(p_, tile_);
        std::int64_t offset[4] = {};
        place.locate_batch(offset);
        const bool exists = place.locate_line(side, log_lines(side), entry << line_shift(side),
                                              p_.side[side].is_held_down, offset);
        line_table(side)[entry] = !exists ? nowhere : side == A ? offset[A] : offset[B];
      });
    }
  }

  EINLOOM_DEVICE void tabulate_depths() const {
    static_assert(Shape.steps_per_table() * Shape.depth <= threads);
    const int k = (threadIdx.x + threads / 2) % threads;
    if (k >= Shape.steps_per_table() * Shape.depth) return;
    const std::int64_t in_range = std::int64_t{step_} * Shape.depth + k;
    const std::int64_t index = TilePlace(p_, tile_).range() * p_.depth.range_length + in_range;
    const bool exists = in_range < p_.depth.range_length && index < p_.depth.group.size;
    std::int64_t offset[4] = {};
    if (exists) locate(p_.digits, p_.depth.group, index, offset);
#pragma unroll
    for (int side = A; side <= B; ++side) {
      const int entry = k >> depth_shift(side);
      if (entry << depth_shift(side) == k)
        depth_table(side)[entry] = exists ? offset[side] : nowhere;
    }
  }

  /// The tables of one step of one input: along the rows of its stage, and down them.
  struct Sources {
    const std::int64_t* along;
    const std::int64_t* down;
  };

  EINLOOM_DEVICE Sources sources(int side, bool by_depth, int log_length) const {
    const unsigned first = step_ % Shape.steps_per_table() * Shape.depth;
    return by_depth ? Sources{depth_table(side) + (first >> log_length), line_table(side)}
                    : Sources{line_table(side), depth_table(side) + first};
  }

  EINLOOM_DEVICE bool has_whole_chunks(int side) const {
    return p_.side[side].route == Route::copied && log_word + p_.side[side].log_length == 4;
  }

  /// The usual way. Each thread keeps to one place along the rows.
  template <Role Side>
  EINLOOM_DEVICE void copy_chunks(int stage) const {
    visit_stage<Shape, Side>(p_, [&]<class Held>(std::type_identity<Held>) {
      constexpr int row_chunks = Held::pitch / 16;
      constexpr int chunks = Shape.lines(Side) * Shape.depth * int{sizeof(Word)} / 16;
      constexpr int rounds = (chunks + threads - 1) / threads;
      static_assert(row_chunks <= threads);
      const unsigned own = unhoisted(threadIdx.x);
      if (chunks < threads && own >= chunks) return;

      const auto [along, down] = sources(Side, Held::by_depth, 4 - log_word);
      std::int64_t offset[rounds];
      fill(offset, read_memory(along + own % row_chunks));
#pragma unroll
      for (int i = 0; i < rounds; ++i) {
        offset[i] += read_memory(down + own / row_chunks + i * (threads / row_chunks));
      }
      const Held held(p_, stage, Held::offset_of(16 * own));
#pragma unroll
      for (int i = 0; i < rounds; ++i) {
        begin_copy<16>(held.at(16 * threads * i), p_.array[Side].data + offset[i],
                       is_somewhere(offset[i]));
      }
    });
  }

  /// For the other ways, one step of an input as accesses, which are numbered in the stage's order.
  struct Accesses {
    Sources sources;
    int count;
    int log_along;
    int log_bytes;  // in the stage
    int stage_offset;

    EINLOOM_DEVICE std::int64_t source(int number) const {
      return read_memory(sources.along + (number & ((1 << log_along) - 1))) +
             read_memory(sources.down + (number >> log_along));
    }
    template <class T = std::byte>
    EINLOOM_DEVICE T* target(int number) const {
      return reinterpret_cast<T*>(
          Base::data() + stage_offset +
          swizzled(number << log_bytes, log_along + log_bytes + Base::log_spacing));
    }
  };

  EINLOOM_DEVICE Accesses accesses(int side, int stage) const {
    const int log_length = p_.side[side].log_length;
    const bool by_depth = p_.side[side].is_held_by_depth;
    return {.sources = sources(side, by_depth, log_length),
            .count = Shape.lines(side) * Shape.depth >> log_length,
            .log_along = (by_depth ? log_depth : log_lines(side)) - log_length,
            .log_bytes = log_word + log_length,
            .stage_offset = Base::stage_offset(p_, stage, side)};
  }

  EINLOOM_DEVICE void copy_narrowly(int side, const Accesses& step) const {
    const Array& array = p_.array[side];
#pragma unroll 2
    for (int number = unhoisted(threadIdx.x); number < step.count; number += threads) {
      const std::int64_t offset = step.source(number);
      if (array.element_bytes << p_.side[side].log_length == 8) {
        begin_copy<8>(step.target(number), array.data + offset, is_somewhere(offset));
      } else {
        begin_copy<4>(step.target(number), array.data + offset, is_somewhere(offset));
      }
    }
  }

  EINLOOM_DEVICE void move(const Array& array, const Accesses& step) const {
#pragma unroll 1
    for (int first = unhoisted(threadIdx.x); first < step.count;
         first += packs_in_flight * threads) {
      std::int64_t offset[packs_in_flight];
      bool exists[packs_in_flight];
#pragma unroll
      for (int i = 0; i < packs_in_flight; ++i) {
        offset[i] = first + i * threads < step.count ? step.source(first + i * threads) : nowhere;
        exists[i] = is_somewhere(offset[i]);
        if (!exists[i]) offset[i] = 0;  // which keeps branches out of the loads
      }
      std::conditional_t<Shape.unit == Unit::halves, Word, Number> values[packs_in_flight];
      if constexpr (Shape.unit == Unit::halves) {
        gather(array, offset, values);
      } else {
        load(array, offset, values);
        if constexpr (Shape.unit == Unit::fma) apply(array.unary, p_.compute, values);
      }
#pragma unroll
      for (int i = 0; i < packs_in_flight; ++i) {
        if (first + i * threads >= step.count) break;
        write_memory(step.template target<Word>(first + i * threads),
                     exists[i] ? static_cast<Word>(values[i]) : Word{});
      }
    }
  }

  const GettParameters& p_;
  std::uint32_t tile_ = blockIdx.x;
  unsigned step_ = 0;
  /// Which of two tables is in use: bit 1 for the lines, bit 0 for the depths.
  unsigned parities_ = 0;
};

}  // namespace einloom::detail::cuda
