#include "einsum/network_plan.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backend/backend.hpp"
#include "core/checked.hpp"
#include "core/dtypes.hpp"
#include "core/message.hpp"
#include "einsum/path.hpp"
#include "einsum/schedule.hpp"
#include "einsum/slicing.hpp"

namespace einloom::detail {
namespace {

/// Intermediates start on a cache line, which is also enough for any vector load.
constexpr std::size_t intermediate_alignment = 64;

/// The engines get this fraction of a limit, up to enough for their packing buffers. Any more would
/// only make for more slices.
constexpr std::size_t engines_share = 8;
constexpr std::size_t most_engine_bytes = std::size_t{16} << 20;

/// Of the progress of a wide search within a limit. The rest is slicing the tree that it found.
constexpr double search_share = 0.95;

std::size_t without_engines(std::size_t limit) {
  return limit - std::min(limit / engines_share, most_engine_bytes);
}

NetworkPlan start_plan(Network network, DType dtype, std::optional<std::size_t> memory_limit) {
  if (size_of(dtype) == 0) {
    fail<TypeError>("einsum: there is no element type number ", static_cast<int>(dtype));
  }
  return {.network = std::move(network),
          .dtype = dtype,
          .output_dtype = dtype,
          .memory_limit = memory_limit};
}

void complete_plan(NetworkPlan& plan, const Graph& graph, const PathOptions& options,
                   const SearchThreads& threads, Monitor& monitor) {
  const double capacity = plan.memory_limit
                              ? static_cast<double>(without_engines(*plan.memory_limit)) /
                                    static_cast<double>(size_of(compute_type(plan.dtype)))
                              : Graph::huge;
  const SlicedTree found = options.path ? SlicedTree{follow_path(graph, *options.path, monitor)}
                                        : search_tree(graph, options, capacity, threads, monitor);
  schedule(plan, graph, found.tree);
  if (plan.peak_bytes > plan.target_bytes()) slice_to_fit(plan, graph, found, monitor);
  plan.path = to_path(found.tree);
}

// A search can only estimate what slicing will do to its trees, so the greedy plan is its rival.
// That comes first, since it shows at once whether the limit is within reach.
void search_within_limit(NetworkPlan& plan, const Graph& graph, const PathOptions& options,
                         const SearchThreads& threads, Monitor& monitor) {
  std::optional<NetworkPlan> greedy = plan;
  monitor.begin_stage(0, 0);
  try {
    complete_plan(*greedy, graph, {.optimize = Optimize::greedy}, {}, monitor);
  } catch (const LimitNotMet& refusal) {
    if (refusal.is_hopeless) throw;
    greedy.reset();
  }
  if (options.search_seconds) {
    // Whatever the search finds will take as long to slice.
    const double left = monitor.deadline.seconds_left();
    monitor.deadline = Deadline(left - (*options.search_seconds - left));
  }

  bool is_searched = false;
  if (!greedy || !monitor.deadline.has_passed()) {
    monitor.begin_stage(0, search_share);
    try {
      complete_plan(plan, graph, options, threads, monitor);
      is_searched = true;
    } catch (const LimitNotMet&) {
      if (!greedy) throw;
    }
  }
  const auto price = [&](const NetworkPlan& made) {
    return options.optimize == Optimize::optimal ? made.flops : graph.time(cost_of(graph, made));
  };
  // Without slices, the search has already raced the greedy tree, and knows more of fusion.
  if (is_searched && plan.sliced.empty() && (!greedy || greedy->sliced.empty())) return;
  if (greedy && (!is_searched || price(*greedy) < price(plan))) plan = std::move(*greedy);
}

}  // namespace

std::size_t NetworkPlan::target_bytes() const {
  if (!memory_limit) return SIZE_MAX;
  return sliced.empty() ? *memory_limit : without_engines(*memory_limit);
}

const LabelIds& NetworkPlan::labels_of(int tensor) const {
  const int operands = network.operands();
  return tensor < operands ? network.inputs[tensor] : steps[tensor - operands].labels;
}

std::int64_t NetworkPlan::width(const SlicedLabel& label) const {
  return ceil_div(network.extents[label.label], label.parts);
}

std::int64_t NetworkPlan::slices_per_sum() const {
  std::int64_t count = 1;
  for (const auto [label, parts] : sliced) {
    if (std::ranges::count(network.output, label) == 0) count = saturating_mul(count, parts);
  }
  return count;
}

int NetworkPlan::partial_sums(DType output) const {
  // Integers wrap alike in any width up to their own, so their sums need no blocks.
  const bool wraps = is_integer(output) && is_integer(dtype) && size_of(output) <= size_of(dtype);
  if (wraps || (output == DType::boolean && dtype == DType::boolean)) return 0;
  // The output is the last of the sums, unless it cannot be added into twice without a loss.
  const bool holds_sums = output == compute_type(dtype) ||
                          (is_floating(dtype) && !is_small_float(dtype) && holds(output, dtype));
  const std::int64_t terms_in_output = holds_sums ? terms_per_partial_sum : 1;
  int count = 0;
  for (std::int64_t terms = slices_per_sum(); terms > terms_in_output; ++count) {
    terms = ceil_div(terms, terms_per_partial_sum);
  }
  return count;
}

std::size_t NetworkPlan::bytes_of(const NetworkStep& step) const {
  if (network.is_empty) return 0;
  const double bytes = step.elements * static_cast<double>(size_of(compute_type(dtype)));
  if (bytes >= 0x1p63) return SIZE_MAX;
  return round_up(static_cast<std::size_t>(bytes), intermediate_alignment);
}

NetworkPlan plan_network(Network network, DType dtype, const PathOptions& options,
                         const SearchThreads& threads, std::stop_token stop,
                         std::optional<DType> output_dtype, DeviceType device) {
  if (options.search_seconds &&
      !(*options.search_seconds >= 0 && std::isfinite(*options.search_seconds))) {
    fail("einsum: search_seconds is ", *options.search_seconds,
         ", but must be finite and not negative");
  }
  if (options.optimize > Optimize::none) {
    fail("einsum: there is no way to optimize numbered ", static_cast<int>(options.optimize));
  }
  Monitor monitor(&options.progress, std::move(stop));
  if (options.search_seconds) monitor.deadline = Deadline(*options.search_seconds);
  monitor.report(0);
  NetworkPlan plan = start_plan(std::move(network), dtype, options.memory_limit);
  plan.output_dtype = output_dtype.value_or(dtype);
  const Graph graph = make_graph(plan.network, backend_of(device).rates);
  // With nothing to multiply, there is no time for a search to save.
  if (searches_widely(options) && plan.network.is_empty) {
    complete_plan(plan, graph, {.optimize = Optimize::greedy}, threads, monitor);
  } else if (searches_widely(options) && options.memory_limit && graph.size() > 2) {
    search_within_limit(plan, graph, options, threads, monitor);
  } else {
    monitor.begin_stage(0, options.memory_limit ? 0.5 : 1);
    complete_plan(plan, graph, options, threads, monitor);
  }
  monitor.finish();
  return plan;
}

NetworkPlan rebuild_plan(Network network, const Path& path, std::vector<SlicedLabel> sliced,
                         DType dtype, std::optional<std::size_t> memory_limit) {
  NetworkPlan plan = start_plan(std::move(network), dtype, memory_limit);
  plan.sliced = std::move(sliced);
  check_sliced_labels(plan);

  Monitor monitor;
  // Following a path weighs no traffic and sets no effort, so any rates give the same plan.
  const Graph graph = make_graph(plan.network, backend_of(DeviceType::cpu).rates);
  const Tree tree = follow_path(graph, path, monitor);
  schedule(plan, graph, tree);
  if (plan.peak_bytes > memory_limit.value_or(SIZE_MAX)) {
    fail("einsum: this path and these slices need ", plan.peak_bytes,
         " bytes, above the memory_limit of ", *memory_limit);
  }
  plan.path = to_path(tree);
  return plan;
}

std::optional<NetworkPlan> slice_finer(NetworkPlan plan, std::size_t memory_limit,
                                       DType output_dtype, std::stop_token stop) {
  plan.memory_limit = memory_limit;
  plan.output_dtype = output_dtype;
  Monitor monitor(nullptr, std::move(stop));
  const Graph graph = make_graph(plan.network, backend_of(DeviceType::cpu).rates);
  try {
    complete_plan(plan, graph, {.optimize = Optimize::greedy, .path = plan.path}, {}, monitor);
  } catch (const LimitNotMet&) {
    return std::nullopt;
  }
  return plan;
}

}  // namespace einloom::detail
