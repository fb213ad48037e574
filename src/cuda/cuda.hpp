#pragma once

// What the rest of the library may ask of CUDA, apart from plans. No CUDA type appears here, and a
// build without the back end has the same functions, in absent.cpp.
//
// A `stream` is a cudaStream_t. Without a usable GPU, whatever needs one throws
// std::runtime_error, saying what is missing. All functions are thread-safe, and leave the calling
// thread's current device as they found it.

#include <cstddef>
#include <string>
#include <string_view>

#include <einloom/device.hpp>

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

/// Throws std::runtime_error if no GPU can be used, and std::invalid_argument if there is none
/// with this index. The message opens with `operation`.
void require_device(std::string_view operation, int index);

/// Such as "NVIDIA H100 80GB HBM3".
std::string device_name(int index);

/// All of the device's memory, in use or not.
std::size_t device_memory_bytes(int index);

/// Throws std::invalid_argument unless kernels on device `index` can reach `pointer`: its own
/// memory, managed memory or pinned host memory. Does not synchronise.
void require_device_pointer(std::string_view operation, std::string_view operand,
                            const void* pointer, int index);

/// Queues a copy between any two of host memory and the devices' on `stream`, which belongs to
/// device `index`. Pageable host memory must stay as it is until the stream has got that far.
void copy_bytes(void* to, const void* from, std::size_t bytes, int index, void* stream);

/// Queues the zeroing of memory that device `index` can reach.
void zero_bytes(void* to, std::size_t bytes, int index, void* stream);

/// Waits for all that is queued on `stream`.
void synchronize(int index, void* stream);

}  // namespace einloom::detail::cuda
