#pragma once

// What the interleaved engine does for one group of batch entries: where each tensor's vectors lie
// in the arena, and which labels are the rows, columns, terms and entries of each step.
//
// A step writes over its left operand wherever a micro-tile can hold all that it makes from the
// terms that it has read. Each new label then takes the place of a summed one, for which the first
// tensor leaves room. So a run of gates, or of matrices along the axes of a cube, needs one buffer.

#include <cstdint>
#include <optional>
#include <vector>

#include "cpu/kernels/interleaved.hpp"
#include "problem/chain.hpp"

namespace einloom::detail::cpu::interleaved {

struct Body {
  struct Tensor {
    /// An input that has no label of the batch. It is packed once, and has no place in the arena.
    bool is_constant = false;
    bool is_complex = false;
    /// Its other labels. Strides and places are in vectors, and an imaginary part follows its real
    /// one.
    Axes axes;
    std::int64_t origin = 0, span = 0;

    int words() const { return is_complex ? 2 : 1; }
  };
  struct Step {
    int left, right, result;  ///< only right may be constant
    LabelIds entries, rows, columns, terms;
    bool is_in_place = false;
  };

  std::vector<Tensor> tensors;
  std::vector<Step> steps;
  std::int64_t vectors = 0;  ///< of one group's arena
};

/// Nothing if the arena would have more than `most_vectors`. Every step carries the `batch`.
std::optional<Body> make_body(const Chain& chain, const LabelIds& batch, double most_vectors,
                              const Kernels& kernels);

}  // namespace einloom::detail::cpu::interleaved
