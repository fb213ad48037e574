#include "races.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#include <einloom/einloom.hpp>

#include "cpu/plan/plan.hpp"
#include "problems.hpp"

namespace einloom::bench {
namespace {

using namespace detail;

constexpr std::int64_t buffer_bytes = 128 << 20;
// A launch that the model puts this far behind is not timed, and one that proves to be that far
// behind is timed only twice.
constexpr double implausible_ratio = 4, beaten_ratio = 1.6;
constexpr int rounds = 5;
constexpr double least_timed_seconds = 100e-6;

double seconds_of(const Launch& launch) {
  // Read as any of the floating types, these bits are ordinary numbers.
  static auto buffers = [] {
    std::array<Tensor<float>, 4> all;
    for (auto& buffer : all) fill(buffer = Tensor<float>({buffer_bytes / 4}), 0.7F);
    return all;
  }();
  const auto data = [](int i) { return buffers[i].data(); };
  const Arguments arguments{.a = data(0), .b = data(1), .d = data(2), .workspace = data(3)};
  if (launch.estimated_seconds() < 20 * least_timed_seconds) launch.run(arguments);
  const auto start = std::chrono::steady_clock::now();
  std::chrono::duration<double> taken{};
  int runs = 0;
  for (; taken.count() < least_timed_seconds; ++runs) {
    launch.run(arguments);
    taken = std::chrono::steady_clock::now() - start;
  }
  return taken.count() / runs;
}

}  // namespace

Race run_race(std::uint64_t seed, const cpu::Machine& machine, Timings& timings) {
  using enum DType;
  const Problem problem =
      random_problem(seed, {{f32, f32, f64, f64, c64, c128}, 12, 30.5, buffer_bytes});

  cpu::Tuning unbounded = *machine.tuning;
  unbounded.gett.tuned_contenders = SIZE_MAX;
  cpu::Machine generous = machine;
  generous.tuning = &unbounded;
  const int threads = get_num_threads();
  std::vector<LaunchPtr> launches = cpu::plan(problem, {.threads = threads}, machine);
  for (const LaunchPtr& launch :
       cpu::plan(problem, {.threads = threads, .search = Search::tuning}, generous)) {
    if (launch->estimated_seconds() < implausible_ratio * launches[0]->estimated_seconds())
      launches.push_back(launch);
  }

  // Two launches can have one description, so their order tells them apart.
  Race race;
  std::vector<LaunchPtr> runners;
  std::vector<Timings::iterator> entries;
  std::map<std::string, int> seen;
  bool is_known = true;
  for (const LaunchPtr& launch : launches) {
    const std::string text = launch->describe();
    if (!race.empty() && launch->estimated_seconds() == race[0].estimated_seconds &&
        text == launches[0]->describe())
      continue;
    const auto [entry, is_new] =
        timings.try_emplace({seed, text + std::string(seen[text]++, '+')}, HUGE_VAL);
    is_known &= !is_new;
    entries.push_back(entry);
    runners.push_back(launch);
    race.push_back({launch->info(), launch->estimated_seconds(), entry->second});
  }
  for (int round = 0; round < rounds && !is_known; ++round) {
    for (std::size_t i = 0; i < race.size(); ++i) {
      if (round > 1 && i > 0 && race[i].seconds > beaten_ratio * fastest_seconds(race)) continue;
      entries[i]->second = race[i].seconds = std::min(race[i].seconds, seconds_of(*runners[i]));
    }
  }
  return race;
}

double fastest_seconds(const Race& race) {
  return std::ranges::min_element(race, {}, &Runner::seconds)->seconds;
}

}  // namespace einloom::bench
