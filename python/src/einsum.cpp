// The stages of an einsum, as execution/stages.hpp has them: a Network, a NetworkPlan and a Kernel.

#include "binding.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <span>
#include <utility>
#include <vector>

#include "core/names.hpp"
#include "execution/plan_cache.hpp"
#include "execution/state.hpp"
#include "gil.hpp"

namespace einloom::python {
namespace {

using namespace detail;
using namespace nb::literals;

using Cuts = std::vector<std::pair<LabelId, std::int64_t>>;

/// Of a list or tuple of `Spec`s. `conj` is None, or says which of them to conjugate.
std::vector<OperandView> to_views(nb::handle specs, nb::handle conj) {
  std::vector<OperandView> views;
  views.reserve(nb::len(specs));
  for (const nb::handle spec : specs) {
    OperandView& view = views.emplace_back(nb::cast<const Spec&>(spec).view());
    if (!conj.is_none() && is_complex(view.dtype) && nb::bool_(conj[views.size() - 1]))
      view.op = view.op == Op::conj ? Op::identity : Op::conj;
  }
  return views;
}

/// Its scalars are alpha and beta.
class Kernel : public Routine {
 public:
  explicit Kernel(EinsumPtr einsum)
      : Routine("einsum", einsum->executable().output(), einsum->executable().settings().device),
        einsum_(std::move(einsum)),
        is_brief_(executable().estimated_seconds() < shortest_unlocked_seconds) {}

  const EinsumExecutable& executable() const { return einsum_->executable(); }
  void require_memory_with_output() const override { executable().require_memory_with_output(); }

  void run(const nb::tuple& operands, nb::handle out, const nb::tuple& scalars,
           const BorrowedStream& on, nb::handle slices, nb::handle listener) const {
    const Stream* stream = on.stream().device().is_cpu() ? nullptr : &on.stream();
    execute(operands, output_data(out, "einsum"), scalars, stream, slices, listener);
  }

 private:
  void execute(const nb::tuple& operands, void* output, const nb::tuple& scalars,
               const Stream* stream) const override {
    execute(operands, output, scalars, stream, Py_None, Py_None);
  }

