// From a scheme to the kernel's parameters.

#include <algorithm>

#include "cuda/plan/gett/scheme.hpp"
#include "cuda/plan/kernel_launch.hpp"

namespace einloom::detail::cuda::gett {
namespace {

constexpr int bytes_in_banks = 128;

/// Which bit of a sum's index, in the order of writing, is this bit of its line as a stage holds
/// it.
int written_bit(const Scheme& scheme, Role side, int bit) {
  const Cut& cut = *scheme.cuts[side];
  const int log_lines = log2_of(scheme.shape.lines(side));
  const Role first = scheme.written_along();
  return (side == first ? 0 : log2_of(scheme.shape.lines(first))) +
         (cut.is_held_down ? (bit + log2_of(cut.width)) % log_lines : bit);
}

/// The lanes that are served together differ in a few bits of their sums' indices: in one set when
/// they fill the bank, and in another when they empty it. The second set become the low bits of the
/// address. Each bit that is only in the first set is XORed into one that is only in the second, so
/// either set reaches every bank.
void lay_out_bank(const Scheme& scheme, GettParameters& parameters) {
  const GettShape& shape = scheme.shape;
  const int sum_bytes = static_cast<int>(value_bytes(scheme.problem.compute));
  const int bank_bits = log2_of(bytes_in_banks / sum_bytes);
  const int first_emptying = log2_of(scheme.written_length());
  int* masks = parameters.of_written_bit;
  const int bits = log2_of(shape.rows * shape.columns);
  for (int bit = 0; bit < bits; ++bit) masks[(first_emptying + bit) % bits] = sum_bytes << bit;

  // A lane's low two bits give its column, and the others its row.
  std::vector<int> filling(bank_bits);
  for (int bit = 0; bit < bank_bits; ++bit) {
    const Role side = bit < 2 ? B : A;
    filling[bit] =
        written_bit(scheme, side, shape.log_lane_spacing(side) + (bit < 2 ? bit : bit - 2));
  }
  int spare = first_emptying;
  for (const int bit : filling) {
    if (masks[bit] < bytes_in_banks) continue;
    while (std::ranges::count(filling, spare) != 0) ++spare;
    masks[bit] ^= masks[spare++];
  }

  for (const Role side : {A, B}) {
    for (int bit = 0; bit < log2_of(shape.lines(side)); ++bit) {
      parameters.side[side].of_line_bit[bit] = masks[written_bit(scheme, side, bit)];
    }
  }
}

/// Then neighbouring batches share sectors, and should run while those are in the cache.
bool batch_is_innermost(const Scheme& scheme) {
  return std::ranges::any_of(std::array{A, B, D}, [&](Role role) {
    return std::ranges::count(scheme.parts.batch, innermost(scheme.problem.modes, role)) != 0;
  });
}

}  // namespace

GettParameters encode(const Scheme& scheme, const Chip& chip, const Depth& depth) {
  GettParameters parameters{};
  Encoder encoder(scheme.problem, parameters);
  const int pack = pack_length(value_bytes(scheme.problem.compute));
  for (const Role side : {A, B}) {
    const Cut& cut = *scheme.cuts[side];
    parameters.side[side] = {.matrix = encoder.matrix(cut.modes, cut.width, cut.height),
                             .tiles = block_divisor(cut.tiles()),
                             .is_held_down = cut.is_held_down,
                             .is_held_by_depth = cut.is_held_by_depth,
                             .route = cut.route,
                             .conjugates = parameters.array[side].unary == Op::conj,
                             .fits_tf32 = fits_tf32(scheme.problem, side),
                             .log_length = log2_of(cut.length)};
    if (parameters.side[side].conjugates) parameters.array[side].unary = Op::identity;
  }
  const Role along = scheme.written_along();
  parameters.stores_along_columns = along == B;
  for (const Role role : {C, D}) encoder.pack(role, scheme.cuts[along]->modes.across, pack);
  lay_out_bank(scheme, parameters);

  parameters.batch = encoder.group(scheme.parts.batch);
  parameters.inner_batches = block_divisor(batch_is_innermost(scheme) ? parameters.batch.size : 1);
  parameters.depth = depth;
  parameters.depth.group = encoder.group(scheme.parts.depth);
  parameters.depth.steps_per_chunk = scheme.steps_per_chunk;
  parameters.tiles = static_cast<std::uint32_t>(scheme.tiles());
  parameters.blocks = static_cast<std::uint32_t>(scheme.blocks(chip));
  parameters.steps = static_cast<int>(scheme.steps());
  parameters.last_depth = static_cast<int>((scheme.range_length - 1) % scheme.shape.depth + 1);
  // In the round in which the Fetcher begins a tile, or else while the first step is on its way.
  const int lead = scheme.is_persistent ? scheme.shape.stages - 1 : parameters.steps;
  parameters.left_at_tabulating = (lead - 1) % parameters.steps + 1;
  parameters.has_fixed_columns = scheme.has_fixed_columns(chip);
  parameters.has_fixed_depths = scheme.has_fixed_depths();
  parameters.stages_offset = scheme.stages_offset();
  return parameters;
}

}  // namespace einloom::detail::cuda::gett
