// The three built-in resources, and copies between them.

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "core/message.hpp"
#include "cuda/runtime/runtime.hpp"
#include "cuda/runtime/status.hpp"
#include "memory/cache.hpp"

namespace einloom::detail::cuda {
namespace {

void check_allocation(cudaError_t status, std::string_view call, std::size_t bytes, Device device) {
  if (status == cudaErrorMemoryAllocation) {
    fail<OutOfMemory>("allocate: no room for ", format_bytes(static_cast<double>(bytes)), " on ",
                      device, ": ", describe_failure(status, call));
  }
  check(status, call);
}

/// Memory that is not freed in a stream's order must first outlast that stream's work.
void outlast(const Stream& stream) noexcept {
  if (!stream.device().is_cuda()) return;
  const OnDevice current(stream.device().index, std::nothrow);
  EINLOOM_CUDA_REPORT(cudaStreamSynchronize, as_stream(stream.native_handle()));
}

/// For a device that cannot allocate in stream order.
class PlainMemory final : public MemoryResource {
 public:
  explicit PlainMemory(int index) : index_(index) {}

  void* allocate(std::size_t bytes, const Stream& stream) override {
    if (runtime.is_capturing(index_, stream.native_handle()))
      fail<DeviceError>("allocate: a graph cannot own memory on ", device(),
                        ": supply a workspace");
    const OnDevice current(index_);
    const OutsideCapture unrelated;
    void* block = nullptr;
    check_allocation(cudaMalloc(&block, bytes), "cudaMalloc", bytes, device());
    return block;
  }

  void deallocate(void* block, std::size_t /*bytes*/, const Stream& stream) noexcept override {
    const OnDevice current(index_, std::nothrow);
    const OutsideCapture unrelated;
    outlast(stream);
    EINLOOM_CUDA_REPORT(cudaFree, block);
  }

  Device device() const noexcept override { return Device::cuda(index_); }

 private:
  int index_;
};

/// Allocates and frees in stream order, so that neither waits for the device. It has a pool of the
/// driver's to itself, since it changes how much that keeps mapped.
class OrderedMemory final : public CachingResource {
 public:
  explicit OrderedMemory(int index) : index_(index) {}

  void* allocate(std::size_t bytes, const Stream& stream) override {
    const OnDevice current(index_);
    const OutsideCapture unrelated;
    const std::lock_guard lock(mutex_);
    if (pool_ == nullptr) start();
    free_put_off_if_cheap();
    void* block = nullptr;
    check_allocation(
        cudaMallocFromPoolAsync(&block, bytes, pool_, as_stream(stream.native_handle())),
        "cudaMallocFromPoolAsync", bytes, device());
    set_bytes_in_use(bytes_in_use_ + bytes);
    return block;
  }

  void deallocate(void* block, std::size_t bytes, const Stream& stream) noexcept override {
    const OnDevice current(index_, std::nothrow);
    const OutsideCapture unrelated;
    const std::lock_guard lock(mutex_);
    set_bytes_in_use(bytes_in_use_ - bytes);
    if (stream.native_handle() != nullptr) {
      EINLOOM_CUDA_REPORT(cudaFreeAsync, block, as_stream(stream.native_handle()));
    } else {
      put_off_.push_back(block);
      put_off_bytes_ += bytes;
      free_put_off_if_cheap();
    }
  }

  void release_idle() override {
    const OnDevice current(index_);
    const OutsideCapture unrelated;
    auto* stream = as_stream(runtime.stream_for_freeing(index_));
    // During a capture it is another stream, which does not follow the work that frees were put off
    // for.
    if (stream == nullptr) {
      const std::lock_guard lock(mutex_);
      free_put_off();
    }
    // The driver keeps a block until the host has seen its stream get past the free.
    EINLOOM_CUDA_CHECK(cudaStreamSynchronize, stream);
    EINLOOM_CUDA_CHECK(cudaMemPoolTrimTo, pool_, 0);
  }

  Device device() const noexcept override { return Device::cuda(index_); }

 private:
  /// Freed memory stays mapped up to one of these shares of the device's.
  static constexpr std::size_t spare_shares = 64;
  static constexpr std::size_t most_put_off = 256;

  void start() {
    put_off_.reserve(most_put_off);
    spare_bytes_ = runtime.capacity(index_) / spare_shares;
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = index_;
    EINLOOM_CUDA_CHECK(cudaMemPoolCreate, &pool_, &properties);
    enrol();
  }

  /// At each wait the driver unmaps what it can above a threshold, which counts blocks in use too.
  void set_bytes_in_use(std::size_t bytes) noexcept {
    bytes_in_use_ = bytes;
    std::uint64_t threshold = bytes + spare_bytes_;
    EINLOOM_CUDA_REPORT(cudaMemPoolSetAttribute, pool_, cudaMemPoolAttrReleaseThreshold,
                        &threshold);
  }

