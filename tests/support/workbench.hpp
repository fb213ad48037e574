#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "support/case.hpp"
#include "support/guarded_buffer.hpp"
#include "support/oracle.hpp"

namespace einloom::test {

/// A Case with seeded data in host memory, and the answer.
///
/// Each operand lies against a guard page, and its gaps hold NaN. Inputs are read-only, and one
/// whose scalar is 0 cannot be read either. Operands are numbered 0 to 3 for A to D.
class Workbench {
 public:
  explicit Workbench(const Case& problem);

  /// Empty for an absent operand. A layout's offset counts from the start of this.
  std::span<std::byte> storage(int role) const;
  /// The element at index zero of every mode.
  void* origin(int role) const;
  std::array<void*, 4> origins() const;
  /// Moves each operand against the guard page at its other end.
  void change_ends();
  /// Whether the formula needs the operand's values.
  bool is_read(int role) const;

  /// Empty if D is right, has any symmetry that it should, and its gaps are untouched; else what is
  /// wrong. Then puts D back as it was, ready for another run.
  std::string verify();

 private:
  Case case_;
  std::array<std::optional<GuardedBuffer>, 4> buffers_;
  std::vector<std::byte> initial_output_;
  std::optional<Expected> expected_;
};

}  // namespace einloom::test
