// The fixed costs of the planned operations: a tiny execution, and planning.

#include <benchmark/benchmark.h>

#include <cstdint>

#include <einloom/einloom.hpp>

namespace el = einloom;

namespace {

struct Matrices {
  explicit Matrices(std::int64_t n) : a({n, n}), b({n, n}), d({n, n}) {}

  el::Tensor<float> a;
  el::Tensor<float> b;
  el::Tensor<float> d;
  el::Contraction plan{{a, "ij"}, {b, "jk"}, {d, "ik"}};
};

// An extent of 0 launches nothing, which leaves the cost of the checks.
void execute_on_tensors(benchmark::State& state) {
  Matrices m(state.range());
  for ([[maybe_unused]] auto _ : state) m.plan.execute(m.a, m.b, m.d);
}
BENCHMARK(execute_on_tensors)->Arg(0)->Arg(4)->Arg(16);

void execute_on_pointers(benchmark::State& state) {
  Matrices m(state.range());
  const float* a = m.a.raw_data();
  const float* b = m.b.raw_data();
  float* d = m.d.raw_data();
  for ([[maybe_unused]] auto _ : state) m.plan.execute(a, b, d);
}
BENCHMARK(execute_on_pointers)->Arg(4);

void execute_transpose(benchmark::State& state) {
  Matrices m(state.range());
  const el::Permutation plan({m.a, "ij"}, {m.d, "ji"});
  for ([[maybe_unused]] auto _ : state) plan.execute(m.a, m.d);
}
BENCHMARK(execute_transpose)->Arg(4);

void plan_from_the_cache(benchmark::State& state) {
  const Matrices m(4);
  for ([[maybe_unused]] auto _ : state) {
    benchmark::DoNotOptimize(el::Contraction({m.a, "ij"}, {m.b, "jk"}, {m.d, "ik"}));
  }
}
BENCHMARK(plan_from_the_cache);

// The extents go round 4096 combinations, more than the cache holds, so every plan is new. An
// extent of 0 leaves nothing for an engine to plan.
void plan_anew(benchmark::State& state) {
  const auto operand = [](const el::Shape& shape, const char* labels) {
    return el::Operand(el::DType::f32, el::Layout(shape), labels);
  };
  const std::int64_t n = state.range();
  static std::int64_t count = 0;
  for ([[maybe_unused]] auto _ : state) {
    const std::int64_t b = n + 2 + count % 16;
    const std::int64_t d = n + 2 + count / 16 % 16;
    const std::int64_t l = n + 2 + count / 256 % 16;
    ++count;
    benchmark::DoNotOptimize(el::Contraction(operand({n, n, b, l}, "akbl"),
                                             operand({l, n, n, d}, "lckd"),
                                             operand({n, n, b, d}, "acbd")));
  }
}
BENCHMARK(plan_anew)->Arg(0)->Arg(4)->Arg(48)->Unit(benchmark::kMicrosecond);

}  // namespace
