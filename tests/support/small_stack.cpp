#include "support/small_stack.hpp"

#include <pthread.h>

#include <algorithm>
#include <stdexcept>

#include "support/guarded_buffer.hpp"
#include "support/sanitizers.hpp"

namespace einloom::test {

std::size_t stack_used_by(const std::function<void()>& work) {
  const GuardedBuffer stack(std::size_t{1} << 20, GuardedBuffer::Flush::with_start);
  const std::span<std::byte> bytes = stack.bytes();
  constexpr std::byte untouched{0xA5};
  std::ranges::fill(bytes, untouched);

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, bytes.data(), bytes.size());
  // The C library keeps thread-local variables above the first frame, as many as the program has.
  const auto start = [](void* function) -> void* {
    (*static_cast<const std::function<void()>*>(function))();
    return __builtin_frame_address(0);
  };
  pthread_t thread{};
  if (pthread_create(&thread, &attributes, start, const_cast<std::function<void()>*>(&work)) != 0)
    throw std::runtime_error("no thread can be started");
  void* first_frame = nullptr;
  pthread_join(thread, &first_frame);
  pthread_attr_destroy(&attributes);
  const auto deepest = std::ranges::find_if(bytes, [](std::byte b) { return b != untouched; });
  return static_cast<std::byte*>(first_frame) - &*deepest;
}

const char* why_no_stack_measure(std::string_view table) {
  if (has_address_sanitizer || has_thread_sanitizer) return "a sanitizer enlarges every frame";
  return table == "emulated" ? "the emulated table is not optimised, and is in no release"
                             : nullptr;
}

}  // namespace einloom::test
