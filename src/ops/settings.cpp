#include "ops/settings.hpp"

#include <algorithm>
#include <initializer_list>

#include "backend/backend.hpp"
#include "core/message.hpp"
#include "cpu/runtime/threads.hpp"
#include "memory/streams.hpp"
#include "problem/backend.hpp"

namespace einloom::detail {
namespace {

constexpr std::size_t alignment_slack = workspace_alignment - 1;

template <class Enum>
void require_one_of(std::string_view operation, std::string_view option, Enum value,
                    std::initializer_list<Enum> known) {
  if (std::ranges::find(known, value) != known.end()) return;
  fail(operation, ": ", option, " is ", static_cast<int>(value), ", not one of ", join(known));
}

Device choose_device(std::string_view operation, const PlanOptions& options,
                     std::optional<Device> operands) {
  const Device device = options.device.value_or(operands.value_or(options.stream.device()));
  if (operands && *operands != device) {
    fail(operation, ": the options name ", device, " but the operands are on ", *operands);
  }
  require_device(operation, device);
  require_stream_of(operation, options.stream, device);
  return device;
}

}  // namespace

Settings settings_for(std::string_view operation, const PlanOptions& options,
                      std::optional<Device> operands) {
  require_one_of(operation, "algorithm", options.algorithm,
                 {Algorithm::automatic, Algorithm::ttgt, Algorithm::tgett, Algorithm::gett,
                  Algorithm::patient});
  require_one_of(operation, "workspace", options.workspace,
                 {Workspace::min, Workspace::recommended, Workspace::max});
  require_one_of(operation, "autotune", options.autotune,
                 {Autotune::none, Autotune::automatic, Autotune::benchmark});
  require_one_of(operation, "precision", options.precision,
                 {Precision::standard, Precision::strict, Precision::high, Precision::low,
                  Precision::normwise});
  if (options.threads < 0 || options.threads > cpu::max_threads) {
    fail(operation, ": threads is ", options.threads, ", not from 0 to ", cpu::max_threads);
  }

  Settings settings{.device = choose_device(operation, options, operands),
                    .algorithm = options.algorithm,
                    .workspace = options.workspace,
                    .autotune = options.autotune};
  if (settings.device.is_cpu())
    settings.threads = options.threads != 0 ? options.threads : cpu::num_threads();
  if (options.workspace_limit != SIZE_MAX) {
    settings.workspace_limit = std::max(options.workspace_limit, alignment_slack) - alignment_slack;
  }
  return settings;
}

std::size_t bytes_to_supply(std::size_t aligned_bytes) {
  return aligned_bytes == 0 ? 0 : aligned_bytes + alignment_slack;
}

void* aligned_workspace(std::string_view operation, const WorkspaceSpan& supplied,
                        std::size_t aligned_bytes, Device device) {
  if (aligned_bytes == 0) return nullptr;
  if (supplied.data() == nullptr || supplied.bytes() < bytes_to_supply(aligned_bytes)) {
    fail(operation, ": the workspace ",
         supplied.data() == nullptr ? "is null" : concat("holds ", supplied.bytes(), " bytes"),
         " but the plan needs ", bytes_to_supply(aligned_bytes), " bytes");
  }
  runtime_of(device).require_pointer(operation, "workspace", supplied.data(), device.index);
  const auto address = reinterpret_cast<std::uintptr_t>(supplied.data());
  return static_cast<std::byte*>(supplied.data()) + (0 - address) % workspace_alignment;
}

void check_stop(const std::stop_token& stop) {
  if (stop.stop_requested()) fail<Cancelled>("plan: cancelled");
}

}  // namespace einloom::detail
