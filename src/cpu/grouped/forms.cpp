#include "cpu/grouped/forms.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <ranges>
#include <span>
#include <utility>

#include "core/checked.hpp"

namespace einloom::detail::cpu::grouped {
namespace {

using Layout = std::span<const BlockAxis>;
/// Some of an operand's axes, as one index: the innermost first.
using Order = std::vector<int>;

/// The labels that two operands have and the third lacks.
enum Kind : std::uint8_t { of_a, of_b, summed };
constexpr std::array<std::array<Role, 2>, 3> owners{{{A, D}, {B, D}, {A, B}}};

constexpr std::array<Kind, 2> kinds_of(Role role) {
  return role == D ? std::array{of_a, of_b} : std::array{role == A ? of_a : of_b, summed};
}

Order order_of(const Group::Operand& operand, const LabelIds& labels) {
  Order order;
  order.reserve(labels.size());
  for (const LabelId label : labels)
    order.push_back(std::ranges::find(operand.labels, label) - operand.labels.begin());
  return order;
}

/// With no table yet.
Runs runs_of(Layout layout, const Order& order, std::int64_t bytes) {
  Runs runs{.extent = 1, .length = 1, .stride = bytes};
  for (const int axis : order) {
    const std::int64_t extent = layout[axis].extent, stride = layout[axis].stride * bytes;
    if (runs.extent == 1 && extent != 1) runs.stride = stride;
    if (runs.extent == runs.length && stride == runs.length * runs.stride) runs.length *= extent;
    runs.extent *= extent;
  }
  return runs;
}

void list_starts(Layout layout, const Order& order, std::int64_t bytes, std::int64_t length,
                 std::vector<std::int64_t>& starts) {
  const std::size_t first = starts.size();
  starts.push_back(0);
  std::int64_t covered = 1;
  for (const int axis : order) {
    covered *= layout[axis].extent;
    if (covered <= length) continue;
    const std::size_t count = starts.size() - first;
    starts.resize(first + count * layout[axis].extent);
    for (std::size_t i = first + count; i < starts.size(); ++i)
      starts[i] = starts[i - count] + layout[axis].stride * bytes;
  }
}

/// The elements of a block, and how many of them follow the first with no gap.
std::pair<std::int64_t, std::int64_t> elements_and_run(Layout layout) {
  std::int64_t elements = 1, run = 1;
  for (const BlockAxis& axis : layout) elements *= axis.extent;
  for (std::int64_t before = 0; run != before && run != elements;) {
    before = run;
    for (const auto [extent, stride] : std::views::reverse(layout))
      run *= stride == run ? extent : 1;
  }
  return {elements, run};
}

class FormMaker {
 public:
  FormMaker(const Group& group, const Kernels& kernels, const Machine& machine)
      : group_(group), kernels_(kernels), prices_(machine.tuning->grouped) {
    for (const Role role : {A, B, D}) {
      const BlockLayouts& layouts = group.operands[role].layouts;
      outgrows_l2_[role] =
          layouts.elements() * size_of(group.operands[role].dtype) > machine.l2.bytes;
      for (std::int32_t number = 1; number < layouts.distinct(); ++number) {
        if (layouts.size(number) > layouts.size(largest_[role])) largest_[role] = number;
      }
    }
  }

  /// Its runs have no tables yet.
  Form make(Role role, Layout layout, const std::array<Order, 3>& orders) const {
    const auto bytes = static_cast<std::int64_t>(size_of(group_.operands[role].dtype));
    const bool converts = group_.operands[role].dtype != group_.operands[D].dtype;
    Form form{};
    auto& index = form.index;
    for (int i = 0; i < 3; ++i) index[i] = runs_of(layout, orders[i], bytes);
    form.is_matrix = index[0].length == index[0].extent && index[1].length == index[1].extent;
    std::array<double, 2> cycles{by_rectangles(index[0], index[1], bytes, converts),
                                 by_rectangles(index[1], index[0], bytes, converts)};
    const auto [fewer, more] = std::minmax(index[0].extent, index[1].extent);
    const double by_tables = fewer * (prices_.listed_row + more * prices_.listed_element);
    if (!form.is_matrix && !converts && by_tables < (cycles[0] + cycles[1]) / 2) {
      index[0].length = index[1].length = 1;
      cycles.fill(by_tables);
    }
    for (int i = 0; i < 2; ++i) {
      form.is_contiguous[i] = form.is_matrix && index[i].stride == bytes;
      form.move_cycles[i] = prices_.block + cycles[i];
    }
    const auto [elements, run] = elements_and_run(layout);
    if (elements == run && run * bytes <= prices_.most_fetched_bytes)
      form.small_bytes = run * bytes;
    if (elements != run && outgrows_l2_[role]) {
      const double per_run = std::min(prices_.memory_run, prices_.lone_run + run * bytes / 2.0);
      form.gap_cycles = per_run * index[0].extent * index[1].extent / run;
    }
    return form;
  }

