#include "einsum/trial.hpp"

#include <algorithm>
#include <cmath>

namespace einloom::detail {
namespace {

/// The temperature falls to `coldest` in this many levels, each of at least so many sweeps. More
/// levels cool more smoothly, and each takes time to set up.
constexpr std::int64_t temperature_levels = 32;
constexpr std::int64_t fewest_sweeps_per_level = 4;
constexpr double coldest = 0.03;
constexpr int descent_sweeps = 16;

/// An uncut tree takes its shape for this share of a cooling. Earlier cuts would be chosen for a
/// poor tree, and later ones leave a good tree less time to adapt.
constexpr double uncut_share = 1.0 / 3;
/// The cuts change this often in a cooling, within bounds on the sweeps between two changes. More
/// changes find better labels, and take time from the sweeps.
constexpr std::int64_t changes_per_cooling = 128;
constexpr std::int64_t fewest_sweeps_per_change = 2;
constexpr std::int64_t most_sweeps_per_change = 16;
/// The share of changes that only add a cut, and also of those that only undo one. The rest move
/// one, which succeeds more often.
constexpr double one_sided_share = 0.125;

/// The fine for one intermediate that is just too large, over the time of a slice. A low one lets
/// the tree roam, and a high one leaves no excess for a last, ill-fitting cut to remove.
constexpr double first_severity = 0.01;
constexpr double last_severity = 0.3;
/// A peak of this many times the capacity gets a cut whatever the bill says. Intermediates with no
/// label in common need a cut each, and the first of these alone may not pay.
constexpr double tolerated_excess = 2.5;
/// Steps below this share of the time do not sway the choice of a cut, which spares visiting them.
constexpr double negligible_share = 1e-4;
/// An odd extent up to this is cut into single elements. That makes more slices than halving would,
/// but only a few labels may have ranges of unequal width.
constexpr double most_cut_whole = 7;

double interpolate(double first, double last, double age) {
  return first * std::pow(last / first, age);
}

/// What the next cut divides an extent by.
double cut_factor(double extent) {
  for (const double prime : {2, 3}) {
    if (std::fmod(extent, prime) == 0) return prime;
  }
  return extent <= most_cut_whole ? extent : 2;
}

}  // namespace

Trial::Trial(const Graph& graph, const SlicedTree& start, double capacity, const Cooling& cooling)
    : annealer_(graph, start.tree, cooling.traffic_weight),
      capacity_(capacity),
      cooling_(cooling),
      random_(cooling.seed) {
  for (const LabelCut& cut : start.cuts) make(cut);
}

void Trial::advance(std::int64_t sweeps) {
  const std::int64_t per_level =
      std::max(cooling_.sweeps / temperature_levels, fewest_sweeps_per_level);
  const std::int64_t per_change = std::clamp(cooling_.sweeps / changes_per_cooling,
                                             fewest_sweeps_per_change, most_sweeps_per_change);
  for (const std::int64_t end = std::min(sweep_ + sweeps, cooling_.sweeps); sweep_ < end;
       ++sweep_) {
    const double age = static_cast<double>(sweep_) / static_cast<double>(cooling_.sweeps);
    if (sweep_ % per_level == 0) {
      temperature_.emplace(interpolate(cooling_.first_temperature, coldest, age));
    }
    if (sweep_ % per_change == 0 && (age >= uncut_share || !cuts_.empty())) {
      const double excess = impose_fine(interpolate(first_severity, last_severity, age));
      if (excess > tolerated_excess) {
        add_a_cut();
      } else if (excess > 1 || !cuts_.empty()) {
        change_a_cut();
      }
    }
    annealer_.sweep(*temperature_, random_);
  }
}

SlicedTree Trial::finish() {
  while (impose_fine(last_severity) > 1 && add_a_cut()) annealer_.descend(1);
  annealer_.descend(descent_sweeps);
  return cut_to_fit();
}

SlicedTree Trial::cut_to_fit() {
  while (impose_fine(last_severity) > 1 && add_a_cut()) {
  }
  return {annealer_.tree(), cuts_};
}

// A rotation sees single intermediates, and not the peak. So the limit on them is the capacity,
// scaled by the share of the peak that the largest has now.
double Trial::impose_fine(double severity) {
  if (capacity_ >= Graph::huge) return 0;
  const auto [largest, peak] = annealer_.memory();
  annealer_.set_fine({capacity_ * (largest / peak), severity * annealer_.bill().time});
  return peak / capacity_;
}

std::optional<LabelCut> Trial::cheapest_cut(LabelId barred) {
  ++cuts_sought_;
  const Annealer::Bill whole = annealer_.bill();
  const std::vector<Annealer::Bill> parts = annealer_.bill_by_label(negligible_share * whole.time);
  std::optional<LabelCut> cheapest;
  double lowest = HUGE_VAL;
  for (LabelId label = 0; label < std::ssize(parts); ++label) {
    const auto [time, fines] = parts[label];
    if (fines == 0 || label == barred || annealer_.extent(label) <= 1) continue;
    const double factor = cut_factor(annealer_.extent(label));
    const double bill =
        factor * (whole.total() - time * (1 - 1 / factor) - fines * (1 - 1 / Fine::growth(factor)));
    if (bill < lowest) {
      cheapest = {label, factor};
      lowest = bill;
    }
  }
  return cheapest;
}

void Trial::make(const LabelCut& cut) {
  annealer_.set_extent(cut.label, annealer_.extent(cut.label) / cut.factor);
  slices_ *= cut.factor;
  cuts_.push_back(cut);
}

LabelCut Trial::undo(std::size_t cut) {
  const LabelCut undone = cuts_[cut];
  annealer_.set_extent(undone.label, annealer_.extent(undone.label) * undone.factor);
  slices_ /= undone.factor;
  cuts_.erase(cuts_.begin() + static_cast<std::ptrdiff_t>(cut));
  return undone;
}

bool Trial::add_a_cut() {
  const std::optional<LabelCut> cut = slices_ < hopeless_slices ? cheapest_cut() : std::nullopt;
  if (cut) make(*cut);
  return cut.has_value();
}

void Trial::change_a_cut() {
  const double before = slices_ * annealer_.bill().total();
  const double kind = random_.uniform();
  std::optional<LabelCut> undone;
  std::optional<LabelCut> made;
  if (kind > one_sided_share && !cuts_.empty()) undone = undo(random_.bits() % cuts_.size());
  if (kind < 1 - one_sided_share) made = cheapest_cut(undone ? undone->label : -1);
  if (made) make(*made);

  const double threshold = temperature_->threshold(random_.bits());
  if (slices_ * annealer_.bill().total() < threshold * before) return;
  if (made) undo(cuts_.size() - 1);
  if (undone) make(*undone);
}

}  // namespace einloom::detail
