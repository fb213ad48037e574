#include "backend/backend.hpp"

#include "core/message.hpp"

namespace einloom::detail {

Precision precision_between_halves(const Backend& backend, Precision asked) {
  const bool is_open = asked == Precision::standard || asked == Precision::normwise;
  return backend.favours_halves && is_open ? Precision::high : asked;
}

const Backend& backend_of(DeviceType type) {
  const Backend* backend = find_backend(type);
  if (backend == nullptr) fail("device: there is none of type ", static_cast<int>(type));
  return *backend;
}

const Runtime& require_device(std::string_view operation, Device device) {
  const Backend* backend = find_backend(device.type);
  if (backend == nullptr) {
    fail(operation, ": there is no device of type ", static_cast<int>(device.type));
  }
  if (device == Device::cpu()) return backend->runtime;
  if (device.is_cpu() || device.index < 0) fail(operation, ": there is no device ", device);
  const Availability gpus = backend->runtime.availability();
  if (gpus.device_count == 0) fail<DeviceError>(operation, ": no GPU can be used: ", gpus.why_not);
  if (device.index >= gpus.device_count) {
    fail(operation, ": there is no device ", device, "; the GPUs are numbered 0 to ",
         gpus.device_count - 1);
  }
  return backend->runtime;
}

}  // namespace einloom::detail
