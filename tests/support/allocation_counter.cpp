#include "allocation_counter.hpp"

#include <cstdlib>
#include <new>

constinit thread_local std::size_t einloom::test::allocations_on_this_thread = 0;

void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++einloom::test::allocations_on_this_thread;
  return std::malloc(bytes != 0 ? bytes : 1);
}

void* operator new(std::size_t bytes) {
  if (void* block = operator new(bytes, std::nothrow)) return block;
  throw std::bad_alloc();
}

void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { std::free(block); }

// These would call the ones above anyway, but not once a sanitizer has replaced them.
void* operator new[](std::size_t bytes) { return operator new(bytes); }
void operator delete[](void* block) noexcept { std::free(block); }
void operator delete[](void* block, std::size_t /*bytes*/) noexcept { std::free(block); }
