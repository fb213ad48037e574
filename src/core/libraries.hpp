#pragma once

// The shared libraries that the process has loaded. Python's wheels each bring their own copy of
// OpenMP or OpenBLAS, under a name of their own, so there may be several of one kind.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace einloom::detail {

inline constexpr std::size_t max_libraries_of_a_kind = 8;
inline constexpr std::array<std::string_view, 3> openmp_names{"libgomp", "libomp", "libiomp"};

/// A library that stays loaded from now on, so that addresses in it stay valid.
class Library {
 public:
  Library() = default;
  explicit Library(void* handle) : handle_(handle) {}

  /// Null if it exports no such function.
  template <class Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(exported(name));
  }

  /// A writable static variable, looked up as a debugger would, in the symbol table of the file.
  /// Null unless the file is the one that was loaded, and has exactly one of that name and size.
  void* private_variable(std::string_view name, std::size_t bytes) const;

  explicit operator bool() const { return handle_ != nullptr; }
  bool operator==(const Library&) const = default;

 private:
  void* exported(const char* name) const;

  void* handle_ = nullptr;
};

/// In the order of loading, followed by empty ones.
using Libraries = std::array<Library, max_libraries_of_a_kind>;

/// Those whose file's name holds one of `names`.
Libraries find_libraries(std::span<const std::string_view> names);

/// How many times the process has loaded a library.
std::uint64_t library_loads();

}  // namespace einloom::detail
