// What a scheme of the interleaved engine would do. Its micro-tiles are chosen on the way.

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "core/dtypes.hpp"
#include "cpu/chain/scheme.hpp"

namespace einloom::detail::cpu::interleaved {
namespace {

/// A step as the real products that it comes to.
struct Sizes {
  double entries, rows, columns, terms;
};

Sizes sizes_of(const Body::Step& step, const Scheme& scheme, const Chain& chain) {
  const Body::Tensor &left = scheme.body->tensors[step.left],
                     &right = scheme.body->tensors[step.right];
  Sizes sizes{volume_of(step.entries, chain.extents), volume_of(step.rows, chain.extents),
              volume_of(step.columns, chain.extents), volume_of(step.terms, chain.extents)};
  if (left.is_complex && right.is_complex) sizes.terms *= 2;
  if (right.is_constant) {
    sizes.rows *= scheme.groups;
    (right.is_complex ? sizes.columns : sizes.entries) *= scheme.body->tensors[step.result].words();
  } else {
    sizes.entries *= scheme.groups * scheme.body->tensors[step.result].words();
  }
  return sizes;
}

class Counter {
 public:
  Counter(Scheme& scheme, const Chain& chain, const Machine& machine)
      : scheme_(scheme),
        body_(*scheme.body),
        chain_(chain),
        machine_(machine),
        tuning_(*machine.tuning),
        vectors_(chain, machine),
        parts_(scheme.sharing.most_parts() * scheme.sharing.threads) {
    const double arena = 1.0 * scheme.groups * body_.vectors * vectors_.bytes;
    double passing = 0;
    for (int tensor = 0; tensor <= chain.output_index(); ++tensor) {
      if (!is_streamed(scheme, chain, tensor, machine)) continue;
      passing += vectors_of(tensor) * vectors_.bytes;
      runs_ += runs_of(scheme, chain, tensor).count();
    }
    past_l1_ = std::max(0.0, 1 - tuning_.chain.l1_arena * machine.l1.bytes / arena);
    past_l2_ = std::max(0.0, 1 - tuning_.chain.l2_part * machine.l2.bytes / (arena + passing));
  }

  void run() {
    scheme_.making.resize(body_.tensors.size());
    scheme_.moving.resize(body_.tensors.size());
    scheme_.tiles.reserve(body_.steps.size());
    for (const Body::Step& step : body_.steps) count_step(step);
    for (int tensor = 0; tensor <= chain_.output_index(); ++tensor) {
      if (chain_.is_intermediate(tensor)) continue;
      scheme_.work.working_set += chain_.bytes(tensor);
      if (!body_.tensors[tensor].is_constant) count_move(tensor);
    }
    add(event::interleaved_part, static_cast<double>(body_.tensors.size()));
    if (scheme_.sharing.partition.terms() > 1 || scheme_.sums_lanes)
      add(event::row_vector, vectors_of(chain_.output_index()));
    scheme_.work.threads = scheme_.sharing.threads;
  }

 private:
  /// For each part. Returns the cycles.
  double add(event::Event event, double count) {
    scheme_.work.counts[event] += count * parts_;
    return count * tuning_.prices[event];
  }

  double touch(double vectors) {
    return add(event::interleaved_past_l1, past_l1_ * vectors) +
           add(event::interleaved_past_l2, past_l2_ * vectors);
  }

  double vectors_of(int index) const {
    const Body::Tensor& tensor = body_.tensors[index];
    return scheme_.groups * tensor.words() * volume_of(tensor.axes, chain_.extents);
  }

  struct TileCounts {
    double tiles, issues, results;
  };

