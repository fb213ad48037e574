#pragma once

// Slices side by side, for a sliced einsum whose steps are too small for threads to share.
//
// A *track* is one thread's run over a range of slices. Each track has its share of the memory
// limit, so its slices are finer than the plan's. If the output is small, each track adds into a
// copy of its own, and the copies are summed. Otherwise each writes other parts of it.

#include <cstddef>
#include <memory>
#include <stop_token>
#include <string>

#include "einsum/monitor.hpp"
#include "execution/executable.hpp"

namespace einloom::detail {

class Tracks {
 public:
  /// Null unless the cost model expects them to be faster than `whole`, which converts nothing.
  static std::shared_ptr<const Tracks> plan(const EinsumExecutable& whole,
                                            const std::stop_token& stop);

  /// `track` is for one thread. `sum` adds up the copies of the output, and is null if there are
  /// none.
  Tracks(int count, std::unique_ptr<const EinsumExecutable> track, PlanPtr sum);

  /// Whether `run` needs the output to have been scaled by the call's beta.
  bool adds_to_output() const { return sum_ == nullptr; }
  /// For a call on all slices, whose output overlaps no input.
  void run(const EinsumCall& call, std::byte* workspace, Monitor& monitor) const;

  std::size_t peak_bytes() const { return count_ * (copy_bytes_ + track_bytes_); }
  double estimated_seconds() const;
  std::string describe() const;

 private:
  SliceRange slices_of(int track) const;

  int count_;
  std::unique_ptr<const EinsumExecutable> track_;
  PlanPtr sum_;
  // The workspace holds the copies, and then each track's own.
  std::size_t copy_bytes_, track_bytes_;
};

}  // namespace einloom::detail
