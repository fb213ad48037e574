#include "execution/stages.hpp"

#include <algorithm>
#include <utility>

#include <einloom/runtime.hpp>

#include "core/message.hpp"
#include "einsum/layouts.hpp"
#include "execution/state.hpp"
#include "structure/symmetry.hpp"

namespace einloom::detail {
namespace {

Settings settings_of(const EinsumOperands& operands, const PlanOptions& options) {
  const std::span inputs = operands.inputs;
  const std::optional<OperandView>& output = operands.output;
  const auto first = std::ranges::find_if(inputs, [](auto& x) { return x.device.has_value(); });
  if (first == inputs.end())
    return settings_for("einsum", options, output ? output->device : std::nullopt);
  const auto require_same = [&](const OperandView& other, const auto&... name) {
    if (!other.device || other.device == first->device) return;
    fail("einsum: operand ", first - inputs.begin(), " is on ", *first->device, " but ", name...,
         " is on ", *other.device);
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) require_same(inputs[i], "operand ", i);
  if (output) require_same(*output, "the output");
  return settings_for("einsum", options, first->device);
}

DType promoted_type(const EinsumOperands& operands) {
  const std::optional<OperandView>& output = operands.output;
  DType promoted = output ? output->dtype : operands.inputs.front().dtype;
  for (const OperandView& input : operands.inputs) promoted = promote(promoted, input.dtype);
  // No integer type holds both u64 and a signed one, and NumPy's f64 would not be exact.
  const bool stays_whole = output && !is_floating(output->dtype);
  return stays_whole && is_floating(promoted) ? DType::u64 : promoted;
}

EinsumOperand owned(const OperandView& view) {
  EinsumOperand operand(view.dtype, *view.layout, view.op);
  operand.device = view.device;
  return operand;
}

std::vector<EinsumOperand> owned(std::span<const OperandView> views) {
  std::vector<EinsumOperand> operands;
  operands.reserve(views.size());
  for (const OperandView& view : views) operands.push_back(owned(view));
  return operands;
}

Layout new_output_layout(const NetworkPlan& plan, const EinsumOperands& operands) {
  Shape shape = plan.network.output_shape();
  if (operands.order == OutputOrder::row_major) return shape;
  if (operands.order == OutputOrder::column_major) return Layout::column_major(std::move(shape));
  std::vector<Layout> layouts;
  layouts.reserve(operands.inputs.size());
  for (const OperandView& input : operands.inputs) layouts.push_back(*input.layout);
  return best_output_layout(plan, layouts);
}

std::vector<Conversion> conversions_of(const EinsumOperands& operands) {
  if (!operands.cast_to) return {};
  const DType dtype = *operands.cast_to;
  const std::optional<OperandView>& output = operands.output;
  std::vector<Conversion> all;
  all.reserve(operands.inputs.size() + 1);
  for (const OperandView& input : operands.inputs)
    all.push_back(input_conversion(dtype, input.dtype, input.encoding));
  all.push_back(output ? output_conversion(dtype, output->dtype, output->encoding) : Conversion{});
  if (std::ranges::none_of(all, &Conversion::is_needed)) all.clear();
  return all;
}

/// Checks them. Empty if no input declares one.
std::vector<Permutations> symmetries_of(std::span<const OperandView> inputs) {
  std::vector<Permutations> all;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].symmetry == nullptr) continue;
    check_permutations(*inputs[i].symmetry, inputs[i].layout->shape(),
                       concat("einsum: operand ", i));
    all.resize(inputs.size());
    all[i] = *inputs[i].symmetry;
  }
  return all;
}

}  // namespace

Network make_network(Subscripts equation, std::vector<Shape> shapes, bool may_sum_ellipsis,
                     std::string_view operation) {
  Equation parsed = equation.sublists() != nullptr ? make_equation(*equation.sublists())
                                                   : parse_equation(equation.text(), operation);
  parsed.may_sum_ellipsis = may_sum_ellipsis;
  return make_network(parsed, std::move(shapes));
}

NetworkPlanPtr find_path(PathProblem problem, const PathOptions& search,
                         const std::stop_token& stop) {
  const int threads = problem.threads != 0 ? problem.threads : get_num_threads();
  return std::make_shared<const NetworkPlan>(plan_network(std::move(problem.network), problem.dtype,
                                                          search, search_threads(threads), stop,
                                                          problem.output_dtype, problem.device));
}

EinsumExecutable bind_operands(NetworkPlanPtr plan, const EinsumOperands& operands,
                               const PlanOptions& options, const std::stop_token& stop) {
  EinsumOperand output = operands.output
                             ? owned(*operands.output)
                             : EinsumOperand(plan->dtype, new_output_layout(*plan, operands));
  return {std::move(plan),          owned(operands.inputs),
          std::move(output),        settings_of(operands, options),
          options.precision,        stop,
          conversions_of(operands), symmetries_of(operands.inputs)};
}

PathProblem path_problem(const EinsumRequest& request) {
  const EinsumOperands& operands = request.operands;
  std::vector<Shape> shapes;
  shapes.reserve(operands.inputs.size());
  for (const OperandView& input : operands.inputs) shapes.push_back(input.layout->shape());
  Network network = make_network(request.equation, std::move(shapes), request.may_sum_ellipsis);
  const DeviceType device = settings_of(operands, request.options).device.type;
  const DType dtype = operands.cast_to ? *operands.cast_to : promoted_type(operands);
  if (!operands.cast_to) {  // Casts would make any types fit.
    check_operands(
        network, dtype, owned(operands.inputs),
        operands.output ? owned(*operands.output) : EinsumOperand(dtype, network.output_shape()));
  }
  symmetries_of(operands.inputs);  // for its checks
  const DType output_dtype = operands.output ? operands.output->dtype : dtype;
  return {std::move(network), dtype, output_dtype, device, request.options.threads};
}

EinsumPtr plan_einsum(const EinsumRequest& request, const std::stop_token& stop) {
  NetworkPlanPtr plan = find_path(path_problem(request), request.search, stop);
  return std::make_shared<const EinsumState>(std::move(plan), request.operands, request.options,
                                             stop);
}

}  // namespace einloom::detail