  TileCounts count_tiles(const Sizes& sizes, const MicroTile& tile) const {
    const double sums = tile.rows * tile.columns;
    const bool is_paired = tile.kind == Right::paired;
    const double tiles = is_paired ? std::ceil(sizes.entries * sizes.rows * sizes.columns / sums)
                                   : sizes.entries * std::ceil(sizes.rows / tile.rows) *
                                         std::ceil(sizes.columns / tile.columns);
    const double loads = tile.rows + (is_paired ? tile.rows : tile.columns);
    const double issues = std::max({sums / tuning_.multiplies_per_cycle,
                                    loads / tuning_.loads_per_cycle, tuning_.multiply_latency});
    return {tiles, tiles * sizes.terms * issues, tiles * sums};
  }

  MicroTile choose_tile(const Body::Step& step, const Sizes& sizes) const {
    MicroTile best;
    double least = HUGE_VAL;
    const auto consider = [&](const MicroTile& tile) {
      if (!vectors_.kernels->multiply[static_cast<int>(tile.kind)][tile.rows - 1][tile.columns - 1])
        return false;
      const auto [tiles, issues, results] = count_tiles(sizes, tile);
      const double cycles = tiles * tuning_.prices[event::interleaved_tile] +
                            issues * tuning_.prices[event::issue] +
                            results * tuning_.prices[event::interleaved_result];
      if (cycles < least) best = tile;
      least = std::min(least, cycles);
      return true;
    };
    const Right kind = body_.tensors[step.right].is_constant ? Right::constant : Right::vectors;
    const int widest = static_cast<int>(std::min<double>(sizes.columns, most_columns));
    for (int columns = step.is_in_place ? widest : 1; columns <= widest; ++columns) {
      for (int rows = 1; rows <= std::min<double>(sizes.rows, most_rows); ++rows) {
        if (!consider({kind, rows, columns})) break;
      }
    }
    for (int rows = 1; rows <= most_rows && kind != Right::constant; ++rows)
      consider({Right::paired, rows, 1});
    return best;
  }

  void count_step(const Body::Step& step) {
    const Sizes sizes = sizes_of(step, scheme_, chain_);
    const MicroTile tile = scheme_.tiles.emplace_back(choose_tile(step, sizes));
    const auto [tiles, issues, results] = count_tiles(sizes, tile);
    double& cycles = scheme_.making[step.result];
    cycles = add(event::interleaved_tile, tiles) + add(event::issue, issues) +
             add(event::interleaved_result, results);
    const double touched = vectors_of(step.left) + (step.is_in_place ? 0 : results) +
                           (tile.kind == Right::constant ? 0 : vectors_of(step.right));
    cycles += touch(touched);
    if (tile.kind != Right::constant) return;
    const double words =
        sizes.entries * std::ceil(sizes.columns / tile.columns) * tile.columns * sizes.terms;
    scheme_.constant_bytes += static_cast<std::size_t>(words) * vectors_.word_bytes;
    // One thread packs them, while the others wait.
    scheme_.work.counts[event::gathered_lane] += 2 * words * scheme_.sharing.threads;
  }

  void count_move(int tensor) {
    const double vectors = vectors_of(tensor);
    double run = body_.tensors[tensor].words();
    for (const auto [label, stride] : chain_.tensors[tensor].axes) {
      if (stride * body_.tensors[tensor].words() == run &&
          has_label(body_.tensors[tensor].axes, label))
        run *= static_cast<double>(chain_.extents[label]);
    }
    const double window = 1.0 * window_bytes / vectors_.word_bytes;
    double& cycles = scheme_.moving[tensor];
    if (lanes_of(scheme_, chain_, tensor, vectors_) != Move::Lanes::apart) {
      cycles = add(event::interleaved_copy, vectors);
    } else if (run >= window) {
      cycles = add(event::transposed_vector, vectors * std::ceil(run / window) * window / run);
    } else {
      cycles = add(event::interleaved_word, vectors * vectors_.lanes());
    }
    cycles += add(event::interleaved_group, scheme_.groups);
    cycles += touch(vectors);

    if (!is_streamed(scheme_, chain_, tensor, machine_)) {
      scheme_.work.bytes += chain_.bytes(tensor);
      return;
    }
    const Runs runs = runs_of(scheme_, chain_, tensor);
    const double moves =
        tensor == chain_.output_index() ? parts_ / scheme_.sharing.partition.terms() : parts_;
    scheme_.work.bytes += moves * runs.count() * std::max<double>(runs.bytes, line_bytes);
    const bool is_in_l3 = chain_.bytes(tensor) <= tuning_.l3_kept * machine_.l3.bytes;
    if (runs_ > tuning_.chain.followed_runs || !goes_on(runs, tensor))
      scheme_.work.counts[is_in_l3 ? event::l3_run : event::memory_run] += moves * runs.count();
    if (tensor == chain_.output_index() && !is_in_l3) {
      const double waiting = vectors * vectors_.bytes - tuning_.chain.queued_bytes;
      scheme_.work.counts[event::waiting_store] += moves * std::max(0.0, waiting) / line_bytes;
    }
  }

