// Reductions and element-wise operations.

#include "binding.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <string>
#include <vector>

#include <einloom/operations.hpp>

#include "core/message.hpp"
#include "core/names.hpp"
#include "einsum/monitor.hpp"
#include "gil.hpp"

namespace einloom::python {
namespace {

/// One array of an element-wise operation or a reduction, from (array, labels, operator, scalar).
struct Term {
  Term(nb::handle parts, std::string_view operation)
      : operand(describe(parts, operation)),
        data(nb::cast<const Array&>(parts[0]).data),
        scale(to_scalar(nb::object(parts[3]), detail::concat(operation, ": a scalar"))) {}

  static Operand describe(nb::handle parts, std::string_view operation) {
    const auto& array = nb::cast<const Array&>(parts[0]);
    const Op op = detail::parse_name<Op>(nb::cast<std::string>(parts[2]), operation);
    Operand described(array.dtype, array.layout, to_shape(nb::object(parts[1])), op);
    described.device = array.device;
    return described;
  }

  Operand operand;
  void* data;
  Scalar scale;
};

/// On a GPU the work is only queued.
PlanOptions on(const Stream& stream) {
  return {.blocking = stream.device().is_cpu(), .stream = stream};
}

/// For its lifetime the GIL is free, and the engines that this thread runs hear Ctrl-C.
class Interruptible {
  Unlocked unlocked_;
  Progress signals_ = unlocked_.progress(Py_None);
  detail::Monitor monitor_{&signals_, {}};
  detail::Interrupt interrupt_ = monitor_.watch_engines();
};

void reduce(nb::handle input, nb::handle output, std::string_view op, const Stream& stream) {
  const Term a(input, "reduce");
  const Term d(output, "reduce");
  const Op fold = detail::parse_name<Op>(op, "reduce");
  Interruptible interruptible;
  Reduction(a.operand, d.operand, fold, on(stream))
      .execute(a.data, d.data, {.alpha = a.scale, .beta = d.scale});
}

void elementwise(nb::handle inputs, nb::handle output, const std::vector<std::string>& binary,
                 bool groups_right, const Stream& stream) {
  std::vector<Term> in;
  for (const nb::handle input : inputs) in.emplace_back(input, "elementwise");
  const Term d(output, "elementwise");
  const auto op = [&](std::size_t i) {
    return detail::parse_name<Op>(binary.at(i), "elementwise");
  };
  Interruptible interruptible;
  if (in.size() == 1) {
    Permutation(in[0].operand, d.operand, on(stream))
        .execute(in[0].data, d.data, {.alpha = in[0].scale});
  } else if (in.size() == 2) {
    ElementwiseBinary(in[0].operand, in[1].operand, d.operand, op(0), on(stream))
        .execute(in[0].data, in[1].data, d.data, {.alpha = in[0].scale, .gamma = in[1].scale});
  } else {
    ElementwiseTrinary(in.at(0).operand, in[1].operand, in[2].operand, d.operand, op(0), op(1),
                       groups_right ? Grouping::right : Grouping::left, on(stream))
        .execute(in[0].data, in[1].data, in[2].data, d.data,
                 {.alpha = in[0].scale, .beta = in[1].scale, .gamma = in[2].scale});
  }
}

}  // namespace

void bind_operations(nb::module_& module) {
  module.def("reduce", reduce);
  module.def("elementwise", elementwise);
}

}  // namespace einloom::python
