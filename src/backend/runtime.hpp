#pragma once

// The devices of one kind: how many there are, their memory, and their streams.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include <einloom/memory_resource.hpp>

namespace einloom::detail {

struct Availability {
  bool built = false;    ///< whether this build has the back end
  int device_count = 0;  ///< 0 if no device can be used
  std::string why_not;   ///< what is missing, when `device_count` is 0
};

enum class MemoryKind : std::uint8_t {
  device,   ///< the device's own
  managed,  ///< migrates between the host and the device
  pinned,   ///< host memory that every device of this kind can reach
};

/// An `index` names a device that exists, and a `stream` is the native handle of one of its
/// streams, null for the default one. Failures throw `DeviceError`. Every function is thread-safe.
class Runtime {
 public:
  /// Whether a launch, a copy or a fill is over when its call returns. If so, a stream is a thread
  /// of ours that makes those calls. If not, they queue their work on a stream of the device's.
  const bool is_synchronous;

  /// Never throws for want of a driver or a device.
  virtual Availability availability() const = 0;
  /// Empty if the planner has all the vendor's libraries that it can use. This loads none.
  virtual std::string why_no_blas() const { return {}; }
  /// Adds a directory whose copies of those libraries come before the system's.
  virtual void look_for_blas_in(std::string_view /*directory*/) const {}
  /// Such as "NVIDIA H100 80GB HBM3".
  virtual std::string device_name(int index) const = 0;
  /// All of the device's memory, in use or not.
  virtual std::size_t capacity(int index) const = 0;

  /// Never destroyed. It aligns to 256 bytes, and throws `OutOfMemory`.
  virtual MemoryResource& memory(MemoryKind kind, int index) const = 0;
  /// Throws `InvalidArgument` if launches on the device cannot reach `pointer`. Does not wait.
  virtual void require_pointer(std::string_view operation, std::string_view operand,
                               const void* pointer, int index) const = 0;
  /// Between any two of the host and the devices of this kind. Pageable host memory must stay as it
  /// is until the stream has got that far.
  virtual void copy(void* to, const void* from, std::size_t bytes, int index,
                    void* stream) const = 0;
  virtual void zero(void* to, std::size_t bytes, int index, void* stream) const = 0;

  virtual std::shared_ptr<StreamState> new_stream(int index) const = 0;
  virtual std::shared_ptr<StreamState> borrow_stream(int index, void* stream) const = 0;
  /// Waits for the launches, copies and fills that have been given this stream.
  virtual void synchronize(int index, void* stream) const = 0;
  /// Whether those go into a graph instead of running.
  virtual bool is_capturing(int /*index*/, void* /*stream*/) const { return false; }
  /// For making a new tensor ready: a stream that waits for no other, if the device has them.
  virtual void* stream_for_allocating(int /*index*/) const { return nullptr; }
  /// The default stream, or one that follows its work while a capture forbids using it.
  virtual void* stream_for_freeing(int /*index*/) const { return nullptr; }

 protected:
  /// A runtime is a constant, so it works before `main` and during exit.
  constexpr explicit Runtime(bool synchronous) : is_synchronous(synchronous) {}
  ~Runtime() = default;
};

}  // namespace einloom::detail
