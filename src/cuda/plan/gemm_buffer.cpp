// Products that cuBLAS cannot write to D with one rounding. Their sums go to a buffer of the
// compute type, and are converted on their way from there to D.

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "core/lazy.hpp"
#include "cuda/backend.hpp"
#include "cuda/plan/engines.hpp"
#include "cuda/plan/gemm.hpp"
#include "cuda/plan/modes.hpp"
#include "problem/program.hpp"
#include "problem/sequence.hpp"

namespace einloom::detail::cuda {
namespace {

/// Cuts D into parts of at most so many elements, which keep its inner modes whole.
Partition parts_of(const Problem& problem, std::int64_t elements) {
  constexpr std::int64_t aligned_width = 8;
  Partition partition;
  for (int i = 0; problem.modes[i].in(D); ++i) {
    const std::int64_t extent = problem.modes[i].extent;
    if (elements < extent) {
      const std::int64_t spare = elements > aligned_width ? elements % aligned_width : 0;
      partition.add({.mode = i, .extent = extent, .width = elements - spare});
    }
    elements = std::max<std::int64_t>(1, elements / extent);
  }
  return partition;
}

/// Whether there is a C to add depends on a scalar that comes with each run. There seldom is, so
/// the launch for that is planned when it is first wanted, within the other's workspace.
class HalfOutput final : public Launch {
 public:
  HalfOutput(Problem problem, LaunchPtr without_c, const Chip& chip)
      : problem_(std::move(problem)), without_c_(std::move(without_c)), chip_(chip) {}

  void run(const Arguments& arguments) const override {
    if (arguments.scalars.c.is_zero()) return without_c_->run(arguments);
    with_c_.get([this] { return plan_with_c(); })->run(arguments);
  }

  std::size_t workspace_bytes() const override { return without_c_->workspace_bytes(); }
  double estimated_seconds() const override { return without_c_->estimated_seconds(); }
  LaunchInfo info() const override { return without_c_->info(); }

 private:
  LaunchPtr plan_with_c() const {
    const LaunchPtr own = plan_step(problem_, chip_);
    const LaunchPtr buffered = plan_gemm_through_buffer(problem_, workspace_bytes(), chip_);
    return buffered && buffered->estimated_seconds() < own->estimated_seconds() ? buffered : own;
  }

  Problem problem_;
  LaunchPtr without_c_;
  Chip chip_;
  Lazy<LaunchPtr> with_c_;
};

}  // namespace

LaunchPtr plan_gemm_through_buffer(const Problem& problem, std::size_t workspace_limit,
                                   const Chip& chip) {
  const std::size_t room =
      std::min(workspace_limit / 2, transposes.recommended_bytes(Device::cuda(chip.index)));
  if (room < workspace_alignment) return nullptr;
  Partition partition =
      parts_of(problem, static_cast<std::int64_t>(room / size_of(problem.compute)));
  std::vector<int> order(kept_modes(problem).size());
  std::iota(order.begin(), order.end(), 0);
  const auto body = [&](std::size_t shape) {
    return lower_through_buffer(part_of(problem, partition, shape), order);
  };

  const Program largest = body(0);
  Launches launches;
  for (std::size_t shape = 0; shape < partition.shapes(); ++shape) {
    const Program program = body(shape);
    launches.push_back(plan_gemm(program.steps[0].problem, problem.dtype[D],
                                 workspace_limit - largest.scratch_bytes, chip));
    if (launches.back() == nullptr) return nullptr;
    launches.push_back(plan_step(program.steps[1].problem, chip));
  }
  return sequence_over_parts("buffered", problem, std::move(partition), largest,
                             std::move(launches));
}

LaunchPtr adding_c_with_one_rounding(const Problem& problem, LaunchPtr without_c,
                                     const Chip& chip) {
  return std::make_shared<HalfOutput>(problem, std::move(without_c), chip);
}

}  // namespace einloom::detail::cuda
