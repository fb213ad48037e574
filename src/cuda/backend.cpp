#include "cuda/backend.hpp"

#include "cuda/plan/plan.hpp"
#include "cuda/runtime/runtime.hpp"

namespace einloom::detail::cuda {

constinit const Backend backend{.runtime = runtime,
                                .plan = plan,
                                .transposes = transposes,
                                .rates = rates,
                                .favours_halves = true};

}  // namespace einloom::detail::cuda
