#pragma once

#include <string_view>

#include <einloom/device.hpp>

#include "core/message.hpp"
#include "memory/gpu.hpp"

namespace einloom::detail {

/// Throws `InvalidArgument` for an index that names no device, and `DeviceError` if no GPU can be
/// used at all.
inline void require_existing(std::string_view operation, Device device) {
  if (device == Device::cpu()) return;
  if (!device.is_cuda() || device.index < 0) fail(operation, ": there is no device ", device);
  cuda::require_device(operation, device.index);
}

}  // namespace einloom::detail
