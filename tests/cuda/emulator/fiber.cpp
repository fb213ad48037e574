#include "cuda/emulator/fiber.hpp"

namespace einloom::emulator {
namespace {

constexpr std::size_t stack_bytes = std::size_t{64} << 10;

}  // namespace

#ifdef __x86_64__

/// Pushes the registers that a callee must keep, changes stacks, and pops the other stack's.
extern "C" [[gnu::visibility("hidden")]] void einloom_switch_stack(void** from, void* to);
asm(R"(
  .pushsection .text
  .type einloom_switch_stack, @function
einloom_switch_stack:
  .irp register, rbp, rbx, r12, r13, r14, r15
  push %\register
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp register, r15, r14, r13, r12, rbx, rbp
  pop %\register
  .endr
  ret
  .popsection
)");

Fiber::Fiber(void (*body)()) : stack_(stack_bytes) {
  // From the top: a return address that is never used, the body's address, and six registers.
  auto* top = reinterpret_cast<void**>(stack_.data() + stack_bytes);
  for (int i = 1; i <= 8; ++i) top[-i] = nullptr;
  top[-2] = reinterpret_cast<void*>(body);
  own_ = static_cast<void*>(top - 8);
}

void Fiber::resume() { einloom_switch_stack(&callers_, own_); }
void Fiber::yield() { einloom_switch_stack(&own_, callers_); }

#else

Fiber::Fiber(void (*body)()) : stack_(stack_bytes) {
  getcontext(&own_);
  own_.uc_stack.ss_sp = stack_.data();
  own_.uc_stack.ss_size = stack_bytes;
  makecontext(&own_, body, 0);
}

void Fiber::resume() { swapcontext(&callers_, &own_); }
void Fiber::yield() { swapcontext(&own_, &callers_); }

#endif

}  // namespace einloom::emulator
