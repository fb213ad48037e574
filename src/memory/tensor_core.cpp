#include <einloom/detail/tensor_core.hpp>

#include <atomic>

#include "backend/backend.hpp"
#include "core/message.hpp"
#include "core/reach.hpp"
#include "core/views.hpp"
#include "memory/cache.hpp"
#include "memory/host_memory.hpp"
#include "memory/pool.hpp"
#include "memory/print.hpp"

namespace einloom::detail {
namespace {

/// Threads draw ids in batches, so that making a tensor writes to nothing shared.
std::uint64_t next_uid() noexcept {
  constexpr std::uint64_t batch = 1 << 16;
  static std::atomic<std::uint64_t> batches = 0;
  thread_local std::uint64_t last = 0;
  if (last % batch == 0) last = batch * batches++;
  return ++last;
}

std::size_t bytes_for(std::int64_t elements, const ConstTensorRef& tensor) {
  std::int64_t bytes = 0;
  if (__builtin_mul_overflow(elements, tensor.element_size(), &bytes)) {
    fail("tensor: the size in bytes of ", tensor.dtype(), ' ', tensor.shape(),
         " does not fit in 64 bits");
  }
  return static_cast<std::size_t>(bytes);
}

Stream stream_for_allocating(Device device) {
  if (device.is_cpu()) return {};
  return borrow_stream(device,
                       require_device("tensor", device).stream_for_allocating(device.index));
}

}  // namespace

TensorCore::TensorCore(MemoryResource& memory, DType dtype, Layout layout, Contents contents)
    : ref_(nullptr, dtype, std::move(layout)) {
  const Reach range = reach(ref_.layout());
  if (range.begin < 0)
    fail("tensor: layout ", ref_.layout(), " reaches before the start of storage");
  const std::size_t bytes = bytes_for(range.end, ref_);
  const Device device = memory.device();
  const Stream stream = stream_for_allocating(device);
  attach(StoragePtr(allocate_block(memory, bytes, stream)), device);
  if (contents == Contents::zeros && !arrives_zeroed(memory, bytes))
    clear(*ref_.storage().get(), device, stream);
  if (!device.is_cpu()) wait_for_queued(stream);
}

TensorCore::TensorCore(Pool& pool, DType dtype, const Shape& shape, Contents contents,
                       const Stream& stream)
    : ref_(nullptr, dtype, shape) {
  // Any stream may use host memory, as the source or target of a transfer.
  if (!pool.device().is_cpu()) require_stream_of("rent", stream, pool.device());
  const bool may_capture = !stream.is_default() && stream.native_handle() != nullptr;
  if (may_capture && is_capturing(stream)) {
    fail(
        "rent: the stream is capturing a graph, which would go on using the block after the "
        "lease has ended: rent before the capture");
  }
  attach(pool.rent(bytes_for(ref_.size(), ref_), contents, stream, true), pool.device());
  // If the lease ends during a capture, it is too late to mark the work that made the block ready.
  auto& block = static_cast<MemoryBlock&>(*ref_.storage().get());
  if (may_capture) block.last_use = std::make_unique<Event>(stream.record());
}

TensorCore TensorCore::for_result(MemoryResource& memory, DType dtype, const Shape& shape,
                                  const Stream& stream) {
  return {default_pool(memory), dtype, shape, Contents::uninitialized, stream};
}

TensorCore::TensorCore(const TensorRef& viewed, Layout layout)
    : ref_(viewed.raw_data(), viewed.dtype(), std::move(layout), viewed.device(), viewed.storage()),
      uid_(next_uid()),
      is_view_(true) {}

void TensorCore::attach(StoragePtr storage, Device device) noexcept {
  ref_.data_ = storage->data;
  ref_.storage_ = std::move(storage);
  ref_.device_ = device;
  uid_ = next_uid();
}

std::int64_t TensorCore::scalar_position() const {
  if (ref("item").rank() != 0)
    fail("item: ", subject(), " has shape ", ref_.shape(), " and is not a scalar");
  return ref_.layout().offset();
}

void TensorCore::reshape(const Shape& shape) {
  ref_.layout_ = reshaped(ref("reshape").layout(), shape, "reshape");
}

void TensorCore::flatten() {
  const Shape& shape = ref("flatten").shape();
  Shape matrix{1, shape.empty() ? 1 : shape.back()};
  for (std::size_t mode = 0; mode + 1 < shape.size(); ++mode) matrix[0] *= shape[mode];
  ref_.layout_ = reshaped(ref_.layout(), matrix, "flatten");
}

TensorCore TensorCore::view() const { return {ref_, ref("view").layout()}; }

TensorCore TensorCore::view(const Shape& shape, std::int64_t offset) const {
  return {ref_, window(ref("view").layout(), shape, offset)};
}

TensorCore TensorCore::permute(const Index& axes) const {
  return {ref_, permuted(ref("permute").layout(), axes)};
}

TensorCore TensorCore::slice(std::int64_t axis, std::int64_t start, std::int64_t stop,
                             std::int64_t step) const {
  return {ref_, sliced(ref("slice").layout(), axis, start, stop, step)};
}

TensorCore TensorCore::broadcast_to(const Shape& shape) const {
  return {ref_, broadcast(ref("broadcast_to").layout(), shape, "broadcast_to")};
}

TensorCore TensorCore::diagonal(std::int64_t axis1, std::int64_t axis2, std::int64_t offset) const {
  return {ref_, detail::diagonal(ref("diagonal").layout(), axis1, axis2, offset)};
}

std::string TensorCore::to_string(bool show_values) const {
  if (!is_valid()) return "Tensor(invalid)";
  std::string text = concat("Tensor(", name_.empty() ? "" : quote(name_) + ", ", ref_.dtype(), ", ",
                            ref_.shape(), ", ", ref_.device(), ')');
  if (show_values)
    text += concat('\n', format_values(ref_, ref_.storage()->resource->is_host_accessible()));
  return text;
}

std::string TensorCore::subject() const {
  return name_.empty() ? "the tensor" : "tensor " + quote(name_);
}

void TensorCore::refuse_invalid(const char* operation) const {
  fail<InvalidState>(operation, ": ", subject(), " was moved from, released or never made");
}

void TensorCore::refuse_index(const std::int64_t* index, std::size_t rank) const {
  const std::string position = format_list(Index(index, index + rank));
  if (rank != ref_.rank()) {
    fail("index: ", position, " has rank ", rank, " but ", subject(), " has shape ", ref_.shape());
  }
  fail<OutOfRange>("index: ", position, " lies outside ", subject(), ", of shape ", ref_.shape());
}

}  // namespace einloom::detail
