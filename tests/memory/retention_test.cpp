// What the library's own pool gives back unasked.

#include "memory/retention.hpp"

#include <gtest/gtest.h>

#include <thread>
#include <vector>

#include "memory/cache.hpp"

namespace einloom::detail {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t mebibyte = 1 << 20;
constexpr Retention::Time start{1000s};

TEST(Retention, ASizeIsNewUntilItIsSeenAndAgainWhenItIsForgotten) {
  Retention retention;
  EXPECT_TRUE(retention.note_miss(8 * mebibyte, start));
  EXPECT_FALSE(retention.note_miss(8 * mebibyte, start + 1s));
  EXPECT_TRUE(retention.note_miss(16 * mebibyte, start + 1s));
  EXPECT_TRUE(retention.note_miss(8 * mebibyte, start + 100s));
}

TEST(Retention, ASizeThatWasFreedTooSoonIsKeptLonger) {
  Retention retention;
  constexpr std::size_t bytes = 64 * mebibyte;
  retention.note_miss(bytes, start);
  EXPECT_FALSE(retention.has_expired(bytes, start, start + 900ms));
  EXPECT_TRUE(retention.has_expired(bytes, start, start + 1100ms));
  retention.note_freed(bytes, start);
  retention.note_miss(bytes, start + 5s);
  EXPECT_FALSE(retention.has_expired(bytes, start + 5s, start + 14s));
  EXPECT_TRUE(retention.has_expired(bytes, start + 5s, start + 16s));
  EXPECT_TRUE(retention.has_expired(2 * bytes, start + 5s, start + 7s));
}

TEST(Cache, KeepsOnlyTheLastOfGrowingBlocks) {
  empty_cache();
  std::size_t bytes = 20 * mebibyte;
  for (int i = 0; i < 8; ++i) rent_bytes({}, bytes += bytes / 3);
  EXPECT_LE(cache_stats().idle_bytes, bytes + bytes / 4);
}

TEST(Cache, SettlesOnAWorkingSetOfManySizes) {
  const auto misses_in_a_round = [] {
    const std::size_t before = cache_stats().misses;
    for (const std::size_t size : {5, 7, 10, 14}) rent_bytes({}, size * mebibyte);
    return cache_stats().misses - before;
  };
  int rounds = 1;
  while (misses_in_a_round() != 0 && rounds < 10) ++rounds;
  EXPECT_LE(rounds, 4);  // three, unless the machine stalls for a second
}

TEST(Cache, GivesIdleBlocksBackWhileOtherThreadsRent) {
  empty_cache();
  {
    std::vector<StoragePtr> blocks(40);
    for (StoragePtr& block : blocks) block = rent_bytes({}, 3 * mebibyte);
  }
  const std::jthread other([](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(1ms)) rent_bytes({}, mebibyte);
  });
  const auto is_small = [] {
    return cache_stats().idle_bytes <= Retention::negligible_bytes + 2 * mebibyte;
  };
  for (int i = 0; i < 3000 && !is_small(); ++i) std::this_thread::sleep_for(10ms);
  EXPECT_TRUE(is_small());
}

}  // namespace
}  // namespace einloom::detail
