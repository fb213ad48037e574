// The mma and gett engines: plans for the kernel in kernels/gett.cu, on the tensor cores and off
// them. GETT is from Springer and Bientinesi, "Design of a high-performance GEMM-like tensor-tensor
// multiplication", ACM TOMS 44 (2018).

#include <algorithm>
#include <bit>
#include <cassert>
#include <cmath>
#include <iterator>
#include <tuple>

#include "core/dtypes.hpp"
#include "cuda/plan/engines.hpp"
#include "cuda/plan/gett/scheme.hpp"
#include "cuda/plan/kernel_launch.hpp"
#include "cuda/plan/split_k.hpp"

namespace einloom::detail::cuda {
namespace gett {
namespace {

/// A range of K has at least this many steps, to pay for filling the pipeline and writing its sums.
constexpr int steps_per_range = 8;
/// The kernel counts steps in 32 bits.
constexpr std::int64_t most_steps = 1 << 30;
/// K is split to spare a block its bank only while the partial results are this small.
constexpr double most_partial_bytes = 256 << 20;

/// The fastest unit of the tensor cores that the types and the precision allow.
Unit matrix_unit_for(const Problem& problem) {
  if (problem.compute != DType::f32) return Unit::doubles;
  if (fits_tf32(problem, A) && fits_tf32(problem, B)) {
    const bool are_alike = problem.dtype[A] == problem.dtype[B] && size_of(problem.dtype[A]) == 2;
    return are_alike ? Unit::halves : Unit::tf32;
  }
  if (problem.precision == Precision::low) return Unit::tf32;
  return problem.precision == Precision::high ? Unit::split_tf32 : Unit::doubles;
}

DType staged_type(const Problem& problem, Unit unit) {
  if (unit == Unit::halves) return DType::f16;
  if (is_floating(problem.compute)) return problem.compute;
  return size_of(problem.compute) <= 4 ? DType::u32 : DType::u64;
}

std::string_view name_of(Unit unit, const Problem& problem) {
  switch (unit) {
    case Unit::halves: return problem.dtype[A] == DType::f16 ? "f16" : "bf16";
    case Unit::tf32: return "tf32";
    case Unit::split_tf32: return tf32_products(problem) == 2 ? "2 x tf32" : "3 x tf32";
    default: return "f64";
  }
}

/// Sums stay in registers for this many terms. Then they are banked and begin again.
std::int64_t chunk_terms(const Problem& problem, Unit unit) {
  const bool rounds_to_nearest = unit == Unit::fma || unit == Unit::doubles;
  if (rounds_to_nearest) {
    const bool has_bits_to_spare =
        unit == Unit::doubles && real_type(problem.compute) == DType::f32;
    if (has_bits_to_spare) return INT64_MAX;
    // About the root gives the least error. Banking sooner would cost shared memory for little.
    const auto terms = static_cast<double>(size_of(folded_modes(problem)));
    return std::max<std::int64_t>(8192, static_cast<std::int64_t>(4 * std::sqrt(terms)));
  }
  // The other units round their sums toward zero. For each term, the sum may shrink by about 2^-27
  // of itself with halves, and by 2^-25 with three products.
  const bool is_coarse = is_small_float(problem.dtype[D]) || problem.precision == Precision::low;
  return (is_coarse ? 8192 : 1024) / (unit == Unit::split_tf32 ? 2 : 1);
}

/// The larger side makes the rows, since no tile is wider than it is tall.
Problem with_inputs_exchanged(Problem problem) {
  std::swap(problem.dtype[A], problem.dtype[B]);
  std::swap(problem.unary[A], problem.unary[B]);
  for (Mode& mode : problem.modes) {
    std::swap(mode.stride[A], mode.stride[B]);
    if (mode.in(A) != mode.in(B)) mode.roles ^= bit(A) | bit(B);
  }
  return problem;
}

/// A launch that takes this long would not be kept.
double to_beat(const Target& target, const Launches& offers) {
  if (target.search == Search::tuning || offers.empty()) return HUGE_VAL;
  return std::ranges::min(offers, {}, &Launch::estimated_seconds)->estimated_seconds();
}

/// Makes the offers of one shape.
class ShapePlanner {
 public:
  ShapePlanner(const Problem& problem, const Target& target, const Chip& chip, std::size_t index,
               bool exchanges_inputs, Launches& offers)
      : problem_(problem),
        target_(target),
        chip_(chip),
        index_(index),
        shape_(gett_shapes[index]),
        exchanges_inputs_(exchanges_inputs),
        steps_per_chunk_(static_cast<int>(std::bit_floor<std::uint64_t>(
            std::min(chunk_terms(problem, shape_.unit) / shape_.depth, most_steps)))),
        offers_(offers) {}

  void offer() {
    const std::int64_t tiles = offer_ranges(SplitK(problem_, 1, shape_.depth, 0));
    const std::int64_t steps =
        ceil_div<std::int64_t>(size_of(folded_modes(problem_)), shape_.depth);
    const std::int64_t places = chip_.multiprocessors * shape_.blocks_per_multiprocessor;
    // Enough to fill the GPU once, or several times if that makes each range a single chunk.
    const std::int64_t to_fill = std::min(places / tiles, steps / steps_per_range);
    offer_split(to_fill);
    const std::int64_t chunks = ceil_div<std::int64_t>(steps, steps_per_chunk_);
    const double partial_bytes = static_cast<double>(size_of(kept_modes(problem_))) *
                                 static_cast<double>(size_of(problem_.compute));
    if (chunks > to_fill && partial_bytes * static_cast<double>(chunks) <= most_partial_bytes) {
      offer_split(round_up(chunks, std::max<std::int64_t>(to_fill, 1)));
    }
  }

