#include "cpu/grouped/forms.hpp"

#include <algorithm>
#include <cstdlib>
#include <span>

#include "core/checked.hpp"

namespace einloom::detail::cpu::grouped {
namespace {

bool has(const Group::Operand& operand, LabelId label) {
  return std::ranges::count(operand.labels, label) != 0;
}

std::vector<int> axes_of(const Group::Operand& operand, const LabelIds& labels) {
  std::vector<int> axes;
  axes.reserve(labels.size());
  for (const LabelId label : labels)
    axes.push_back(std::ranges::find(operand.labels, label) - operand.labels.begin());
  return axes;
}

/// The labels that just these operands have, innermost first, as the largest block of the largest
/// of them lies. Where its extent is 1 it has no say, and row-major order is assumed.
LabelIds ordered_labels(const Group& group, Roles roles) {
  const Group::Operand* guide = nullptr;
  for (const Role role : {D, A, B}) {
    const Group::Operand& operand = group.operands[role];
    if ((roles & bit(role)) != 0 &&
        (guide == nullptr || operand.layouts.elements() > 2 * guide->layouts.elements()))
      guide = &operand;
  }
  LabelIds labels(guide->labels.rbegin(), guide->labels.rend());
  std::erase_if(labels, [&](LabelId label) {
    return std::ranges::any_of(std::array{A, B, D}, [&](Role role) {
      return has(group.operands[role], label) != ((roles & bit(role)) != 0);
    });
  });
  const BlockLayouts& layouts = guide->layouts;
  if (labels.size() < 2 || layouts.distinct() == 0) return labels;

  std::int32_t largest = 0;
  for (std::int32_t number = 1; number < layouts.distinct(); ++number)
    largest = layouts.size(number) > layouts.size(largest) ? number : largest;
  std::vector<BlockAxis> axes;
  for (const int axis : axes_of(*guide, labels)) axes.push_back(layouts.axes(largest)[axis]);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    for (std::size_t j = i + 1; j < axes.size(); ++j) {
      if (axes[j].extent == 1 || std::abs(axes[j].stride) >= std::abs(axes[i].stride)) continue;
      std::swap(axes[i], axes[j]);
      std::swap(labels[i], labels[j]);
    }
  }
  return labels;
}

/// Appends the starts of the runs, unless there is only one.
Runs runs_of(std::span<const BlockAxis> layout, std::span<const int> axes, std::int64_t bytes,
             std::vector<std::int64_t>& starts) {
  Runs runs{.extent = 1, .length = 1, .stride = bytes};
  const std::size_t first = starts.size();
  for (const int axis : axes) {
    const std::int64_t extent = layout[axis].extent, stride = layout[axis].stride * bytes;
    if (extent == 1) continue;
    if (runs.extent == 1) runs.stride = stride;
    if (runs.extent == runs.length && stride == runs.length * runs.stride) {
      runs.length *= extent;
    } else {
      if (starts.size() == first) starts.push_back(0);
      const std::size_t count = starts.size() - first;
      starts.resize(first + count * extent);
      for (std::size_t i = first + count; i < starts.size(); ++i)
        starts[i] = starts[i - count] + stride;
    }
    runs.extent *= extent;
  }
  return runs;
}

/// It follows the choice that `Mover` makes for each rectangle.
double move_cycles(const Runs& lanes, const Runs& steps, std::int64_t bytes, bool converts,
                   const Kernels& kernels, const Tuning::Grouped& prices) {
  const auto length = static_cast<double>(lanes.length), depth = static_cast<double>(steps.length);
  const double vectors = depth * ceil_div<std::int64_t>(lanes.length, kernels.vector_rows);
  double cycles = length * depth * prices.moved_element;
  if (converts) {
    cycles += std::min(length, depth) * prices.converted_row;
  } else if (lanes.length > 1 && lanes.stride == bytes) {
    cycles = vectors * prices.copied_vector;
  } else if (lanes.length > 2 && steps.stride == bytes && steps.length * bytes >= window_bytes) {
    cycles = vectors * prices.transposed_vector;
  }
  const double rectangles = 1.0 * lanes.extent * steps.extent / (length * depth);
  return prices.block + rectangles * (prices.rectangle + cycles);
}

}  // namespace

Forms::Forms(const Group& group, const Kernels& kernels, const Machine& machine) : group_(group) {
  const std::array own{ordered_labels(group, bit(A) | bit(D)),
                       ordered_labels(group, bit(B) | bit(D))};
  const LabelIds summed = ordered_labels(group, bit(A) | bit(B));
  const LabelIds batch = ordered_labels(group, bit(A) | bit(B) | bit(D));
  starts_.push_back(0);
  for (const Role role : {A, B, D}) {
    const Group::Operand& operand = group.operands[role];
    const std::array axes{axes_of(operand, own[role == D ? A : role]),
                          axes_of(operand, role == D ? own[B] : summed), axes_of(operand, batch)};
    const auto bytes = static_cast<std::int64_t>(size_of(operand.dtype));
    forms_[role].reserve(operand.layouts.distinct());
    for (std::int32_t number = 0; number < operand.layouts.distinct(); ++number) {
      Form& form = forms_[role].emplace_back();
      auto& index = form.index;
      for (int i = 0; i < 3; ++i)
        index[i] = runs_of(operand.layouts.axes(number), axes[i], bytes, starts_);
      form.is_matrix = index[0].length == index[0].extent && index[1].length == index[1].extent;
      for (int i = 0; i < 2; ++i) {
        form.is_contiguous[i] = form.is_matrix && index[i].stride == bytes;
        form.move_cycles[i] =
            move_cycles(index[i], index[1 - i], bytes, operand.dtype != group.operands[D].dtype,
                        kernels, machine.tuning->grouped);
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
