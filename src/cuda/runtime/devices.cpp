// Which GPUs there are, what they can do, and whose memory a pointer is.

#include <mutex>
#include <optional>
#include <vector>

#include "backend/backend.hpp"
#include "core/message.hpp"
#include "cuda/runtime/chip.hpp"
#include "cuda/runtime/runtime.hpp"
#include "cuda/runtime/status.hpp"

namespace einloom::detail::cuda {
namespace {

/// The kernels use Ampere's asynchronous copies and f64 matrix instructions.
constexpr int oldest_major = 8;

std::string version_text(int version) { return concat(version / 1000, '.', version % 1000 / 10); }

Availability ask_driver() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return {.built = true, .device_count = count};

  int driver = 0;
  std::string why_not;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    why_not = "no NVIDIA driver is installed (libcuda.so.1 was not found)";
  } else if (status == cudaErrorInsufficientDriver) {
    why_not = concat("the NVIDIA driver is for CUDA ", version_text(driver),
                     ", but this build needs ", version_text(CUDART_VERSION));
  } else if (status == cudaSuccess || status == cudaErrorNoDevice) {
    why_not = "the NVIDIA driver finds no GPU (or CUDA_VISIBLE_DEVICES hides them all)";
  } else {
    why_not = describe_failure(status, "cudaGetDeviceCount");
  }
  return {.built = true, .why_not = why_not};
}

cudaDeviceProp ask_for_properties(int index) {
  cudaDeviceProp result{};
  EINLOOM_CUDA_CHECK(cudaGetDeviceProperties, &result, index);
  return result;
}

/// Asks once for each device, because the driver is slow to give properties and clock rates.
template <auto Ask>
const auto& remembered(std::string_view operation, int index) {
  require_device(operation, Device::cuda(index));
  static std::mutex mutex;
  static auto& known =
      *new std::vector<std::optional<decltype(Ask(0))>>(runtime.availability().device_count);
  const std::lock_guard lock(mutex);
  auto& answer = known[index];
  return answer ? *answer : answer.emplace(Ask(index));
}

Chip ask_about_chip(int index) {
  const auto attribute = [index](cudaDeviceAttr which) {
    int value = 0;
    EINLOOM_CUDA_CHECK(cudaDeviceGetAttribute, &value, which, index);
    return value;
  };
  const int major = attribute(cudaDevAttrComputeCapabilityMajor);
  const int minor = attribute(cudaDevAttrComputeCapabilityMinor);
  if (major < oldest_major) {
    fail<DeviceError>("plan: ", Device::cuda(index), " (", runtime.device_name(index),
                      ") has compute capability ", major, '.', minor, ", but the kernels need ",
                      oldest_major, ".0");
  }
  Chip chip = chip_with_lanes(major, minor, attribute(cudaDevAttrSingleToDoublePrecisionPerfRatio));
  chip.index = index;
  chip.multiprocessors = attribute(cudaDevAttrMultiProcessorCount);
  chip.shared_bytes_per_block = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  chip.shared_bytes_per_multiprocessor = attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  chip.cycles_per_second = 1e3 * attribute(cudaDevAttrClockRate);
  // The clock is in kHz, with two transfers a cycle, and the bus is in bits.
  chip.bytes_per_second =
      2e3 * attribute(cudaDevAttrMemoryClockRate) * attribute(cudaDevAttrGlobalMemoryBusWidth) / 8;
  return chip;
}

}  // namespace

Availability CudaRuntime::availability() const {
  static const Availability& answer = *new Availability(ask_driver());
  return answer;
}

std::string CudaRuntime::device_name(int index) const {
  return remembered<ask_for_properties>("device_name", index).name;
}

std::size_t CudaRuntime::capacity(int index) const {
  return remembered<ask_for_properties>("capacity", index).totalGlobalMem;
}

Chip describe_chip(int index) { return remembered<ask_about_chip>("plan", index); }

void CudaRuntime::require_pointer(std::string_view operation, std::string_view operand,
                                  const void* pointer, int index) const {
  const OnDevice current(index);
  cudaPointerAttributes where{};
  EINLOOM_CUDA_CHECK(cudaPointerGetAttributes, &where, pointer);
  if (where.type == cudaMemoryTypeUnregistered) {
    fail(operation, ": ", operand, " is said to be on ", Device::cuda(index),
         ", but points to ordinary host memory");
  }
  if (where.type == cudaMemoryTypeDevice && where.device != index) {
    fail(operation, ": ", operand, " is said to be on ", Device::cuda(index), ", but is on ",
         Device::cuda(where.device));
  }
}

}  // namespace einloom::detail::cuda
