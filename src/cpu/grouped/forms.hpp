#pragma once

// Each layout of a group's blocks, seen as a batch of matrices.

#include <array>
#include <cstdint>
#include <vector>

#include "cpu/kernels/grouped.hpp"
#include "cpu/runtime/machine.hpp"
#include "problem/group.hpp"

namespace einloom::detail::cpu::grouped {

/// An input's first index is the one that it shares with D, and its second is the sum. D's are
/// indexed by A and B.
inline constexpr int own_index = 0, summed_index = 1, batch_index = 2;

struct Form {
  std::array<Runs, 3> index;
  /// To move one entry of the batch to or from a matrix that is contiguous along each index.
  std::array<float, 2> move_cycles;
  /// What its gaps add to that, or to using it where it lies.
  float gap_cycles;
  /// Whether the first two indices have one run each; and whether each is contiguous as well.
  bool is_matrix;
  std::array<bool, 2> is_contiguous;
  /// Its size, if it has no gaps and is small enough to be prefetched whole; or else 0.
  std::uint16_t small_bytes;
};

class Forms {
 public:
  Forms(const Group& group, const Kernels& kernels, const Machine& machine);
  Forms(const Forms&) = delete;
  Forms& operator=(const Forms&) = delete;

  const Form& of(Role role, std::int32_t block) const {
    return forms_[role][group_.operands[role].layouts.number_of(block)];
  }
  std::size_t table_bytes() const;

 private:
  const Group& group_;
  std::array<std::vector<Form>, 4> forms_;
  std::vector<std::int64_t> starts_;
};

}  // namespace einloom::detail::cpu::grouped
