// Another library's stream, and the memory that it lends for the work on it.

#include "binding.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>

#include <unordered_map>
#include <utility>

#include "core/names.hpp"
#include "gil.hpp"
#include "memory/streams.hpp"

namespace einloom::python {

using namespace nb::literals;

/// A function `allocate(dtype, shape, strides)`, which gives an array and its address.
class BorrowedStream::Allocator final : public MemoryResource {
 public:
  Allocator(nb::object function, Device device) : function_(std::move(function)), device_(device) {}

  NewArray make(DType dtype, const Shape& shape, const Strides& strides) const {
    const nb::tuple arguments = nb::make_tuple(name_of(dtype), to_tuple(shape), to_tuple(strides));
    auto [array, address] = nb::cast<std::pair<nb::object, std::uintptr_t>>(
        checked(surviving_exit(PyObject_CallObject, function_.ptr(), arguments.ptr())));
    return {std::move(array), reinterpret_cast<void*>(address)};  // NOLINT(*-no-int-to-ptr)
  }

  void* allocate(std::size_t bytes, const Stream& /*stream*/) override {
    const Locked locked;
    auto [array, data] = make(DType::u8, {static_cast<std::int64_t>(bytes)}, {1});
    lent_.emplace(data, std::move(array));
    return data;
  }

  void deallocate(void* block, std::size_t /*bytes*/, const Stream& /*stream*/) noexcept override {
    const Locked locked;
    // Out of the table first, since dropping an array may let other threads run.
    const auto dropped = lent_.extract(block);
  }

  Device device() const noexcept override { return device_; }

 private:
  nb::object function_;
  Device device_;
  std::unordered_map<void*, nb::object> lent_;  // the GIL guards it
};

BorrowedStream::BorrowedStream(Device device, void* native, nb::object allocate)
    : allocator_(allocate.is_none() ? nullptr
                                    : std::make_shared<Allocator>(std::move(allocate), device)),
      stream_(detail::borrow_stream(device, native, allocator_.get())) {}

BorrowedStream::NewArray BorrowedStream::new_array(const Spec& spec) const {
  if (allocator_ == nullptr) detail::fail("einloom: the stream has no allocator");
  return allocator_->make(spec.dtype, spec.layout.shape(), spec.layout.strides());
}

void bind_stream(nb::module_& module) {
  nb::class_<BorrowedStream>(module, "Stream")
      .def(
          "__init__",
          [](BorrowedStream* self, std::string_view name, std::uintptr_t handle,
             nb::object allocate) {
            // NOLINTNEXTLINE(performance-no-int-to-ptr): frameworks give streams as integers
            void* native = reinterpret_cast<void*>(handle);
            new (self)
                BorrowedStream(detail::parse_device(name, "stream"), native, std::move(allocate));
          },
          "device"_a, "handle"_a = 0, "allocate"_a = nb::none())
      .def("new",
           [](const BorrowedStream& self, const Spec& spec) { return self.new_array(spec).array; })
      .def("synchronize", [](const BorrowedStream& self) {
        const Unlocked unlocked;
        self.stream().synchronize();
      });
}

}  // namespace einloom::python
