#include "support/cpu_engines.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <string_view>

#include "cpu/common/engines.hpp"
#include "cpu/gett/blocking.hpp"
#include "cpu/gett/candidates.hpp"
#include "cpu/gett/launch.hpp"
#include "cpu/plan/plan.hpp"

namespace einloom::test {
namespace {

using namespace detail;

Method method_of(const Problem& step, const LaunchInfo& info) {
  if (info.engine == "map") {
    const auto is_staged = [&](const char* operand) { return info.word(operand) == "transposed"; };
    return std::ranges::any_of(std::array{"A", "B", "C"}, is_staged) ? Method::staging
                                                                     : Method::rows;
  }
  if (info.engine == "transpose") return Method::transpose;
  if (info.engine == "reduce")
    return info.has("along rows") ? Method::reduce_along : Method::reduce_across;
  if (info.engine == "panel") return Method::panel;
  if (info.engine == "ttgt") return Method::ttgt;
  if (info.engine != "gett")
    throw std::logic_error("give this engine a Method: " + to_string(info));
  if (step.kind() != Problem::Kind::contraction) return Method::outer_product;
  const std::string kernel = info.word("micro-kernel");
  if (kernel == "outer") return Method::short_sum;
  if (kernel == "gemv") return Method::gemv;
  if (kernel == "amx") return Method::matrix_unit;
  return info.has("direct") ? Method::direct : Method::packed;
}

std::vector<LaunchPtr> every_launch(const Problem& step, Target target,
                                    const cpu::Machine& machine) {
  target.search = Search::tuning;
  if (step.kind() != Problem::Kind::contraction) return cpu::plan(step, target, machine);
  // The gett engine keeps all but its best schemes to itself.
  cpu::Tuning tuning = *machine.tuning;
  tuning.gett.tuned_contenders = 1;
  cpu::Machine choosy = machine;
  choosy.tuning = &tuning;
  std::vector<LaunchPtr> launches = cpu::plan(step, target, choosy);
  std::erase_if(launches, [](const LaunchPtr& launch) { return launch->info().engine == "gett"; });
  for (const cpu::gett::Scheme& scheme : every_scheme(step, target.threads, machine))
    launches.push_back(make_launch(scheme, machine));
  return launches;
}

// On all the threads, however small the problem is, and with buffers in proportion to the caches.
std::vector<LaunchPtr> every_panel(const Problem& step, Target target, cpu::Machine machine) {
  cpu::Tuning tuning = *machine.tuning;
  tuning.panel.least_extent = tuning.panel.least_multiply_adds = 0;
  tuning.panel.tuned_contenders = SIZE_MAX;
  tuning.panel.chunk_tiles = 2;
  tuning.prices[cpu::event::fork_and_join] = 1e-3;
  tuning.most_bytes_per_thread = 4.0 * machine.l2.bytes;
  machine.tuning = &tuning;
  target.search = Search::tuning;
  std::vector<LaunchPtr> launches;
  if (cpu::panel_takes(step)) offer_panel(step, target, machine, launches);
  return launches;
}

}  // namespace

cpu::Machine shrunk(cpu::Machine machine) {
  machine.l1.bytes = 1 << 10;
  machine.l2.bytes = 8 << 10;
  machine.l3.bytes = 32 << 10;
  if (machine.kernels->name == std::string_view("emulated"))
    machine.features = cpu::feature::amx_bf16 | cpu::feature::avx512_bf16;
  return machine;
}

std::vector<cpu::gett::Scheme> every_scheme(const Problem& contraction, int threads,
                                            const cpu::Machine& machine) {
  std::vector<cpu::gett::Scheme> schemes = cpu::gett::candidates(contraction, machine);
  add_packing_variants(schemes);
  for (cpu::gett::Scheme& scheme : schemes) {
    scheme.threads = threads;
    scheme = blocked(scheme, machine, SIZE_MAX);
  }
  return schemes;
}

std::function<Planner> only(Method method, cpu::Machine machine) {
  // Tiles that fit a smaller cache are gathered instead.
  if (method == Method::staging)
    machine.l2.bytes = std::max<std::size_t>(machine.l2.bytes, 64 << 10);
  return [=](const Problem& step, const Target& target) {
    if (method >= Method::direct && step.kind() == Problem::Kind::reduction)
      return cpu::plan(step, target, machine);
    if (method == Method::panel) return every_panel(step, target, machine);
    std::vector<LaunchPtr> launches = every_launch(step, target, machine);
    std::erase_if(launches,
                  [&](const auto& launch) { return method_of(step, launch->info()) != method; });
    return launches;
  };
}

}  // namespace einloom::test
