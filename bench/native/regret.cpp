// The cost model's regret: on seeded random contractions, the time of the plan that it chooses over
// that of the plan that `Autotune::benchmark` finds. 1 is perfect.
//
// With --v=1 it also prints both plans wherever the regret is large.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <vector>

#include <einloom/einloom.hpp>

#include "support/case.hpp"

namespace el = einloom;

namespace {

constexpr std::size_t cases_per_size = 40;
constexpr std::int64_t most_elements = 1 << 23;
constexpr double large_regret = 1.25;

class Data {
 public:
  explicit Data(const el::Operand& operand)
      : bytes_({operand.layout.size() * static_cast<std::int64_t>(size_of(operand.dtype))}),
        ref_(bytes_.data(), operand.dtype, operand.layout) {
    el::fill(ref_, 0.5);
  }
  const el::TensorRef& ref() const { return ref_; }

 private:
  el::Tensor<std::uint8_t> bytes_;
  el::TensorRef ref_;
};

double regret_of(const el::test::Case& problem) {
  const Data a(problem.a);
  const Data b(*problem.b);
  const Data d(problem.d);
  const auto seconds = [&](const el::Contraction& plan) {
    const auto start = std::chrono::steady_clock::now();
    std::chrono::duration<double> taken{};
    int runs = 0;
    for (; taken < std::chrono::microseconds(300); ++runs) {
      plan.execute(a.ref(), b.ref(), d.ref());
      taken = std::chrono::steady_clock::now() - start;
    }
    return taken.count() / runs;
  };
  const el::Contraction modelled(problem.a, *problem.b, problem.d);
  const el::Contraction tuned(problem.a, *problem.b, problem.d,
                              {.autotune = el::Autotune::benchmark});
  double by_model = INFINITY;
  double by_timing = INFINITY;
  for (int round = 0; round < 5; ++round) {
    by_model = std::min(by_model, seconds(modelled));
    by_timing = std::min(by_timing, seconds(tuned));
  }
  if (by_model > large_regret * by_timing && benchmark::GetBenchmarkVerbosity() > 0) {
    std::printf("%.1f us: %s\n%.1f us: %s\n\n", by_model * 1e6, modelled.describe().c_str(),
                by_timing * 1e6, tuned.describe().c_str());
  }
  return by_model / by_timing;
}

void regret(benchmark::State& state) {
  using enum el::DType;
  const el::test::Variety variety{.work = state.range(),
                                  .most_labels = 8,
                                  .dtypes = {f32, f32, f64, c64},
                                  .mixed_types = false,
                                  .unary_operators = false,
                                  .empty_modes = false,
                                  .odd_layouts = false};
  std::vector<double> regrets;
  for ([[maybe_unused]] auto _ : state) {
    for (std::uint64_t seed = state.range(); regrets.size() < cases_per_size; ++seed) {
      const el::test::Case problem = random_case(el::test::Family::contraction, seed, variety);
      if (std::max({problem.a.layout.size(), problem.b->layout.size(), problem.d.layout.size()}) <=
          most_elements) {
        regrets.push_back(regret_of(problem));
      }
    }
  }
  std::ranges::sort(regrets);
  double log_sum = 0;
  for (const double value : regrets) log_sum += std::log(value);
  state.counters["geometric mean"] = std::exp(log_sum / regrets.size());
  state.counters["90th percentile"] = regrets[regrets.size() * 9 / 10];
  state.counters["worst"] = regrets.back();
}
// The argument bounds the multiply-adds.
BENCHMARK(regret)
    ->Arg(100'000)
    ->Arg(5'000'000)
    ->Arg(200'000'000)
    ->Iterations(1)
    ->Unit(benchmark::kSecond);

}  // namespace
