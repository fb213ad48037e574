#pragma once

// A native stream is a cudaStream_t. Every function leaves the calling thread's current device as
// it found it.

#include "memory/gpu_runtime.hpp"

namespace einloom::detail::cuda {

class CudaRuntime final : public GpuRuntime {
 public:
  constexpr CudaRuntime() : GpuRuntime(DeviceType::cuda) {}

  // In devices.cpp. The first call asks the driver.
  Availability availability() const override;
  std::string device_name(int index) const override;
  std::size_t capacity(int index) const override;
  void require_pointer(std::string_view operation, std::string_view operand, const void* pointer,
                       int index) const override;

  // In cublas.cpp and cublas_location.cpp.
  std::string why_no_blas() const override;
  void look_for_blas_in(std::string_view directory) const override;

  // In memory.cpp.
  MemoryResource& memory(MemoryKind kind, int index) const override;
  void copy(void* to, const void* from, std::size_t bytes, int index, void* stream) const override;
  void zero(void* to, std::size_t bytes, int index, void* stream) const override;

  // In streams.cpp.
  void* create_stream(int index) const override;
  void destroy_stream(int index, void* stream) const noexcept override;
  bool is_capturing(int index, void* stream) const override;
  void* stream_for_allocating(int index) const override;
  void* stream_for_freeing(int index) const override;
  bool is_idle(int index, void* stream) const override;
  void synchronize(int index, void* stream) const override;
  void* record_event(int index, void* stream) const override;
  void destroy_event(void* event) const noexcept override;
  bool has_happened(void* event) const override;
  void wait_for_event(void* event) const override;
  void order_after_event(int index, void* stream, void* event) const override;
};

inline constexpr CudaRuntime runtime;

}  // namespace einloom::detail::cuda
