#include "cpu/engines/folding.hpp"

#include <algorithm>

#include "cpu/engines/row_formula.hpp"

namespace einloom::detail::cpu {
namespace {

/// A larger leaf amortises its call; a smaller one leaves more for the threads to share.
constexpr std::int64_t direct_leaf_bytes = 128 << 10;
/// The kernel keeps many partial sums, so that these depths make chains of 128 terms at most.
constexpr std::int64_t deepest_along_vectors = 512;
constexpr std::int64_t deepest_across = 256;

constexpr double cycles_per_leaf = 80;
constexpr double cycles_per_prepared_run = 25;

double fold_cycles(std::int64_t width, std::int64_t depth, std::int64_t outer, std::int64_t lanes) {
  const double per_outer = width == 1 ? 0.6 * ceil_div(depth, lanes) + 1.5
                                      : 0.6 * ceil_div(width, lanes) * (depth + 2) + 6;
  return cycles_per_leaf + outer * per_outer;
}

class Chooser {
 public:
  Chooser(const Problem& problem, std::int64_t most_sums, int vector_bytes)
      : problem_(problem),
        order_(memory_order(problem, A)),
        strides_(byte_strides(problem, A)),
        most_sums_(most_sums),
        vector_bytes_(vector_bytes) {
    for (int mode = 0; mode < std::ssize(problem.modes); ++mode) {
      if (strides_[mode] == 0) order_.push_back(mode);
    }
  }

  /// Tries each folded mode as the depth, as long as a wider leaf is to be had that way.
  void choose(Folding& best) const {
    Folding trial = best;
    std::int64_t inside = 1;
    for (const int mode : order_) {
      if (!problem_.modes[mode].in(D)) {
        shape(mode, trial);
        price(trial);
        if (best.depth.modes.empty() || trial.cycles_per_element < best.cycles_per_element) {
          best = trial;
        }
        if (inside >= most_sums_) return;
      }
      inside *= problem_.modes[mode].extent;
    }
  }

 private:
  /// Takes modes from `position` on, but not `depth`, while they step evenly and there is room.
  Folding::Group take(std::size_t& position, int depth, std::int64_t room, PerMode& step) const {
    Folding::Group group;
    for (; position < order_.size() && order_[position] != depth; ++position) {
      const int mode = order_[position];
      if (2 * group.count > room) break;
      if (group.modes.empty()) group.stride = strides_[mode];
      if (strides_[mode] != group.count * group.stride) break;
      step[mode] = even_step(problem_.modes[mode].extent, room / group.count);
      group.modes.push_back(mode);
      group.count *= step[mode];
      if (step[mode] < problem_.modes[mode].extent) break;
    }
    return group;
  }

  void shape(int depth, Folding& leaf) const {
    const auto size = static_cast<std::int64_t>(size_of(problem_.compute));
    std::fill_n(leaf.step.begin(), order_.size(), 1);
    std::size_t position = 0;
    leaf.width = take(position, depth, most_sums_, leaf.step);
    const bool along = leaf.width.modes.empty();
    leaf.prepares = problem_.dtype[A] != problem_.compute || problem_.unary[A] != Op::identity ||
                    (along ? strides_[depth] : leaf.width.stride) != size;

    const std::int64_t room =
        (leaf.prepares ? prepared_leaf_bytes : direct_leaf_bytes) / (size * leaf.width.count);
    leaf.step[depth] = even_step(
        problem_.modes[depth].extent,
        std::min(room, along ? deepest_along_vectors * vector_bytes_ / size : deepest_across));
    leaf.depth = {{depth}, leaf.step[depth], strides_[depth]};

    leaf.outer = {};
    if (!along && is_cut(leaf.width.modes.back(), leaf)) return;
    if (order_[position] == depth) ++position;
    leaf.outer = take(position, depth,
                      std::min(most_sums_ / leaf.width.count, room / leaf.depth.count), leaf.step);
  }

  bool is_cut(int mode, const Folding& leaf) const {
    return leaf.step[mode] < problem_.modes[mode].extent;
  }

  void price(Folding& leaf) const {
    const std::int64_t lanes = vector_bytes_ / static_cast<std::int64_t>(size_of(problem_.compute));
    const std::int64_t sums = leaf.width.count * leaf.outer.count;
    const double elements = sums * leaf.depth.count;
    double per_leaf = fold_cycles(leaf.width.count, leaf.depth.count, leaf.outer.count, lanes);
    if (leaf.prepares) {
      const std::int64_t run = std::max({leaf.width.count, leaf.depth.count, leaf.outer.count});
      per_leaf += elements * (2.0 / lanes + cycles_per_prepared_run / run +
                              unary_cycles(problem_.unary[A], problem_.compute, vector_bytes_));
    }

    double leaves = 1;  // that go into one accumulator
    for (const int mode : order_) {
      const Mode& folded = problem_.modes[mode];
      if (!folded.in(D)) leaves *= ceil_div(folded.extent, leaf.step[mode]);
    }
    if (leaves > 1) per_leaf += 1.0 * sums / lanes;

    double finish = cycles_per_leaf;
    std::int64_t kept = 1;
    std::int64_t left = sums;
    for (const auto* group : {&leaf.width, &leaf.outer}) {
      for (const int mode : group->modes) {
        left /= leaf.step[mode];
        if (problem_.modes[mode].in(D)) {
          kept *= leaf.step[mode];
        } else {
          finish += fold_cycles(kept, leaf.step[mode], left, lanes);
        }
      }
    }
    leaf.cycles_per_element = (per_leaf + finish / leaves) / elements;
  }

  const Problem& problem_;
  ModeOrder order_;
  PerMode strides_;
  std::int64_t most_sums_;
  int vector_bytes_;
};

}  // namespace

Folding::Folding(const Problem& problem, std::int64_t most_sums, int vector_bytes) {
  Chooser(problem, most_sums, vector_bytes).choose(*this);
}

}  // namespace einloom::detail::cpu
