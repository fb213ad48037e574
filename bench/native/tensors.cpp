// Tensors and the pool, beside what the system allocator gives.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdlib>
#include <einloom/einloom.hpp>
#include <random>
#include <vector>

#include "support/allocation_counter.hpp"

namespace {

namespace el = einloom;

constexpr std::int64_t small_bytes = 4096;
constexpr std::int64_t large_floats = (64 << 20) / sizeof(float);

/// Runs `step` once to warm up, then times it and counts its calls to the system allocator.
template <class Step>
void run_counted(benchmark::State& state, const Step& step) {
  step();
  std::size_t allocations = 0;
  for ([[maybe_unused]] auto iteration : state) allocations += el::test::count_allocations(step);
  state.counters["allocations"] = static_cast<double>(allocations);
  state.SetItemsProcessed(state.iterations());
}

void malloc_and_free_4KiB(benchmark::State& state) {
  for ([[maybe_unused]] auto iteration : state) {
    void* block = std::malloc(small_bytes);
    benchmark::DoNotOptimize(block);
    std::free(block);
  }
}
BENCHMARK(malloc_and_free_4KiB);

void rent_and_release_4KiB(benchmark::State& state) {
  static el::TensorPool<> pool;
  run_counted(state, [] {
    auto lease = pool.rent_uninitialized<float>({small_bytes / 4});
    benchmark::DoNotOptimize(lease.tensor().raw_data());
    lease.release();
  });
}
BENCHMARK(rent_and_release_4KiB)->UseRealTime()->Threads(1)->Threads(2);

void rent_fill_release_64MiB(benchmark::State& state, bool pooled) {
  el::TensorPool<> pool({.enabled = pooled});
  run_counted(state,
              [&pool] { el::fill(pool.rent_uninitialized<float>({large_floats}).tensor(), 1); });
}
BENCHMARK_CAPTURE(rent_fill_release_64MiB, pooled, true)->UseRealTime();
BENCHMARK_CAPTURE(rent_fill_release_64MiB, fresh_huge_pages, false)->UseRealTime();

void malloc_fill_free_64MiB(benchmark::State& state) {
  run_counted(state, [] {
    auto* block = static_cast<float*>(std::malloc(large_floats * sizeof(float)));
    el::fill(el::TensorRef(block, el::Shape{large_floats}), 1);
    std::free(block);
  });
}
BENCHMARK(malloc_fill_free_64MiB)->UseRealTime();

void view_of_rank_8(benchmark::State& state) {
  el::Tensor<float> tensor({2, 2, 2, 2, 2, 2, 2, 2});
  run_counted(state,
              [&tensor] { benchmark::DoNotOptimize(tensor.permute({7, 6, 5, 4, 3, 2, 1, 0})); });
}
BENCHMARK(view_of_rank_8);

void rentals_of_random_sizes(benchmark::State& state) {
  constexpr std::size_t cap = 16 << 20;
  el::TensorPool<> pool({.max_idle_bytes = cap});
  std::vector<el::PooledTensor<std::uint8_t>> held(64);
  std::mt19937_64 random(1);
  std::size_t most_idle = 0;
  for ([[maybe_unused]] auto iteration : state) {
    const std::uint64_t limit = std::uint64_t{2} << random() % 22;
    held[random() % held.size()] =
        pool.rent_uninitialized<std::uint8_t>({static_cast<std::int64_t>(1 + random() % limit)});
    most_idle = std::max(most_idle, pool.stats().idle_bytes);
  }
  state.counters["most_idle_over_cap"] = static_cast<double>(most_idle) / cap;
  if (most_idle > cap) state.SkipWithError("the idle bytes passed the cap");
}
BENCHMARK(rentals_of_random_sizes)->Iterations(1'000'000);

}  // namespace
