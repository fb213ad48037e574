// Runs the engines' launches on a case whose data is in host memory.

#include <algorithm>
#include <array>
#include <stdexcept>

#include "core/message.hpp"
#include "cuda/checks/checks.hpp"
#include "cuda/plan/engines.hpp"
#include "cuda/runtime/runtime.hpp"
#include "memory/cache.hpp"
#include "support/check_planner.hpp"

namespace einloom::test {
namespace {

using namespace detail;

/// Takes host pointers: copies what a launch reads to the GPU, and its output back.
class FromHost final : public Launch {
 public:
  FromHost(Problem problem, LaunchPtr launch, int device, bool copies)
      : problem_(std::move(problem)),
        launch_(std::move(launch)),
        device_(device),
        copies_(copies) {}

  void run(const Arguments& host) const override {
    if (!copies_) {
      launch_->run(host);
      return cuda::runtime.synchronize(device_, nullptr);
    }
    const std::array<const void*, 4> pointers{host.a, host.b, host.c, host.d};
    const std::array scalars{host.scalars.a, host.scalars.b, host.scalars.c, Scalar(1)};
    std::array<StoragePtr, 4> blocks;
    std::array<std::byte*, 4> copies{};
    for (const Role role : {D, A, B, C}) {
      if (!has_operand(problem_, role) || scalars[role].is_zero()) continue;
      if (role != D && pointers[role] == host.d) {
        copies[role] = copies[D];
        continue;
      }
      // At the same distance from an aligned address, since that decides which path a kernel takes.
      const auto [begin, bytes] = span_of(role);
      const std::byte* first = static_cast<const std::byte*>(pointers[role]) + begin;
      const std::size_t skew = reinterpret_cast<std::uintptr_t>(first) % workspace_alignment;
      blocks[role] = rent_bytes(Device::cuda(device_), skew + bytes);
      copies[role] = static_cast<std::byte*>(blocks[role]->data) + skew - begin;
      cuda::runtime.copy(copies[role] + begin, first, bytes, device_, nullptr);
    }
    const StoragePtr workspace = rent_bytes(Device::cuda(device_), launch_->workspace_bytes() + 1);
    launch_->run({copies[A], copies[B], copies[C], copies[D], host.scalars, workspace->data});
    cuda::runtime.copy(host.d, copies[D], span_of(D).second, device_, nullptr);
    cuda::runtime.synchronize(device_, nullptr);
  }

  std::size_t workspace_bytes() const override { return launch_->workspace_bytes(); }
  double estimated_seconds() const override { return launch_->estimated_seconds(); }
  LaunchInfo info() const override { return launch_->info(); }

 private:
  /// Where an operand's bytes begin, from its origin, and how many there are.
  std::pair<std::int64_t, std::size_t> span_of(Role role) const {
    std::int64_t low = 0;
    std::int64_t high = 1;
    for (const Mode& mode : problem_.modes) {
      (mode.stride[role] < 0 ? low : high) += mode.stride[role] * (mode.extent - 1);
    }
    const auto size = static_cast<std::int64_t>(size_of(problem_.dtype[role]));
    return {low * size, (high - low) * size};
  }

  Problem problem_;
  LaunchPtr launch_;
  int device_;
  bool copies_;
};

}  // namespace

void expect(bool condition, std::string_view what, const std::source_location& where) {
  if (condition) return;
  throw std::runtime_error(concat(where.file_name(), ':', where.line(), ": failed. ", what));
}

LaunchInfo check_engines(const Case& problem, const Effort& effort, int device,
                         std::size_t workspace_limit, std::string_view engine, Lowering lowering) {
  // Filling cuBLAS's usual workspace with NaN would take most of the time.
  constexpr std::size_t for_cublas = std::size_t{1} << 20;
  LaunchInfo checked;
  const auto planner = [&](const Problem& step, const Target&) {
    cuda::Chip chip = cuda::describe_chip(device);
    if (effort.multiprocessors != 0) chip.multiprocessors = effort.multiprocessors;
    Launches all;
    for (const Engine<cuda::Chip>& each : cuda::engines()) {
      if ((!engine.empty() && each.name != engine) || !each.takes(step)) continue;
      const bool calls_cublas = each.name == "cublas" || each.name == "pieces";
      const std::size_t room =
          calls_cublas && workspace_limit == SIZE_MAX ? for_cublas : workspace_limit;
      Launches offers;  // with no rival in sight, an engine does not give up
      each.offer(step, {.workspace_limit = room, .search = Search::tuning}, chip, offers);
      all.insert(all.end(), offers.begin(), offers.end());
    }
    for (LaunchPtr& launch : all) {
      checked.steps.push_back(launch->info());
      launch = std::make_shared<FromHost>(step, launch, device, !effort.reaches_host_memory);
    }
    return all;
  };
  const std::string fault =
      check_planner(planner, problem, {.workspace_limit = workspace_limit}, lowering);
  expect(fault.empty(), fault);
  return checked;
}

}  // namespace einloom::test
