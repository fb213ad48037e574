#include "einsum/refine.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "core/checked.hpp"
#include "core/random.hpp"
#include "einsum/anneal.hpp"
#include "einsum/greedy.hpp"
#include "einsum/trial.hpp"

namespace einloom::detail {
namespace {

// What the search itself takes on one core. These turn counts into time, and need only be roughly
// right.
constexpr double seconds_per_move = 30e-9;
constexpr double seconds_per_move_and_label = 15e-12;
constexpr double seconds_to_start_per_tensor = 2e-6;
constexpr double sweeps_to_seek_a_cut = 2;

/// Each tournament has twice the seats of the last, and a first heat that is twice as long, up
/// to these sizes. More seats see more basins, and more sweeps rank them more truly.
constexpr int most_seats = 256;
constexpr double fewest_sweeps = 16;
constexpr double most_sweeps = 2048;
/// Each heat has this many times fewer seats than the last, and is as many times longer.
constexpr int selectivity = 4;
/// One seat in so many goes to the best tree so far. It improves steadily, but keeps to its basin.
constexpr int seats_per_champion = 4;

/// The range of `Cooling::first_temperature`.
constexpr double hottest = 1;
constexpr double mildest = 0.2;
/// This share of the trials weighs traffic up to so many times less than the device does. They find
/// other basins, and trees with fewer multiply-adds, but seldom the fastest.
constexpr double lean_share = 0.25;
constexpr double lean_share_by_clock = 0.5;
constexpr double leanest = 16;

/// Trials that run together, unless there are more threads. Each holds an annealer's memory.
constexpr int trials_per_batch = 16;
/// The trials pause this often, so that the caller can report, stop and look at the clock.
constexpr double seconds_per_pause = 0.05;
/// Less work than this is not worth waking threads for.
constexpr double least_parallel_seconds = 200e-6;

/// When enough entrants of a tournament end this close to a best tree that none of them improved
/// on, more would hardly help. A caller who has set aside the time gets the stricter test.
constexpr double agreement = 0.01;
constexpr double agreement_by_clock = 1e-9;
constexpr std::size_t fewest_agreeing = 4;
constexpr std::size_t entrants_per_agreeing = 4;
/// Trees with cuts seldom agree. A search in steps gives up on those when it has spent this share
/// of their execution without a gain.
constexpr double patience = 0.003;

struct Entrant {
  CandidateTree candidate{.cost = {HUGE_VAL}};  // has no tree before its first heat, or if given up
  bool is_champion = false;
  std::uint64_t seed = 0;      // of its latest trial; it also breaks ties
  std::optional<Trial> trial;  // during a heat
};

class Refiner {
 public:
  Refiner(const Graph& graph, CandidateTree first, double capacity, const Effort& effort,
          const SearchThreads& threads, Monitor& monitor)
      : graph_(graph),
        capacity_(capacity),
        effort_(effort),
        threads_(threads),
        monitor_(monitor),
        finalists_(effort.by_clock ? threads.count : 1),
        can_anneal_(Annealer::can_handle(graph)),
        start_seconds_(graph.size() * seconds_to_start_per_tensor),
        sweep_seconds_(graph.size() *
                       (seconds_per_move + graph.extents.size() * seconds_per_move_and_label)) {
    front_.push_back(std::move(first));
  }

  std::vector<CandidateTree> run() && {
    int seats = finalists_;
    for (double sweeps = fewest_sweeps; !deadline_.has_passed();) {
      // The last tournaments are cut to what is left.
      while (seats > finalists_ && affordable_sweeps(seats) < sweeps / 2) {
        seats = std::max(seats / 2, finalists_);
      }
      const double length = std::min(sweeps, affordable_sweeps(seats));
      if (length < (can_anneal_ ? fewest_sweeps : 0)) break;
      if (!run_tournament(seats, can_anneal_ ? static_cast<std::int64_t>(length) : 0)) break;
      if (seats < (can_anneal_ ? most_seats : trials_per_batch)) seats *= 2;
      sweeps = std::min(2 * sweeps, most_sweeps);
    }
    return std::move(front_);
  }

 private:
  const CandidateTree& best() const { return front_.front(); }
  double time_of(const CandidateTree& candidate) const { return graph_.time(candidate.cost); }

  double elapsed_seconds() const { return effort_.seconds - deadline_.seconds_left(); }

