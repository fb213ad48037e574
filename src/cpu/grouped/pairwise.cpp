// The pairwise engine. Each pair of blocks is an ordinary launch, planned once for each combination
// of layouts. That suits copies and sums of one operand, products that are mostly batch, and
// blocks that are large enough for the dense engines to be the faster.

#include <algorithm>
#include <array>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/dtypes.hpp"
#include "core/interrupt.hpp"
#include "cpu/common/cost.hpp"
#include "cpu/grouped/engines.hpp"
#include "cpu/grouped/tasks.hpp"
#include "cpu/plan/plan.hpp"
#include "problem/hasher.hpp"

namespace einloom::detail::cpu {
namespace {

constexpr int blocks_per_poll = 64;
// Of a dense launch, which does not know its own.
constexpr std::size_t typical_launch_bytes = 2048;

Scalar scalar_of(std::complex<double> value) {
  return value.imag() == 0 ? Scalar(value.real()) : Scalar(value);
}

/// Launches on some number of threads, by the layouts of A, B and D.
class Launcher {
 public:
  Launcher(const Group& group, const Target& target, const Machine& machine)
      : group_(group), target_(target), machine_(machine) {}

  /// With no A, it scales D. The launch lasts as long as this does.
  const Launch& find(std::int32_t a, std::int32_t b, std::int32_t d) {
    const auto number = [&](Role role, std::int32_t block) {
      return block < 0 ? -1 : group_.operands[role].layouts.number_of(block);
    };
    const Numbers numbers{number(A, a), number(B, b), -1, number(D, d)};
    LaunchPtr& launch = launches_[numbers];
    if (launch != nullptr) return *launch;
    const Problem problem = problem_of(numbers);
    launch =
        plan_program(a < 0 ? lower_without_product(problem) : lower(problem), target_, machine_);
    workspace_bytes_ = std::max(workspace_bytes_, launch->workspace_bytes());
    return *launch;
  }

  std::size_t workspace_bytes() const { return round_up(workspace_bytes_, workspace_alignment); }
  std::size_t size() const { return launches_.size(); }

 private:
  using Numbers = std::array<std::int32_t, 4>;
  struct Hash {
    std::size_t operator()(const Numbers& numbers) const {
      Hasher hasher;
      hasher.add(numbers[A], numbers[B], numbers[D]);
      return hasher.value();
    }
  };

  Problem problem_of(const Numbers& numbers) const {
    std::vector<std::int64_t> extents;
    std::array<Axes, 4> axes;
    std::array<Factor, 4> factors;
    for (const Role role : {A, B, D}) {
      if (numbers[role] < 0) continue;
      const Group::Operand& operand = group_.operands[role];
      const bool conjugates = operand.conjugates && is_complex(operand.dtype);
      factors[role] = {&axes[role], operand.dtype, conjugates ? Op::conj : Op::identity};
      auto label = operand.labels.begin();
      for (const auto [extent, stride] : operand.layouts.axes(numbers[role])) {
        extents.resize(std::max<std::size_t>(extents.size(), *label + 1));
        extents[*label] = extent;
        axes[role].push_back({*label++, stride});
      }
    }
    Problem problem = make_problem(factors[numbers[A] < 0 ? D : A], factors[B], factors[D],
                                   factors[D].dtype, true, extents);
    problem.precision = group_.precision;
    return problem;
  }

  const Group& group_;
  Target target_;
  const Machine machine_;
  std::unordered_map<Numbers, LaunchPtr, Hash> launches_;
  std::size_t workspace_bytes_ = 0;
};

class PairwiseLaunch final : public GroupLaunch {
 public:
  PairwiseLaunch(GroupPtr group, const Target& target, const Machine& machine)
      : group_(std::move(group)),
        narrow_(*group_, {target.device, 1, share_of(target.workspace_limit, target.threads)},
                machine),
        wide_(*group_, {target.device, target.threads, share_of(target.workspace_limit, 1)},
              machine) {
    const Tuning& tuning = *machine.tuning;
    list_outputs();
    std::vector<double> seconds;
    seconds.reserve(outputs_.size());
    Work work;
    for (Output& output : outputs_)
      work.counts[event::issue] += seconds.emplace_back(plan(output, narrow_)) * tuning.hertz;
    choose_threads(work, target.threads, machine);

    // A block that would hold the other threads up is made by all of them, before the rest.
    const double most_seconds =
        work.counts[event::issue] / tuning.hertz / (work.threads * tuning.grouped.parts_per_thread);
    for (std::size_t i = 0; i < outputs_.size() && work.threads > 1; ++i) {
      if (seconds[i] <= most_seconds) continue;
      seconds_ += plan(outputs_[i], wide_);
      std::swap(outputs_[i], outputs_[wide_outputs_]);
      std::swap(seconds[i], seconds[wide_outputs_++]);
    }
    tasks_ =
        grouped::Tasks(std::span(seconds).subspan(wide_outputs_), work.threads, tuning.grouped);
    work.threads = tasks_.threads();
    work.counts[event::issue] = tasks_.span() * tuning.hertz * work.threads;
    seconds_ += price(work, machine) / tuning.hertz;
  }

