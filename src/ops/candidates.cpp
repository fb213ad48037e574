#include "ops/candidates.hpp"

#include <algorithm>
#include <utility>

#include "backend/backend.hpp"
#include "core/dtypes.hpp"
#include "core/message.hpp"
#include "problem/sequence.hpp"

namespace einloom::detail {
namespace {

// A candidate that looks this many times slower than the best is not worth the time to time it.
constexpr double hopeless_ratio = 10;

class Finder {
 public:
  Finder(const Problem& problem, const Settings& settings, const std::stop_token& stop)
      : problem_(problem),
        settings_(settings),
        stop_(stop),
        backend_(backend_of(settings.device.type)) {}

  std::vector<Candidate> find() && {
    const Algorithm algorithm = settings_.algorithm;
    const bool may_transpose =
        problem_.kind() == Problem::Kind::contraction && settings_.workspace != Workspace::min;
    if (may_transpose && algorithm == Algorithm::ttgt) add_ttgt(settings_.workspace_limit);
    if (may_transpose && algorithm == Algorithm::tgett) add_tgett(settings_.workspace_limit);
    if (found_.empty()) {
      add_gett();
      if (may_transpose && is_worth_looking_further()) {
        const std::size_t room = settings_.workspace == Workspace::max
                                     ? SIZE_MAX
                                     : backend_.transposes.recommended_bytes(settings_.device);
        add_tgett(std::min(room, settings_.workspace_limit));
        add_ttgt(std::min(room, settings_.workspace_limit));
      }
    }
    if (found_.size() > 1) rank();
    if (backend_.prepare != nullptr) {
      for (const Candidate& each : found_) backend_.prepare(*each.launch, settings_.device);
    }
    return std::move(found_);
  }

 private:
  bool tunes() const { return settings_.autotune != Autotune::none; }

  bool is_worth_looking_further() const {
    if (settings_.algorithm != Algorithm::automatic)
      return settings_.algorithm == Algorithm::patient;
    return tunes() || found_[0].launch->estimated_seconds() > backend_.transposes.least_seconds;
  }

  void add_gett() {
    Program program = lower(problem_);
    if (program.scratch_bytes > settings_.workspace_limit)
      program = lower(problem_, {.sum_first = false});
    add(program, Algorithm::gett);
  }

  void add_ttgt(std::size_t room) {
    const Roles transposed = fewest_transposes(problem_, backend_.favours_halves);
    // With less to transpose, it is one of the other two algorithms, which have been tried.
    const bool is_tried =
        !found_.empty() && (transposed == 0 || transposed == bit(A) || transposed == bit(B));
    if (!is_tried) add_transposed(transposed, Algorithm::ttgt, room);
  }

  void add_tgett(std::size_t room) {
    for (const Role role : {A, B}) add_transposed(bit(role), Algorithm::tgett, room);
  }

  void add_transposed(Roles transposed, Algorithm algorithm, std::size_t room) {
    const Program program =
        lower(problem_, {.transposed = transposed, .keeps_halves = backend_.favours_halves});
    if (program.scratch_bytes <= room) add(program, algorithm);
  }

  // Candidate n takes each step's nth launch, or its first if it has no more.
  void add(const Program& program, Algorithm algorithm) {
    check_stop(stop_);
    const Search search = tunes()                                     ? Search::tuning
                          : settings_.algorithm == Algorithm::patient ? Search::patient
                                                                      : Search::quick;
    const std::size_t room = settings_.workspace == Workspace::min ? 0
                             : settings_.workspace_limit == SIZE_MAX
                                 ? SIZE_MAX
                                 : settings_.workspace_limit - program.scratch_bytes;
    std::vector<std::vector<LaunchPtr>> choices;
    choices.reserve(program.steps.size());
    std::size_t variants = 1;
    for (const Step& step : program.steps) {
      choices.push_back(
          backend_.plan(step.problem, {settings_.device, settings_.threads, room, search}));
      if (tunes()) variants = std::max(variants, choices.back().size());
    }
    for (std::size_t variant = 0; variant < variants; ++variant) {
      std::vector<LaunchPtr> launches;
      launches.reserve(choices.size());
      for (const auto& choice : choices)
        launches.push_back(choice[variant < choice.size() ? variant : 0]);
      found_.push_back({sequence(program, std::move(launches)), algorithm});
    }
  }

  void rank() {
    const auto cost = [](const Candidate& each) { return each.launch->estimated_seconds(); };
    std::iter_swap(found_.begin(), std::ranges::min_element(found_, {}, cost));
    const double hopeless = hopeless_ratio * cost(found_[0]);
    if (!tunes()) found_.resize(1);
    std::erase_if(found_, [&](const Candidate& candidate) { return cost(candidate) > hopeless; });
  }

  const Problem& problem_;
  const Settings& settings_;
  const std::stop_token& stop_;
  const Backend& backend_;
  std::vector<Candidate> found_;
};

}  // namespace

std::vector<Candidate> find_candidates(const Problem& problem, const Settings& settings,
                                       const std::stop_token& stop) {
  if (!std::ranges::all_of(problem.dtype, is_small_float))
    return Finder(problem, settings, stop).find();
  // A sum that is taken first, or an operator's result, is held in f32.
  Problem of_halves = problem;
  of_halves.precision =
      precision_between_halves(backend_of(settings.device.type), problem.precision);
  return Finder(of_halves, settings, stop).find();
}

LaunchPtr plan_without_product(const Problem& problem, const Settings& settings) {
  const Backend& backend = backend_of(settings.device.type);
  const Program program = lower_without_product(problem);
  std::vector<LaunchPtr> launches;
  launches.reserve(program.steps.size());
  for (const Step& step : program.steps) {
    launches.push_back(backend.plan(step.problem, {settings.device, settings.threads, 0}).front());
  }
  return sequence(program, std::move(launches));
}

}  // namespace einloom::detail
