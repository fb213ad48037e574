// What binding an einsum and running it both need.

#include "execution/executable.hpp"

#include <algorithm>
#include <utility>

#include "backend/backend.hpp"
#include "core/checked.hpp"
#include "core/message.hpp"
#include "cpu/runtime/threads.hpp"
#include "einsum/layouts.hpp"

namespace einloom::detail {

EinsumExecutable::StepPlan EinsumExecutable::plan_step(Problem problem,
                                                       const std::array<Conversion, 4>& conversions,
                                                       DType dtype, const Settings& settings,
                                                       const std::stop_token& stop) {
  if (std::ranges::none_of(conversions, &Conversion::is_needed))
    return {.plain = cached_plan(std::move(problem), settings, stop)};
  return {.special = plan_converting(std::move(problem), conversions, dtype, settings)};
}

const EinsumExecutable::StepPlan& EinsumExecutable::scaling() const {
  return scaling_.get([this] {
    const Axes axes = axes_of(plan_->network.output, output_.layout);
    Settings settings = settings_;
    settings.workspace_limit = 0;
    // The first factor is never read.
    return plan_step(make_problem({&axes, compute_}, {}, {&axes, output_.dtype}, compute_, true,
                                  plan_->network.extents),
                     {Conversion{}, {}, {}, conversion(output_index())}, plan_->dtype, settings);
  });
}

Problem EinsumExecutable::beside_output(int index) const {
  const Network& network = plan_->network;
  const EinsumOperand& other = operand(index);
  const Axes axes =
      axes_of(index < output_index() ? network.inputs[index] : network.output, other.layout);
  const Axes output = axes_of(network.output, output_.layout);
  Problem pair = make_problem({&axes, other.dtype}, {}, {&output, output_.dtype}, compute_, false,
                              network.extents);
  const std::array encodings{std::pair(A, conversion(index).encoding),
                             std::pair(D, conversion(output_index()).encoding)};
  if (encodings[0].second == Encoding::native && encodings[1].second == Encoding::native)
    return pair;
  for (const auto& [role, encoding] : encodings) {
    for (Mode& mode : pair.modes) mode.stride[role] *= stride_unit(pair.dtype[role], encoding);
    const DType dtype = std::exchange(pair.dtype[role], DType::u8);
    pair.modes.emplace_back(Mode{static_cast<std::int64_t>(size_of(dtype)), {}, bit(role)})
        .stride[role] = 1;
  }
  return pair;
}

void EinsumExecutable::refuse_memory(std::size_t output_bytes) const {
  const std::size_t capacity = capacity_of(settings_.device);
  const std::size_t needed = saturating_add(peak_bytes_, output_bytes);
  if (needed <= capacity) {
    fail("einsum: the plan takes about 10^", static_cast<std::int64_t>(plan_->log10_flops),
         " flops, with more in one step than can be counted in 64 bits");
  }
  fail<OutOfMemory>("einsum: the plan needs ", needed == SIZE_MAX ? "over " : "",
                    format_bytes(static_cast<double>(needed)), " but ", settings_.device, " has ",
                    format_bytes(static_cast<double>(capacity)),
                    output_bytes > capacity
                        ? ": the output alone is too large, and memory_limit cannot shrink that"
                        : ": set memory_limit to run it in slices");
}

SearchThreads search_threads(int threads) {
  return {threads, [threads](int jobs, const std::function<void(int)>& job) {
            cpu::parallel_items(jobs, threads,
                                [&](std::int64_t item, int) { job(static_cast<int>(item)); });
          }};
}

}  // namespace einloom::detail
