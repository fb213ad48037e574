#pragma once

#include <string>

#include <einloom/tensor_ref.hpp>

namespace einloom::detail {

/// The elements in nested brackets, as NumPy shows them. Of a large tensor only the edges are read,
/// and the text is bounded whatever its rank.
std::string format_values(const ConstTensorRef& tensor, bool host_accessible);

}  // namespace einloom::detail