  /// A free on the legacy stream makes each stream that is ordered with it wait for all the others.
  /// So those frees are put off until the streams are idle, or there are too many.
  void free_put_off_if_cheap() noexcept {
    if (put_off_.empty()) return;
    cudaStreamCaptureStatus unused = cudaStreamCaptureStatusNone;
    const bool is_usable = cudaStreamIsCapturing(nullptr, &unused) == cudaSuccess;
    const bool is_due = put_off_bytes_ > spare_bytes_ || put_off_.size() >= most_put_off;
    if (is_usable && (is_due || cudaStreamQuery(nullptr) == cudaSuccess)) free_put_off();
  }

  void free_put_off() noexcept {
    for (void* block : put_off_) EINLOOM_CUDA_REPORT(cudaFreeAsync, block, nullptr);
    put_off_.clear();
    put_off_bytes_ = 0;
  }

  int index_;
  std::mutex mutex_;
  cudaMemPool_t pool_ = nullptr;
  std::size_t spare_bytes_ = 0;
  std::size_t bytes_in_use_ = 0;
  std::vector<void*> put_off_;
  std::size_t put_off_bytes_ = 0;
};

bool has_ordered_memory(int index) {
  int is_supported = 0;
  EINLOOM_CUDA_CHECK(cudaDeviceGetAttribute, &is_supported, cudaDevAttrMemoryPoolsSupported, index);
  return is_supported != 0;
}

class ManagedMemory final : public MemoryResource {
 public:
  explicit ManagedMemory(int index) : index_(index) {}

  void* allocate(std::size_t bytes, const Stream& /*stream*/) override {
    const OnDevice current(index_);
    const OutsideCapture unrelated;
    void* block = nullptr;
    check_allocation(cudaMallocManaged(&block, bytes, cudaMemAttachGlobal), "cudaMallocManaged",
                     bytes, device());
    return block;
  }

  void deallocate(void* block, std::size_t /*bytes*/, const Stream& stream) noexcept override {
    const OnDevice current(index_, std::nothrow);
    const OutsideCapture unrelated;
    outlast(stream);
    EINLOOM_CUDA_REPORT(cudaFree, block);
  }

  Device device() const noexcept override { return Device::cuda(index_); }
  bool is_host_accessible() const noexcept override { return true; }

 private:
  int index_;
};

/// It is of no one device, so it uses the thread's current one.
class PinnedMemory final : public MemoryResource {
 public:
  void* allocate(std::size_t bytes, const Stream& /*stream*/) override {
    const OutsideCapture unrelated;
    void* block = nullptr;
    check_allocation(cudaHostAlloc(&block, bytes, cudaHostAllocPortable | cudaHostAllocMapped),
                     "cudaHostAlloc", bytes, device());
    return block;
  }

  void deallocate(void* block, std::size_t /*bytes*/, const Stream& stream) noexcept override {
    const OutsideCapture unrelated;
    outlast(stream);
    EINLOOM_CUDA_REPORT(cudaFreeHost, block);
  }

  bool is_device_accessible() const noexcept override { return true; }
};

template <class Resource>
MemoryResource& resource_of(int index) {
  static std::deque<Resource>& all = *[] {
    auto resources = std::make_unique<std::deque<Resource>>();
    for (int i = 0; i < runtime.availability().device_count; ++i) resources->emplace_back(i);
    return resources.release();
  }();
  return all[index];
}

/// The GPU whose own memory this is, or -1.
int owner_of(const void* pointer) {
  cudaPointerAttributes where{};
  EINLOOM_CUDA_CHECK(cudaPointerGetAttributes, &where, pointer);
  return where.type == cudaMemoryTypeDevice ? where.device : -1;
}

}  // namespace

MemoryResource& CudaRuntime::memory(MemoryKind kind, int index) const {
  switch (kind) {
    case MemoryKind::device:
      return has_ordered_memory(index) ? resource_of<OrderedMemory>(index)
                                       : resource_of<PlainMemory>(index);
    case MemoryKind::managed: return resource_of<ManagedMemory>(index);
    case MemoryKind::pinned: break;
  }
  static PinnedMemory& pinned = *new PinnedMemory;
  return pinned;
}

void CudaRuntime::copy(void* to, const void* from, std::size_t bytes, int index,
                       void* stream) const {
  if (bytes == 0) return;
  const OnDevice current(index);
  // One GPU's stream-ordered memory is not mapped on another, so such a copy must name both.
  const int receiver = availability().device_count > 1 ? owner_of(to) : -1;
  const int sender = receiver >= 0 ? owner_of(from) : -1;
  if (sender >= 0 && sender != receiver) {
    EINLOOM_CUDA_CHECK(cudaMemcpyPeerAsync, to, receiver, from, sender, bytes, as_stream(stream));
  } else {
    EINLOOM_CUDA_CHECK(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDefault, as_stream(stream));
  }
}

void CudaRuntime::zero(void* to, std::size_t bytes, int index, void* stream) const {
  if (bytes == 0) return;
  const OnDevice current(index);
  EINLOOM_CUDA_CHECK(cudaMemsetAsync, to, 0, bytes, as_stream(stream));
}

}  // namespace einloom::detail::cuda
