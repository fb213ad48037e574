#include "cpu/panel/launch.hpp"

#include <memory>
#include <utility>
#include <vector>

#include "cpu/common/cost.hpp"
#include "cpu/panel/count.hpp"
#include "cpu/panel/worker.hpp"
#include "cpu/runtime/threads.hpp"
#include "cpu/runtime/topology.hpp"

namespace einloom::detail::cpu::panel {
namespace {

// The workspace has each Team, then each team's counters and buffers, then each thread's.
struct Workspace {
  explicit Workspace(const Scheme& scheme)
      : progress_bytes(
            round_up<std::size_t>(scheme.multiplying_tasks() * sizeof(Team::Counter), line_bytes)),
        team_bytes(progress_bytes + Worker::shared_bytes(scheme)),
        thread_bytes(Worker::own_bytes(scheme)),
        first_team(scheme.teams * sizeof(Team)),
        first_thread(first_team + scheme.teams * team_bytes),
        bytes(first_thread + scheme.threads * thread_bytes) {}

  std::size_t progress_bytes, team_bytes, thread_bytes;
  std::size_t first_team, first_thread, bytes;
};

class PanelLaunch final : public PricedLaunch {
 public:
  PanelLaunch(const Problem& problem, Matrices matrices, const Scheme& scheme,
              const Machine& machine)
      : PricedLaunch(machine),
        matrices_(std::move(matrices)),
        scheme_(scheme),
        workspace_(scheme),
        compute_(problem.compute),
        has_c_(problem.merge.has_value()),
        domains_(machine.domains) {
    set_work(work_of(matrices_, scheme_, machine), machine);
  }

  void run(const Arguments& given) const override {
    Arguments arguments = given;
    if (!has_c_ || given.scalars.c.is_zero()) arguments.c = nullptr;
    char* const memory = static_cast<char*>(given.workspace);
    const auto memory_of = [&](int team) {
      return memory + workspace_.first_team + team * workspace_.team_bytes;
    };
    auto* const teams = static_cast<Team*>(given.workspace);
    for (int i = 0; i < scheme_.teams; ++i) std::construct_at(teams + i, scheme_, i, memory_of(i));

    Interrupt* const interrupt = Interrupt::current();
    parallel(scheme_.threads, [&](int thread) {
      Worker worker(matrices_, scheme_, arguments, interrupt,
                    memory + workspace_.first_thread + thread * workspace_.thread_bytes);
      // A thread sits with the others of its domain. It then helps each team that is not done.
      int home = current_domain() % domains_ * scheme_.teams / domains_;
      while (!teams[home].take_seat()) home = (home + 1) % scheme_.teams;
      for (int i = 0; i < scheme_.teams; ++i) {
        const int team = (home + i) % scheme_.teams;
        worker.work_for(teams[team], memory_of(team) + workspace_.progress_bytes);
      }
    });
  }

  std::size_t workspace_bytes() const override { return workspace_.bytes; }
  const Scheme& scheme() const { return scheme_; }

 private:
  LaunchInfo own_info() const override {
    const bool is_swapped = matrices_.inputs[0] == B;
    const auto as_m_n_k = [&](std::int64_t rows, std::int64_t columns, std::int64_t depth) {
      return is_swapped ? std::vector{columns, rows, depth} : std::vector{rows, columns, depth};
    };
    LaunchInfo info{"panel"};
    info.add("MxNxK", as_m_n_k(matrices_.m.extent(), matrices_.n.extent(), matrices_.k.extent()));
    if (scheme_.entries > 1) info.add("batch", scheme_.entries);
    info.add("blocks", as_m_n_k(scheme_.rows.longest(),
                                scheme_.columns.units_in_hand() * scheme_.columns.unit,
                                scheme_.depth.longest()));
    info.add("vectors along", is_swapped ? "N" : "M");
    info.add("in", to_string(compute_));
    if (scheme_.steps_per_word == 2) info.add("bf16 pairs");
    if (matrices_.symmetry != Symmetry::none) info.add("triangle");
    if (scheme_.recipe.is_3m) info.add("3M");
    if (scheme_.recipe.strassen_levels > 0) info.add("Strassen", scheme_.recipe.strassen_levels);
    if (scheme_.carried_passes > 1) info.add("carried passes", scheme_.carried_passes);
    info.add("teams", scheme_.teams);
    return info;
  }

  Matrices matrices_;
  Scheme scheme_;
  Workspace workspace_;
  DType compute_;
  bool has_c_;
  int domains_;
};

}  // namespace

std::size_t workspace_of(const Scheme& scheme) { return Workspace(scheme).bytes; }

LaunchPtr make_launch(const Problem& problem, Matrices matrices, const Scheme& scheme,
                      const Machine& machine) {
  return std::make_shared<PanelLaunch>(problem, std::move(matrices), scheme, machine);
}

const Scheme* scheme_of(const Launch& launch) {
  const auto* const own = dynamic_cast<const PanelLaunch*>(&launch);
  return own != nullptr ? &own->scheme() : nullptr;
}

}  // namespace einloom::detail::cpu::panel
