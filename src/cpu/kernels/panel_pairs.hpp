#pragma once

// Micro-tiles of bf16, by AVX512-BF16's dot products of pairs.
//
// The instruction is two fused multiply-adds in f32, except that it flushes denormals. So each
// micro-panel has a note of its least exponent, and a micro-tile in which a factor or a product
// could be denormal is made by ordinary multiply-adds, from the same micro-panels.

#include "cpu/kernels/panel_tile.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE::panel {

using Floats = Vec<float>;

/// Takes one bf16 of each pair.
template <bool High>
struct HalfOfPairs : Fused {
  EINLOOM_HOT static Floats factor(Floats pairs) {
    const auto bits = bits_as<Vec<std::uint32_t>>(pairs);
    return bits_as<Floats>(High ? bits & 0xFFFF0000U : bits << 16);
  }
};

struct DotOfPairs : Fused {
#if defined(__AVX512F__)
  // In assembly, since the table is also for processors that lack it.
  EINLOOM_HOT static void add_product(Floats& sum, Floats x, Floats y) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(x), "v"(y));
  }
#else
  static void add_product(Floats& sum, Floats x, Floats y) {
    const auto add = [&](Floats a, Floats b) { sum = flushed(sum + flushed(a) * flushed(b)); };
    add(HalfOfPairs<true>::factor(x), HalfOfPairs<true>::factor(y));
    add(HalfOfPairs<false>::factor(x), HalfOfPairs<false>::factor(y));
  }
#endif
};

/// The biased exponent of the least magnitude but zero, which is 0 for a denormal.
using LeastExponent = std::int32_t;

/// A note takes the last line of its micro-panel's pitch.
template <int Width>
void note_exponents(Panels panels, std::int64_t lanes, std::int64_t steps) {
  using Bits = Vec<std::uint16_t, Width % 16 == 0 ? 32 : 16>;
  for (char* panel = panels.data; lanes > 0; lanes -= Width, panel += panels.pitch) {
    Bits least = ~Bits{};
    for (std::int64_t at = 0; at < steps * Width * 4; at += sizeof(Bits)) {
      const Bits less = (load<Bits>(panel + at) & 0x7FFF) - 1;  // zero wraps, and so never counts
      least = less < least ? less : least;
    }
    int magnitude = 0xFFFF;
    for (int i = 0; i < lanes_of<Bits>; ++i) magnitude = lesser<int>(magnitude, least[i]);
    store<LeastExponent>(panel + panels.pitch - line_bytes, (magnitude + 1) >> 7);
  }
}

EINLOOM_HOT void multiply_pairs(std::int64_t vectors, Panels left, Panels right, std::int64_t steps,
                                const Prefetches& prefetches, Sums<float>& sums) {
  // The last bit of a product is 14 below its exponent, and every sum is a multiple of that.
  constexpr int bias = 127, least_normal = -126, fraction_bits = 7;
  const auto a = load<LeastExponent>(left.data + left.pitch - line_bytes);
  const auto b = load<LeastExponent>(right.data + right.pitch - line_bytes);
  if (a != 0 && b != 0 && a + b - 2 * (bias + fraction_bits) >= least_normal)
    return multiply_tile<float, DotOfPairs>(vectors, left.data, right.data, steps, prefetches,
                                            sums);

  Sums<float> low;
  multiply_tile<float, HalfOfPairs<true>, tile_vectors>(left.data, right.data, steps, prefetches,
                                                        sums);
  multiply_tile<float, HalfOfPairs<false>, tile_vectors>(left.data, right.data, steps, prefetches,
                                                         low);
  add_sums<float>(sums, low);
}

}  // namespace einloom::detail::cpu::EINLOOM_TABLE::panel
