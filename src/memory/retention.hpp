#pragma once

// How long the library's own pools keep an idle block. Other libraries cannot ask for it back, so
// it stays only while a request for it is likely:
//
//  - A request of a size that has not been seen lately means that the program has moved on, as when
//    its results grow. The idle large blocks then go.
//  - Any other block goes after a second. If that proves too soon, because its size is asked for
//    again, blocks of that size get twice the time that it would have needed.

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "memory/size_class.hpp"

namespace einloom::detail {

class Retention {
 public:
  using Clock = std::chrono::steady_clock;
  using Time = Clock::time_point;

  /// This much idle memory starves nobody, and is kept for any length of time.
  static constexpr std::size_t negligible_bytes = std::size_t{16} << 20;
  /// From here up a block is a mapping of its own, so freeing it is sure to help the others.
  static constexpr std::size_t large_bytes = std::size_t{4} << 20;
  /// Faulting a block in again takes a fraction of this.
  static constexpr Clock::duration least_patience = std::chrono::seconds(1);
  static constexpr Clock::duration most_patience = std::chrono::seconds(60);

  /// Hears of a request that found no block, and says whether its size is new.
  bool note_miss(std::size_t bytes, Time now);
  /// Hears that a block is being freed.
  void note_freed(std::size_t bytes, Time idle_since);
  bool has_expired(std::size_t bytes, Time idle_since, Time now) const;

 private:
  struct History {
    Time last_wanted;  ///< the latest miss, or the end of a freed block's last use
    bool was_freed = false;
    Clock::duration patience = least_patience;
  };

  std::array<History, size_class(SIZE_MAX) + 1> by_class_;
};

}  // namespace einloom::detail
