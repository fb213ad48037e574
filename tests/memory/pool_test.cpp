#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <latch>
#include <thread>
#include <vector>

#include <einloom/pool.hpp>

#include "memory/cache.hpp"
#include "memory/size_class.hpp"
#include "support/allocation_counter.hpp"
#include "support/random.hpp"
#include "support/throws.hpp"

namespace einloom {
namespace {

using Byte = std::uint8_t;
constexpr std::int64_t mebibyte = 1 << 20;

/// A resource as a user would write it. It hands out dirty memory, up to a budget.
class BudgetResource final : public MemoryResource {
 public:
  explicit BudgetResource(std::int64_t budget) : left_(budget) {}

  void* allocate(std::size_t bytes, const Stream& /*stream*/) override {
    const std::int64_t left = left_ -= static_cast<std::int64_t>(bytes);
    if (left >= 0) return std::memset(::operator new(bytes), 0xAB, bytes);
    left_ += static_cast<std::int64_t>(bytes);
    throw std::bad_alloc();
  }
  void deallocate(void* block, std::size_t bytes, const Stream& /*stream*/) noexcept override {
    ::operator delete(block);
    left_ += static_cast<std::int64_t>(bytes);
  }

 private:
  std::atomic<std::int64_t> left_;
};

bool all_are(const Tensor<Byte>& tensor, Byte value) {
  return std::count(tensor.data(), tensor.data() + tensor.size(), value) == tensor.size();
}

void on_threads(int count, const std::function<void(int)>& work) {
  std::latch start(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) {
    threads.emplace_back([&, i] {
      start.arrive_and_wait();
      work(i);
    });
  }
}

class AnyResource : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "host") memory = &Host::memory();
    if (GetParam() == "tracking") memory = &tracking_;
    if (GetParam() == "user") memory = &user_;
    try {
      if (GetParam() == "pinned") memory = &CudaPinned::memory();
      if (GetParam() == "managed") memory = &CudaManaged::memory();
      if (GetParam() == "device") memory = &CudaDevice::memory();
    } catch (const DeviceError& error) {
      GTEST_SKIP() << error.what();
    }
  }

  MemoryResource* memory = nullptr;

 private:
  TrackingResource tracking_;
  BudgetResource user_{64 * mebibyte};
};

INSTANTIATE_TEST_SUITE_P(, AnyResource,
                         testing::Values("host", "tracking", "user", "pinned", "managed", "device"),
                         [](const auto& test) { return test.param; });

TEST_P(AnyResource, GivesAlignedSeparateBlocksToAnyThread) {
  const std::size_t alignment = GetParam() == "user" ? MemoryResource::alignment : 256;
  on_threads(3, [&](int thread) {
    for (const std::size_t bytes : {1, 255, 4097, 4 << 20, (4 << 20) + 1}) {
      auto* a = static_cast<Byte*>(memory->allocate(bytes, {}));
      auto* b = static_cast<Byte*>(memory->allocate(bytes, {}));
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(a) % alignment, 0);
      EXPECT_GE(std::max(a, b), std::min(a, b) + bytes);
      if (memory->is_host_accessible()) {
        std::memset(a, thread, bytes);
        std::memset(b, 9, bytes);
        EXPECT_EQ(a[0] + a[bytes - 1], 2 * thread);
      }
      memory->deallocate(a, bytes, {});
      memory->deallocate(b, bytes, {});
    }
  });
}

TEST_P(AnyResource, RefusesTooMuchAndCarriesOn) {
  EXPECT_THROW(memory->allocate(std::size_t{1} << 60, {}), std::bad_alloc);
  memory->deallocate(memory->allocate(8, {}), 8, {});
}

TEST_P(AnyResource, BacksZeroedTensorsAndPools) {
  if (!memory->device().is_cpu()) {
    EXPECT_THROW(Tensor<Byte>(*memory, {1}), DeviceError);
    EXPECT_EQ((Tensor<Byte, CudaDevice>(*memory, {2}).to_string()),
              "Tensor(u8, 2, cuda:0)\n[0, 0]");
    return;
  }
  TensorPool<> pool(*memory);
  for (const std::int64_t size : {0L, 1000L, 5 * mebibyte}) {
    EXPECT_TRUE(all_are(Tensor<Byte>(*memory, {size}), 0));
    for (int round = 0; round < 2; ++round) {
      auto lease = pool.rent<Byte>({size});
      EXPECT_TRUE(all_are(lease.tensor(), 0));
      std::fill_n(lease.tensor().data(), size, 1);
    }
  }
  EXPECT_EQ(pool.stats().hits, 2);
}

