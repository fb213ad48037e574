// Block-sparse tensors whose blocks are NumPy arrays, and einsum over them.

#include "binding.hpp"

#include <nanobind/stl/complex.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "core/names.hpp"
#include "execution/plan_cache.hpp"
#include "execution/sparse_calls.hpp"
#include "gil.hpp"
#include "structure/dense_blocks.hpp"

namespace einloom::python {
namespace {

using namespace detail;
using namespace nb::literals;

struct Blocks {
  SparsePtr tensor;
  nb::object arrays;  ///< that it borrows, if any
};

/// Of a row-major array of int64.
std::span<const std::int64_t> integers(nb::handle array, int rank) {
  const std::optional<Ndarray> found = inspect_ndarray(array);
  bool fits = found && found->dtype == DType::i64 && found->rank == rank &&
              found->encoding == Encoding::native;
  std::int64_t size = 1;
  for (int axis = rank - 1; fits && axis >= 0 && size != 0; size *= found->shape[axis--])
    fits = found->shape[axis] <= 1 || found->stride(axis) == size || found->shape[0] == 0;
  if (!fits) fail<TypeError>("BlockSparse: a table is not a row-major array of int64");
  return {static_cast<const std::int64_t*>(found->data), static_cast<std::size_t>(size)};
}

Ndarray inspect_block(nb::handle array, const auto&... name) {
  const std::optional<Ndarray> found = inspect_ndarray(array);
  if (!found) fail<TypeError>("BlockSparse: ", name..., " is not an array of a floating type");
  if (found->encoding != Encoding::native)
    fail<TypeError>("BlockSparse: ", name..., " is byte-swapped or misaligned");
  return *found;
}

TensorRef to_ref(nb::handle array) {
  const Ndarray found = inspect_block(array, "a dense array");
  return {found.data, found.dtype, spec_of(array).layout};
}

/// For each mode, `edges` has where each section begins, and where the last one ends.
Sections to_sections(nb::handle edges) {
  Sections sections;
  sections.reserve(nb::len(edges));
  for (const nb::handle mode : edges) {
    const std::span all = integers(mode, 1);
    auto& extents = sections.emplace_back(all.empty() ? 0 : all.size() - 1);
    for (std::size_t i = 0; i < extents.size(); ++i) extents[i] = all[i + 1] - all[i];
  }
  return sections;
}

Blocks borrow(nb::handle edges, nb::handle coordinates, nb::handle blocks,
              std::optional<std::string_view> dtype, std::vector<std::complex<double>> factors) {
  const nb::tuple arrays(blocks);
  const std::span table = integers(coordinates, 2);
  const auto [rows, columns] =
      std::pair(inspect_ndarray(coordinates)->shape[0], inspect_ndarray(coordinates)->shape[1]);
  if (std::cmp_not_equal(rows, arrays.size()))
    fail("BlockSparse: there are ", rows, " rows of coordinates for ", arrays.size(), " blocks");
  SparseBuilder builder(to_sections(edges), arrays.size(),
                        dtype ? std::optional(to_dtype(*dtype)) : std::nullopt);
  bool is_writable = true;
  std::array<std::int64_t, max_rank> strides;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const Ndarray block = inspect_block(PyTuple_GET_ITEM(arrays.ptr(), i), "block ", i);
    for (int axis = 0; axis < block.rank; ++axis) strides[axis] = block.stride(axis);
    builder.add(table.subspan(i * columns, columns), block.dtype, block.data,
                std::span(block.shape, block.rank), std::span(strides).first(block.rank));
    is_writable &= block.is_writable;
  }
  const std::shared_ptr<SparseTensor> tensor = std::move(builder).finish(std::move(factors));
  tensor->is_writable = is_writable;
  return {tensor, arrays};
}

Blocks whole(nb::handle array) {
  const std::shared_ptr<SparseTensor> tensor = as_one_block(to_ref(array));
  tensor->is_writable = inspect_ndarray(array)->is_writable;
  return {tensor, nb::borrow(array)};
}

nb::object coordinates_of(const Blocks& self) {
  const BlockStructure& structure = *self.tensor->structure;
  nb::object table =
      new_ndarray(DType::i64, Shape{structure.blocks, std::ssize(structure.sections)});
  std::ranges::copy(structure.coordinates,
                    static_cast<std::int64_t*>(inspect_ndarray(table)->data));
  return table;
}

nb::object views_of(nb::pointer_and_handle<Blocks> self) {
  const SparseTensor& tensor = *self.p->tensor;
  const BlockStructure& structure = *tensor.structure;
  nb::object list = checked(PyList_New(structure.blocks));
  std::array<std::int64_t, max_rank> extents, strides;
  for (std::int32_t block = 0; block < structure.blocks; ++block) {
    structure.get_layout(block, extents.data(), strides.data());
    nb::object view = row_major_view(tensor.dtype, std::span(extents).first(structure.rank()),
                                     tensor.data(block), self.h);
    PyList_SET_ITEM(list.ptr(), block, view.release().ptr());
  }
  return list;
}

/// A request, with all that it refers to.
class Request {
 public:
  Request(nb::handle equation, const nb::tuple& operands, nb::handle conj,
          std::optional<std::string_view> dtype, nb::handle optimize, std::string_view precision,
          std::optional<std::size_t> memory_limit)
      : inputs_(operands.size()),
        request_{.equation = to_subscripts(equation, sublists_),
                 .inputs = inputs_,
                 .search = to_search(optimize, memory_limit),
                 .options = {.precision = parse_name<Precision>(precision, "einsum")}} {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      inputs_[i] = {nb::cast<const Blocks&>(operands[i]).tensor.get(),
                    !conj.is_none() && nb::bool_(conj[i])};
    }
    if (dtype) request_.dtype = to_dtype(*dtype);
  }

