// A block of left takes half of L2, and a team's panels half of its L3. Within that, what is left
// to choose is who shares a panel, and how out is cut between teams: a cut across the rows packs
// right once more, and one across the columns left. Carrying all passes in a buffer spares passes
// over out, but that buffer must fit too, which takes more such cuts.

#include "cpu/panel/blocking.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cpu/common/growth.hpp"
#include "cpu/panel/launch.hpp"

namespace einloom::detail::cpu::panel {
namespace {

// A sum of more passes than this is taken in parts, so that its error grows as a square root.
constexpr std::int64_t long_sum_passes = 128;

class Blocker {
 public:
  Blocker(const Matrices& matrices, const Scheme& outline, const Machine& machine, double fill)
      : machine_(machine), tuning_(machine.tuning->panel), fill_(fill), outline_(outline) {
    const Kernels& kernels = *outline.kernels;
    const auto part_of = [&](const FlatIndex& index, std::int64_t unit) {
      const std::int64_t parts = outline.recipe.parts();
      return Cut{parts == 1 ? index.extent() : round_up(ceil_div(index.extent(), parts), unit),
                 unit};
    };
    outline_.rows = part_of(matrices.m, kernels.tile_rows);
    outline_.columns = part_of(matrices.n, kernels.tile_columns);
    // Whole squares to transpose, and whole turns of the micro-kernel's loop.
    outline_.depth =
        part_of(matrices.k, std::int64_t{kernels.vector_rows} * outline.steps_per_word);
    outline_.entries = matrices.batch.extent();

    block_room_ = tuning_.l2_block * fill * machine.l2.bytes;
    const double steps = std::sqrt(tuning_.block_aspect * block_room_ / kernels.element_bytes) *
                         outline.steps_per_word;
    outline_.depth.per_hand =
        ceil_div(outline_.depth.units(), at_least_one(steps / outline_.depth.unit));
    if (matrices.bytes(A) + matrices.bytes(B) + matrices.bytes(D) >
        machine.tuning->l3_served * machine.l3.bytes)
      outline_.lookahead =
          static_cast<std::int64_t>(tuning_.lookahead_blocks * block_room_ / upcoming_bytes);
    const std::int64_t passes = outline_.passes();
    if (passes == 1 || matrices.element_bytes[D] < kernels.element_bytes) {
      carries_ = {passes};
    } else if (passes > long_sum_passes) {
      carries_ = {at_least_one(std::sqrt(passes))};
    } else {
      carries_ = {1, passes};
    }
  }

  void add_schemes(std::vector<Scheme>& schemes, int teams) const {
    // A long batch gives each team entries of its own.
    const std::int64_t entries = outline_.entries;
    const int sharing = entries >= tuning_.ample_entries * teams
                            ? 1
                            : teams / static_cast<int>(std::gcd(entries, teams));
    for (int row_hands = 1; row_hands <= sharing; ++row_hands) {
      if (sharing % row_hands != 0) continue;
      for (const std::int64_t carried_passes : carries_) {
        Scheme scheme = outline_;
        scheme.teams = teams;
        scheme.carried_passes = carried_passes;
        if (cut_regions(scheme, row_hands, sharing / row_hands))
          schemes.push_back(cut_tasks(scheme));
      }
    }
  }

 private:
  // Takes multiples of these numbers of hands until a team's buffers fit. Says whether they do.
  bool cut_regions(Scheme& scheme, std::int64_t row_hands, std::int64_t column_hands) const {
    Cut &rows = scheme.rows, &columns = scheme.columns;
    const double l3 =
        tuning_.l3_panels * fill_ * machine_.l3.bytes / ceil_div(scheme.teams, machine_.domains);
    const double own = fill_ * machine_.tuning->most_bytes_per_thread - block_room_;
    const int smallest_team = scheme.threads / scheme.teams;
    const double room = l3 + tuning_.own_share * std::max(own, 0.0) * smallest_team;
    const double panel_room =
        std::min(room, std::max(l3, tuning_.l2_least_panels * fill_ * machine_.l2.bytes)) /
        scheme.panels();

    rows.hands = row_hands;
    columns.hands =
        round_up(ceil_div(columns.units(), at_least_one(panel_room / scheme.pitch(columns.unit))),
                 column_hands);
    while (scheme.carry_bytes() > 0 &&
           scheme.panels() * scheme.panel_bytes() + scheme.carry_bytes() > room) {
      if (rows.hands >= rows.units() && columns.hands >= columns.units()) return false;
      // Both extents shrink by about a tenth, so that this ends soon however large they are.
      const bool is_taller =
          columns.hands >= columns.units() ||
          (rows.hands < rows.units() && rows.extent / rows.hands > columns.extent / columns.hands);
      Cut& cut = is_taller ? rows : columns;
      cut.hands = round_up(cut.hands + 1 + cut.hands / 10, is_taller ? row_hands : column_hands);
    }
    return rows.hands <= rows.units() && columns.hands <= columns.units();
  }

  Scheme cut_tasks(Scheme scheme) const {
    Cut &rows = scheme.rows, &columns = scheme.columns;
    const std::int64_t size = scheme.team_size();
    const std::int64_t row_tiles = rows.units_in_hand(), column_tiles = columns.units_in_hand();
    const std::int64_t needed =
        ceil_div(row_tiles, at_least_one(block_room_ / scheme.pitch(rows.unit)));
    // Low blocks read the panel too often, so threads share their chunks instead.
    const std::int64_t most = std::max(needed, row_tiles / tuning_.least_block_tiles);
    scheme.sharers = std::min(ceil_div(size, most), column_tiles);
    const std::int64_t abreast = std::max<std::int64_t>(1, size / scheme.sharers);
    rows.per_hand = std::min(round_up(needed, abreast), row_tiles);
    const std::int64_t chunks = ceil_div(column_tiles, tuning_.chunk_tiles);
    columns.per_hand =
        std::min(round_up(chunks, chunks > size ? scheme.sharers : round_up(size, scheme.sharers)),
                 column_tiles);
    return scheme;
  }

  const Machine& machine_;
  const Tuning::Panel& tuning_;
  double fill_;
  Scheme outline_;
  double block_room_;
  std::vector<std::int64_t> carries_;  // the values of `carried_passes` to price
};

}  // namespace

std::vector<Scheme> blockings(const Matrices& matrices, const Scheme& outline,
                              const Machine& machine, std::size_t workspace_limit) {
  const int threads = outline.threads, domains = std::min(machine.domains, threads);
  std::vector<Scheme> schemes;
  for (int room = machine.tuning->panel.most_shrinking; room != 0 && schemes.empty(); room /= 2) {
    const Blocker blocker(matrices, outline, machine,
                          1.0 * room / machine.tuning->panel.most_shrinking);
    blocker.add_schemes(schemes, domains);
    if (threads > domains) blocker.add_schemes(schemes, threads);
    std::erase_if(schemes,
                  [&](const Scheme& scheme) { return workspace_of(scheme) > workspace_limit; });
  }
  return schemes;
}

}  // namespace einloom::detail::cpu::panel
