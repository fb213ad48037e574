#pragma once

#include <future>
#include <system_error>
#include <utility>

#include "core/message.hpp"

namespace einloom::detail {

/// Behind every `plan_async`. Like a stream, it throws `DeviceError` if no thread can be had.
template <class Work>
auto on_new_thread(Work work) {
  try {
    return std::async(std::launch::async, std::move(work));
  } catch (const std::system_error& error) {
    fail<DeviceError>("plan_async: cannot start a thread: ", error.code().message());
  }
}

}  // namespace einloom::detail
