#pragma once

// The enumerations and devices by name, for the command line and for Python.

#include <string_view>

#include <einloom/device.hpp>
#include <einloom/dtype.hpp>
#include <einloom/op.hpp>
#include <einloom/options.hpp>

namespace einloom::detail {

/// The inverse of `to_string` for DType, Op, Algorithm, Workspace, Autotune and Precision. An
/// unknown name throws `InvalidArgument` that opens with `operation` and lists the known ones.
template <class Enum>
Enum parse_name(std::string_view name, std::string_view operation);

/// `cpu`, `cuda` or `cuda:1`. Throws `InvalidArgument`.
Device parse_device(std::string_view name, std::string_view operation);

}  // namespace einloom::detail