  /// Two operands must take the labels that they share in one order. Each would like its own, so
  /// the ways to settle that are priced on the largest blocks.
  std::array<LabelIds, 3> choose_orders() const {
    std::array<std::array<LabelIds, 2>, 3> wishes;
    unsigned disputed = 0;
    for (const Kind kind : {of_a, of_b, summed}) {
      const auto [first, second] = owners[kind];
      const Roles roles = bit(first) | bit(second);
      wishes[kind] = {labels_of(first, roles), labels_of(second, roles)};
      disputed |= wishes[kind][0] != wishes[kind][1] ? 1U << kind : 0;
    }
    const auto granted = [&](unsigned way, Kind kind) -> const LabelIds& {
      return wishes[kind][way >> kind & 1];
    };
    unsigned best = 0;
    double least = HUGE_VAL;
    for (unsigned way = 0; way < 8 && disputed != 0; ++way) {
      if ((way & ~disputed) != 0) continue;
      double cycles = 0;
      for (const Role role : {A, B, D}) {
        const auto [first, second] = kinds_of(role);
        cycles += cycles_to_move(role, granted(way, first), granted(way, second));
      }
      if (cycles < least) std::tie(least, best) = std::pair(cycles, way);
    }
    return {granted(best, of_a), granted(best, of_b), granted(best, summed)};
  }

  /// The labels that just these operands have, as the largest block of the `guide` lies. Where its
  /// extent is 1 it has no say, and row-major order is assumed.
  LabelIds labels_of(Role guide, Roles roles) const {
    const Group::Operand& operand = group_.operands[guide];
    LabelIds labels(operand.labels.rbegin(), operand.labels.rend());
    std::erase_if(labels, [&](LabelId label) {
      return std::ranges::any_of(std::array{A, B, D}, [&](Role role) {
        return std::ranges::count(group_.operands[role].labels, label) !=
               ((roles & bit(role)) != 0);
      });
    });
    if (labels.size() < 2 || operand.layouts.distinct() == 0) return labels;
    const Layout layout = operand.layouts.axes(largest_[guide]);
    Order order = order_of(operand, labels);
    for (std::size_t i = 0; i < order.size(); ++i) {
      for (std::size_t j = i + 1; j < order.size(); ++j) {
        const BlockAxis &inner = layout[order[i]], &outer = layout[order[j]];
        if (outer.extent == 1 || std::abs(outer.stride) >= std::abs(inner.stride)) continue;
        std::swap(order[i], order[j]);
        std::swap(labels[i], labels[j]);
      }
    }
    return labels;
  }

 private:
  /// It follows the choice that the kernel makes for each rectangle.
  double by_rectangles(const Runs& lanes, const Runs& steps, std::int64_t bytes,
                       bool converts) const {
    const double length = lanes.length, depth = steps.length;
    const double vectors = depth * std::ceil(length / kernels_.vector_rows);
    double cycles = length * depth * prices_.moved_element;
    if (converts) {
      cycles += std::min(length, depth) * prices_.converted_row;
    } else if (length > 1 && lanes.stride == bytes) {
      cycles = vectors * prices_.copied_vector + depth * prices_.copied_row;
    } else if (length > 2 && steps.stride == bytes && steps.length * bytes >= window_bytes) {
      cycles = vectors * prices_.transposed_vector;
    }
    return lanes.extent / length * (steps.extent / depth) * (prices_.rectangle + cycles);
  }

  /// For the whole operand. One that can be used where it lies is taken to be.
  double cycles_to_move(Role role, const LabelIds& first, const LabelIds& second) const {
    const Group::Operand& operand = group_.operands[role];
    if (operand.layouts.distinct() == 0) return 0;
    const Form form = make(role, operand.layouts.axes(largest_[role]),
                           {order_of(operand, first), order_of(operand, second), {}});
    if (form.is_contiguous[0] || form.is_contiguous[1]) return 0;
    return std::min(form.move_cycles[0], form.move_cycles[1]) * operand.layouts.elements() /
           (1.0 * form.index[0].extent * form.index[1].extent);
  }

  const Group& group_;
  const Kernels& kernels_;
  const Tuning::Grouped& prices_;
  std::array<std::int32_t, 4> largest_{};
  std::array<bool, 4> outgrows_l2_{};
};

}  // namespace

Forms::Forms(const Group& group, const Kernels& kernels, const Machine& machine) : group_(group) {
  const FormMaker maker(group, kernels, machine);
  const std::array<LabelIds, 3> labels = maker.choose_orders();
  const LabelIds batch = maker.labels_of(D, bit(A) | bit(B) | bit(D));
  starts_.push_back(0);
  for (const Role role : {A, B, D}) {
    const Group::Operand& operand = group.operands[role];
    const auto [first, second] = kinds_of(role);
    const std::array orders{order_of(operand, labels[first]), order_of(operand, labels[second]),
                            order_of(operand, batch)};
    forms_[role].reserve(operand.layouts.distinct());
    for (std::int32_t number = 0; number < operand.layouts.distinct(); ++number) {
      const Layout layout = operand.layouts.axes(number);
      const Form& form = forms_[role].emplace_back(maker.make(role, layout, orders));
      for (int i = 0; i < 3; ++i) {
        if (const Runs& runs = form.index[i]; runs.length != runs.extent)
          list_starts(layout, orders[i], size_of(operand.dtype), runs.length, starts_);
      }
    }
  }

  // Only now has the table stopped moving.
  const std::int64_t* next = starts_.data() + 1;
  for (const Role role : {A, B, D}) {
    for (Form& form : forms_[role]) {
      for (Runs& runs : form.index) {
        const bool is_one = runs.extent == runs.length;
        runs.starts = is_one ? starts_.data() : next;
        if (!is_one) next += runs.extent / runs.length;
      }
    }
  }
}

std::size_t Forms::table_bytes() const {
  return bytes_of(forms_[A]) + bytes_of(forms_[B]) + bytes_of(forms_[D]) + bytes_of(starts_);
}

}  // namespace einloom::detail::cpu::grouped
