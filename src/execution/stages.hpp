#pragma once

// An einsum is planned in three stages, each of which knows more about the operands than the last:
//
//     make_network    equation and shapes             ->  Network           labels and extents
//     find_path       type, kind of device and limit  ->  NetworkPlan       steps and slices
//     bind_operands   types, strides and device       ->  EinsumExecutable  an engine for each step
//
// `Einsum`, the command line and Python all plan through these. A front end takes them one at a
// time to inspect a stage or to reuse it, or all at once, from an `EinsumRequest`: by
// `plan_einsum`, or through the cache of plan_cache.hpp.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string_view>
#include <vector>

#include <einloom/einsum.hpp>

#include "einsum/network_plan.hpp"
#include "execution/encoding.hpp"
#include "execution/executable.hpp"

namespace einloom::detail {

using NetworkPlanPtr = std::shared_ptr<const NetworkPlan>;

/// What planning needs to know of an operand. It refers to the layout, so it is cheap to make.
struct OperandView {
  OperandView(const EinsumOperand& operand, Encoding memory = Encoding::native)
      : layout(&operand.layout),
        dtype(operand.dtype),
        op(operand.op),
        encoding(memory),
        device(operand.device) {}
  OperandView(const ConstTensorRef& tensor)
      : layout(&tensor.layout()), dtype(tensor.dtype()), device(tensor.device()) {}
  OperandView(const Symmetric& operand) : OperandView(operand.tensor) {
    op = operand.op;
    declare(operand.symmetry);
  }

  void declare(const Permutations& declared) { symmetry = declared.empty() ? nullptr : &declared; }

  const Layout* layout;
  DType dtype;
  Op op = Op::identity;
  Encoding encoding = Encoding::native;
  std::optional<Device> device;
  const Permutations* symmetry = nullptr;  ///< null for none
};

/// The layout of an output that the caller has not described.
enum class OutputOrder : std::uint8_t { row_major, column_major, fastest };

struct EinsumOperands {
  std::span<const OperandView> inputs;
  /// If absent, the output is dense, in `order`, and of the type of the arithmetic.
  std::optional<OperandView> output;
  OutputOrder order = OutputOrder::row_major;
  /// NumPy's `dtype`: the inputs are cast to it, and the result from it, whatever that loses. If
  /// absent, arithmetic is in the promoted type of all operands, whose encodings must be native.
  std::optional<DType> cast_to;
};

/// Throws `InvalidArgument`. The last two are as in `Equation`.
Network make_network(Subscripts equation, std::vector<Shape> shapes, bool may_sum_ellipsis = false,
                     std::string_view operation = "einsum");

/// What a path is found for. The device need not exist, and the threads change only the speed.
struct PathProblem {
  Network network;
  DType dtype;  ///< of the arithmetic
  DType output_dtype = dtype;
  DeviceType device = DeviceType::cpu;
  int threads = 0;  ///< of the search; 0 for the process's number
};

/// Throws as `plan_network` does.
NetworkPlanPtr find_path(PathProblem problem, const PathOptions& search,
                         const std::stop_token& stop = {});

/// Throws as `settings_for` and `EinsumExecutable` do.
EinsumExecutable bind_operands(NetworkPlanPtr plan, const EinsumOperands& operands,
                               const PlanOptions& options, const std::stop_token& stop = {});

/// All that decides a plan. It refers to its parts, and lasts only for the call.
struct EinsumRequest {
  Subscripts equation;
  EinsumOperands operands;
  const PathOptions& search;
  const PlanOptions& options;
  bool may_sum_ellipsis = false;
};

/// The first stage. A search can be long, so this also refuses whatever it can of the others.
PathProblem path_problem(const EinsumRequest& request);

class EinsumState;
using EinsumPtr = std::shared_ptr<const EinsumState>;

/// All three stages.
EinsumPtr plan_einsum(const EinsumRequest& request, const std::stop_token& stop = {});

}  // namespace einloom::detail
