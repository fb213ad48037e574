// NumPy's arrays, through its C interface: that is quicker than the buffer protocol or DLPack, and
// reads arrays that they refuse.

#include "binding.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstring>
#include <new>
#include <utility>

#include "core/checked.hpp"
#include "core/dtypes.hpp"
#include "gil.hpp"
#include "memory/cache.hpp"

namespace einloom::python {
namespace {

using Extents = std::array<npy_intp, max_rank>;

// Below this, malloc reuses memory well and choosing an allocator costs more than it saves.
constexpr std::size_t smallest_pooled_result = std::size_t{32} << 10;

PyArrayObject* as_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

std::optional<DType> dtype_of_array(PyArrayObject* array) {
  switch (PyArray_TYPE(array)) {
    case NPY_DOUBLE: return DType::f64;
    case NPY_FLOAT: return DType::f32;
    case NPY_HALF: return DType::f16;
    case NPY_CDOUBLE: return DType::c128;
    case NPY_CFLOAT: return DType::c64;
    case NPY_BOOL: return DType::boolean;
    case NPY_BYTE: return DType::i8;
    case NPY_SHORT: return DType::i16;
    case NPY_INT: return DType::i32;
    case NPY_LONG:
    case NPY_LONGLONG: return DType::i64;
    case NPY_UBYTE: return DType::u8;
    case NPY_USHORT: return DType::u16;
    case NPY_UINT: return DType::u32;
    case NPY_ULONG:
    case NPY_ULONGLONG: return DType::u64;
    default: break;
  }
  static_assert(sizeof(long) == 8);
  constexpr std::string_view prefix = "ml_dtypes.";
  const std::string_view name = PyArray_DESCR(array)->typeobj->tp_name;
  return name.starts_with(prefix) ? find_dtype(name.substr(prefix.size())) : std::nullopt;
}

/// A new reference.
PyArray_Descr* descriptor(DType dtype) {
  static std::array<PyArray_Descr*, static_cast<int>(DType::boolean) + 1> known{};
  PyArray_Descr*& entry = known[static_cast<int>(dtype)];
  if (entry == nullptr) {
    if (detail::is_small_float(dtype) && dtype != DType::f16)
      checked(surviving_exit(PyImport_ImportModule, "ml_dtypes"));
    const nb::str name(name_of(dtype));
    if (PyArray_DescrConverter(name.ptr(), &entry) == NPY_FAIL) throw nb::python_error();
  }
  Py_INCREF(entry);
  return entry;
}

// The pool as one of NumPy's allocators, so that a result owns its data as any other array does.
// Each block starts with its own lease, padded to keep the alignment.
struct alignas(256) Header {
  detail::StoragePtr lease;
  std::size_t bytes;
};

void* pool_malloc(void* /*context*/, std::size_t bytes) {
  try {
    detail::StoragePtr lease = detail::rent_bytes(Device::cpu(), bytes + sizeof(Header));
    void* block = lease->data;
    return new (block) Header{std::move(lease), bytes} + 1;
  } catch (const std::exception&) {
    return nullptr;  // NumPy raises MemoryError, with the shape and the size.
  }
}

void pool_free(void* /*context*/, void* data, std::size_t /*bytes*/) {
  if (data == nullptr) return;
  const detail::StoragePtr lease = std::move(static_cast<Header*>(data)[-1].lease);
}

void* pool_calloc(void* context, std::size_t count, std::size_t size) {
  void* data = pool_malloc(context, count * size);
  return data != nullptr ? std::memset(data, 0, count * size) : nullptr;
}

void* pool_realloc(void* context, void* old, std::size_t bytes) {
  void* data = pool_malloc(context, bytes);
  if (data != nullptr && old != nullptr) {
    std::memcpy(data, old, std::min(bytes, static_cast<Header*>(old)[-1].bytes));
    pool_free(context, old, 0);
  }
  return data;
}

/// While it lasts, NumPy allocates from the pool on this thread.
class PoolScope {
 public:
  PoolScope() {
    static PyDataMem_Handler handler{
        "einloom", 1, {nullptr, pool_malloc, pool_calloc, pool_realloc, pool_free}};
    static const nb::handle capsule =
        checked(PyCapsule_New(&handler, "mem_handler", nullptr)).release();
    previous_ = checked(PyDataMem_SetHandler(capsule.ptr()));
  }
  ~PoolScope() {
    const nb::error_scope keep_error;
    Py_XDECREF(PyDataMem_SetHandler(previous_.ptr()));
  }

