#pragma once

// The subcommands. Each returns the text for standard output, or throws.

#include <optional>
#include <string>
#include <vector>

namespace einloom::cli {

/// The command line, as it was typed.
struct Request {
  std::string equation;
  std::vector<std::string> operands;
  std::optional<std::string> output;
  std::optional<std::string> dtype;
  std::optional<std::string> memory_limit;
  std::optional<double> search_seconds;
  std::optional<int> threads;
  std::string precision = "standard";
  std::string device = "cpu";
  bool json = false;
  bool dot = false;
};

std::string run_einsum(const Request& request);
std::string run_explain(const Request& request);
std::string run_info(const Request& request);

}  // namespace einloom::cli