  SparseRequest& get() { return request_; }

  SparsePlanPtr plan(nb::handle listener = Py_None) {
    if (SparsePlanPtr found = find_sparse_plan(request_)) return found;
    const Unlocked unlocked;
    SparseRequest heard = request_;
    heard.search.progress = unlocked.progress(listener);
    return cached_sparse_plan(heard);
  }

 private:
  Sublists sublists_;
  std::vector<SparseInput> inputs_;
  SparseRequest request_;
};

std::optional<Blocks> contract(nb::handle equation, const nb::tuple& operands, const Blocks* out,
                               nb::handle alpha, nb::handle beta, nb::handle conj,
                               std::optional<std::string_view> dtype, nb::handle optimize,
                               std::string_view precision, std::optional<std::size_t> memory_limit,
                               bool sorts_by_last, nb::handle listener) {
  Request call(equation, operands, conj, dtype, optimize, precision, memory_limit);
  SparseRequest& request = call.get();
  if (out != nullptr) request.output = out->tensor.get();
  if (sorts_by_last) request.order = BlockOrder::column_major;
  const Scalar s = to_scalar(alpha, "einsum: alpha"), c = to_scalar(beta, "einsum: beta");
  const SparsePlanPtr plan = call.plan();
  const auto run = [&] {
    if (plan->estimated_seconds() < shortest_unlocked_seconds)
      return run_sparse(*plan, request, s, c);
    const Unlocked unlocked;
    const Progress progress = unlocked.progress(listener);
    return run_sparse(*plan, request, s, c, &progress);
  };
  SparsePtr result = run();
  return result != nullptr ? std::optional(Blocks{std::move(result)}) : std::nullopt;
}

SparsePlanPtr plan(nb::handle equation, const nb::tuple& operands, nb::handle conj,
                   std::string_view dtype, nb::handle optimize, std::string_view precision,
                   std::optional<std::size_t> memory_limit, std::optional<double> seconds,
                   nb::handle listener) {
  Request call(equation, operands, conj, dtype, optimize, precision, memory_limit);
  call.get().search.search_seconds = seconds;
  return call.plan(listener);
}

}  // namespace

void bind_sparse(nb::module_& module) {
  nb::class_<Blocks>(module, "Blocks")
      .def_static("borrow", borrow, "edges"_a, "coordinates"_a, "blocks"_a, "dtype"_a.none(),
                  "factors"_a = std::vector<std::complex<double>>())
      .def_static("whole", whole)
      .def_static("from_dense",
                  [](nb::handle array, nb::handle edges) {
                    const TensorRef dense = to_ref(array);
                    const Sections sections = to_sections(edges);
                    const Unlocked unlocked;
                    return Blocks{sparse_from_dense(dense, sections)};
                  })
      .def("write_to",
           [](const Blocks& self, nb::handle array) {
             const TensorRef dense = to_ref(array);
             const Unlocked unlocked;
             write_blocks(*self.tensor, dense);
           })
      .def("add",
           [](const Blocks& self, const Blocks& other, double factor) {
             const Unlocked unlocked;
             return Blocks{add_sparse(*self.tensor, *other.tensor, factor)};
           })
      .def("require_distinct",
           [](const Blocks& self) { require_distinct(*self.tensor->structure); })
      .def("coordinates", coordinates_of)
      .def("views", views_of)
      .def_prop_ro("sections", [](const Blocks& self) { return self.tensor->structure->sections; })
      .def_prop_ro("shape",
                   [](const Blocks& self) { return to_tuple(self.tensor->structure->shape()); })
      .def_prop_ro("count", [](const Blocks& self) { return self.tensor->structure->blocks; })
      .def_prop_ro("dtype", [](const Blocks& self) { return name_of(self.tensor->dtype); });

  module.def("contract", contract, "equation"_a, "operands"_a, "out"_a = nb::none(), "alpha"_a = 1,
             "beta"_a = 0, "conj"_a = nb::none(), "dtype"_a = nb::none(), "optimize"_a = "auto",
             "precision"_a = "standard", "memory_limit"_a = nb::none(), "sorts_by_last"_a = false,
             "listener"_a = nb::none());

  nb::class_<SparsePlan>(module, "SparsePlan")
      .def_prop_ro("path", &SparsePlan::path)
      .def_prop_ro("flops", &SparsePlan::flops)
      .def_prop_ro("peak_bytes", &SparsePlan::peak_bytes)
      .def("__str__", &SparsePlan::describe);
  module.def("plan_sparse", plan, "equation"_a, "operands"_a, "conj"_a.none(), "dtype"_a,
             "optimize"_a, "precision"_a, "memory_limit"_a.none(), "seconds"_a.none(),
             "listener"_a.none());
}

}  // namespace einloom::python
