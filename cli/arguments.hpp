#pragma once

// What people type for shapes, sizes and files. Each parser throws `InvalidArgument`.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include <einloom/shape.hpp>

namespace einloom::cli {

/// Whether it is meant as a shape. A file's name has a letter other than x, and a dot or a slash.
bool is_shape(std::string_view text);

/// `3x4`, `3X4`, `3,4`, `(3, 4)` or `[3, 4]`; `5` or `(5,)`; `()` for a scalar.
Shape parse_shape(std::string_view text);

/// `4096`, `2GiB`, `1.5 GB` or `512M`, in any case. KB, MB, GB and TB are powers of 1000; the rest
/// are powers of 1024.
std::size_t parse_bytes(std::string_view text);

struct TensorPath {
  std::string file;
  std::optional<std::string> member;
};

/// `a.npy`, `b.npz:w` or `model.safetensors:layer.0:bias`. The member starts after the first colon
/// that follows a known extension, in any case, so both parts may hold other colons.
TensorPath parse_tensor_path(std::string_view text);

}  // namespace einloom::cli