  void run(const GroupArguments& arguments) const override {
    auto* const workspace = static_cast<char*>(arguments.workspace);
    for (std::size_t i = 0; i < wide_outputs_; ++i) write(outputs_[i], arguments, workspace);
    Interrupt* const interrupt = Interrupt::current();
    tasks_.run([&](Range jobs, int thread) {
      Checkpoint checkpoint(interrupt, blocks_per_poll);
      for (std::int64_t job = jobs.begin; job < jobs.end; ++job) {
        checkpoint.pass();
        write(outputs_[wide_outputs_ + job], arguments,
              workspace + thread * narrow_.workspace_bytes());
      }
    });
  }

  std::size_t workspace_bytes() const override {
    return std::max(wide_.workspace_bytes(), tasks_.threads() * narrow_.workspace_bytes());
  }
  double estimated_seconds() const override { return seconds_; }
  std::size_t table_bytes() const override {
    return group_->table_bytes() + bytes_of(outputs_) + bytes_of(pairs_) +
           (narrow_.size() + wide_.size()) * typical_launch_bytes;
  }

  LaunchInfo info() const override {
    LaunchInfo info{.engine = "pairwise"};
    info.add("launches", static_cast<std::int64_t>(narrow_.size() + wide_.size()));
    info.add("shared blocks", static_cast<std::int64_t>(wide_outputs_));
    info.add("threads", tasks_.threads());
    return info;
  }

 private:
  struct Pair {
    std::int32_t a, b;
    const Launch* launch;
  };
  struct Output {
    std::int32_t block;
    Range pairs;
    const Launch* scaling;
  };

  static std::size_t share_of(std::size_t limit, int threads) {
    return limit / threads / workspace_alignment * workspace_alignment;
  }

  void list_outputs() {
    const std::vector<std::int32_t>& cells = group_->products.cells;
    for (const BlockProduct& product : group_->products.list) {
      for (std::int32_t i = 0; i < product.bands[A]; ++i) {
        for (std::int32_t j = 0; j < product.bands[B]; ++j) {
          const std::int64_t first = std::ssize(pairs_);
          for (std::int32_t k = 0; k < product.depth; ++k) {
            pairs_.push_back({cells[product.input_cell(A, i, k)],
                              group_->has_b ? cells[product.input_cell(B, j, k)] : -1});
          }
          outputs_.push_back({cells[product.output_cell(i, j)], {first, std::ssize(pairs_)}});
        }
      }
    }
  }

  /// Returns its estimated seconds.
  double plan(Output& output, Launcher& launcher) {
    output.scaling = &launcher.find(-1, -1, output.block);
    double seconds = output.pairs.size() == 0 ? output.scaling->estimated_seconds() : 0;
    for (Pair& pair : std::span(pairs_).subspan(output.pairs.begin, output.pairs.size())) {
      pair.launch = &launcher.find(pair.a, pair.b, output.block);
      seconds += pair.launch->estimated_seconds();
    }
    return seconds;
  }

  void write(const Output& output, const GroupArguments& all, void* workspace) const {
    const auto weight = [&](Role role, std::int32_t block, std::complex<double> product) {
      std::complex<double> factor = block < 0 ? 1 : all.operands[role].factor(block);
      if (group_->operands[role].conjugates) factor = std::conj(factor);
      return factor == 0.0 || product == 0.0 ? 0
             : factor.imag() == 0            ? product * factor.real()
                                             : product * factor;
    };
    void* const d = all.operands[D].block(output.block);
    Arguments arguments{
        .c = d, .d = d, .scalars = {.c = scalar_of(all.beta)}, .workspace = workspace};
    for (const Pair& pair : std::span(pairs_).subspan(output.pairs.begin, output.pairs.size())) {
      arguments.scalars.s = scalar_of(weight(B, pair.b, weight(A, pair.a, all.alpha)));
      if (arguments.scalars.s.is_zero()) continue;
      arguments.a = all.operands[A].block(pair.a);
      arguments.b = pair.b < 0 ? nullptr : all.operands[B].block(pair.b);
      pair.launch->run(arguments);
      arguments.scalars.c = 1;
    }
    arguments.scalars.s = 0;
    if (!arguments.scalars.c.is_one()) output.scaling->run(arguments);
  }

  GroupPtr group_;
  Launcher narrow_, wide_;
  std::vector<Pair> pairs_;
  std::vector<Output> outputs_;  // first those that all the threads share
  std::size_t wide_outputs_ = 0;
  grouped::Tasks tasks_;
  double seconds_ = 0;
};

bool has_batch(const Group& group) {
  return std::ranges::any_of(group.operands[D].labels, [&](LabelId label) {
    return std::ranges::count(group.operands[A].labels, label) != 0 &&
           std::ranges::count(group.operands[B].labels, label) != 0;
  });
}

}  // namespace

void offer_pairwise(const GroupPtr& group, const Target& target, const Machine& machine,
                    GroupLaunches& offers) {
  const auto is_mirrored = [](const BlockProduct& product) { return product.images > 1; };
  if (group->operands[D].has_factors || std::ranges::any_of(group->products.list, is_mirrored))
    return;
  if (!offers.empty() && target.search != Search::tuning) {
    const Tuning& tuning = *machine.tuning;
    const double least = has_batch(*group) ? tuning.grouped.least_batched_pair_cycles
                                           : tuning.grouped.least_pair_cycles;
    if (offers[0]->estimated_seconds() * tuning.hertz < least * std::max(group->pairs(), 1.0))
      return;
  }
  offers.push_back(std::make_shared<const PairwiseLaunch>(group, target, machine));
}

}  // namespace einloom::detail::cpu
