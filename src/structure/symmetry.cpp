#include "structure/symmetry.hpp"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "core/message.hpp"

namespace einloom::detail {
namespace {

using Permutation = SymmetryGroup::Permutation;

Permutation identity(std::size_t size) {
  Permutation permutation(size);
  std::iota(permutation.begin(), permutation.end(), 0);
  return permutation;
}

bool has(const LabelIds& labels, LabelId label) { return std::ranges::count(labels, label) != 0; }

std::uint8_t place_of(const LabelIds& labels, LabelId label) {
  return static_cast<std::uint8_t>(std::ranges::find(labels, label) - labels.begin());
}

/// A permutation of the labels `from`, as one of the labels `to`. It leaves alone those that `from`
/// lacks. Nothing if it takes one of `to` out of them, or, where `from` repeats it, to two places.
std::optional<Permutation> translate(const Permutation& permutation, const LabelIds& from,
                                     const LabelIds& to) {
  Permutation result = identity(to.size());
  std::vector<bool> is_set(to.size());
  for (std::size_t i = 0; i < from.size(); ++i) {
    const std::size_t source = place_of(to, from[i]), target = place_of(to, from[permutation[i]]);
    if (source == to.size() && target == to.size()) continue;
    if (source == to.size() || target == to.size() || (is_set[source] && result[source] != target))
      return std::nullopt;
    result[source] = target;
    is_set[source] = true;
  }
  return result;
}

SymmetryGroup symmetry_of_input(const NetworkPlan& plan, int index, Op op,
                                const Permutations& symmetry) {
  const Network& network = plan.network;
  SymmetryGroup group(network.varying_labels(index));
  if (op != Op::identity && op != Op::conj) return group;
  LabelIds modes = network.inputs[index];
  for (std::size_t axis = 0; axis < modes.size(); ++axis) {
    if (network.shapes[index][axis] == 1) modes[axis] = -1;
  }
  SymmetryGroup declared(modes);
  for (const Index& axes : symmetry.even) declared.add({axes.begin(), axes.end()}, 0);
  for (const Index& axes : symmetry.odd) declared.add({axes.begin(), axes.end()}, 1);
  LabelIds sliced;
  for (const SlicedLabel& each : plan.sliced) sliced.push_back(each.label);
  return declared.restricted_to(group.labels()).fixing(sliced);
}

/// An element of A's and one of B's make one of the step's if they agree on the labels that both
/// have, and keep apart those that are summed.
SymmetryGroup symmetry_of_step(const SymmetryGroup& a, const SymmetryGroup& b,
                               const LabelIds& kept) {
  LabelIds all = a.labels(), shared;
  for (const LabelId label : b.labels()) (has(all, label) ? shared : all).push_back(label);
  SymmetryGroup step(all);
  step.is_zero = a.is_zero || b.is_zero;
  const auto on_shared = [&](const SymmetryGroup& own, const Permutation& permutation) {
    const bool keeps_sum = translate(permutation, own.labels(), kept).has_value();
    return keeps_sum ? translate(permutation, own.labels(), shared) : std::nullopt;
  };

  // One partner for each of A's is enough, with those of B's that need none.
  std::map<Permutation, SymmetryGroup::Elements::const_iterator> partners;
  for (auto each = b.elements().begin(); each != b.elements().end(); ++each) {
    const std::optional<Permutation> common = on_shared(b, each->first);
    if (!common) continue;
    partners.try_emplace(*common, each);
    if (*common == identity(shared.size()))
      step.add(*translate(each->first, b.labels(), all), each->second << 1);
  }
  for (const auto& [permutation, signs] : a.elements()) {
    const std::optional<Permutation> common = on_shared(a, permutation);
    const auto partner = common ? partners.find(*common) : partners.end();
    if (partner == partners.end()) continue;
    Permutation joint = *translate(partner->second->first, b.labels(), all);
    std::ranges::copy(permutation, joint.begin());
    step.add(joint, signs | partner->second->second << 1);
  }
  return step;
}

}  // namespace

void check_permutations(const Permutations& symmetry, const Shape& shape, std::string_view what) {
  const Permutation axes = identity(shape.size());
  for (const auto& [kind, list] : {std::pair("even", &symmetry.even), {"odd", &symmetry.odd}}) {
    for (const Index& permutation : *list) {
      if (!std::ranges::is_permutation(permutation, axes)) {
        fail(what, ": the ", kind, " symmetry ", format_list(permutation),
             " is not a permutation of the ", shape.size(), " axes of shape ", shape);
      }
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] == shape[permutation[axis]]) continue;
        fail(what, ": the ", kind, " symmetry ", format_list(permutation), " joins axis ", axis,
             " of extent ", shape[axis], " to axis ", permutation[axis], " of extent ",
             shape[permutation[axis]]);
      }
    }
  }
}

Permutation compose(const Permutation& first, const Permutation& second) {
  Permutation both(first.size());
  for (std::size_t i = 0; i < both.size(); ++i) both[i] = first[second[i]];
  return both;
}

SymmetryGroup::SymmetryGroup(LabelIds labels)
    : labels_(std::move(labels)), elements_{{identity(labels_.size()), 0}} {}

void SymmetryGroup::add(const Permutation& permutation, Signs signs) {
  if (const auto known = elements_.find(permutation); known != elements_.end()) {
    is_zero |= known->second != signs;
    return;
  }
  if (2 * elements_.size() > most_elements) return;
  Elements generators = generators_, closure = elements_;
  generators.emplace(permutation, signs);
  std::vector<Elements::value_type> open(elements_.begin(), elements_.end());
  for (std::size_t i = 0; i < open.size(); ++i) {
    for (const auto& [generator, its_signs] : generators) {
      const Signs both = open[i].second ^ its_signs;
      const auto [found, is_new] = closure.emplace(compose(open[i].first, generator), both);
      is_zero |= found->second != both;
      if (is_new) open.push_back(*found);
    }
    if (closure.size() > most_elements) return;
  }
  elements_ = std::move(closure);
  generators_ = std::move(generators);
}

SymmetryGroup SymmetryGroup::restricted_to(const LabelIds& kept) const {
  SymmetryGroup group(kept);
  group.is_zero = is_zero;
  for (const auto& [permutation, signs] : elements_) {
    if (const auto own = translate(permutation, labels_, kept)) group.add(*own, is_odd(signs));
  }
  return group;
}

SymmetryGroup SymmetryGroup::fixing(const LabelIds& fixed) const {
  SymmetryGroup group(labels_);
  group.is_zero = is_zero;
  for (const auto& [permutation, signs] : elements_) {
    if (translate(permutation, labels_, fixed) == identity(fixed.size()))
      group.add(permutation, signs);
  }
  return group;
}

std::vector<SymmetryGroup> symmetries_of_steps(const NetworkPlan& plan,
                                               std::span<const EinsumOperand> inputs,
                                               std::span<const Permutations> declared) {
  if (declared.empty()) return {};
  std::vector<SymmetryGroup> tensors, steps;
  for (int i = 0; i < std::ssize(inputs); ++i)
    tensors.push_back(symmetry_of_input(plan, i, inputs[i].op, declared[i]));
  for (const NetworkStep& step : plan.steps) {
    SymmetryGroup& own = steps.emplace_back(symmetry_of_step(
        tensors[step.left], step.right >= 0 ? tensors[step.right] : SymmetryGroup(), step.labels));
    own.is_zero = tensors.emplace_back(own.restricted_to(step.labels)).is_zero;
  }
  return steps;
}

}  // namespace einloom::detail
