// The map engine: plans for the kernels in kernels/map.cu.

#include <algorithm>
#include <array>
#include <cassert>

#include "core/checked.hpp"
#include "cuda/plan/cost.hpp"
#include "cuda/plan/engines.hpp"
#include "cuda/plan/kernel_launch.hpp"

namespace einloom::detail::cuda {
namespace {

/// Instructions for one element of one operand in the tiled kernel, alone or in a pack.
constexpr double tiled_instructions = 8;
constexpr double tiled_pack_instructions = 4;
/// Instructions for one thread to tabulate a tile and set out.
constexpr double setup_instructions = 60;

class MapPlanner {
 public:
  /// `moves` plans for elements that are only moved.
  MapPlanner(const Problem& problem, const Chip& chip, bool moves)
      : problem_(problem),
        chip_(chip),
        value_bytes_(moves ? size_of(problem.dtype[D]) : value_bytes(problem.compute)),
        value_(moves ? static_cast<Value>(static_cast<int>(Value::bits8) + log2_of(value_bytes_))
                     : value_of(problem.compute)),
        length_(pack_length(value_bytes_)),
        resident_blocks_(resident_map_blocks(moves, value_bytes_)) {
    for (const Role role : {A, B, C, D}) {
      if (has_operand(problem, role) && !(moves && role == C)) roles_.push_back(role);
    }
  }

  Launches plan() const {
    Launches launches{flat(problem_.modes)};
    if (problem_.modes.size() < 2) return launches;
    const Role input = leading_input();
    // Too few rows for a tile can mean that the input's order is the better one to count in.
    if (const Modes order = in_order_of(input, problem_.modes); order != problem_.modes) {
      launches.push_back(flat(order));
    }
    launches.push_back(tiled(tile_modes(problem_.modes, input)));
    return launches;
  }

 private:
  /// The input that would lose most by being read in D's order.
  Role leading_input() const {
    return std::ranges::max(roles_, {}, [this](Role role) {
      const bool differs = in_order_of(role, problem_.modes) != problem_.modes;
      return role == D || !differs ? 0
                                   : footprint_bytes(problem_, role) *
                                         sectors_per_warp(problem_, problem_.modes, role);
    });
  }

  /// Adds one operand's traffic, for blocks that each cover `covered` with warps along `walk`.
  void add_traffic(Load& load, Role role, const Modes& covered, const Modes& walk, int area) const {
    load.memory_bytes += footprint_bytes(problem_, role) * waste(problem_, covered, role);
    load.cycles_per_block +=
        sectors_per_warp(problem_, walk, role) / sectors_per_cycle * area / warp_size;
  }

  LaunchPtr flat(const Modes& order) const {
    const auto is_packed = [&](Role role) { return has_packs(problem_, order, role, length_); };
    const int length = std::ranges::any_of(roles_, is_packed) ? length_ : 1;
    const int area = block_threads * packs_in_flight * length;
    const std::int64_t blocks = ceil_div(size_of(order), area);

    FlatMapParameters parameters{};
    Encoder encoder(problem_, parameters);
    parameters.elements = encoder.group(order);
    Load load{.blocks = static_cast<double>(blocks),
              .resident_blocks = resident_blocks_,
              .latencies_per_block = static_cast<double>(roles_.size() - 1)};
    for (const Role role : roles_) {
      encoder.pack(role, order, length);
      add_traffic(load, role, first_indices(order, area), order, area);
      load.cycles_per_block += locating_instructions(order.size()) * area / length / issue_lanes;
    }
    // L1 merges a block's reads, but each warp's writes go to L2 as they are.
    load.write_cache(footprint_bytes(problem_, D),
                     run_bytes(problem_, first_indices(order, warp_size * length), D));
    Outline outline{.grid = {flat_map_kernel(value_, length > 1), blocks},
                    .pack_length = length,
                    .seconds = seconds_for(load, chip_),
                    .info = {"map"}};
    outline.info.add("flat in", order == problem_.modes ? "output order" : "input order");
    outline.info.add("pack", length);
    return make_launch(chip_, parameters, std::move(outline));
  }

  struct Tiling {
    int width;
    int height;
    std::int64_t blocks;
    std::array<bool, 4> walks_down;
    double seconds;
  };

