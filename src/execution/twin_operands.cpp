#include "execution/twin_operands.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/dtypes.hpp"
#include "problem/twins.hpp"

namespace einloom::detail {
namespace {

// Each pair costs one more plan of the last step.
constexpr std::size_t most_pairs = 6;

class Finder {
 public:
  Finder(const NetworkPlan& plan, std::span<const EinsumOperand> inputs, std::span<const Axes> axes)
      : plan_(plan), inputs_(inputs), axes_(axes), holders_(plan.network.extents.size()) {
    for (const Axes& operand : axes.first(inputs.size())) {
      for (const StridedLabel& axis : operand) ++holders_[axis.label];
    }
  }

  std::vector<TwinOperands> find() const {
    std::vector<TwinOperands> pairs;
    std::vector<int> earlier;
    for (int i = 0; i < std::ssize(inputs_) && pairs.size() < most_pairs; ++i) {
      const auto is_own = [&](const StridedLabel& x) {
        return holders_[x.label] == 1 && is_output(x.label);
      };
      if (std::ranges::none_of(axes_[i], is_own)) continue;
      for (const int other : earlier) {
        if (std::optional<TwinOperands> pair = match(other, i)) pairs.push_back(std::move(*pair));
      }
      earlier.push_back(i);
    }
    return pairs;
  }

 private:
  bool is_output(LabelId label) const {
    return std::ranges::count(plan_.network.output, label) != 0;
  }

  std::optional<TwinOperands> match(int first, int second) const {
    const EinsumOperand &a = inputs_[first], &b = inputs_[second];
    if (axes_[first].size() != axes_[second].size()) return std::nullopt;
    Problem product{.dtype = {a.dtype, b.dtype},
                    .compute = compute_type(plan_.dtype),
                    .unary = {a.op, b.op},
                    .combine = BinaryOp::mul};
    LabelIds labels;
    add_axes(product, labels, A, axes_[first], plan_.network.extents);
    add_axes(product, labels, B, axes_[second], plan_.network.extents);
    for (std::size_t i = 0; i < labels.size(); ++i) {
      Mode& mode = product.modes[i];
      if (is_output(labels[i])) mode.roles |= bit(D);
      // Exchanging the two would move this label, so nothing else may depend on it.
      if (mode.stride[A] != mode.stride[B] &&
          (holders_[labels[i]] > mode.in(A) + mode.in(B) ||
           std::ranges::count(plan_.sliced, labels[i], &SlicedLabel::label) != 0))
        return std::nullopt;
    }
    const std::optional<Problem> twice = with_one_factor_twice(product);
    if (!twice || (twice->symmetry == Symmetry::hermitian && !are_others_real(first, second)))
      return std::nullopt;

    TwinOperands pair{first, second, twice->symmetry, std::vector<std::int8_t>(holders_.size())};
    for (std::size_t i = 0; i < labels.size(); ++i) pair.twins[labels[i]] = twice->modes[i].twin;
    return pair;
  }

  // Any other operator could make a real number complex, as a square root does.
  bool are_others_real(int first, int second) const {
    for (int i = 0; i < std::ssize(inputs_); ++i) {
      const EinsumOperand& other = inputs_[i];
      const bool is_real =
          !is_complex(other.dtype) && (other.op == Op::identity || other.op == Op::conj);
      if (i != first && i != second && !is_real) return false;
    }
    return true;
  }

  const NetworkPlan& plan_;
  std::span<const EinsumOperand> inputs_;
  std::span<const Axes> axes_;
  std::vector<int> holders_;  // how many inputs have each label
};

}  // namespace

std::vector<TwinOperands> find_twin_operands(const NetworkPlan& plan,
                                             std::span<const EinsumOperand> inputs,
                                             std::span<const Axes> axes) {
  return Finder(plan, inputs, axes).find();
}

}  // namespace einloom::detail
