// What an einsum adds to the work itself, on matrices too small to hide it.

#include <benchmark/benchmark.h>

#include <cstdint>

#include <einloom/einloom.hpp>

namespace el = einloom;

namespace {

void planned_pair(benchmark::State& state) {
  const el::Tensor<float> a({4, 4});
  el::Tensor<float> d({4, 4});
  const el::Einsum plan("ij,jk->ik", {a, a}, d);
  while (state.KeepRunning()) plan.execute({a, a}, d);
}
BENCHMARK(planned_pair);

void planned_chain_of_five(benchmark::State& state) {
  const el::Tensor<float> a({4, 4});
  el::Tensor<float> d({4, 4});
  const el::Einsum plan("ij,jk,kl,lm,mn->in", {a, a, a, a, a}, d);
  while (state.KeepRunning()) plan.execute({a, a, a, a, a}, d);
}
BENCHMARK(planned_chain_of_five);

void repeated_call(benchmark::State& state) {
  const el::Tensor<float> a({4, 4});
  while (state.KeepRunning()) benchmark::DoNotOptimize(el::einsum("ij,jk->ik", a, a));
}
BENCHMARK(repeated_call);

void plan_new_pair(benchmark::State& state) {
  // More shapes than any cache holds.
  for (std::int64_t count = 0; state.KeepRunning(); ++count) {
    const el::EinsumOperand a(el::DType::f32, el::Shape{2 + count % 251, 8, 12});
    const el::EinsumOperand b(el::DType::f32, el::Shape{12, 8, 2 + count % 241});
    benchmark::DoNotOptimize(el::Einsum("ijk,kjl->il", {a, b}));
  }
}
BENCHMARK(plan_new_pair)->Unit(benchmark::kMicrosecond);

}  // namespace
