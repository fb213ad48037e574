#include "cpu/panel/schedule.hpp"

#include <memory>
#include <thread>

#include "cpu/runtime/waiting.hpp"

namespace einloom::detail::cpu::panel {
namespace {

// A longer wait may be for a thread that has lost its core, perhaps to this one.
constexpr std::chrono::microseconds spin{20};

void await(const Team::Counter& counter, std::int64_t least, Interrupt* interrupt) {
  const auto is_ready = [&] { return counter.load(std::memory_order_acquire) >= least; };
  while (!poll(spin, is_ready, relax)) {
    // A task that has been interrupted never finishes.
    if (interrupt != nullptr) interrupt->poll();
    std::this_thread::yield();
  }
}

}  // namespace

std::optional<Task> task_of(const Scheme& scheme, int team, std::int64_t number) {
  const std::int64_t packing = scheme.packing_tasks(), tasks = packing + scheme.multiplying_tasks();
  const std::int64_t round = number / tasks, index = number % tasks;
  const Range regions = Range::share(scheme.regions(), scheme.teams, team);
  const std::int64_t region = regions.begin + round / scheme.rounds_per_region();
  if (region >= regions.end) return std::nullopt;
  const std::int64_t in_region = round % scheme.rounds_per_region();
  return Task{.round = round,
              .entry = region / (scheme.rows.hands * scheme.columns.hands),
              .row_hand = region / scheme.columns.hands % scheme.rows.hands,
              .column_hand = region % scheme.columns.hands,
              .product = static_cast<int>(in_region / scheme.passes()),
              .pass = in_region % scheme.passes(),
              .packs = index < packing,
              .index = index < packing ? index : index - packing};
}

Team::Team(const Scheme& scheme, int index, void* progress)
    : scheme_(scheme),
      index_(index),
      progress_(static_cast<Counter*>(progress)),
      free_seats_(static_cast<int>(Range::share(scheme.threads, scheme.teams, index).size())) {
  std::uninitialized_value_construct_n(progress_, scheme.multiplying_tasks());
}

std::optional<Task> Team::peek(std::int64_t round, bool packs, std::int64_t index) const {
  const std::int64_t packing = scheme_.packing_tasks(), multiplying = scheme_.multiplying_tasks();
  const std::int64_t number =
      packs ? index : index / multiplying * (packing + multiplying) + packing + index % multiplying;
  return task_of(scheme_, index_, round * (packing + multiplying) + number);
}

void Team::await_free_panel(const Task& task, Interrupt* interrupt) const {
  const int panels = scheme_.panels();
  await(multiplied_[task.round % panels], task.round / panels * scheme_.multiplying_tasks(),
        interrupt);
}

void Team::await_operands(const Task& task, Interrupt* interrupt) const {
  const int panels = scheme_.panels();
  await(packed_[task.round % panels], (task.round / panels + 1) * scheme_.packing_tasks(),
        interrupt);
  await(progress_[task.index], task.round, interrupt);
}

void Team::finish(const Task& task) {
  if (!task.packs) progress_[task.index].store(task.round + 1, std::memory_order_release);
  (task.packs ? packed_ : multiplied_)[task.round % scheme_.panels()].fetch_add(
      1, std::memory_order_release);
}

}  // namespace einloom::detail::cpu::panel
