#pragma once

#include <cstddef>

#include <einloom/memory_resource.hpp>

namespace einloom::detail {

/// Whether a new block of this size from `memory` is known to hold zeros already.
bool arrives_zeroed(const MemoryResource& memory, std::size_t bytes);

MemoryResource& host_memory();

}  // namespace einloom::detail