  Tiling weigh(const TileModes& modes, int width) const {
    const int area = map_tile_area(value_bytes_);
    Tiling tiling{.width = width, .height = area / width};
    tiling.blocks = saturating_mul(ceil_div(size_of(modes.across), width),
                                   ceil_div(size_of(modes.down), tiling.height));
    const Modes across = first_indices(modes.across, width);
    const Modes down = first_indices(modes.down, tiling.height);
    Load load{.blocks = static_cast<double>(tiling.blocks),
              .resident_blocks = resident_blocks_,
              .cycles_per_block = setup_instructions * block_threads / issue_lanes,
              .latencies_per_block = static_cast<double>(roles_.size()) - 0.5};
    for (const Role role : roles_) {
      const bool goes_down = role != D &&
                             sectors_per_warp(problem_, joined(down, across), role) <
                                 sectors_per_warp(problem_, joined(across, down), role) &&
                             innermost(down, role).extent > 1;
      tiling.walks_down[role] = goes_down;
      const Modes walk = goes_down ? joined(down, across) : joined(across, down);
      add_traffic(load, role, walk, walk, area);
      const bool packs = has_packs(problem_, goes_down ? modes.down : modes.across, role, length_);
      load.cycles_per_block +=
          (packs ? tiled_pack_instructions : tiled_instructions) * area / issue_lanes;
    }
    tiling.seconds = seconds_for(load, chip_);
    return tiling;
  }

  LaunchPtr tiled(const TileModes& modes) const {
    Tiling best = weigh(modes, longest_tile_side);
    for (int width = map_tile_area(value_bytes_) / longest_tile_side; width < longest_tile_side;
         width *= 2) {
      if (const Tiling tiling = weigh(modes, width); tiling.seconds < best.seconds) best = tiling;
    }

    TiledMapParameters parameters{};
    Encoder encoder(problem_, parameters);
    parameters.matrix = encoder.matrix(modes, best.width, best.height);
    for (const Role role : roles_) {
      parameters.walks_down[role] = best.walks_down[role];
      encoder.pack(role, best.walks_down[role] ? modes.down : modes.across, length_);
    }
    const std::size_t shared_bytes =
        4 * sizeof(std::int64_t) * (best.width + best.height) +
        value_bytes_ * map_tile_pitch(best.width, value_bytes_) * best.height;
    Outline outline{.grid = {tiled_map_kernel(value_), best.blocks, block_threads, shared_bytes},
                    .pack_length = length_,
                    .seconds = best.seconds,
                    .info = {"map"}};
    outline.info.add("tile", std::vector<std::int64_t>{best.width, best.height});
    return make_launch(chip_, parameters, std::move(outline));
  }

  const Problem& problem_;
  const Chip& chip_;
  std::size_t value_bytes_;
  Value value_;
  int length_;
  int resident_blocks_;
  std::vector<Role> roles_;
};

/// Whether a permutation only moves its elements depends on scalars that come with each run.
class Permutation final : public Launch {
 public:
  Permutation(LaunchPtr moving, LaunchPtr scaling, bool has_c)
      : moving_(std::move(moving)), scaling_(std::move(scaling)), has_c_(has_c) {}

  void run(const Arguments& arguments) const override {
    const Scalars& scalars = arguments.scalars;
    const bool moves = scalars.a.is_one() && scalars.s.is_one() && (!has_c_ || scalars.c.is_zero());
    (moves ? moving_ : scaling_)->run(arguments);
  }

  std::size_t workspace_bytes() const override { return 0; }
  double estimated_seconds() const override { return moving_->estimated_seconds(); }
  LaunchInfo info() const override {
    LaunchInfo result = moving_->info();
    const bool scales_in_tiles = scaling_->info().has("tile");
    if (scales_in_tiles != result.has("tile"))
      result.add("when scaling", scales_in_tiles ? "tiled" : "flat");
    return result;
  }

 private:
  LaunchPtr moving_;
  LaunchPtr scaling_;
  bool has_c_;
};

}  // namespace

bool map_takes(const Problem& problem) { return problem.kind() == Problem::Kind::elementwise; }

void offer_map(const Problem& problem, const Target& /*target*/, const Chip& chip,
               Launches& offers) {
  assert(map_takes(problem));
  const Launches general = MapPlanner(problem, chip, false).plan();
  if (problem.is_fill || problem.combine ||
      problem.merge.value_or(BinaryOp::add) != BinaryOp::add || problem.unary[A] != Op::identity ||
      problem.dtype[A] != problem.dtype[D]) {
    offers.insert(offers.end(), general.begin(), general.end());
    return;
  }
  const LaunchPtr scaling = std::ranges::min(general, {}, &Launch::estimated_seconds);
  for (const LaunchPtr& moving : MapPlanner(problem, chip, true).plan()) {
    offers.push_back(std::make_shared<Permutation>(moving, scaling, problem.merge.has_value()));
  }
}

}  // namespace einloom::detail::cuda
