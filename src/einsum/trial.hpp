#pragma once

// One cooling of a tree, together with the cuts that fit it into memory.
//
// The annealer sees one slice. Between its sweeps a cut is made, undone or moved to another label,
// by the bill over all slices, so the tree comes to suit the cuts and the cuts the tree. Memory is
// enforced by a fine, which starts low and rises as the temperature falls.
//
// Kalachev, Panteleev and Yung (arXiv:2108.05665) also change the sliced labels during annealing.

#include <cstdint>
#include <optional>
#include <vector>

#include "core/random.hpp"
#include "einsum/anneal.hpp"
#include "einsum/cuts.hpp"
#include "einsum/graph.hpp"

namespace einloom::detail {

struct Cooling {
  /// A hotter start forgets more of the first tree, and needs more sweeps to recover.
  double first_temperature = 0;
  std::int64_t sweeps = 0;
  double traffic_weight = 0;
  std::uint64_t seed = 0;
};

class Trial {
 public:
  /// The graph must suit an `Annealer`. `capacity` is the elements of intermediates that may be
  /// alive at once, or `Graph::huge`.
  Trial(const Graph& graph, const SlicedTree& start, double capacity, const Cooling& cooling);

  /// Does the next sweeps of the cooling, as far as it goes.
  void advance(std::int64_t sweeps);
  /// Settles in the nearest minimum that fits the capacity, however far the cooling has come.
  SlicedTree finish();
  /// Cuts the tree as it is until it fits, unless that would take absurdly many slices.
  SlicedTree cut_to_fit();

  /// How often it has looked for a cut, which takes time on top of the sweeps.
  std::int64_t cuts_sought() const { return cuts_sought_; }

 private:
  /// Sets the fine to `severity` times the time of a slice. Returns the peak over the capacity.
  double impose_fine(double severity);
  /// The cut of a fined label, other than `barred`, that leaves the lowest bill over all slices.
  std::optional<LabelCut> cheapest_cut(LabelId barred = -1);
  void make(const LabelCut& cut);
  LabelCut undo(std::size_t cut);
  /// Makes the cheapest cut. Returns whether there was one.
  bool add_a_cut();
  /// Tries a random change, and keeps it as the temperature allows.
  void change_a_cut();

  Annealer annealer_;
  double capacity_;
  Cooling cooling_;
  Random random_;
  std::vector<LabelCut> cuts_;
  double slices_ = 1;
  std::int64_t sweep_ = 0;
  std::int64_t cuts_sought_ = 0;
  std::optional<Temperature> temperature_;
};

}  // namespace einloom::detail
