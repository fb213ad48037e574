#pragma once

// The file that a command writes. Both functions throw `FileError`, and leave no draft behind even
// when the command is told to stop.

#include <einloom/tensor_ref.hpp>

#include "arguments.hpp"

namespace einloom::cli {

/// Refuses, before any work, what `save_output` would, and a file that holds, or may hold, other
/// tensors.
void check_output(const TensorPath& output, DType dtype);

void save_output(const TensorPath& output, const ConstTensorRef& result);

}  // namespace einloom::cli