  void execute(const nb::tuple& operands, void* output, const nb::tuple& scalars,
               const Stream* stream, nb::handle slices, nb::handle listener) const {
    EinsumCall call{.alpha = to_scalar(scalars[0], "einsum: alpha"),
                    .beta = to_scalar(scalars[1], "einsum: beta")};
    call.stream = stream;
    std::vector<SliceRange> ranges;
    if (!slices.is_none()) {
      for (const nb::handle range : slices) {
        const auto part = [&](auto name) { return nb::cast<std::int64_t>(range.attr(name)); };
        ranges.push_back({part("start"), part("stop"), part("step")});
      }
      call.slices = ranges;
    }
    std::array<const void*, 8> few{};
    std::vector<const void*> many(operands.size() > few.size() ? operands.size() : 0);
    const std::span inputs(many.empty() ? few.data() : many.data(), operands.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = input_data(operands[i]);
    call.inputs = inputs;
    call.output = output;
    if (is_brief_) return executable().run(call);

    const Unlocked unlocked;
    const Progress progress = unlocked.progress(listener);
    call.progress = &progress;
    executable().run(call);
  }

  EinsumPtr einsum_;
  bool is_brief_;
};

Network network_of(nb::handle equation, nb::handle shapes, bool may_sum_ellipsis,
                   std::string_view operation) {
  Sublists sublists;
  std::vector<Shape> extents;
  for (const nb::handle shape : shapes) extents.push_back(to_shape(shape));
  return make_network(to_subscripts(equation, sublists), std::move(extents), may_sum_ellipsis,
                      operation);
}

NetworkPlanPtr search(const Network& network, std::string_view dtype, nb::handle optimize,
                      std::string_view device, std::optional<std::size_t> memory_limit,
                      std::optional<double> seconds, nb::handle listener) {
  PathOptions options = to_search(optimize, memory_limit);
  options.search_seconds = seconds;
  const Unlocked unlocked;
  options.progress = unlocked.progress(listener);
  return find_path(
      {.network = network, .dtype = to_dtype(dtype), .device = parse_device(device, "plan").type},
      options);
}

Cuts cuts_of(const NetworkPlan& plan) {
  Cuts cuts;
  for (const auto& [label, parts] : plan.sliced) cuts.emplace_back(label, parts);
  return cuts;
}

NetworkPlan rebuild(const Network& network, std::string_view dtype, const Path& path,
                    const Cuts& cuts, std::optional<std::size_t> memory_limit) {
  std::vector<SlicedLabel> sliced;
  for (const auto& [label, parts] : cuts) sliced.push_back({label, parts});
  return rebuild_plan(network, path, sliced, to_dtype(dtype), memory_limit);
}

Kernel bind_plan(const NetworkPlanPtr& plan, nb::handle inputs, const Spec* out,
                 std::string_view precision, nb::handle conj) {
  const std::vector<OperandView> views = to_views(inputs, conj);
  EinsumOperands operands{.inputs = views, .cast_to = plan->dtype};
  if (out != nullptr) operands.output = out->view();
  const PlanOptions options{.precision = parse_name<Precision>(precision, "einsum")};
  return Kernel(std::make_shared<const EinsumState>(plan, operands, options));
}

/// All three stages, through the plan cache.
Kernel kernel(nb::handle equation, nb::handle inputs, const Spec* out, std::string_view dtype,
              char order, nb::handle optimize, std::string_view precision,
              std::optional<std::size_t> memory_limit, nb::handle conj, bool may_sum_ellipsis) {
  using enum OutputOrder;
  Sublists sublists;
  const std::vector<OperandView> views = to_views(inputs, conj);
  PathOptions search = to_search(optimize, memory_limit);
  const PlanOptions options{.precision = parse_name<Precision>(precision, "einsum")};
  EinsumRequest request{
      to_subscripts(equation, sublists), {views}, search, options, may_sum_ellipsis};
  if (out != nullptr) request.operands.output = out->view();
  if (order != 'C') request.operands.order = order == 'F' ? column_major : fastest;
  request.operands.cast_to = to_dtype(dtype);
  if (EinsumPtr found = find_einsum(request)) return Kernel(std::move(found));
  const Unlocked unlocked;
  search.progress = unlocked.progress(Py_None);
  return Kernel(cached_einsum(request));
}

}  // namespace

Subscripts to_subscripts(nb::handle equation, Sublists& storage) {
  if (PyUnicode_Check(equation.ptr())) {
    Py_ssize_t size = 0;
    const char* text = PyUnicode_AsUTF8AndSize(equation.ptr(), &size);
    if (text == nullptr) throw nb::python_error();
    return std::string_view(text, size);
  }
  storage = {nb::cast<decltype(storage.inputs)>(equation[0]),
             nb::cast<decltype(storage.output)>(equation[1])};
  return storage;
}

PathOptions to_search(nb::handle optimize, std::optional<std::size_t> memory_limit) {
  if (!PyUnicode_Check(optimize.ptr()))
    return {.path = nb::cast<Path>(optimize), .memory_limit = memory_limit};
  const auto name = nb::cast<std::string_view>(optimize);
  return {.optimize = name == "auto"      ? Optimize::automatic
                      : name == "greedy"  ? Optimize::greedy
                      : name == "optimal" ? Optimize::optimal
                                          : Optimize::none,
          .memory_limit = memory_limit};
}

void bind_einsum(nb::module_& module) {
  module.def("check_operand_count", [](std::size_t count) { check_operand_count(count); });

  nb::class_<Network>(module, "Network")
      .def_ro("inputs", &Network::inputs)
      .def_ro("output", &Network::output)
      .def_ro("extents", &Network::extents)
      .def_prop_ro("shape", [](const Network& self) { return to_tuple(self.output_shape()); })
      .def("name", &Network::name);
  module.def("network", network_of, "equation"_a, "shapes"_a, "may_sum_ellipsis"_a = false,
             "operation"_a = "einsum");

  nb::class_<NetworkStep>(module, "NetworkStep")
      .def_ro("left", &NetworkStep::left)
      .def_ro("right", &NetworkStep::right)
      .def_ro("labels", &NetworkStep::labels);
  nb::class_<NetworkPlan>(module, "NetworkPlan")
      .def_ro("network", &NetworkPlan::network)
      .def_ro("path", &NetworkPlan::path)
      .def_ro("steps", &NetworkPlan::steps)
      .def_ro("flops", &NetworkPlan::flops)
      .def_ro("num_slices", &NetworkPlan::num_slices)
      .def_prop_ro("cuts", cuts_of)
      .def("bind", bind_plan, "inputs"_a, "out"_a.none(), "precision"_a = "standard",
           "conj"_a = nb::none())
      .def("__str__", [](const NetworkPlan& self) { return to_string(self); });
  module.def("search", search, "network"_a, "dtype"_a, "optimize"_a, "device"_a = "cpu",
             "memory_limit"_a = nb::none(), "seconds"_a = nb::none(), "listener"_a = nb::none());
  module.def("rebuild", rebuild, "network"_a, "dtype"_a, "path"_a, "cuts"_a,
             "memory_limit"_a.none());

  nb::class_<Kernel, Routine>(module, "Kernel")
      .def_prop_ro("plan", [](const Kernel& self) { return &self.executable().plan(); })
      .def_prop_ro("peak_bytes", [](const Kernel& self) { return self.executable().peak_bytes(); })
      .def_prop_ro("estimated_seconds",
                   [](const Kernel& self) { return self.executable().estimated_seconds(); })
      .def_prop_ro("fused_runs", [](const Kernel& self) { return self.executable().fused_runs(); })
      .def("run", &Kernel::run, "operands"_a, "out"_a, "scalars"_a, "stream"_a, "slices"_a.none(),
           "listener"_a.none())
      .def("__str__", [](const Kernel& self) { return self.executable().describe(); });
  module.def("kernel", kernel, "equation"_a, "inputs"_a, "out"_a.none(), "dtype"_a, "order"_a = 'C',
             "optimize"_a = "auto", "precision"_a = "standard", "memory_limit"_a = nb::none(),
             "conj"_a = nb::none(), "may_sum_ellipsis"_a = false);
}

}  // namespace einloom::python
