#pragma once

// How the panel engine is to run one contraction.
//
// Out is cut into blocks of rows and chunks of columns. They are dealt to *regions* like cards, so
// that the regions of a triangle have equal work too, and each *team* of threads has some regions.
// A region takes a *round* for each product of the recipe and each pass over K. In a round the team
// packs the region's chunks of right into one shared panel, and then each block of left is packed
// by one thread and multiplied by that panel.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/checked.hpp"
#include "cpu/common/cursor.hpp"
#include "cpu/kernels/panels.hpp"
#include "cpu/panel/recipe.hpp"

namespace einloom::detail::cpu::panel {

/// An extent in nearly equal pieces of whole units, the longer ones first. The pieces are dealt to
/// `hands` in turn.
struct Cut {
  std::int64_t extent = 1, unit = 1;
  std::int64_t hands = 1, per_hand = 1;

  std::int64_t units() const { return ceil_div(extent, unit); }
  std::int64_t pieces() const { return hands * per_hand; }
  std::int64_t longest_units() const { return ceil_div(units(), pieces()); }
  std::int64_t longest() const { return longest_units() * unit; }

  /// It may be empty.
  Range piece(std::int64_t hand, std::int64_t index) const {
    const auto begin = [this](std::int64_t i) {
      return std::min(extent, (units() / pieces() * i + std::min(i, units() % pieces())) * unit);
    };
    return {begin(index * hands + hand), begin(index * hands + hand + 1)};
  }

  /// The units in a hand's earlier pieces.
  std::int64_t units_before(std::int64_t hand, std::int64_t index) const {
    const std::int64_t longer = (units() % pieces() + hands - 1 - hand) / hands;
    return units() / pieces() * index + std::min(index, longer);
  }
  std::int64_t units_in_hand() const { return units_before(0, per_hand); }
};

struct Scheme {
  const Kernels* kernels = nullptr;
  Recipe recipe;
  /// Of one part of the recipe.
  Cut rows, columns, depth;
  std::int64_t entries = 1;  ///< of the batch
  int steps_per_word = 1;    ///< two for bf16
  /// Into how many tasks a block's chunks are shared, where blocks are too few for a team.
  std::int64_t sharers = 1;
  /// So many passes are added up in a dense buffer, the *carry*, before they are added to out: all
  /// of them if that is cheaper or out would round each, and some of a long sum.
  std::int64_t carried_passes = 1;
  int threads = 1, teams = 1;
  /// How many addresses a thread may list, of what is packed next. None if the inputs are in cache.
  std::int64_t lookahead = 0;

  int team_size() const { return ceil_div(threads, teams); }
  /// With two, some threads pack the next panel while others still read this one.
  int panels() const { return team_size() > 1 ? 2 : 1; }
  std::int64_t passes() const { return depth.pieces(); }
  std::int64_t regions() const { return entries * rows.hands * columns.hands; }
  std::int64_t rounds_per_region() const { return recipe.products() * passes(); }
  /// The tasks of a round: first those that pack right, then those that multiply.
  std::int64_t packing_tasks() const { return columns.per_hand; }
  std::int64_t multiplying_tasks() const { return rows.per_hand * sharers; }

  /// The bytes from one micro-panel of this width to the next. An odd number of lines keeps them
  /// out of each other's cache sets, and the last line is spare.
  std::int64_t pitch(std::int64_t width) const {
    const std::int64_t words = ceil_div<std::int64_t>(depth.longest(), steps_per_word);
    return ((ceil_div<std::int64_t>(words * width * kernels->element_bytes, line_bytes) + 1) | 1) *
           line_bytes;
  }
  std::int64_t block_bytes() const { return rows.longest_units() * pitch(rows.unit); }
  std::int64_t panel_bytes() const { return columns.units_in_hand() * pitch(columns.unit); }
  std::int64_t tile_bytes() const { return rows.unit * columns.unit * kernels->element_bytes; }
  std::int64_t carry_bytes() const {
    return carried_passes == 1 ? 0 : rows.units_in_hand() * columns.units_in_hand() * tile_bytes();
  }
  /// Where a block keeps its sums for a chunk. The place is the same in every region, because a
  /// task may start on the next region while its neighbours are still in this one.
  std::int64_t carry_offset(std::int64_t block, std::int64_t chunk) const {
    const std::int64_t above = rows.units_before(0, block);
    const std::int64_t height = rows.units_before(0, block + 1) - above;
    return (above * columns.units_in_hand() + height * columns.units_before(0, chunk)) *
           tile_bytes();
  }
};

}  // namespace einloom::detail::cpu::panel
