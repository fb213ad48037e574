#include "problem/chain.hpp"

#include <algorithm>

namespace einloom::detail {

LabelIds carried_labels(const Chain& chain) {
  LabelIds carried;
  for (const int tensor : {chain.steps.back().left, chain.steps.back().right}) {
    for (const auto [label, stride] : chain.tensors[tensor].axes) {
      if (std::ranges::count(carried, label) == 0) carried.push_back(label);
    }
  }
  for (int tensor = chain.inputs(); tensor < chain.output_index(); ++tensor) {
    std::erase_if(carried,
                  [&](LabelId label) { return !has_label(chain.tensors[tensor].axes, label); });
  }
  if (chain.symmetry != Symmetry::none)
    std::erase_if(carried, [&](LabelId label) { return chain.twins[label] != 0; });
  return carried;
}

}  // namespace einloom::detail