 private:
  void offer_split(std::int64_t wanted) {
    if (wanted < 2) return;
    const SplitK split(problem_, wanted, shape_.depth, target_.workspace_limit);
    if (split.count() > 1) offer_ranges(split);
  }

  /// Returns the number of tiles.
  std::int64_t offer_ranges(const SplitK& split) {
    const Problem& part = split.part();
    const Parts parts(part);
    const std::array cuts{cuts_of(part, parts, shape_, A), cuts_of(part, parts, shape_, B)};
    Scheme scheme{part,          parts,          shape_,          {&cuts[A][0], &cuts[B][0]},
                  split.count(), split.length(), steps_per_chunk_};
    if (scheme.resident_blocks(chip_) == 0 || scheme.steps() > most_steps) return scheme.tiles();
    choose_cuts(scheme, cuts);
    add(scheme, split);
    const std::int64_t tiles = scheme.tiles();

    scheme.is_persistent = true;
    if (scheme.resident_blocks(chip_) == 0 || scheme.blocks(chip_) == tiles) return tiles;
    choose_cuts(scheme, cuts);
    if (scheme.tiles() <= INT32_MAX) add(scheme, split);
    return tiles;
  }

  /// The best for the rows, and then the best for the columns.
  void choose_cuts(Scheme& scheme, const std::array<std::vector<Cut>, 2>& cuts) const {
    for (const Role side : {A, B}) {
      const Cut* best = &cuts[side][0];
      double least = HUGE_VAL;
      for (const Cut& cut : cuts[side]) {
        scheme.cuts[side] = &cut;
        const double seconds =
            cuts[side].size() == 1 ? 0 : seconds_for(load_of(scheme, chip_), chip_);
        if (seconds < least) std::tie(least, best) = std::pair(seconds, &cut);
      }
      scheme.cuts[side] = best;
    }
  }

  void add(const Scheme& scheme, const SplitK& split) {
    const double seconds = seconds_for(load_of(scheme, chip_), chip_);
    if (seconds >= to_beat(target_, offers_)) return;
    const bool is_fma = shape_.unit == Unit::fma;
    Outline outline{.grid = {gett_kernel(index_), scheme.blocks(chip_), shape_.threads(),
                             scheme.shared_bytes()},
                    .pack_length = pack_length(value_bytes(problem_.compute)),
                    .seconds = seconds,
                    .info = {is_fma ? "gett" : "mma"},
                    .exchanges_inputs = exchanges_inputs_};
    LaunchInfo& info = outline.info;
    using Extents = std::vector<std::int64_t>;
    if (!is_fma) info.add("in", std::string(name_of(shape_.unit, problem_)));
    info.add("tile", Extents{shape_.rows, shape_.columns, shape_.depth});
    for (const Role side : {A, B}) {
      const Cut& cut = *scheme.cuts[side];
      if (cut.height > 1) info.add(side == A ? "rows" : "columns", Extents{cut.width, cut.height});
      if (cut.follows_input) info.add(side == A ? "rows in" : "columns in", "input order");
    }
    info.add("packs",
             Extents{scheme.cuts[A]->length, scheme.cuts[B]->length, scheme.written_length()});
    if (scheme.cuts[A]->route == Route::widened || scheme.cuts[B]->route == Route::widened)
      info.add("widening");
    if (scheme.is_persistent) info.add("persistent");
    if (scheme.steps() > steps_per_chunk_)
      info.add("chunks", ceil_div(scheme.steps(), steps_per_chunk_));
    split.report(info);
    const GettParameters parameters = encode(scheme, chip_, split.depth({}, 1));
    offers_.push_back(split.complete(make_launch(chip_, parameters, std::move(outline)), chip_));
  }

  const Problem& problem_;
  const Target& target_;
  const Chip& chip_;
  std::size_t index_;
  GettShape shape_;
  bool exchanges_inputs_;
  int steps_per_chunk_;
  Launches& offers_;
};

void offer_unit(Unit unit, const Problem& problem, const Target& target, const Chip& chip,
                Launches& offers) {
  if (least_seconds(problem, unit, staged_type(problem, unit), chip) >= to_beat(target, offers))
    return;
  const Dimensions dimensions(problem);
  const bool exchanges = size_of(dimensions.own[B]) > size_of(dimensions.own[A]);
  const Problem oriented = exchanges ? with_inputs_exchanged(problem) : problem;
  for (std::size_t index = 0; index < std::size(gett_shapes); ++index) {
    const GettShape& shape = gett_shapes[index];
    if (shape.unit != unit || shape.staged != staged_type(problem, unit)) continue;
    ShapePlanner(oriented, target, chip, index, exchanges, offers).offer();
  }
}

}  // namespace
}  // namespace gett

bool gett_takes(const Problem& problem) { return problem.kind() == Problem::Kind::contraction; }

void offer_gett(const Problem& problem, const Target& target, const Chip& chip, Launches& offers) {
  assert(gett_takes(problem));
  gett::offer_unit(Unit::fma, problem, target, chip, offers);
}

bool mma_takes(const Problem& problem) {
  const bool is_ieee_needed = problem.precision == Precision::strict;
  return gett_takes(problem) && is_floating(problem.compute) && is_plain(problem, A) &&
         is_plain(problem, B) && (!is_ieee_needed || real_type(problem.compute) == DType::f64);
}

void offer_mma(const Problem& problem, const Target& target, const Chip& chip, Launches& offers) {
  assert(mma_takes(problem));
  gett::offer_unit(gett::matrix_unit_for(problem), problem, target, chip, offers);
}

}  // namespace einloom::detail::cuda
