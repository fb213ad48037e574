#pragma once

// How operations put work on a stream.

#include <functional>
#include <stop_token>
#include <string_view>

#include <einloom/memory_resource.hpp>
#include <einloom/stream.hpp>

namespace einloom::detail {

/// A stream that is not ours, by its native handle. Null is the device's default stream. On a GPU
/// its owner may lend an `allocator` too, which then supplies the temporaries of the work on it.
/// That aligns to 256 bytes, frees in the stream's order, and answers for graphs itself.
Stream borrow_stream(Device device, void* native, MemoryResource* allocator = nullptr);

/// Whether work on it goes into a graph instead of running.
bool is_capturing(const Stream& stream);

/// Throws `InvalidArgument` unless `stream` is `Stream{}` or belongs to `device`.
void require_stream_of(std::string_view operation, const Stream& stream, Device device);

/// Before blocking work on the CPU: waits for what is queued on `stream`, leaving its errors to
/// those who wait for them. On an idle CPU stream that is one atomic load. Work that is itself
/// running on `stream` does not wait.
void wait_for_queued(const Stream& stream);

/// Runs `work` in `stream`'s order, and keeps all that it captures alive until it is over.
///
/// For the CPU it runs on the stream's thread, and what it throws goes to whoever waits. For a GPU
/// it is called at once, to queue launches on `stream.native_handle()`, and what it throws comes
/// straight back. If `stop` is requested before `work` starts it is never called, and the event
/// throws `Cancelled`. On the CPU, `stop` is also the `Interrupt` of the work.
Event submit(const Stream& stream, Device device, std::function<void()> work,
             const std::stop_token& stop = {});

/// Something to do when a CPU stream has got somewhere. It carries its own link, so deferring
/// cannot fail.
struct Deferred {
  void (*action)(Deferred*) noexcept = nullptr;
  Deferred* next_deferred = nullptr;
};

/// Calls the action as the last work now on a CPU stream ends, or at once if there is none.
void after_queued(const Stream& stream, Deferred& deferred) noexcept;

/// Lets go of what finished GPU work was keeping alive. Submitting and waiting do this too.
void release_finished_work();

/// `stream`, with `Stream{}` turned into the default stream of `device`.
inline Stream resolve(const Stream& stream, Device device) {
  return stream.is_default() && !device.is_cpu() ? Stream::default_for(device) : stream;
}

}  // namespace einloom::detail
