#pragma once

// The CPU's cost model. Engines count, and this alone prices, so that all estimates are comparable.

#include "cpu/runtime/machine.hpp"
#include "problem/backend.hpp"

namespace einloom::detail::cpu {

/// What a launch asks of the processor, in all.
struct Work {
  PerEvent counts{};
  double bytes = 0;        ///< that are read or written
  double working_set = 0;  ///< the bytes that compete for the caches meanwhile
  int threads = 1;
};

/// For an operand that is packed so many `times`. One that L3 cannot keep comes from memory each
/// time, which many threads feel more than few, since they share its bandwidth.
void count_repacking(Work& work, double bytes, double times, const Machine& machine);

/// The cycles that one thread takes for some events, apart from stalls.
double busy_cycles(const PerEvent& counts, const Machine& machine);

/// The cycles that so many threads take to move the bytes.
double traffic_cycles(const Work& work, int threads, const Machine& machine);

/// In cycles. Computing and moving memory overlap, though not perfectly, and stalls come on top.
double price(const Work& work, const Machine& machine);

/// Gives `work` as many of the threads as pay for themselves, and returns its price on them.
double choose_threads(Work& work, int available, const Machine& machine);

/// Into how many tasks to group some tiles. In cache, each thread keeps to one, whose data may
/// still be in its L2 on the next run.
std::int64_t count_tasks(std::int64_t tiles, const Work& work, const Machine& machine);

/// A launch whose estimate is the price of its work.
class PricedLaunch : public Launch {
 public:
  double estimated_seconds() const final { return seconds_; }
  LaunchInfo info() const final;
  const Work& work() const { return work_; }

 protected:
  explicit PricedLaunch(const Machine& machine) : table_(machine.kernels->name) {}

  void set_work(const Work& work, const Machine& machine) {
    work_ = work;
    seconds_ = price(work, machine) / machine.tuning->hertz;
  }
  int threads() const { return work_.threads; }

 private:
  /// The engine's name and its own facts.
  virtual LaunchInfo own_info() const = 0;

  const char* table_;
  Work work_;
  double seconds_ = 0;
};

}  // namespace einloom::detail::cpu