  /// Whether each run of the next part begins where this part's ends.
  bool goes_on(const Runs& runs, int tensor) const {
    const std::span cuts = scheme_.sharing.partition.cuts();
    if (cuts.empty()) return false;
    const Chain::Tensor& whole = chain_.tensors[tensor];
    const std::int64_t jump = stride_along(whole.axes, cuts[0].mode) * cuts[0].width;
    return std::abs(jump) * static_cast<std::int64_t>(size_of(whole.dtype)) <=
           runs.bytes + line_bytes;
  }

  Scheme& scheme_;
  const Body& body_;
  const Chain& chain_;
  const Machine& machine_;
  const Tuning& tuning_;
  Vectors vectors_;
  double parts_;                      // with those that idle threads would have time for
  double runs_ = 0;                   // of memory, in one part
  double past_l1_ = 0, past_l2_ = 0;  // shares of the arena
};

}  // namespace

Vectors::Vectors(const Chain& chain, const Machine& machine)
    : kernels(real_type(chain.compute) == DType::f32 ? &machine.kernels->interleaved->f32
                                                     : &machine.kernels->interleaved->f64),
      bytes(machine.vector_bytes),
      word_bytes(static_cast<int>(size_of(real_type(chain.compute)))) {}

void count(Scheme& scheme, const Chain& chain, const Machine& machine) {
  Counter(scheme, chain, machine).run();
}

Move::Lanes lanes_of(const Scheme& scheme, const Chain& chain, int tensor, const Vectors& vectors) {
  std::int64_t run = 1;
  for (const Cut& cut : scheme.box) {
    if (stride_along(chain.tensors[tensor].axes, cut.mode) != run) break;
    run *= cut.width;
  }
  if (run != scheme.lanes && run % vectors.lanes() != 0) return Move::Lanes::apart;
  return scheme.body->tensors[tensor].is_complex ? Move::Lanes::pairs : Move::Lanes::adjacent;
}

Runs runs_of(const Scheme& scheme, const Chain& chain, int tensor) {
  const auto size = static_cast<std::int64_t>(size_of(chain.tensors[tensor].dtype));
  Runs runs{.bytes = size, .extents = scheme.sharing.partition.extents(0, chain.extents)};
  for (const auto [label, stride] : chain.tensors[tensor].axes) {
    const std::int64_t step = stride * size, reach = step * (runs.extents[label] - 1);
    if (reach == 0) continue;
    if (std::abs(step) >= runs.bytes + line_bytes) {
      runs.across.push_back({label, step});
    } else {
      runs.first += std::min<std::int64_t>(reach, 0);
      runs.bytes += std::abs(reach);
    }
  }
  return runs;
}

bool is_streamed(const Scheme& scheme, const Chain& chain, int tensor, const Machine& machine) {
  return !chain.is_intermediate(tensor) && !scheme.body->tensors[tensor].is_constant &&
         chain.bytes(tensor) > machine.tuning->chain.l2_unprefetched * machine.l2.bytes;
}

}  // namespace einloom::detail::cpu::interleaved