TEST(TrackingResource, Counts) {
  TrackingResource memory;
  const Tensor<float> kept(memory, {10});
  EXPECT_EQ(Tensor<float>(memory, {5}).size(), 5);
  const MemoryStats stats = memory.stats();
  EXPECT_EQ(
      std::tuple(stats.allocations, stats.deallocations, stats.bytes_in_use, stats.peak_bytes),
      std::tuple(2, 1, 40, 60));
}

TEST(SizeClass, HoldsTheRequestAndWastesUnderAQuarter) {
  for (std::size_t index = 0; detail::class_bytes(index) < SIZE_MAX / 4; ++index) {
    const std::size_t bytes = detail::class_bytes(index);
    ASSERT_EQ(detail::size_class(bytes), index);
    ASSERT_EQ(detail::size_class(bytes + 1), index + 1);
    ASSERT_TRUE(bytes < 4096 || detail::class_bytes(index + 1) - bytes <= bytes / 4);
  }
}

TEST(Pool, ServesAllTypesAndShapesAndKeepsCount) {
  TensorPool<> pool;
  const void* first = pool.rent<float>({32, 32}).tensor().data();
  const auto second = pool.rent<double>({500});
  EXPECT_EQ(second.tensor().data(), first);
  pool.rent<Byte>({mebibyte});
  const PoolStats stats = pool.stats();
  EXPECT_EQ(
      std::tuple(stats.hits, stats.misses, stats.bytes_in_use, stats.idle_bytes, stats.peak_bytes),
      std::tuple(1, 2, 4096, mebibyte, mebibyte + 4096));
  pool.clear();
  EXPECT_EQ(pool.stats().idle_bytes, 0);
  EXPECT_EQ(pool.stats().bytes_in_use, 4096);
}

TEST(Pool, AHitDoesNotAllocate) {
  TensorPool<> pool;
  const auto cycle = [&] {
    const auto small = pool.rent_uninitialized<float>({1024});
    pool.rent<float>({512, 512}).release();
  };
  cycle();
  EXPECT_EQ(test::count_allocations(cycle), 0);
}

TEST(Pool, FreesTheOldestFirst) {
  TensorPool<> pool({.max_idle_bytes = 6 * mebibyte});
  for (const std::int64_t size : {2, 1, 3, 4}) pool.rent_uninitialized<Byte>({size * mebibyte});
  EXPECT_EQ(pool.stats().idle_bytes, 4 * mebibyte);
  pool.rent_uninitialized<Byte>({mebibyte});
  pool.rent_uninitialized<Byte>({7 * mebibyte});  // too large to keep, so it evicts nothing
  EXPECT_EQ(pool.stats().idle_bytes, 5 * mebibyte);
  pool.trim(2 * mebibyte);
  EXPECT_EQ(pool.stats().idle_bytes, mebibyte);
}

TEST(Pool, KeepsNothingThatItsOptionsRuleOut) {
  for (const PoolOptions& options :
       {PoolOptions{.max_idle_bytes = 0}, PoolOptions{.max_block_bytes = 4095},
        PoolOptions{.enabled = false}}) {
    TrackingResource memory;
    TensorPool<> pool(memory, options);
    pool.rent<Byte>({4096});
    EXPECT_EQ(memory.stats().bytes_in_use, 0);
    EXPECT_EQ(pool.stats().bytes_in_use + pool.stats().idle_bytes, 0);
  }
}

TEST(Pool, FreesIdleBlocksBeforeGivingUp) {
  BudgetResource memory(3 * mebibyte + 1);
  TensorPool<> pool(memory);
  TensorPool<> other(memory);
  pool.rent<Byte>({2 * mebibyte});
  other.rent<Byte>({3 * mebibyte});
  EXPECT_EQ(Tensor<Byte>(memory, {mebibyte}).size(), mebibyte);
  const auto all = pool.rent<Byte>({3 * mebibyte + 1});  // fits only if it is not rounded up
  EXPECT_THROW(pool.rent<Byte>({1}), std::bad_alloc);
  EXPECT_EQ(pool.stats().bytes_in_use, 3 * mebibyte + 1);
}

