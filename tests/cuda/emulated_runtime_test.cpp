// What only the emulator can see of the runtime: contexts, mappings, and what waits for what.

#include <gtest/gtest.h>

#include <future>
#include <optional>

#include "cuda/checks/fixtures.hpp"
#include "cuda/emulator/emulator.hpp"
#include "cuda/runtime/status.hpp"

namespace einloom::test {
namespace {

using detail::cuda::OnDevice;

template <class Action>
void on_a_new_thread(Action action) {
  std::async(std::launch::async, action).get();
}

/// Queues work that only notes that it has run. `has_run` must outlast it.
void queue_note(const Stream& stream, bool& has_run) {
  const OnDevice current(0);
  ASSERT_EQ(
      emulator::queue(detail::cuda::as_stream(stream.native_handle()), [&] { has_run = true; }),
      cudaSuccess);
}

TEST(Contexts, AreThereForLibrariesThatMakeNone) {
  on_a_new_thread([] {
    bool has_run = false;
    queue_note(Stream::default_for(Device::cuda()), has_run);
    Stream::default_for(Device::cuda()).synchronize();
    EXPECT_TRUE(has_run);
  });
}

TEST(Contexts, AreNotMadeOnADeviceThatIsNotUsed) {
  on_a_new_thread([] {
    {
      const Stream stream(Device::cuda(1));
      TensorPool<CudaDevice> pool(Device::cuda(1));
      auto lease = pool.rent<float>({4, 4}, stream);
      const OnGpu a(Device::cuda(1), {4, 4});
      const Contraction plan({a, "ik"}, {a, "kj"}, {a, "ij"}, {.stream = stream});
      const Event done = plan.execute_async(a.raw_data(), a, lease.tensor());
      EXPECT_FALSE(done.is_ready());
      done.wait();
      EXPECT_TRUE(all_are(lease.tensor(), 0));
    }
    EXPECT_TRUE(emulator::has_had_context_on(1));
    EXPECT_FALSE(emulator::has_had_context_on(0));
  });
}

TEST(Contexts, ArePutBack) {
  on_a_new_thread([] {
    cudaSetDevice(1);
    EXPECT_TRUE(all_are(filled({3}, 2), 2));
    int current = 0;
    cudaGetDevice(&current);
    EXPECT_EQ(current, 1);
  });
}

TEST(Tensors, AreMadeAndFreedWithoutHoldingUpStreams) {
  empty_cache();
  const Stream busy(Device::cuda());
  const Stream other(Device::cuda());
  bool has_run = false;
  bool has_other_run = false;
  queue_note(busy, has_run);
  EXPECT_EQ(OnGpu({100}).size(), 100);
  queue_note(other, has_other_run);
  other.synchronize();
  EXPECT_TRUE(has_other_run);
  EXPECT_FALSE(has_run);
  busy.synchronize();
}

TEST(Tensors, OutlastTheWorkOfStreamsThatFollowTheDefaultOne) {
  const Stream stream(Device::cuda());
  std::optional source = filled({64}, 3);
  OnGpu target({64});
  Permutation({*source, "i"}, {target, "i"}, {.blocking = false, .stream = stream})
      .execute(source->raw_data(), target.raw_data());
  source.reset();
  empty_cache();
  EXPECT_TRUE(all_are(target, 3));
}

TEST(Tensors, ReuseTheMappingsOfThoseThatWereFreed) {
  empty_cache();
  const auto make_and_free = [] {
    EXPECT_EQ(OnGpu({1 << 18}).size(), 1 << 18);
    Stream::default_for(Device::cuda()).synchronize();
  };
  make_and_free();
  const int before = emulator::mappings();
  make_and_free();
  EXPECT_EQ(emulator::mappings(), before);
}

TEST(Tensors, GetTheMemoryOfFreesThatAreStillQueued) {
  constexpr std::int64_t over_half = emulator::memory_bytes / 8 * 5;
  TensorPool<CudaDevice> pool({.enabled = false});
  for (int i = 0; i < 2; ++i) EXPECT_NO_THROW(pool.rent_uninitialized<std::uint8_t>({over_half}));
  empty_cache();  // or the emulator would guard this block around every later launch
}

}  // namespace
}  // namespace einloom::test
