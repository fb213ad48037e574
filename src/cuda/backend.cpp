#include "cuda/backend.hpp"

#include "cuda/plan/plan.hpp"
#include "cuda/runtime/cublas.hpp"
#include "cuda/runtime/runtime.hpp"

namespace einloom::detail::cuda {
namespace {

/// cuBLAS takes a good part of a second to start, and cannot do so while a graph is captured.
void prepare(const Launch& launch, Device device) {
  if (launch.info().find("cublas") != nullptr) prepare_cublas(device.index);
}

}  // namespace

constinit const Backend backend{.runtime = runtime,
                                .plan = plan,
                                .transposes = transposes,
                                .rates = rates,
                                .favours_halves = true,
                                .prepare = prepare};

}  // namespace einloom::detail::cuda
