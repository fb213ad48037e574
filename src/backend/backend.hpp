#pragma once

// A back end is all that the library knows of one kind of device. Whatever depends on the kind asks
// the back end, which it finds by `DeviceType`.

#include <cstddef>
#include <string_view>

#include <einloom/device.hpp>

#include "backend/rates.hpp"
#include "backend/runtime.hpp"
#include "problem/backend.hpp"

namespace einloom::detail {

/// When a contraction may be run on transposed copies of its operands, if nobody asked for that.
struct TransposePolicy {
  /// What `Workspace::recommended` allows for the copies.
  std::size_t recommended_bytes;
  /// On a quicker contraction, planning the alternatives costs more than they could save.
  double least_seconds;
};

struct Backend {
  const Runtime& runtime;
  Planner* plan;
  TransposePolicy transposes;
  Rates rates;
  bool uses_symmetry = false;  ///< whether `plan` may be given the Problems of problem/twins.hpp
};

/// Null for a type that has none. It is defined in registry.cpp, the one file that names the back
/// ends, so a program that links a definition of its own has back ends of its own.
const Backend* find_backend(DeviceType type) noexcept;

/// Throws `InvalidArgument` for a type that has none.
const Backend& backend_of(DeviceType type);

inline const Runtime& runtime_of(Device device) { return backend_of(device.type).runtime; }

/// The runtime of a device that a caller has named. Throws `InvalidArgument` if there is no such
/// device, and `DeviceError` if none of its kind can be used. The message opens with `operation`.
const Runtime& require_device(std::string_view operation, Device device);

}  // namespace einloom::detail
