#include "cpu/chain/parted.hpp"

#include <algorithm>
#include <utility>

#include "core/checked.hpp"
#include "cpu/plan/plan.hpp"
#include "cpu/runtime/threads.hpp"

namespace einloom::detail::cpu {
namespace {

/// The memory that some axes cover, as strides and extents of which no two could be one.
std::vector<std::pair<std::int64_t, std::int64_t>> cover_of(const Axes& axes, const Chain& chain) {
  std::vector<std::pair<std::int64_t, std::int64_t>> cover;
  for (const auto [label, stride] : axes) {
    if (cover.empty() || cover.back().first * cover.back().second != stride)
      cover.emplace_back(stride, 1);
    cover.back().second *= chain.extents[label];
  }
  return cover;
}

}  // namespace

Sharing::Sharing(const Chain& chain, std::vector<Cut> cuts, int most_threads,
                 const Machine& machine) {
  for (Cut& cut : cuts) cut.is_summed = !has_label(chain.output().axes, cut.mode);
  for (const bool is_summed : {true, false}) {
    for (const Cut& cut : cuts) {
      if (cut.is_summed == is_summed && cut.width < cut.extent) partition.add(cut);
    }
  }
  const Tuning& tuning = *machine.tuning;
  has_copies = most_threads > 1 && partition.terms() > outputs() &&
               outputs() < most_threads * tuning.chain.ample_outputs;
  const std::int64_t shared = has_copies ? partition.terms() : outputs();
  threads = static_cast<int>(std::min<std::int64_t>(most_threads, shared));
  tasks =
      has_copies || threads == 1 ? threads : std::min(shared, threads * tuning.tasks_per_thread);
}

double Sharing::most_parts() const {
  const std::int64_t shared = has_copies ? partition.terms() : outputs();
  const std::int64_t parts = ceil_div(shared, threads) * (partition.parts() / shared);
  return static_cast<double>(parts);
}

int Sharing::sums(std::int64_t terms_in_part) const {
  int count = 0;
  for (std::int64_t terms = saturating_mul(partition.terms(), terms_in_part); terms > 1;
       terms = ceil_div(terms, terms_per_sum))
    ++count;
  return count;
}

int largest_operand(const Chain& chain, const LabelIds& labels) {
  int largest = -1;
  for (int tensor = 0; tensor <= chain.output_index(); ++tensor) {
    const auto has = [&](LabelId label) { return has_label(chain.tensors[tensor].axes, label); };
    if (chain.is_intermediate(tensor) || std::ranges::none_of(labels, has)) continue;
    if (largest < 0 || chain.bytes(tensor) > chain.bytes(largest)) largest = tensor;
  }
  return largest;
}

PartedLaunch::PartedLaunch(const Chain& chain, Sharing sharing, const Machine& machine)
    : chain_(chain), sharing_(std::move(sharing)) {
  if (!sharing_.has_copies) return;
  Chain::Tensor& copy = chain_.tensors.back();
  copy = {dense(copy.axes, chain.extents), chain.compute};
  copy_bytes_ =
      round_up(static_cast<std::size_t>(chain_.bytes(chain.output_index())), workspace_alignment);
  Problem sum =
      make_problem(copy.factor(), {}, chain.output().factor(), chain.compute, true, chain.extents);
  sum.fold = BinaryOp::add;
  sum.modes.push_back(
      {sharing_.threads, {static_cast<std::int64_t>(copy_bytes_ / size_of(copy.dtype))}, bit(A)});
  add_copies_ =
      plan_program(lower(sum), {.threads = sharing_.threads, .workspace_limit = 0}, machine);
}

std::vector<std::vector<Jump>> PartedLaunch::jumps() const {
  std::vector<std::vector<Jump>> all;
  for (int index = 0; index <= chain_.output_index(); ++index) {
    if (chain_.is_intermediate(index)) continue;
    const Chain::Tensor& tensor = chain_.tensors[index];
    all.push_back(sharing_.partition.jumps([&](LabelId label) {
      return stride_along(tensor.axes, label) * static_cast<std::int64_t>(size_of(tensor.dtype));
    }));
  }
  return all;
}

void PartedLaunch::set_needs(std::size_t shared_bytes, std::size_t own_bytes, double seconds) {
  shared_bytes_ = round_up(shared_bytes, workspace_alignment);
  own_bytes_ = round_up(own_bytes, workspace_alignment);
  seconds_ = seconds;
}

double PartedLaunch::estimated_seconds() const {
  return seconds_ + (add_copies_ ? add_copies_->estimated_seconds() : 0);
}

void PartedLaunch::run(const ChainArguments& arguments) const {
  auto* const shared = static_cast<std::byte*>(arguments.workspace);
  std::byte* const copies = shared + shared_bytes_;
  prepare(arguments, shared);
  Interrupt* const interrupt = Interrupt::current();
  parallel_items(sharing_.tasks, sharing_.threads, [&](std::int64_t number, int thread) {
    Task task{{0, sharing_.outputs()}, {0, sharing_.partition.terms()}, shared, interrupt};
    Range& range = add_copies_ ? task.terms : task.outputs;
    range = Range::share(range.end, sharing_.tasks, number);
    ChainArguments own =
        add_copies_ ? ChainArguments{arguments.inputs, copies + number * copy_bytes_} : arguments;
    own.workspace = shared + own_offset() + thread * own_bytes_;
    run_task(task, own);
  });
  if (!add_copies_) return;
  add_copies_->run({.a = copies,
                    .c = arguments.output,
                    .d = arguments.output,
                    .scalars = {.s = arguments.alpha, .c = arguments.beta}});
}

// Each part then reads just the memory that it will write.
bool PartedLaunch::works_in_place(int input) const {
  const Chain::Tensor &from = chain_.tensors[input], &to = chain_.output();
  if (from.dtype != to.dtype || sharing_.partition.terms() > 1) return false;
  const auto is_alike = [&](const Cut& cut) {
    return stride_along(from.axes, cut.mode) == stride_along(to.axes, cut.mode);
  };
  return std::ranges::all_of(sharing_.partition.cuts(), is_alike) &&
         cover_of(from.axes, chain_) == cover_of(to.axes, chain_);
}

LaunchInfo PartedLaunch::info() const {
  LaunchInfo info = own_info();
  info.add("parts", sharing_.partition.parts());
  if (sharing_.partition.terms() > 1) info.add("summed parts", sharing_.partition.terms());
  if (add_copies_) info.add("copies of the output");
  info.add("threads", sharing_.threads);
  return info;
}

}  // namespace einloom::detail::cpu
