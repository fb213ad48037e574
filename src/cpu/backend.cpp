#include "cpu/backend.hpp"

#include <cmath>

#include "cpu/chain/plan.hpp"
#include "cpu/grouped/plan.hpp"
#include "cpu/plan/plan.hpp"
#include "memory/host_runtime.hpp"

namespace einloom::detail::cpu {

// Packing transposes the inputs as it goes, and the ttgt engine the output, so whole copies are
// tried only by a patient or a tuned plan. The rates are one core's.
constinit const Backend backend{
    .runtime = host_runtime,
    .plan = plan,
    .transposes = {.recommended_bytes = [](Device) { return std::size_t{32} << 20; },
                   .least_seconds = HUGE_VAL},
    .rates = {.multiply_adds_per_second = 2e10, .traffic_weight = 8, .fused_elements = 1024},
    .uses_symmetry = true,
    .plan_chain = plan_chain,
    .plan_group = plan_group};

}  // namespace einloom::detail::cpu
