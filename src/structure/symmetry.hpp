#pragma once

// Index symmetry: the exchanges of labels that leave a tensor as it is or negate it, and what they
// come to in each step of a network.

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include <einloom/einsum.hpp>

#include "einsum/network_plan.hpp"

namespace einloom::detail {

/// Throws `InvalidArgument`, opening with `what`, unless each is a permutation of the axes that
/// exchanges only equal extents.
void check_permutations(const Permutations& symmetry, const Shape& shape, std::string_view what);

/// A group of permutations of some labels, each with signs. At the index x, what it is the symmetry
/// of has the same value, but for the signs, as at the index y with `y[i] = x[permutation[i]]`.
class SymmetryGroup {
 public:
  using Permutation = std::vector<std::uint8_t>;
  /// Bit 0 is set if it negates the tensor. In a step, that is A, and bit 1 is for B.
  using Signs = std::uint8_t;
  using Elements = std::map<Permutation, Signs>;

  /// Larger groups would take too long to list. A subgroup is used instead.
  static constexpr std::size_t most_elements = 1152;

  explicit SymmetryGroup(LabelIds labels = {});

  /// Adds an element and all that follow from it, unless there would then be too many.
  void add(const Permutation& permutation, Signs signs);

  /// The group of the tensor that is left once all other labels are summed.
  SymmetryGroup restricted_to(const LabelIds& kept) const;
  /// The elements that move none of these labels.
  SymmetryGroup fixing(const LabelIds& fixed) const;

  const LabelIds& labels() const { return labels_; }
  /// The identity is the first.
  const Elements& elements() const { return elements_; }
  /// Whether one permutation has two signs, which only zero allows.
  bool is_zero = false;

 private:
  LabelIds labels_;
  Elements elements_, generators_;
};

/// Whether the product of the operands is negated.
inline bool is_odd(SymmetryGroup::Signs signs) { return signs == 1 || signs == 2; }

/// `first`, and then `second`, as they act on an index.
SymmetryGroup::Permutation compose(const SymmetryGroup::Permutation& first,
                                   const SymmetryGroup::Permutation& second);

/// For each step, the symmetry of the terms that it sums, over all its labels. It is zero if the
/// result is. `declared` is by input. If it is empty, so is this.
std::vector<SymmetryGroup> symmetries_of_steps(const NetworkPlan& plan,
                                               std::span<const EinsumOperand> inputs,
                                               std::span<const Permutations> declared);

}  // namespace einloom::detail
