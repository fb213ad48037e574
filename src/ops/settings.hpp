#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <string_view>

#include <einloom/device.hpp>
#include <einloom/operation.hpp>
#include <einloom/options.hpp>

namespace einloom::detail {

/// `PlanOptions` with the defaults filled in, less the precision, which is in the Problem, and what
/// matters only when running.
struct Settings {
  Device device;
  int threads = 1;
  Algorithm algorithm = Algorithm::automatic;
  Workspace workspace = Workspace::recommended;
  std::size_t workspace_limit = SIZE_MAX;  ///< of aligned memory
  Autotune autotune = Autotune::none;

  bool operator==(const Settings&) const = default;
};

/// Checks the options, and that their device exists and is the operands', if that is known.
Settings settings_for(std::string_view operation, const PlanOptions& options,
                      std::optional<Device> operands);

/// What a caller must supply so that it holds `aligned_bytes`, wherever it begins.
std::size_t bytes_to_supply(std::size_t aligned_bytes);

/// The aligned part of a caller's workspace. Throws `InvalidArgument` if that is too small.
void* aligned_workspace(std::string_view operation, const WorkspaceSpan& supplied,
                        std::size_t aligned_bytes, Device device);

/// Throws `Cancelled` if planning has been asked to stop.
void check_stop(const std::stop_token& stop);

}  // namespace einloom::detail
