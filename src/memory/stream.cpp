#include <einloom/stream.hpp>

#include <cstdint>

#include "backend/backend.hpp"
#include "core/message.hpp"
#include "memory/stream_state.hpp"

namespace einloom {

using detail::StreamAccess;

bool Event::is_ready() const { return state_ == nullptr || state_->is_ready(); }

void Event::wait(const std::stop_token& stop) const {
  if (state_ != nullptr) state_->wait(stop);
}

Stream::Stream(Device device)
    : state_(detail::require_device("stream", device).new_stream(device.index)) {}

Stream Stream::default_for(Device device) { return detail::borrow_stream(device, nullptr); }

Stream Stream::from_cuda(void* native, int device_index) {
  constexpr std::uintptr_t per_thread = 2;
  if (reinterpret_cast<std::uintptr_t>(native) == per_thread) {
    detail::fail(
        "stream: cudaStreamPerThread cannot be borrowed, since it would be another "
        "stream on each thread that uses it");
  }
  return detail::borrow_stream(Device::cuda(device_index), native);
}

Device Stream::device() const noexcept { return is_default() ? Device::cpu() : state_->device; }
void* Stream::native_handle() const noexcept {
  return is_default() ? nullptr : state_->native_handle;
}
bool Stream::is_idle() const { return StreamAccess::state(*this).is_idle(); }
void Stream::synchronize(const std::stop_token& stop) const {
  StreamAccess::state(*this).synchronize(stop);
}
Event Stream::record() const { return StreamAccess::event(StreamAccess::state(*this).record()); }

void Stream::wait(const Event& event) const {
  if (const auto& state = StreamAccess::state(event)) StreamAccess::state(*this).wait(state);
}

namespace detail {

void throw_work_cancelled() { throw Cancelled("stream: the work was cancelled before it began"); }
void throw_wait_cancelled() { throw Cancelled("wait: stopped while the work was still under way"); }

Stream borrow_stream(Device device, void* native, MemoryResource* allocator) {
  auto state = require_device("stream", device).borrow_stream(device.index, native);
  if (!device.is_cpu()) state->allocator = allocator;
  return StreamAccess::stream(std::move(state));
}

bool is_capturing(const Stream& stream) {
  void* native = stream.native_handle();
  return native != nullptr &&
         runtime_of(stream.device()).is_capturing(stream.device().index, native);
}

void require_stream_of(std::string_view operation, const Stream& stream, Device device) {
  if (!stream.is_default() && stream.device() != device) {
    fail(operation, ": the stream belongs to ", stream.device(), " but the work is on ", device);
  }
}

void wait_for_queued(const Stream& stream) { StreamAccess::state(stream).drain({}); }

Event submit(const Stream& stream, Device device, std::function<void()> work,
             const std::stop_token& stop) {
  require_stream_of("stream", stream, device);
  const Stream resolved = resolve(stream, device);
  return StreamAccess::event(StreamAccess::state(resolved).submit(std::move(work), stop));
}

}  // namespace detail
}  // namespace einloom
