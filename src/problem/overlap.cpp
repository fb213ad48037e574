#include "problem/overlap.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>
#include <vector>

namespace einloom::detail {
namespace {

// How many partial solutions are tried. More would spare a few exotic layouts a copy or a refusal,
// and make every undecided call slower.
constexpr int search_budget = 1 << 14;

__extension__ using Wide = __int128;

// Decides whether a sum of steps, each taken from 0 to `most` times, can come to a given total.
class StepSum {
 public:
  void add(std::int64_t step, Wide most) {
    if (step != 0 && most > 0) terms_.push_back({std::abs(step), most});
  }

  bool may_equal(Wide total) {
    merge_equal_steps();
    Wide reach = 0;
    std::int64_t divisor = 0;
    for (Term& term : terms_) {
      term.reach_below = reach;
      term.divisor = divisor = std::gcd(divisor, term.step);
      reach += term.step * term.most;
    }
    return search(terms_.size(), total);
  }

 private:
  struct Term {
    std::int64_t step;
    Wide most;
    Wide reach_below = 0;      // of the smaller steps
    std::int64_t divisor = 1;  // of this step and the smaller ones
  };

  void merge_equal_steps() {
    std::ranges::sort(terms_, {}, &Term::step);
    for (std::size_t i = terms_.size(); i-- > 1;) {
      if (terms_[i].step != terms_[i - 1].step) continue;
      terms_[i - 1].most += terms_[i].most;
      terms_.erase(terms_.begin() + static_cast<std::ptrdiff_t>(i));
    }
  }

  // Largest step first: the smaller ones reach so little that few multiples of it are left to try.
  bool search(std::size_t count, Wide total) {
    if (count == 0 || total < 0) return total == 0;
    if (--budget_ < 0) return true;
    const Term& term = terms_[count - 1];
    if (total % term.divisor != 0) return false;
    const Wide fewest = std::max<Wide>(0, (total - term.reach_below + term.step - 1) / term.step);
    for (Wide times = std::min(term.most, total / term.step); times >= fewest; --times) {
      if (search(count - 1, total - times * term.step)) return true;
    }
    return false;
  }

  std::vector<Term> terms_;
  int budget_ = search_budget;
};

std::int64_t element_bytes(const Problem& problem, Role role) {
  return static_cast<std::int64_t>(size_of(problem.dtype[role]));
}

}  // namespace

Footprint footprint(const Problem& problem, Role role) {
  if (!has_operand(problem, role) || std::ranges::any_of(problem.modes, [role](const Mode& mode) {
        return mode.in(role) && mode.extent == 0;
      })) {
    return {};
  }
  const std::int64_t bytes = element_bytes(problem, role);
  Footprint result{.end = bytes};
  for (const Mode& mode : problem.modes) {
    const std::int64_t span = mode.stride[role] * (mode.extent - 1) * bytes;
    (span < 0 ? result.begin : result.end) += span;
  }
  return result;
}

bool may_overlap_output(const Problem& problem, Role input, std::int64_t distance) {
  const Footprint in = footprint(problem, input);
  const Footprint out = footprint(problem, D);
  if (in.end == 0 || out.end == 0) return false;

  // Going up from the input's lowest element and down from D's highest, the two must meet. Counting
  // in the largest unit that divides everything keeps the common divisors that prune the search.
  const std::int64_t unit =
      std::gcd(std::gcd(element_bytes(problem, input), element_bytes(problem, D)), distance);
  StepSum steps;
  for (const Role role : {input, D}) {
    const std::int64_t size = element_bytes(problem, role) / unit;
    steps.add(1, size - 1);
    for (const Mode& mode : problem.modes) {
      if (mode.extent > 1) steps.add(mode.stride[role] * size, mode.extent - 1);
    }
  }
  return steps.may_equal((Wide{out.end} - distance - in.begin) / unit - 1);
}

bool matches_output(const Problem& problem, Role input) {
  return problem.dtype[input] == problem.dtype[D] &&
         std::ranges::all_of(problem.modes, [input](const Mode& mode) {
           return mode.extent == 1 || mode.stride[input] == mode.stride[D];
         });
}

bool output_may_overlap_itself(const Problem& problem) {
  if (footprint(problem, D).end == 0) return false;
  // Two indices that collide have a last mode, in the order of strides, in which they differ. The
  // modes below it must then make up for at least one step along it.
  for (const Mode& last : problem.modes) {
    if (!last.in(D) || last.extent == 1) continue;
    const std::int64_t step = std::abs(last.stride[D]);
    const auto is_below = [&](const Mode& mode) {
      return std::pair(std::abs(mode.stride[D]), &mode) < std::pair(step, &last);
    };
    std::int64_t reach = 0;
    for (const Mode& mode : problem.modes) {
      if (is_below(mode)) reach += std::abs(mode.stride[D]) * (mode.extent - 1);
    }
    if (reach < step) continue;

    StepSum steps;
    steps.add(step, last.extent - 2);
    for (const Mode& mode : problem.modes) {
      if (is_below(mode)) steps.add(mode.stride[D], Wide{2} * (mode.extent - 1));
    }
    if (steps.may_equal(reach - step)) return true;
  }
  return false;
}

}  // namespace einloom::detail
