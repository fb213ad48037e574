#include "reports.hpp"

#include <array>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "core/message.hpp"

namespace einloom::cli {
namespace {

using detail::concat;
using detail::EinsumExecutable;
using detail::NetworkPlan;
using detail::NetworkStep;
using Json = nlohmann::ordered_json;

/// Rises when a field changes its meaning or goes, not when one is added.
constexpr int json_format_version = 1;

std::string finished(const Json& report) {
  // ASCII only, so that no name can reach a terminal as a control sequence.
  return report.dump(2, ' ', true, Json::error_handler_t::replace);
}

Json described(const EinsumOperand& operand) {
  const Shape& shape = operand.layout.shape();
  return {{"dtype", to_string(operand.dtype)}, {"shape", std::vector(shape.begin(), shape.end())}};
}

/// One line of a Graphviz label, in which a backslash or ampersand would start an escape.
std::string dot_line(std::string_view text) {
  std::string line;
  for (const char character : detail::escape(text)) {
    if (character == '"' || character == '\\') line += '\\';
    line += character == '&' ? "&amp;" : std::string(1, character);
  }
  return line + "\\n";
}

std::vector<std::string> components(const Info& info) {
  std::vector<std::string> names{"io"};
  if (info.has_sleef) names.emplace_back("sleef");
  if (info.has_cuda) names.emplace_back("cuda");
  return names;
}

}  // namespace

std::string plan_as_json(const Request& request, const EinsumExecutable& executable,
                         std::optional<double> seconds) {
  const NetworkPlan& plan = executable.plan();
  const std::vector<std::string> engines = executable.engines();
  Json operands = Json::array();
  for (std::size_t i = 0; i < request.operands.size(); ++i) {
    operands.push_back(described(executable.inputs()[i]));
    operands.back()["source"] = request.operands[i];
  }
  Json output = described(executable.output());
  if (request.output) output["file"] = *request.output;
  Json steps = Json::array();
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const NetworkStep& step = plan.steps[i];
    steps.push_back(
        {{"equation", step_equation(plan, i)},
         {"inputs", step.right < 0 ? std::vector{step.left} : std::vector{step.left, step.right}},
         {"flops", step.flops},
         {"elements", step.elements},
         {"per_slice", step.per_slice},
         {"engine", engines.empty() ? Json() : Json(engines[i])}});
  }
  Json report{{"format_version", json_format_version},
              {"equation", request.equation},
              {"operands", operands},
              {"output", output},
              {"device", to_string(executable.settings().device)},
              {"path", plan.path},
              {"flops", plan.flops},
              {"peak_bytes", executable.peak_bytes()},
              {"num_slices", plan.num_slices},
              {"steps", steps}};
  if (seconds) report["seconds"] = *seconds;
  return finished(report);
}

std::string plan_as_dot(const Request& request, const EinsumExecutable& executable) {
  const NetworkPlan& plan = executable.plan();
  const std::vector<std::string> engines = executable.engines();
  const std::size_t operands = request.operands.size();
  std::string text = "digraph einsum {\n  rankdir=BT;\n";
  for (std::size_t i = 0; i < operands; ++i) {
    text += concat("  t", i, " [shape=box, label=\"", dot_line(request.operands[i]),
                   dot_line(plan.network.names(plan.network.inputs[i])), "\"];\n");
  }
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const NetworkStep& step = plan.steps[i];
    std::array<char, 32> flops{};
    std::snprintf(flops.data(), flops.size(), "%.3g flops", step.flops);
    const std::string engine =
        engines.empty() ? "" : dot_line(engines[i].substr(0, engines[i].find_first_of(" :")));
    text += concat("  t", operands + i, " [label=\"", dot_line(step_equation(plan, i)), engine,
                   flops.data(), "\"];\n");
    for (const int input : {step.left, step.right}) {
      if (input >= 0) text += concat("  t", input, " -> t", operands + i, ";\n");
    }
  }
  return text + '}';
}

std::string info_as_json(const Info& info) {
  Json gpus = Json::array();
  for (const Info::Gpu& gpu : info.gpus)
    gpus.push_back({{"name", gpu.name}, {"memory_bytes", gpu.memory_bytes}});
  return finished({{"format_version", json_format_version},
                   {"version", info.version},
                   {"isa", info.isa},
                   {"threads", info.threads},
                   {"cache_bytes", {info.l1_bytes, info.l2_bytes, info.l3_bytes}},
                   {"components", components(info)},
                   {"gpus", gpus},
                   {"why_no_gpu", info.why_no_gpu},
                   {"why_no_cublas", info.why_no_cublas}});
}

std::string info_as_text(const Info& info) {
  std::string text = to_string(info);
  if (!text.ends_with('\n')) text += '\n';
  return concat(text, "components: ", detail::join(components(info)));
}

}  // namespace einloom::cli
