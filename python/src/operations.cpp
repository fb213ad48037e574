// Reductions and element-wise operations.

#include "binding.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/names.hpp"
#include "einsum/monitor.hpp"
#include "gil.hpp"
#include "ops/definitions.hpp"

namespace einloom::python {
namespace {

using namespace detail;
using Names = std::vector<std::string>;

/// Its scalars are a reduction's alpha and beta, or else one for each operand. On a GPU the work is
/// only queued.
class Operation : public Routine {
 public:
  Operation(const Definition& what, Device device)
      : Routine(what.formula.name,
                {what.formula.operands[D]->dtype, what.formula.operands[D]->layout}, device),
        state_(what.formula, what.scalars, {.blocking = device.is_cpu()}, {}),
        scalar_name_(std::string(what.formula.name) + ": a scalar"),
        is_binary_(what.scalars == ScalarMap::binary),
        is_brief_(state_.plan().estimated_seconds() < shortest_unlocked_seconds) {}

 private:
  void execute(const nb::tuple& operands, void* result, const nb::tuple& scalars,
               const Stream* stream) const override {
    // The second of two inputs is C, and is scaled by gamma.
    const auto role = [&](std::size_t i) { return i == 1 && is_binary_ ? 2 : i; };
    std::array<std::optional<Input>, 3> inputs;
    const Output output(result);
    OperationState::Call call{nullptr, nullptr, nullptr, &output};
    for (std::size_t i = 0; i < operands.size(); ++i)
      call.at(role(i)) = &inputs.at(i).emplace(input_data(operands[i]));
    ExecuteOptions options{.alpha = to_scalar(scalars[0], scalar_name_)};
    if (stream != nullptr) options.stream = *stream;
    for (std::size_t i = 1; i < scalars.size(); ++i)
      (role(i) == 1 ? options.beta : options.gamma) = to_scalar(scalars[i], scalar_name_);
    if (is_brief_) return state_.execute(call, options);

    // The engines that this thread runs hear Ctrl-C.
    const Unlocked unlocked;
    const Progress signals = unlocked.progress(Py_None);
    Monitor monitor(&signals, {});
    const Interrupt interrupt = monitor.watch_engines();
    state_.execute(call, options);
  }

  OperationState state_;
  std::string scalar_name_;
  bool is_binary_;
  bool is_brief_;
};

/// `specs` are the network's inputs and then its output. `binary` has a reduction's operator, or
/// else those that join the inputs.
Operation plan(const Network& network, const std::vector<Spec>& specs, const Names& unary,
               const Names& binary, bool reduces, bool groups_right) {
  const Device device = *specs[0].device;
  const std::string_view name = reduces ? "reduce" : "elementwise";
  std::vector<Operand> x;
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const LabelIds& labels = i < network.inputs.size() ? network.inputs[i] : network.output;
    const Op op = i < unary.size() ? parse_name<Op>(unary[i], name) : Op::identity;
    x.emplace_back(specs[i].dtype, specs[i].layout, Shape(labels), op);
    x.back().device = specs[i].device;
  }
  std::vector<Op> op;
  for (const std::string& each : binary) op.push_back(parse_name<Op>(each, name));
  if (reduces) return {define_reduction(name, x[0], x[1], x[1], op[0]), device};
  if (op.empty()) return {define_permutation(name, x[0], x[1]), device};
  if (op.size() == 1) return {define_binary(name, x[0], x[1], x[2], op[0]), device};
  const Grouping grouping = groups_right ? Grouping::right : Grouping::left;
  return {define_trinary(name, x[0], x[1], x[2], x[3], op[0], op[1], grouping), device};
}

}  // namespace

void bind_operations(nb::module_& module) {
  const nb::class_<Operation, Routine> operation(module, "Operation");
  module.def("operation", plan);
}

}  // namespace einloom::python
