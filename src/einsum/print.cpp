// A network plan as text for people.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>

#include "core/message.hpp"
#include "einsum/network_plan.hpp"

namespace einloom::detail {
namespace {

/// A longer equation is left to run past its column, so that the other rows stay readable.
constexpr std::size_t widest_column = 48;

/// In full below a million, and from there to three digits. It takes the logarithm, because a
/// careless path can cost more than a double holds.
std::string format_count(double log10) {
  if (log10 < 6) return concat(std::llround(std::pow(10.0, log10)));
  const double exponent = std::floor(log10 - std::log10(0.9995));
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.2fe%.0f", std::pow(10.0, log10 - exponent), exponent);
  return text.data();
}

std::size_t count_characters(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string format_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], std::min(count_characters(row[i]), widest_column));
    }
  }
  std::string text;
  for (const auto& row : rows) {
    text += '\n';
    for (std::size_t i = 0; i < row.size(); ++i) {
      text += "  " + row[i];
      if (i + 1 == row.size()) break;
      text.append(widths[i] - std::min(widths[i], count_characters(row[i])), ' ');
    }
  }
  return text;
}

std::string tensor_name(const NetworkPlan& plan, int tensor) {
  const int operands = plan.network.operands();
  return tensor < operands ? concat(tensor) : concat('#', tensor - operands);
}

std::string summary(const NetworkPlan& plan, std::size_t peak_bytes) {
  const Network& network = plan.network;
  std::string text =
      concat("einsum of ", network.operands(), network.operands() == 1 ? " operand" : " operands",
             " into ", network.output_shape(), ' ', plan.dtype,
             "\n  flops: ", format_count(plan.log10_flops),
             "\n  peak memory: ", peak_bytes == SIZE_MAX ? "over " : "",
             format_bytes(static_cast<double>(peak_bytes)));
  if (plan.memory_limit) {
    text += concat(" (limit ", format_bytes(static_cast<double>(*plan.memory_limit)), ')');
  }
  if (plan.sliced.empty()) return text;
  std::vector<std::string> cuts;
  cuts.reserve(plan.sliced.size());
  for (const auto [label, parts] : plan.sliced) {
    cuts.push_back(concat(network.name(label), " in ", parts));
  }
  return concat(text, "\n  slices: ", plan.num_slices, " (", join(cuts), ')');
}

}  // namespace

std::string step_equation(const NetworkPlan& plan, std::size_t step) {
  const Network& network = plan.network;
  const NetworkStep& it = plan.steps[step];
  std::string text = network.names(plan.labels_of(it.left));
  if (it.right >= 0) text += ',' + network.names(plan.labels_of(it.right));
  return text + "->" + network.names(step + 1 == plan.steps.size() ? network.output : it.labels);
}

std::string to_string(const NetworkPlan& plan, std::span<const std::string> engines,
                      std::optional<std::size_t> peak_bytes_with_engines) {
  std::vector<std::vector<std::string>> rows{{"step", "of", "equation", "elements", "flops"}};
  if (!plan.sliced.empty()) rows[0].emplace_back("runs");
  if (!engines.empty()) rows[0].emplace_back("engine");
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const NetworkStep& step = plan.steps[i];
    std::string sources = tensor_name(plan, step.left);
    if (step.right >= 0) sources += ' ' + tensor_name(plan, step.right);
    rows.push_back({concat('#', i), sources, step_equation(plan, i),
                    format_count(std::log10(step.elements)), format_count(std::log10(step.flops))});
    if (!plan.sliced.empty()) rows.back().push_back(concat(step.per_slice ? plan.num_slices : 1));
    if (!engines.empty()) rows.back().push_back(engines[i]);
  }
  return summary(plan, peak_bytes_with_engines.value_or(plan.peak_bytes)) + format_table(rows);
}

}  // namespace einloom::detail
