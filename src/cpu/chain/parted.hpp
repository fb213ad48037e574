#pragma once

// What the engines for chains share. Each cuts carried labels into parts, and a thread takes whole
// parts through all the steps in memory of its own, so no thread waits for another.
//
// Threads take different parts of the output. Where that has too few, as a weight gradient does,
// each takes a fixed range of the summed parts into a copy of the output, and the copies are added
// at the end. Either way the terms of a sum have the same order on every run.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/interrupt.hpp"
#include "cpu/common/cursor.hpp"
#include "cpu/runtime/machine.hpp"
#include "problem/chain.hpp"
#include "problem/partition.hpp"

namespace einloom::detail::cpu {

/// A sum is passed on to the next of a cascade when it has this many terms.
inline constexpr std::int64_t terms_per_sum = 256;

struct Sharing {
  /// The cuts name labels, in any order.
  Sharing(const Chain& chain, std::vector<Cut> cuts, int most_threads, const Machine& machine);

  std::int64_t outputs() const { return partition.parts() / partition.terms(); }
  /// The parts of the busiest thread.
  double most_parts() const;
  /// The length of the cascade that a task's terms pass through; 0 if there is only one term.
  int sums(std::int64_t terms_in_part = 1) const;

  Partition partition;
  int threads = 1;
  bool has_copies = false;  ///< one for each thread
  std::int64_t tasks = 1;
};

/// The input or output that has the most bytes, of those that have any of these labels.
int largest_operand(const Chain& chain, const LabelIds& labels);

class PartedLaunch : public ChainLaunch {
 public:
  void run(const ChainArguments& arguments) const final;
  std::size_t workspace_bytes() const final { return own_offset() + sharing_.threads * own_bytes_; }
  double estimated_seconds() const final;
  LaunchInfo info() const final;
  bool works_in_place(int input) const override;

 protected:
  /// The parts numbered `output * terms + term`, for each output and term in these ranges.
  struct Task {
    Range outputs, terms;
    const void* shared;
    Interrupt* interrupt;
  };

  PartedLaunch(const Chain& chain, Sharing sharing, const Machine& machine);

  /// As a task sees it, with a copy for its output if there are any.
  const Chain& chain() const { return chain_; }
  const Sharing& sharing() const { return sharing_; }
  /// For each input, and then the output.
  std::vector<std::vector<Jump>> jumps() const;

  /// The memory that `prepare` fills, that of each thread, and the time of all tasks.
  void set_needs(std::size_t shared_bytes, std::size_t own_bytes, double seconds);

 private:
  virtual void prepare(const ChainArguments& /*arguments*/, void* /*shared*/) const {}
  /// The workspace is the thread's own.
  virtual void run_task(const Task& task, const ChainArguments& arguments) const = 0;
  /// The engine's name and its own facts.
  virtual LaunchInfo own_info() const = 0;

  // The workspace holds what is shared, the copies, and then each thread's own.
  std::size_t own_offset() const { return shared_bytes_ + sharing_.threads * copy_bytes_; }

  Chain chain_;
  Sharing sharing_;
  LaunchPtr add_copies_;
  std::size_t shared_bytes_ = 0, copy_bytes_ = 0, own_bytes_ = 0;
  double seconds_ = 0;
};

}  // namespace einloom::detail::cpu
