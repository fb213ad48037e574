// Reductions and element-wise operations.

#include "binding.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/names.hpp"
#include "einsum/monitor.hpp"
#include "gil.hpp"
#include "ops/operation_state.hpp"
#include "routine.hpp"

namespace einloom::python {
namespace {

using detail::ScalarMap;

/// From (spec, labels, unary operator).
Operand to_operand(nb::handle term, std::string_view operation) {
  const auto& spec = nb::cast<const Spec&>(term[0]);
  const Op op = detail::parse_name<Op>(nb::cast<std::string>(term[2]), operation);
  Operand operand(spec.dtype, spec.layout, to_shape(nb::object(term[1])), op);
  operand.device = spec.device;
  return operand;
}

/// For its lifetime the GIL is free, and the engines that this thread runs hear Ctrl-C.
class Interruptible {
  Unlocked unlocked_;
  Progress signals_ = unlocked_.progress(Py_None);
  detail::Monitor monitor_{&signals_, {}};
  detail::Interrupt interrupt_ = monitor_.watch_engines();
};

/// Its scalars are a reduction's alpha and beta, or else one for each operand. On a GPU the work is
/// only queued.
class Operation : public Routine {
 public:
  Operation(const detail::Formula& formula, ScalarMap scalars, const Stream& stream)
      : state_(formula, scalars, {.blocking = stream.device().is_cpu(), .stream = stream}, {}),
        output_(formula.operands.back()->dtype, formula.operands.back()->layout),
        name_(formula.name),
        scalar_name_(std::string(name_) + ": a scalar"),
        is_binary_(scalars == ScalarMap::binary),
        is_brief_(stream.device().is_cpu() &&
                  state_.plan().estimated_seconds() < shortest_unlocked_seconds) {
    output_.device = stream.device();
  }

  const EinsumOperand& output() const override { return output_; }

 private:
  void execute(const nb::tuple& operands, nb::handle out, const nb::tuple& scalars) const override {
    // The second of two inputs is C, and is scaled by gamma.
    const auto role = [&](std::size_t i) { return i == 1 && is_binary_ ? 2 : i; };
    std::array<std::optional<Input>, 3> inputs;
    const Output output(output_data(out, name_));
    detail::OperationState::Call call{nullptr, nullptr, nullptr, &output};
    for (std::size_t i = 0; i < operands.size(); ++i)
      call.at(role(i)) = &inputs.at(i).emplace(input_data(operands[i]));
    ExecuteOptions options{.alpha = to_scalar(scalars[0], scalar_name_)};
    for (std::size_t i = 1; i < scalars.size(); ++i)
      (role(i) == 1 ? options.beta : options.gamma) = to_scalar(scalars[i], scalar_name_);
    if (is_brief_) return state_.execute(call, options);

    const Interruptible interruptible;
    state_.execute(call, options);
  }

  detail::OperationState state_;
  EinsumOperand output_;
  std::string_view name_;
  std::string scalar_name_;
  bool is_binary_;
  bool is_brief_;
};

Operation reduction(nb::handle input, nb::handle output, std::string_view op,
                    const Stream& stream) {
  constexpr std::string_view name = "reduce";
  const Operand a = to_operand(input, name);
  const Operand d = to_operand(output, name);
  return {{.name = name,
           .operands = {&a, nullptr, &d, &d},
           .fold = detail::parse_name<Op>(op, name),
           .merge = Op::add},
          ScalarMap::fold,
          stream};
}

Operation elementwise(nb::handle inputs, nb::handle output, const std::vector<std::string>& binary,
                      bool groups_right, const Stream& stream) {
  constexpr std::string_view name = "elementwise";
  std::vector<Operand> in;
  for (const nb::handle input : inputs) in.push_back(to_operand(input, name));
  const Operand d = to_operand(output, name);
  const auto op = [&](std::size_t i) { return detail::parse_name<Op>(binary.at(i), name); };
  const Operand* const a = &in.at(0);
  if (in.size() == 1) {
    return {{.name = name,
             .operands = {a, nullptr, nullptr, &d},
             .operand_names = {"A", "", "", "B"},
             .converts = true},
            ScalarMap::permutation,
            stream};
  }
  if (in.size() == 2) {
    return {{.name = name, .operands = {a, nullptr, &in[1], &d}, .merge = op(0)},
            ScalarMap::binary,
            stream};
  }
  detail::Formula formula{
      .name = name, .operands = {a, &in[1], &in[2], &d}, .combine = op(0), .merge = op(1)};
  if (!groups_right) return {formula, ScalarMap::trinary, stream};
  return {detail::grouped_right(formula), ScalarMap::right_trinary, stream};
}

}  // namespace

void bind_operations(nb::module_& module) {
  const nb::class_<Operation, Routine> operation(module, "Operation");
  module.def("reduction", reduction);
  module.def("elementwise", elementwise);
}

}  // namespace einloom::python
