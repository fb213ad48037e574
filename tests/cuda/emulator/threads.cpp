#include "cuda/emulator/threads.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "cuda/emulator/fiber.hpp"
#include "cuda/emulator/tally.hpp"

namespace einloom::emulator {

Index threadIdx;
Index blockIdx;

namespace {

constexpr unsigned warp_size = 32;
constexpr std::size_t warp_table_bytes = 4096;

enum class Waits : std::uint8_t { for_warp, for_block, for_ever };

struct Copy {
  void* to;
  const void* from;  // null for zeros
  std::size_t bytes;
  int batch;
};

void thread_body();

struct Thread {
  Fiber fiber{thread_body};
  Waits waits = Waits::for_ever;
  std::vector<Copy> copies;
  int batches = 0;
  int meetings = 0;
};

struct Block {
  const Kernel* kernel = nullptr;
  const void* parameters = nullptr;
  std::vector<std::byte> shared;
  std::deque<Thread> threads;
  Thread* running = nullptr;
  /// Only one warp runs at a time. A lane may come to its next meeting before others have read
  /// what was brought to the last, so there are two tables.
  alignas(16) std::array<std::array<std::byte, warp_table_bytes>, 2> brought;
};

Block& block() {
  static Block& state = *new Block;
  return state;
}

void require(bool condition, const char* fault) {
  if (condition) return;
  std::fprintf(stderr, "emulated block %u, thread %u: %s\n", blockIdx.x, threadIdx.x, fault);
  std::abort();
}

void wait(Waits reason) {
  Thread& thread = *block().running;
  thread.waits = reason;
  thread.fiber.yield();
}

void thread_body() {
  for (;;) {
    block().kernel->call(block().kernel->address, block().parameters);
    require(block().running->copies.empty(), "a copy was never awaited");
    block().running->meetings = 0;
    wait(Waits::for_ever);
  }
}

/// Runs a warp up to its next barrier, or its end.
Waits run_warp(unsigned warp, bool backwards) {
  Waits first = Waits::for_warp;
  while (first == Waits::for_warp) {
    for (unsigned i = 0; i < warp_size; ++i) {
      threadIdx.x = warp * warp_size + (backwards ? warp_size - 1 - i : i);
      Thread& thread = block().threads[threadIdx.x];
      block().running = &thread;
      thread.fiber.resume();
      if (i == 0) first = thread.waits;
      require(thread.waits == first, "the lanes of a warp wait for different things");
    }
  }
  if (is_tallying()) settle_warp();
  return first;
}

void run_block(unsigned warps, bool backwards) {
  Waits first = Waits::for_block;
  while (first == Waits::for_block) {
    for (unsigned i = 0; i < warps; ++i) {
      const Waits waits = run_warp(backwards ? warps - 1 - i : i, backwards);
      if (i == 0) first = waits;
      require(waits == first, "some warps ended while others wait at a barrier");
    }
    if (is_tallying()) settle_block();
  }
}

bool is_shared(const void* address) {
  const std::vector<std::byte>& shared = block().shared;
  return address >= shared.data() && address < shared.data() + shared.size();
}

}  // namespace

const Kernel* register_kernel(const Kernel& kernel) {
  static std::mutex mutex;
  static auto& kernels = *new std::map<Kernel::Address, Kernel>;
  const std::lock_guard lock(mutex);
  return &kernels.try_emplace(kernel.address, kernel).first->second;
}

void run_grid(const Kernel& kernel, unsigned blocks, unsigned threads, std::size_t shared_bytes,
              const void* parameters) {
  static unsigned blocks_so_far = 0;
  require(threads % warp_size == 0, "a block must be whole warps");
  Block& state = block();
  state.kernel = &kernel;
  state.parameters = parameters;
  state.shared = std::vector<std::byte>(shared_bytes);  // anew, so that its end is guarded
  while (state.threads.size() < threads) state.threads.emplace_back();
  for (unsigned done = 0; done < blocks; ++done) {
    if (is_tallying() && has_enough(done)) break;
    // A sample steps by a large prime, to be spread over the grid.
    blockIdx.x =
        is_tallying() ? (done + 1) * std::uint64_t{2'654'435'761} % blocks : blocks - 1 - done;
    std::ranges::fill(state.shared, std::byte{0xFF});
    run_block(threads / warp_size, ++blocks_so_far % 2 == 0);
  }
}

std::byte* shared_memory() { return block().shared.data(); }

void meet_block() { wait(Waits::for_block); }

void* warp_table(std::size_t bytes) {
  require(bytes <= warp_table_bytes, "too much is brought to a warp's meeting");
  return block().brought[block().running->meetings % 2].data();
}

void meet_warp() {
  ++block().running->meetings;
  wait(Waits::for_warp);
}

void require_shared(const void* address, std::size_t bytes) {
  require(is_shared(address) && is_shared(static_cast<const std::byte*>(address) + bytes - 1),
          "an address is not in shared memory");
  require(reinterpret_cast<std::uintptr_t>(address) % bytes == 0, "an address is misaligned");
}

void note_access(const void* address, std::size_t bytes, bool reads,
                 const std::source_location& where) {
  if (!is_tallying()) return;
  if (is_shared(address)) {
    note_shared(threadIdx.x % warp_size, static_cast<const std::byte*>(address) - shared_memory(),
                bytes, where);
  } else if (reads) {
    note_fetch(address, bytes);
  }
}

void begin_copy(void* to, const void* from, std::size_t bytes, bool wanted,
                const std::source_location& where) {
  require_shared(to, bytes);
  require(reinterpret_cast<std::uintptr_t>(from) % bytes == 0, "a copy's source is misaligned");
  note_access(to, bytes, /*reads=*/false, where);
  if (wanted) note_access(from, bytes, /*reads=*/true, where);
  std::memset(to, 0xFF, bytes);
  Thread& thread = *block().running;
  thread.copies.push_back({to, wanted ? from : nullptr, bytes, thread.batches});
}

void commit_copies() { ++block().running->batches; }

void await_copies(int pending) {
  Thread& thread = *block().running;
  auto copy = thread.copies.begin();
  for (; copy != thread.copies.end() && copy->batch < thread.batches - pending; ++copy) {
    if (copy->from != nullptr) {
      std::memcpy(copy->to, copy->from, copy->bytes);
    } else {
      std::memset(copy->to, 0, copy->bytes);
    }
  }
  thread.copies.erase(thread.copies.begin(), copy);
}

}  // namespace einloom::emulator
