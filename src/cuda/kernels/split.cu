// Gathers a tensor into matrices of 16-bit pieces, one matrix for each product of pieces.
//
// Only the last product sees an infinity or a NaN. In the others it would meet a rest of zero, and
// give a NaN that the whole numbers do not.

#include "cuda/kernels/elements.cuh"
#include "cuda/kernels/split.hpp"

namespace einloom::detail::cuda {
namespace {

constexpr float least_bf16 = 0x1p-133F;
constexpr float greatest_bf16 = 0x1.fep127F;
/// With a greater rest, the pieces of the greatest float would add up to infinity.
constexpr float greatest_rest = 0x1.fep119F;

EINLOOM_DEVICE float from_bf16(std::uint16_t bits) { return bfloat16::from_bits(bits); }

/// Of a finite number. Only the rest may vanish, since an infinite factor must not meet a zero.
EINLOOM_DEVICE std::uint16_t take(Piece piece, float value) {
  const float size = fminf(fmaxf(fabsf(value), least_bf16), greatest_bf16);
  const std::uint16_t nearest = to_bf16(value == 0 ? value : copysignf(size, value));
  const std::uint16_t leading = fabsf(from_bf16(nearest)) > size ? nearest - 1 : nearest;
  if (piece == Piece::rest)
    return to_bf16(fminf(fmaxf(value - from_bf16(leading), -greatest_rest), greatest_rest));
  return piece == Piece::leading ? leading : nearest;
}

template <int Length>
EINLOOM_KERNEL(block_threads, resident_split_blocks(Length))
split(EINLOOM_PARAMETERS(SplitParameters) p) {
  std::uint64_t number = std::uint64_t{blockIdx.x} * block_threads + threadIdx.x;
  const auto first = static_cast<std::int64_t>(p.runs_per_line.split(number)) * split_run;
  const auto line = static_cast<std::int64_t>(p.lines_per_matrix.split(number));
  const auto matrix = static_cast<std::int64_t>(number);
  if (matrix >= p.batch.size) return;

  // The padding reads the first line or element again, which keeps branches out of the loads.
  const bool has_line = line < p.outer.size;
  std::int64_t origin[1] = {};
  locate(p.digits, p.outer, A, {has_line ? line : 0}, origin);
  locate(p.digits, p.batch, A, {matrix}, origin);
  constexpr int packs = split_run / Length;
  std::int64_t index[packs];
  std::int64_t offset[packs];
#pragma unroll
  for (int i = 0; i < packs; ++i) {
    index[i] = first + i * Length < p.inner.size ? first + i * Length : 0;
    offset[i] = origin[0];
  }
  locate(p.digits, p.inner, A, index, offset);
  float values[split_run];
  load(p.array[A], offset, values);
#pragma unroll
  for (int i = 0; i < split_run; ++i) {
    if (!has_line || first + i >= p.inner.size) values[i] = 0;
  }

  std::byte* run = p.array[D].data + matrix * p.batch_bytes + line * p.line_bytes +
                   first * sizeof(std::uint16_t);
#pragma unroll 1
  for (int product = 0; product < p.products; ++product) {
    Pack<std::uint16_t, split_run> pieces;
#pragma unroll
    for (int i = 0; i < split_run; ++i) {
      const float value = values[i];
      pieces.element[i] = p.array[D].dtype == DType::f16 ? to_f16(value)
                          : isfinite(value)              ? take(p.piece[product], value)
                          : product + 1 == p.products    ? to_bf16(value)
                                                         : std::uint16_t{0};
    }
    *reinterpret_cast<decltype(pieces)*>(run + product * p.product_bytes) = pieces;
  }
}

}  // namespace

Kernel split_kernel(bool packs) { return entry_point(packs ? split<pack_of<float>> : split<1>); }

}  // namespace einloom::detail::cuda
