#pragma once

// Everything that einloom throws. Each message opens with the operation and gives the values.

#include <new>
#include <stdexcept>
#include <string>

#include <einloom/export.hpp>

namespace einloom {

/// A shape, label, option or other argument makes no sense. Python sees `ValueError`.
class EINLOOM_API InvalidArgument : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

/// An element type does not fit the operation. Python sees `TypeError`.
class EINLOOM_API TypeError : public InvalidArgument {
 public:
  using InvalidArgument::InvalidArgument;
};

/// An index, axis or view lies outside its tensor.
class EINLOOM_API OutOfRange : public std::out_of_range {
 public:
  using std::out_of_range::out_of_range;
};

/// An object was used after it was moved from or released.
class EINLOOM_API InvalidState : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

/// A device is absent, is of the wrong type, or reported a failure.
class EINLOOM_API DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Work was stopped through its `std::stop_token`.
class EINLOOM_API Cancelled : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A file cannot be read or written.
class EINLOOM_API FileError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// There is not enough memory. Python sees `MemoryError`.
class EINLOOM_API OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(const std::string& message) : message_(message) {}  // NOLINT(*-missing)
  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // unlike a string, it copies without throwing
};

}  // namespace einloom
