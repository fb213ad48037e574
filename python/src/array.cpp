// Other libraries' memory in, and the pool's memory out.

#include "binding.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "core/checked.hpp"
#include "core/dtypes.hpp"
#include "core/names.hpp"
#include "memory/cache.hpp"
#include "structure/symmetry.hpp"

namespace einloom::python {
namespace {

using detail::fail;
using namespace nb::literals;

nb::dlpack::dtype dlpack_type(DType dtype) {
  // DLPack's DLDataTypeCode, of which older versions of nanobind name only some.
  enum Code : std::uint8_t {
    int_code = 0,
    uint_code = 1,
    float_code = 2,
    bfloat_code = 4,
    complex_code = 5,
    bool_code = 6,
    e4m3fn_code = 10,
    e5m2_code = 12,
  };
  const auto code = [dtype] {
    if (dtype == DType::bf16) return bfloat_code;
    if (dtype == DType::f8e4m3) return e4m3fn_code;
    if (dtype == DType::f8e5m2) return e5m2_code;
    constexpr Code by_kind[] = {bool_code, uint_code, int_code, float_code, complex_code};
    return by_kind[static_cast<int>(detail::kind_of(dtype))];
  };
  return {code(), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

DType from_dlpack_type(nb::dlpack::dtype type) {
  for (const DType dtype : detail::all_dtypes) {
    if (dlpack_type(dtype) == type) return dtype;
  }
  fail<TypeError>("DLPack type code ", +type.code, " with ", +type.bits, " bits and ", type.lanes,
                  " lanes is not supported");
}

Device from_dlpack_device(int type, int index) {
  switch (type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value: return Device::cpu();
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: return Device::cuda(index);
    default: fail("DLPack device type ", type, " is not supported");
  }
}

/// Up to version 14, CuPy divides a stride in bytes by the element's size as an unsigned number.
/// What that makes of a negative one is too large to mean anything else.
std::int64_t signed_stride(std::int64_t stride, std::int64_t element_bytes) {
  std::uint64_t bytes = 0;
  if (__builtin_mul_overflow(stride, element_bytes, &bytes)) return stride;
  return static_cast<std::int64_t>(bytes) / element_bytes;
}

/// Consumes the capsule. Its deleter runs when the last copy of the Array has gone.
template <class Tensor>
std::optional<Array> consume(nb::handle capsule, bool conjugate) {
  Tensor tensor;
  if (!nb::try_cast(capsule, tensor, false)) return std::nullopt;
  const DType dtype = from_dlpack_type(tensor.dtype());
  Strides strides(tensor.stride_ptr(), tensor.stride_ptr() + tensor.ndim());
  for (std::int64_t& stride : strides)
    stride = signed_stride(stride, static_cast<std::int64_t>(size_of(dtype)));
  Array array{{{dtype, Layout(tensor.shape_ptr(), strides.data(), tensor.ndim())}}};
  array.op = conjugate ? Op::conj : Op::identity;
  array.device = from_dlpack_device(tensor.device_type(), tensor.device_id());
  array.data = const_cast<void*>(tensor.data());
  array.is_writable = !Tensor::ReadOnly;
  if (array.layout.size() != 0) {
    const std::size_t alignment = size_of(detail::real_type(array.dtype));
    if (array.data == nullptr) fail("it has no memory");
    if (reinterpret_cast<std::uintptr_t>(array.data) % alignment != 0) {
      fail("its ", name_of(array.dtype), " elements are not aligned to ", alignment, " bytes");
    }
  }
  array.owner = std::make_shared<Tensor>(std::move(tensor));
  return array;
}

Array from_dlpack(nb::handle capsule, bool conjugate) {
  if (auto array = consume<nb::ndarray<>>(capsule, conjugate)) return *array;
  if (auto array = consume<nb::ndarray<nb::ro>>(capsule, conjugate)) return *array;
  fail<TypeError>("its __dlpack__ gave no usable capsule");
}

std::optional<Array> from_numpy(nb::handle object) {
  const std::optional<Ndarray> found = inspect_ndarray(object);
  if (!found) return std::nullopt;
  return Array{spec_of(object), found->data, found->is_writable,
               std::make_shared<nb::object>(nb::borrow(object))};
}

nb::ndarray<> to_dlpack(nb::pointer_and_handle<Array> self) {
  const Array& array = *self.p;
  const Layout& layout = array.layout;
  const std::vector<std::size_t> shape(layout.shape().begin(), layout.shape().end());
  const int type = array.device->is_cuda() ? nb::device::cuda::value : nb::device::cpu::value;
  return {array.data,
          shape.size(),
          shape.data(),
          self.h,
          layout.strides().data(),
          dlpack_type(array.dtype),
          type,
          array.device->index};
}

Permutations to_permutations(nb::handle even, nb::handle odd) {
  Permutations symmetry;
  for (const nb::handle axes : even) symmetry.even.push_back(to_shape(axes));
  for (const nb::handle axes : odd) symmetry.odd.push_back(to_shape(axes));
  return symmetry;
}

Spec with_symmetry(Spec spec, nb::handle even, nb::handle odd) {
  spec.symmetry = to_permutations(even, odd);
  return spec;
}

}  // namespace

Spec spec_of(nb::handle array) {
  const std::optional<Ndarray> found = inspect_ndarray(array);
  if (!found) return nb::cast<const Spec&>(array);
  Strides strides;
  for (int axis = 0; axis < found->rank; ++axis) strides.push_back(found->stride(axis));
  const Shape shape(found->shape, found->shape + found->rank);
  Spec spec{{found->dtype, Layout(shape, strides)}, found->encoding};
  spec.device = Device::cpu();
  return spec;
}

Array rent(const Spec& spec, const Stream& stream) {
  const auto count = static_cast<std::size_t>(std::max<std::int64_t>(spec.layout.size(), 1));
  detail::StoragePtr lease =
      detail::rent_bytes(*spec.device, detail::saturating_mul(count, size_of(spec.dtype)), stream);
  void* data = lease->data;
  return {spec, data, true, std::make_shared<detail::StoragePtr>(std::move(lease))};
}

const void* input_data(nb::handle array) {
  const std::optional<Ndarray> found = inspect_ndarray(array);
  return found ? found->data : nb::cast<const Array&>(array).data;
}

void* output_data(nb::handle array, std::string_view operation) {
  const std::optional<Ndarray> found = inspect_ndarray(array);
  if (!(found ? found->is_writable : nb::cast<const Array&>(array).is_writable)) {
    fail(operation, ": out is read-only");
  }
  return const_cast<void*>(input_data(array));
}

void bind_arrays(nb::module_& module) {
  nb::class_<Spec>(module, "Spec")
      .def(
          "__init__",
          [](Spec* self, std::string_view dtype, nb::handle shape, std::string_view device,
             nb::handle strides) {
            const Shape extents = to_shape(shape);
            Spec spec{{to_dtype(dtype),
                       strides.is_none() ? Layout(extents) : Layout(extents, to_shape(strides))}};
            spec.device = detail::parse_device(device, "plan");
            new (self) Spec(std::move(spec));
          },
          "dtype"_a, "shape"_a, "device"_a, "strides"_a = nb::none())
      .def_prop_ro("dtype", [](const Spec& self) { return name_of(self.dtype); })
      .def_prop_ro("itemsize", [](const Spec& self) { return size_of(self.dtype); })
      .def_prop_ro("shape", [](const Spec& self) { return to_tuple(self.layout.shape()); })
      .def_prop_ro("strides", [](const Spec& self) { return to_tuple(self.layout.strides()); })
      .def_prop_ro("device", [](const Spec& self) { return to_string(*self.device); })
      .def_prop_ro("conjugate", [](const Spec& self) { return self.op == Op::conj; })
      .def("with_symmetry", with_symmetry)
      .def_prop_ro("is_native",
                   [](const Spec& self) { return self.encoding == detail::Encoding::native; });

  nb::class_<Array, Spec>(module, "Array")
      .def_prop_ro("spec", spec_of)
      .def_ro("writable", &Array::is_writable)
      .def_prop_ro("address",
                   [](const Array& self) { return reinterpret_cast<std::uintptr_t>(self.data); })
      .def("to_dlpack", to_dlpack, nb::rv_policy::reference);
  module.def("check_permutations", [](nb::handle even, nb::handle odd, nb::handle shape) {
    detail::check_permutations(to_permutations(even, odd), to_shape(shape), "Symmetric");
  });
  module.def("from_numpy", from_numpy);
  module.def("from_dlpack", from_dlpack, "capsule"_a, "conjugate"_a = false);
  module.def("rent",
             [](const Spec& spec, const BorrowedStream& on) { return rent(spec, on.stream()); });
}

}  // namespace einloom::python