TEST(Pool, StaysUnderItsCapAndNeverSharesABlock) {
  constexpr std::size_t cap = 2 * mebibyte;
  TrackingResource memory;
  TensorPool<> pool(memory, {.max_idle_bytes = cap});
  on_threads(4, [&](int thread) {
    test::Random random(thread);
    std::vector<PooledTensor<int>> held(16);
    for (int i = 0; i < 20'000; ++i) {
      const auto slot = static_cast<int>(random.integer(0, 15));
      const int mark = 16 * thread + slot;
      ASSERT_TRUE(held[slot].released() || held[slot].tensor()(0) == mark);
      held[slot] = pool.rent_uninitialized<int>({random.integer(1, 1 << random.integer(0, 17))});
      held[slot].tensor()(0) = mark;
      ASSERT_LE(pool.stats().idle_bytes, cap);
      if (i % 5000 == 0) pool.trim(cap / 2);
    }
  });
  const PoolStats stats = pool.stats();
  EXPECT_EQ(stats.hits + stats.misses, 80'000);
  EXPECT_EQ(stats.bytes_in_use, 0);
  EXPECT_EQ(stats.idle_bytes, memory.stats().bytes_in_use);
}

TEST(Pool, ReusesWhatAnotherThreadReleased) {
  TensorPool<> pool;
  for (int i = 0; i < 3; ++i)
    std::jthread([lease = pool.rent<float>({8})]() mutable { lease.release(); });
  EXPECT_EQ(pool.stats().misses, 1);
}

TEST(Pool, WorksInAChildForkedWhileAnotherThreadRents) {
  TensorPool<> pool;
  const auto cycle = [&] {
    return pool.rent<int>({8}).tensor()(0) + pool.rent<int>({100'000}).tensor()(0);
  };
  cycle();
  const std::jthread renter([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) cycle();
  });
  for (int i = 0; i < 10; ++i) {
    const pid_t child = fork();
    if (child == 0) _exit(cycle());
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

TEST(Lease, EndsOnceForAllCopies) {
  TensorPool<> pool;
  auto lease = pool.rent<float>({4});
  const auto copy = lease;
  Tensor<float>& tensor = static_cast<Tensor<float>&>(lease);
  lease.release();
  const auto next = pool.rent<float>({4});
  lease.release();
  EXPECT_TRUE(copy.released());
  EXPECT_FALSE(next.released());
  EXPECT_EQ(pool.stats().idle_bytes, 0);
  EXPECT_REFUSED(InvalidState, "released", copy.tensor());
  EXPECT_REFUSED(InvalidState, "released", tensor(0));
}

TEST(Lease, EndsOnAnException) {
  TensorPool<> pool;
  EXPECT_THROW(pool.rent<float>({4}).tensor()(4), OutOfRange);
  EXPECT_THROW(pool.rent<float>({-1}), InvalidArgument);
  EXPECT_EQ(pool.stats().bytes_in_use, 0);
}

TEST(Lease, MayBeReleasedFromSeveralThreadsAtOnce) {
  TrackingResource memory;
  TensorPool<> pool(memory, {.enabled = false});
  std::vector<std::vector<PooledTensor<float>>> copies(3);
  for (int i = 0; i < 5000; ++i) copies[0].push_back(pool.rent<float>({1}));
  copies[2] = copies[1] = copies[0];
  on_threads(3, [&](int thread) {
    for (auto& lease : copies[thread]) {
      if (thread != 0) lease.release();
      lease = {};
    }
  });
  EXPECT_EQ(memory.stats().deallocations, 5000);
}

TEST(Lease, MayOutliveItsPoolAndBeOutlivedByAView) {
  TrackingResource memory;
  PooledTensor<float> lease;
  {
    TensorPool<> pool(memory);
    lease = pool.rent<float>({64});
    pool.rent<float>({64});
  }
  auto view = lease.tensor().view();
  lease.release();
  view(63) = 1;
  EXPECT_EQ(memory.stats().bytes_in_use, 256);
  view = {};
  EXPECT_EQ(memory.stats().bytes_in_use, 0);
}

TEST(Lease, AdoptsATensor) {
  TensorPool<> pool;
  Tensor<Byte> tensor({1000});
  const Byte* data = tensor.data();
  PooledTensor(pool, std::move(tensor)).release();
  EXPECT_NE(pool.rent<Byte>({1001}).tensor().data(), data);
  pool.trim(1024 + 1000);
  const auto rounded = pool.rent<Byte>({1000});
  EXPECT_EQ(pool.rent<Byte>({1000}).tensor().data(), data);
  EXPECT_REFUSED(std::invalid_argument, "moved from", PooledTensor(pool, Tensor<Byte>()).release());

  TrackingResource foreign;
  PooledTensor(pool, Tensor<Byte>(foreign, {8})).release();
  EXPECT_EQ(foreign.stats().bytes_in_use, 0);
}

TEST(Cache, IsGivenBackOnRequest) {
  detail::rent_bytes({}, mebibyte);
  EXPECT_GE(detail::cache_stats().idle_bytes, mebibyte);
  empty_cache();
  EXPECT_EQ(detail::cache_stats().idle_bytes, 0);
}

}  // namespace
}  // namespace einloom