  double budget() const {
    return std::min(effort_.seconds,
                    effort_.share_of_execution * graph_.nominal_seconds(best().cost));
  }

  /// Nominal time, which by the clock is worth what it has been so far.
  double remaining_seconds() const {
    if (!effort_.by_clock) return budget() - spent_;
    const double elapsed = elapsed_seconds();
    return (effort_.seconds - elapsed) * (spent_ > 0 ? spent_ / elapsed : threads_.count);
  }

  /// Of the heat that follows: none after the final, and otherwise enough for every thread.
  int next_seats(int seats) const {
    return can_anneal_ ? seats / selectivity / finalists_ * finalists_ : 0;
  }

  /// For the first heat of a tournament that takes all the time that is left.
  double affordable_sweeps(int seats) const {
    double trials = 0;
    double sweeps = 0;
    for (double length = 1; seats > 0; seats = next_seats(seats), length *= selectivity) {
      trials += seats;
      sweeps += seats * length;
    }
    return (remaining_seconds() - trials * start_seconds_) / (sweeps * sweep_seconds_);
  }

  /// Returns whether another might help.
  bool run_tournament(int seats, std::int64_t sweeps) {
    const double before = time_of(best());
    std::vector<Entrant> entrants;  // the fastest first, and those who are out at the end
    for (; seats > 0; seats = next_seats(seats), sweeps *= selectivity) {
      const int champions = can_anneal_ ? static_cast<int>(ceil_div(seats, seats_per_champion)) : 0;
      const int challengers = seats - champions;
      if (entrants.empty()) entrants.resize(challengers);
      entrants.insert(entrants.begin(), champions, {.is_champion = true});
      run_heat(std::span(entrants).first(seats), sweeps);
      entrants.erase(entrants.begin(), entrants.begin() + champions);
      std::ranges::sort(entrants, {}, [&](const Entrant& one) {
        return std::pair(time_of(one.candidate), one.seed);
      });
      if (do_agree(entrants, before)) return false;
    }
    if (before > near_best()) spent_at_gain_ = spent_;
    return effort_.by_clock || best().cuts.empty() ||
           spent_ - spent_at_gain_ < patience * graph_.nominal_seconds(best().cost);
  }

  /// A time up to this is as good as the best.
  double near_best() const {
    return time_of(best()) * (1 + (effort_.by_clock ? agreement_by_clock : agreement));
  }

  /// Whether enough entrants have come to the time that was the best before, and none beyond it.
  bool do_agree(std::span<const Entrant> entrants, double before) const {
    const std::size_t enough = std::max(fewest_agreeing, entrants.size() / entrants_per_agreeing);
    return before <= near_best() && entrants.size() >= enough &&
           time_of(entrants[enough - 1].candidate) <= near_best();
  }

  void run_heat(std::span<Entrant> entrants, std::int64_t sweeps) {
    const std::size_t batch_size = round_up(trials_per_batch, finalists_);
    while (!entrants.empty() && !deadline_.has_passed()) {
      const std::span batch = entrants.first(std::min(entrants.size(), batch_size));
      run_batch(batch, sweeps);
      entrants = entrants.subspan(batch.size());
    }
  }

  void run_batch(std::span<Entrant> batch, std::int64_t sweeps) {
    for (Entrant& entrant : batch) entrant.seed = random_.bits();
    const int count = static_cast<int>(batch.size());
    in_parallel(count, start_seconds_ / 2, [&](int i) { start(batch[i], sweeps); });
    const auto stride = static_cast<std::int64_t>(seconds_per_pause / count / sweep_seconds_) + 1;
    for (std::int64_t left = sweeps; left > 0 && !deadline_.has_passed(); left -= stride) {
      in_parallel(count, static_cast<double>(std::min(stride, left)) * sweep_seconds_, [&](int i) {
        if (batch[i].trial) batch[i].trial->advance(stride);
      });
    }
    in_parallel(count, start_seconds_ / 2, [&](int i) { finish(batch[i]); });
    for (Entrant& entrant : batch) {
      if (entrant.trial) {
        spent_ += static_cast<double>(entrant.trial->cuts_sought()) * sweeps_to_seek_a_cut *
                  sweep_seconds_;
        entrant.trial.reset();
      }
      record(entrant.candidate);
    }
  }

