#pragma once

// Replaces operator new, so a program that wants it lists allocation_counter.cpp as a source.

#include <cstddef>

namespace einloom::test {

extern constinit thread_local std::size_t allocations_on_this_thread;

template <class Action>
std::size_t count_allocations(const Action& action) {
  const std::size_t before = allocations_on_this_thread;
  action();
  return allocations_on_this_thread - before;
}

}  // namespace einloom::test
