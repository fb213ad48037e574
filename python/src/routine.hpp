#pragma once

#include "binding.hpp"

namespace einloom::python {

/// Shorter work keeps the GIL: getting it back from a busy thread can take milliseconds.
inline constexpr double shortest_unlocked_seconds = 10e-6;

/// Work that is planned for arrays of one signature, which it does not check.
class Routine {
 public:
  virtual ~Routine() = default;

  /// A whole call. With no `out`, which is for the CPU only, the result is of the operands' kind: a
  /// NumPy array or scalar, or an `Array`.
  nb::object call(const nb::tuple& operands, nb::handle out, const nb::tuple& scalars) const;

  virtual const EinsumOperand& output() const = 0;
  /// Throws `OutOfMemory` before an output that cannot be used is allocated.
  virtual void require_memory_with_output() const {}

 protected:
  virtual void execute(const nb::tuple& operands, nb::handle out,
                       const nb::tuple& scalars) const = 0;
};

}  // namespace einloom::python