  template <class Job>
  void in_parallel(int count, double seconds_each, const Job& job) {
    if (threads_.run && count * seconds_each >= least_parallel_seconds) {
      threads_.run(count, job);
    } else {
      for (int i = 0; i < count; ++i) job(i);
    }
    spent_ += count * seconds_each;
    const double done = effort_.by_clock ? elapsed_seconds() / effort_.seconds : spent_ / budget();
    monitor_.report(std::min(done, 1.0));
  }

  Tree random_greedy_tree(Random& random) const {
    // Rewards run from a third to a few hundred, and most of them are low.
    const GreedyRule rule{std::exp(7 * std::pow(random.uniform(), 2) - 1), random.uniform(),
                          random.bits()};
    Monitor unwatched;
    const GiveUp give_up{time_of(best()) * Annealer::hopeless_ratio(graph_), deadline_};
    return greedy_tree(graph_, rule, give_up, unwatched).value_or(Tree());
  }

  void start(Entrant& entrant, std::int64_t sweeps) const {
    Random random(entrant.seed);
    Cooling cooling{.first_temperature = mildest * std::pow(hottest / mildest, random.uniform()),
                    .sweeps = sweeps,
                    .traffic_weight = graph_.rates.traffic_weight,
                    .seed = random.bits()};
    if (random.uniform() < (effort_.by_clock ? lean_share_by_clock : lean_share)) {
      cooling.traffic_weight /= std::pow(leanest, random.uniform());
    }
    CandidateTree& candidate = entrant.candidate;
    if (entrant.is_champion) {
      candidate = *std::ranges::min_element(front_, {}, [&](const CandidateTree& known) {
        return known.cost.multiply_adds + cooling.traffic_weight * known.cost.traffic;
      });
    } else if (candidate.tree.empty()) {
      candidate.tree = random_greedy_tree(random);
    }
    if (can_anneal_ && !candidate.tree.empty()) {
      entrant.trial.emplace(graph_, candidate, capacity_, cooling);
    }
  }

  void finish(Entrant& entrant) const {
    CandidateTree& candidate = entrant.candidate;
    if (entrant.trial) candidate = {entrant.trial->finish()};
    if (!candidate.tree.empty()) candidate.cost = cost_of(graph_, candidate);
  }

  /// Adds a tree to the front, unless one there beats it.
  void record(const CandidateTree& found) {
    const auto is_no_worse = [&](const CandidateTree& a, const CandidateTree& b) {
      return time_of(a) <= time_of(b) && a.cost.multiply_adds <= b.cost.multiply_adds;
    };
    if (std::ranges::any_of(front_, [&](auto& known) { return is_no_worse(known, found); })) return;
    std::erase_if(front_, [&](const CandidateTree& known) { return is_no_worse(found, known); });
    const auto is_faster = [&](const CandidateTree& known) {
      return time_of(known) < time_of(found);
    };
    front_.insert(std::ranges::partition_point(front_, is_faster), found);
  }

  const Graph& graph_;
  const double capacity_;
  const Effort& effort_;
  const SearchThreads& threads_;
  Monitor& monitor_;
  const Deadline deadline_ = effort_.by_clock ? Deadline(effort_.seconds) : Deadline();
  const int finalists_;  // the fewest seats; in steps, the threads must not matter
  const bool can_anneal_;
  const double start_seconds_;  // nominal, for one trial
  const double sweep_seconds_;

  std::vector<CandidateTree> front_;  // as `refine_tree` returns it
  double spent_ = 0;
  double spent_at_gain_ = 0;
  Random random_{0};
};

}  // namespace

CandidateTree make_candidate(const Graph& graph, Tree tree, double capacity) {
  const Cost uncut = cost_of(graph, tree);
  // All the intermediates together are less than the traffic.
  if (uncut.traffic <= capacity || uncut.multiply_adds >= Graph::huge ||
      !Annealer::can_handle(graph)) {
    return {{std::move(tree)}, uncut};
  }
  Trial trial(graph, {std::move(tree)}, capacity, {.traffic_weight = graph.rates.traffic_weight});
  CandidateTree cut{trial.cut_to_fit()};
  cut.cost = cost_of(graph, cut);
  return cut;
}

std::vector<CandidateTree> refine_tree(const Graph& graph, CandidateTree first, double capacity,
                                       const Effort& effort, const SearchThreads& threads,
                                       Monitor& monitor) {
  return Refiner(graph, std::move(first), capacity, effort, threads, monitor).run();
}

}  // namespace einloom::detail
