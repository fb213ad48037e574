#pragma once

// What the rest of the library may ask of CUDA, apart from plans and from what memory/gpu.hpp
// declares. No CUDA type appears here, and absent.cpp has the same functions for a build without
// the back end.
//
// Without a usable GPU, whatever needs one throws `DeviceError`, saying what is missing. All
// functions are thread-safe, and leave the calling thread's current device as they found it.

#include <cstddef>
#include <string>
#include <string_view>

#include "memory/gpu.hpp"

namespace einloom::detail::cuda {

struct Availability {
  bool built = false;    ///< whether this build has the back end
  int device_count = 0;  ///< 0 if no GPU can be used
  std::string why_not;   ///< what is missing, when `device_count` is 0
};

/// Asks the driver on the first call. Never throws for want of a driver or a GPU.
const Availability& availability();

/// Empty if cuBLAS can be used, else why not. Opens the library on the first call.
std::string why_no_cublas();

/// Such as "NVIDIA H100 80GB HBM3".
std::string device_name(int index);

/// All of the device's memory, in use or not.
std::size_t device_memory_bytes(int index);

/// Throws `InvalidArgument` unless kernels on device `index` can reach `pointer`: its own
/// memory, managed memory or pinned host memory. Does not synchronise.
void require_device_pointer(std::string_view operation, std::string_view operand,
                            const void* pointer, int index);

}  // namespace einloom::detail::cuda
