#pragma once

// A stage is one step of one input in shared memory: a matrix of lines by folded indices. It keeps
// the input's own order, so that 16 bytes can be copied at a time. Its rows are then a power of two
// apart, and would meet in the same banks, so each row has its 16-byte chunks in an order of its
// own.

#include "cuda/kernels/gett/tile.cuh"

namespace einloom::detail::cuda {

/// The bits of an offset that say which chunk of a row of banks it is in.
inline constexpr int chunk_bits = 0x70;

/// Where the byte at `offset` of a plain matrix goes, if neighbouring lanes read rows that are
/// 2^log_distance bytes apart. The chunk is XORed with the row's three low bits, reversed: 2, 4 or
/// 8 neighbouring rows then each have a half, a quarter or an eighth of the banks.
EINLOOM_DEVICE constexpr int swizzled(int offset, int log_distance) {
  const int reversed = 0x73516240 >> 4 * (offset >> log_distance & 7) << 4 & chunk_bits;
  return offset ^ (reversed & ((1 << log_distance) - 1));
}

struct LineAndDepth {
  int line;
  int k;
};

/// One thread's view of a stage.
template <GettShape Shape, Role Side, bool ByDepth>
class Stage {
 public:
  using Word = typename Tile<Shape>::Word;
  static constexpr Role side = Side;
  static constexpr bool by_depth = ByDepth;
  /// Bytes in a row.
  static constexpr int pitch = (ByDepth ? Shape.depth : Shape.lines(Side)) * int{sizeof(Word)};

  EINLOOM_DEVICE static constexpr int offset_of(LineAndDepth place) {
    const auto [line, k] = place;
    return offset_of((ByDepth ? line : k) * pitch + (ByDepth ? k : line) * int{sizeof(Word)});
  }
  /// Of a byte of the plain matrix.
  EINLOOM_DEVICE static constexpr int offset_of(int plain) {
    constexpr int log_distance = log2_of(pitch) + Tile<Shape>::log_spacing;
    return swizzled(plain, log_distance);
  }

  /// `own` is the `offset_of` the place that the thread counts from.
  EINLOOM_DEVICE Stage(const GettParameters& p, int stage, int own)
      : own_(Tile<Shape>::stage_offset(p, stage, Side) + own) {}

  /// The place, a byte or a line and a folded index, has no bit in common with the thread's own.
  /// The swizzle is linear, so for a constant this is at most one instruction, and the access adds
  /// the rest.
  EINLOOM_DEVICE std::byte* at(int plain) const {
    return Tile<Shape>::data() + beyond(offset_of(plain));
  }
  template <class T = Word>
  EINLOOM_DEVICE const T* at(int line, int k) const {
    return reinterpret_cast<const T*>(Tile<Shape>::data() + beyond(offset_of({line, k})));
  }

  EINLOOM_DEVICE Stage from(int k) const {
    Stage moved = *this;
    moved.own_ = beyond(offset_of({0, k}));
    return moved;
  }

 private:
  EINLOOM_DEVICE int beyond(int offset) const {
    return (own_ ^ (offset & chunk_bits)) + (offset & ~chunk_bits);
  }

  int own_;
};

/// Calls `visitor` with the type of one side's stages. The usual paths are compiled for each.
template <GettShape Shape, Role Side, class Visitor>
EINLOOM_DEVICE void visit_stage(const GettParameters& p, Visitor visitor) {
  if (p.side[Side].is_held_by_depth) {
    visitor(std::type_identity<Stage<Shape, Side, true>>{});
  } else {
    visitor(std::type_identity<Stage<Shape, Side, false>>{});
  }
}

}  // namespace einloom::detail::cuda
