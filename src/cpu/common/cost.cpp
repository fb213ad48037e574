#include "cpu/common/cost.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace einloom::detail::cpu {
namespace {

double cycles_of(const PerEvent& counts, int first, int end, const Machine& machine) {
  return std::transform_reduce(counts.begin() + first, counts.begin() + end,
                               machine.tuning->prices.begin() + first, 0.0);
}

double price_on(int threads, double busy, const Work& work, const Machine& machine) {
  const Tuning& tuning = *machine.tuning;
  const auto [shorter, longer] =
      std::minmax({busy / threads, traffic_cycles(work, threads, machine)});
  const double forks =
      threads > 1 ? 2 - 2.0 / threads + tuning.further_thread_share * (threads - 2) : 0;
  return tuning.prices[event::call] + forks * tuning.prices[event::fork_and_join] + longer +
         tuning.exposed_share * shorter +
         cycles_of(work.counts, event::first_stall, event::count, machine) / threads;
}

}  // namespace

void count_repacking(Work& work, double bytes, double times, const Machine& machine) {
  if (bytes > machine.tuning->l3_served * machine.l3.bytes) work.bytes += (times - 1) * bytes;
}

double traffic_cycles(const Work& work, int threads, const Machine& machine) {
  const Tuning& tuning = *machine.tuning;
  const double each = work.working_set / threads;
  const event::Event byte = each <= machine.l1.bytes   ? event::l1_byte
                            : each <= machine.l2.bytes ? event::l2_byte
                            : work.working_set <= tuning.l3_served * machine.l3.bytes
                                ? event::l3_byte
                                : event::memory_byte;
  if (byte == event::memory_byte) threads = std::min(threads, tuning.threads_to_saturate_memory);
  return work.bytes * tuning.prices[byte] / threads;
}

double busy_cycles(const PerEvent& counts, const Machine& machine) {
  return cycles_of(counts, 0, event::first_stall, machine);
}

double price(const Work& work, const Machine& machine) {
  return price_on(work.threads, busy_cycles(work.counts, machine), work, machine);
}

double choose_threads(Work& work, int available, const Machine& machine) {
  const double busy = busy_cycles(work.counts, machine);
  const double alone = price_on(1, busy, work, machine);
  // Two must each have twice the work that forking them costs. Beyond that, the price is least
  // where one more thread saves what it adds.
  const double forks = alone / machine.tuning->prices[event::fork_and_join];
  const double useful =
      forks < 4 ? 1 : std::sqrt((forks - 2) / machine.tuning->further_thread_share);
  work.threads = static_cast<int>(std::clamp(useful, 1.0, 1.0 * available));
  return work.threads == 1 ? alone : price_on(work.threads, busy, work, machine);
}

std::int64_t count_tasks(std::int64_t tiles, const Work& work, const Machine& machine) {
  const Tuning& tuning = *machine.tuning;
  const bool is_cached = work.working_set <= tuning.l3_kept * machine.l3.bytes;
  return std::min(tiles,
                  work.threads * (is_cached || work.threads == 1 ? 1 : tuning.tasks_per_thread));
}

LaunchInfo PricedLaunch::info() const {
  LaunchInfo info = own_info();
  info.add("kernels", table_);
  info.add("threads", work_.threads);
  info.work = work_;
  return info;
}

}  // namespace einloom::detail::cpu
