#pragma once

// One candidate of the interleaved engine, and what it costs.

#include <cstdint>
#include <memory>
#include <vector>

#include "cpu/chain/body.hpp"
#include "cpu/chain/parted.hpp"
#include "cpu/common/cost.hpp"

namespace einloom::detail::cpu::interleaved {

/// The kernels for a chain's precision.
struct Vectors {
  Vectors(const Chain& chain, const Machine& machine);

  const Kernels* kernels;
  int bytes, word_bytes;

  int lanes() const { return bytes / word_bytes; }
};

struct MicroTile {
  Right kind = Right::constant;
  int rows = 1, columns = 1;
};

struct Scheme {
  std::shared_ptr<const Body> body;
  /// What a part takes of the batch, from the label that varies fastest along the lanes. Only the
  /// last may be cut. Of the batch's other labels, a part takes one index.
  std::vector<Cut> box;
  std::int64_t lanes;  ///< in the box
  int groups;          ///< the vectors that hold them
  bool sums_lanes;     ///< the output lacks the labels of the box; otherwise it has them all
  Sharing sharing;

  // `count` fills in the rest.
  std::vector<MicroTile> tiles;  ///< by step
  /// By tensor, one part's cycles for making it and for moving it.
  std::vector<double> making, moving;
  Work work;
  std::size_t constant_bytes = 0;
};

void count(Scheme& scheme, const Chain& chain, const Machine& machine);

/// How the lanes of an input or the output lie in its memory.
Move::Lanes lanes_of(const Scheme& scheme, const Chain& chain, int tensor, const Vectors& vectors);

/// The runs of memory in which one part of an input or the output lies, short gaps included.
struct Runs {
  std::int64_t first = 0, bytes = 0;  ///< of the first
  Axes across;                        ///< the strides between them, in bytes
  std::vector<std::int64_t> extents;  ///< by label

  double count() const { return volume_of(across, extents); }
};
Runs runs_of(const Scheme& scheme, const Chain& chain, int tensor);

/// Whether a tensor comes from beyond L2, one part after another.
bool is_streamed(const Scheme& scheme, const Chain& chain, int tensor, const Machine& machine);

std::shared_ptr<const ChainLaunch> make_launch(const Chain& chain, const Scheme& scheme,
                                               const Machine& machine);

}  // namespace einloom::detail::cpu::interleaved
