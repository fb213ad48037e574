#pragma once

// The compiled, type-erased half of `Tensor`.

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include <einloom/export.hpp>
#include <einloom/memory_resource.hpp>
#include <einloom/tensor_ref.hpp>

namespace einloom::detail {

class Pool;

/// What a new tensor's elements are.
enum class Contents : std::uint8_t { zeros, uninitialized };

class EINLOOM_API TensorCore {
 public:
  TensorCore() noexcept = default;
  /// Straight from a resource. Any stream may use it at once.
  TensorCore(MemoryResource& memory, DType dtype, Layout layout, Contents contents);
  /// From a pool, for work on `stream`.
  TensorCore(Pool& pool, DType dtype, const Shape& shape, Contents contents, const Stream& stream);

  /// For an operation's result: uninitialised, and warm from the process's pool for `memory`,
  /// which must be built in.
  static TensorCore for_result(MemoryResource& memory, DType dtype, const Shape& shape,
                               const Stream& stream = {});

  TensorCore(TensorCore&&) noexcept = default;
  TensorCore& operator=(TensorCore&&) noexcept = default;
  ~TensorCore() = default;

  bool is_valid() const noexcept { return static_cast<bool>(ref_.storage()); }
  bool is_view() const noexcept { return is_view_; }
  std::uint64_t uid() const noexcept { return uid_; }
  const std::string& name() const noexcept { return name_; }
  void set_name(std::string name) noexcept { name_ = std::move(name); }
  void release_storage() noexcept { ref_.storage_ = {}; }

  const TensorRef& ref(const char* operation) const {
    if (!is_valid()) refuse_invalid(operation);
    return ref_;
  }

  /// How many elements after the start of storage the one at `index` lies.
  std::int64_t position(const std::int64_t* index, std::size_t rank) const {
    const Layout& layout = ref("index").layout();
    if (rank != layout.rank()) refuse_index(index, rank);
    std::int64_t result = layout.offset();
    for (std::size_t mode = 0; mode < rank; ++mode) {
      if (index[mode] < 0 || index[mode] >= layout.shape()[mode]) refuse_index(index, rank);
      result += index[mode] * layout.strides()[mode];
    }
    return result;
  }
  std::int64_t scalar_position() const;

  void reshape(const Shape& shape);
  void flatten();

  TensorCore view() const;
  TensorCore view(const Shape& shape, std::int64_t offset) const;
  TensorCore permute(const Index& axes) const;
  TensorCore slice(std::int64_t axis, std::int64_t start, std::int64_t stop,
                   std::int64_t step) const;
  TensorCore broadcast_to(const Shape& shape) const;
  TensorCore diagonal(std::int64_t axis1, std::int64_t axis2, std::int64_t offset) const;

  std::string to_string(bool show_values) const;

 private:
  TensorCore(const TensorRef& viewed, Layout layout);
  void attach(StoragePtr storage, Device device) noexcept;

  std::string subject() const;
  [[noreturn]] void refuse_invalid(const char* operation) const;
  [[noreturn]] void refuse_index(const std::int64_t* index, std::size_t rank) const;

  TensorRef ref_;
  std::string name_;
  std::uint64_t uid_ = 0;
  bool is_view_ = false;
};

}  // namespace einloom::detail
