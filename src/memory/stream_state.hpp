#pragma once

// What is behind the `Stream` and `Event` handles: one implementation for the CPU, one for GPUs.

#include <functional>
#include <memory>
#include <stop_token>
#include <utility>

#include <einloom/stream.hpp>

#include "backend/runtime.hpp"
#include "memory/streams.hpp"

namespace einloom::detail {

class EventState {
 public:
  virtual ~EventState() = default;
  virtual bool is_ready() const = 0;
  virtual void wait(const std::stop_token& stop) = 0;
  /// Null unless it is an event of this runtime's, for which its streams can wait by themselves.
  virtual void* native_handle(const Runtime& /*runtime*/) const noexcept { return nullptr; }
};

class StreamState {
 public:
  StreamState(Device owner, void* native) : device(owner), native_handle(native) {}
  StreamState(const StreamState&) = delete;
  StreamState& operator=(const StreamState&) = delete;
  virtual ~StreamState() = default;

  virtual bool is_idle() const = 0;
  /// Like `synchronize`, but leaves the errors of queued work unreported.
  virtual void drain(const std::stop_token& stop) = 0;
  virtual void synchronize(const std::stop_token& stop) { drain(stop); }
  virtual std::shared_ptr<EventState> record() = 0;
  virtual void wait(const std::shared_ptr<EventState>& event) = 0;
  virtual std::shared_ptr<EventState> submit(std::function<void()> work,
                                             const std::stop_token& stop) = 0;

  const Device device;
  void* const native_handle;
  /// As given to `borrow_stream`.
  MemoryResource* allocator = nullptr;
};

const std::shared_ptr<StreamState>& default_cpu_stream();
std::shared_ptr<StreamState> make_cpu_stream();

/// The two ways in which a stop request ends something.
[[noreturn]] void throw_work_cancelled();
[[noreturn]] void throw_wait_cancelled();

struct StreamAccess {
  static StreamState& state(const Stream& stream) {
    return stream.state_ != nullptr ? *stream.state_ : *default_cpu_stream();
  }
  static const std::shared_ptr<EventState>& state(const Event& event) { return event.state_; }
  static Stream stream(std::shared_ptr<StreamState> state) {
    Stream result;
    result.state_ = std::move(state);
    return result;
  }
  static Event event(std::shared_ptr<EventState> state) {
    Event result;
    result.state_ = std::move(state);
    return result;
  }
};

}  // namespace einloom::detail
