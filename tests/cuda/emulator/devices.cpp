// The two devices and their contexts, and the counts and failures that tests ask for.

#include <cuda.h>

#include <cstdio>
#include <string_view>

#include "cuda/emulator/state.hpp"

struct CUctx_st {
  int device;
};

namespace einloom::emulator {
namespace {

std::array<CUctx_st, device_count> contexts{{{0}, {1}}};
thread_local std::array<bool, device_count> contexts_had{};

CUresult get_context(CUcontext* context) {
  *context = has_context ? &contexts[current_device] : nullptr;
  return CUDA_SUCCESS;
}

CUresult set_context(CUcontext context) {
  has_context = context != nullptr;
  current_device = has_context ? context->device : 0;
  return CUDA_SUCCESS;
}

}  // namespace

void bind_context() { has_context = contexts_had[current_device] = true; }
bool has_had_context_on(int device) { return contexts_had.at(device); }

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

int mappings() {
  const std::lock_guard lock(state().mutex);
  return state().mappings;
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
  if (device < 0 || device >= device_count) return cudaErrorInvalidDevice;
  current_device = device;
  bind_context();
  return cudaSuccess;
}

#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** funcPtr,
                                             unsigned /*cudaVersion*/,
#else
cudaError_t cudaGetDriverEntryPoint(const char* symbol, void** funcPtr,
#endif
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*driverStatus*/) {
  const std::string_view name = symbol;
  if (name == "cuCtxGetCurrent") return give(funcPtr, reinterpret_cast<void*>(get_context));
  if (name == "cuCtxSetCurrent") return give(funcPtr, reinterpret_cast<void*>(set_context));
  return cudaErrorSymbolNotFound;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  return give(value, attribute(attr, device));
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  std::snprintf(prop->name, sizeof prop->name, "Emulated GPU %d", device);
  return give(&prop->totalGlobalMem, device == 0 ? std::size_t{80} << 30 : memory_bytes);
}