 private:
  nb::object previous_;
};

/// Input axis `i` becomes output axis `places[i]`. Axes with one place give their diagonal.
nb::object view(nb::handle source, nb::handle places) {
  const Shape place = to_shape(places);
  PyArrayObject* array = as_array(source);
  if (!PyArray_Check(source.ptr()) || std::cmp_not_equal(place.size(), PyArray_NDIM(array))) {
    detail::fail("view: needs a NumPy array of rank ", place.size());
  }
  Extents shape{};
  Extents strides{};
  int rank = 0;
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    shape.at(place[axis]) = PyArray_DIM(array, axis);
    strides.at(place[axis]) += PyArray_STRIDE(array, axis);
    rank = std::max(rank, static_cast<int>(place[axis]) + 1);
  }
  Py_INCREF(PyArray_DESCR(array));
  nb::object result = checked(PyArray_NewFromDescr(
      &PyArray_Type, PyArray_DESCR(array), rank, shape.data(), strides.data(), PyArray_DATA(array),
      PyArray_FLAGS(array) & NPY_ARRAY_WRITEABLE, nullptr));
  if (PyArray_SetBaseObject(as_array(result), source.inc_ref().ptr()) != 0) {
    throw nb::python_error();
  }
  return as_numpy_result(std::move(result));
}

}  // namespace

std::optional<Ndarray> inspect_ndarray(nb::handle object) {
  if (!PyArray_Check(object.ptr())) return std::nullopt;
  PyArrayObject* array = as_array(object);
  const std::optional<DType> dtype = dtype_of_array(array);
  if (!dtype) return std::nullopt;
  const std::size_t size = size_of(*dtype);
  Ndarray found{.data = PyArray_DATA(array),
                .dtype = *dtype,
                .rank = PyArray_NDIM(array),
                .shape = PyArray_DIMS(array),
                .byte_strides = PyArray_STRIDES(array),
                .is_writable = PyArray_ISWRITEABLE(array) != 0};
  bool is_aligned = PyArray_ISALIGNED(array);
  for (int axis = 0; axis < found.rank; ++axis)
    is_aligned &= found.shape[axis] <= 1 || (found.byte_strides[axis] & (size - 1)) == 0;
  using enum detail::Encoding;
  found.encoding = !PyArray_ISNOTSWAPPED(array) ? swapped : is_aligned ? native : unaligned;
  found.log2_stride_unit = found.encoding == native ? std::countr_zero(size) : 0;
  return found;
}

bool is_plain_ndarray(nb::handle object) { return PyArray_CheckExact(object.ptr()); }

bool is_plain_number(nb::handle object) {
  PyObject* const value = object.ptr();
  return PyLong_CheckExact(value) || PyFloat_CheckExact(value) || PyComplex_CheckExact(value) ||
         (PyArray_IsScalar(value, Number) && !PyArray_IsScalar(value, Timedelta) &&
          PyArray_CheckAnyScalarExact(value) != 0);
}

bool is_lasting_type(nb::handle object) {
  if (PyType_Check(object.ptr()))
    return PyType_HasFeature(reinterpret_cast<PyTypeObject*>(object.ptr()), Py_TPFLAGS_HEAPTYPE) ==
           0;
  if (!PyArray_DescrCheck(object.ptr())) return false;
  const int number = reinterpret_cast<PyArray_Descr*>(object.ptr())->type_num;
  return PyTypeNum_ISNUMBER(number) &&
         checked(reinterpret_cast<PyObject*>(PyArray_DescrFromType(number))).is(object);
}

nb::object new_ndarray(DType dtype, const Layout& layout) {
  const auto size = static_cast<npy_intp>(size_of(dtype));
  const std::int64_t bytes = detail::saturating_mul<std::int64_t>(layout.size(), size);
  if (bytes == INT64_MAX) {
    detail::fail<OutOfMemory>("einloom: a result of shape ", layout.shape(), " is too large");
  }
  Extents strides;
  for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
    strides[axis] = bytes != 0 ? layout.strides()[axis] * size : 0;
  }
  const auto create = [&] {
    return checked(PyArray_NewFromDescr(&PyArray_Type, descriptor(dtype),
                                        static_cast<int>(layout.rank()), layout.shape().data(),
                                        strides.data(), nullptr, 0, nullptr));
  };
  if (std::cmp_less(bytes, smallest_pooled_result)) return create();
  const PoolScope scope;
  return create();
}

nb::object row_major_view(DType dtype, std::span<const std::int64_t> shape, void* data,
                          nb::handle owner) {
  nb::object array =
      checked(PyArray_NewFromDescr(&PyArray_Type, descriptor(dtype), static_cast<int>(shape.size()),
                                   shape.data(), nullptr, data, NPY_ARRAY_CARRAY, nullptr));
  if (PyArray_SetBaseObject(as_array(array), owner.inc_ref().ptr()) != 0) throw nb::python_error();
  return array;
}

nb::object as_numpy_result(nb::object array) {
  return checked(PyArray_Return(as_array(array.release())));
}

void bind_numpy(nb::module_& module) {
  if (PyArray_ImportNumPyAPI() != 0) throw nb::python_error();
  module.def("view", view);
  module.def("new_ndarray", [](const Spec& spec) { return new_ndarray(spec.dtype, spec.layout); });
}

}  // namespace einloom::python
