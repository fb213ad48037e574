// The joined engine. Each of a group's products is one matrix product, whose operands are used
// where their blocks lie, or are joined in buffers, whichever the cost model favours. So large
// blocks are not copied, and small ones cost a move each, however many pairs they are in.

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "cpu/common/cost.hpp"
#include "cpu/grouped/engines.hpp"
#include "cpu/grouped/tasks.hpp"
#include "cpu/grouped/worker.hpp"

namespace einloom::detail::cpu {
namespace {

using namespace grouped;

class JoinedLaunch final : public GroupLaunch {
 public:
  JoinedLaunch(const GroupPtr& group, int most_threads, const Machine& machine)
      : schemes_(group, machine) {
    const Tuning& tuning = *machine.tuning;
    const std::size_t products = schemes_.list.size();
    Work work;
    for (const Scheme& scheme : schemes_.list)
      work.counts[event::issue] += scheme.entries * scheme.total();
    for (const Group::Operand& operand : group->operands)
      work.bytes = work.working_set += operand.layouts.elements() * size_of(operand.dtype);
    choose_threads(work, most_threads, machine);

    const double most_cycles =
        work.threads == 1
            ? HUGE_VAL
            : work.counts[event::issue] / (work.threads * tuning.grouped.parts_per_thread);
    parts_.reserve(products);
    for (std::size_t product = 0; product < products; ++product)
      schemes_.cut(product, most_cycles, parts_);
    std::vector<double> cycles;
    cycles.reserve(parts_.size());
    for (const Part& part : parts_) {
      cycles.push_back(schemes_.cycles(part));
      const Buffers own = schemes_.buffers(part);
      for (const auto buffer :
           {&Buffers::left, &Buffers::right, &Buffers::out, &Buffers::terms, &Buffers::lines})
        buffers_.*buffer = std::max(buffers_.*buffer, own.*buffer);
    }
    if (work.working_set <= work.threads * machine.l2.bytes) buffers_.lines = 0;
    tasks_ = Tasks(cycles, work.threads, tuning.grouped);
    work.threads = tasks_.threads();
    work.counts[event::issue] = tasks_.span() * work.threads;
    seconds_ = price(work, machine) / tuning.hertz;
  }

  void run(const GroupArguments& arguments) const override {
    Interrupt* const interrupt = Interrupt::current();
    tasks_.run([&](Range parts, int thread) {
      Worker worker(schemes_, arguments, interrupt, buffers_,
                    static_cast<char*>(arguments.workspace) + thread * buffers_.total());
      worker.run(std::span(parts_).subspan(parts.begin, parts.size()));
    });
  }

  std::size_t workspace_bytes() const override { return tasks_.threads() * buffers_.total(); }
  double estimated_seconds() const override { return seconds_; }
  std::size_t table_bytes() const override { return schemes_.table_bytes() + bytes_of(parts_); }

  LaunchInfo info() const override {
    LaunchInfo info{.engine = "joined"};
    info.add("products", std::ssize(schemes_.list));
    info.add("packed left", std::ranges::count_if(schemes_.list, &Scheme::packs_left));
    info.add("packed right", std::ranges::count_if(schemes_.list, &Scheme::packs_right));
    info.add("buffered", std::ranges::count_if(schemes_.list, &Scheme::buffers));
    info.add("parts", std::ssize(parts_));
    info.add("kernels", schemes_.machine.kernels->name);
    info.add("threads", tasks_.threads());
    return info;
  }

 private:
  Schemes schemes_;
  std::vector<Part> parts_;
  Tasks tasks_;
  Buffers buffers_;
  double seconds_;
};

}  // namespace

void offer_joined(const GroupPtr& group, const Target& target, const Machine& machine,
                  GroupLaunches& offers) {
  if (!group->has_b) return;
  auto launch = std::make_shared<const JoinedLaunch>(group, target.threads, machine);
  if (launch->workspace_bytes() <= target.workspace_limit) offers.push_back(std::move(launch));
}

}  // namespace einloom::detail::cpu
