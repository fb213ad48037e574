// The two devices, and the counts and failures that tests ask for.

#include <cstdio>

#include "cuda/emulator/state.hpp"

namespace einloom::emulator {

State& state() {
  static State& all = *new State;
  return all;
}

int attribute(cudaDeviceAttr which, int device) {
  static const std::map<cudaDeviceAttr, std::array<int, device_count>> table{
      {cudaDevAttrComputeCapabilityMajor, {9, 8}},
      {cudaDevAttrComputeCapabilityMinor, {0, 6}},
      {cudaDevAttrMultiProcessorCount, {132, 2}},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, {227 << 10, 99 << 10}},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, {228 << 10, 100 << 10}},
      {cudaDevAttrClockRate, {1'980'000, 1'500'000}},
      {cudaDevAttrMemoryClockRate, {2'619'000, 1'500'000}},
      {cudaDevAttrGlobalMemoryBusWidth, {5120, 64}},
      {cudaDevAttrSingleToDoublePrecisionPerfRatio, {2, 64}},
      {cudaDevAttrMemoryPoolsSupported, {1, 0}},
  };
  return table.at(which).at(device);
}

int calls_of(const std::string& function) {
  const std::lock_guard lock(state().mutex);
  return state().calls[function];
}

int waits() {
  const std::lock_guard lock(state().mutex);
  return state().waits;
}

void fail_next(const std::string& function, int status, int after) {
  const std::lock_guard lock(state().mutex);
  state().failures[{function, state().calls[function] + after + 1}] = status;
}

int enter(const std::string& function) {
  const std::lock_guard lock(state().mutex);
  const auto failure = state().failures.find({function, ++state().calls[function]});
  return failure != state().failures.end() ? failure->second : 0;
}

}  // namespace einloom::emulator

using namespace einloom::emulator;

const char* cudaGetErrorName(cudaError_t error) {
  if (error == cudaErrorMemoryAllocation) return "cudaErrorMemoryAllocation";
  if (error == cudaErrorLaunchFailure) return "cudaErrorLaunchFailure";
  thread_local std::string name;
  name = "error " + std::to_string(error);
  return name.c_str();
}

const char* cudaGetErrorString(cudaError_t /*error*/) { return "emulated"; }
cudaError_t cudaDriverGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaGetDeviceCount(int* count) { return give(count, device_count); }
cudaError_t cudaGetDevice(int* device) { return give(device, current_device); }

cudaError_t cudaSetDevice(int device) {
  return device >= 0 && device < device_count ? give(&current_device, device)
                                              : cudaErrorInvalidDevice;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  return give(value, attribute(attr, device));
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  std::snprintf(prop->name, sizeof prop->name, "Emulated GPU %d", device);
  return give(&prop->totalGlobalMem, device == 0 ? std::size_t{80} << 30 : memory_bytes);
}
