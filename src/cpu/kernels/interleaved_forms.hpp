#pragma once

// This table's interleaved kernels. See `interleaved::Kernels`.

#include "cpu/kernels/interleaved.hpp"
#include "cpu/kernels/vec.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE::interleaved {

using namespace cpu::interleaved;

/// A Lookahead whose place is in registers while this lasts.
class Prefetcher {
 public:
  EINLOOM_HOT Prefetcher(Lookahead& ahead, Pace pace)
      : ahead_(ahead), run_(ahead.run), pace_(pace) {}
  EINLOOM_HOT ~Prefetcher() { ahead_.run = run_; }

  EINLOOM_HOT void turn() {
    for (int i = pace_.count; i > 0; --i, run_.begin += pace_.bytes) {
      if (run_.begin >= run_.end) [[unlikely]] {
        if (ahead_.next == ahead_.last) {
          pace_.count = 0;
          break;
        }
        run_ = *ahead_.next++;
      }
      prefetch_to_l2(run_.begin);
    }
  }

 private:
  Lookahead& ahead_;
  Lookahead::Run run_;
  Pace pace_;
};

template <class T>
void load_part(const Move& move, const char* tensor, std::int64_t filled, char* arena,
               Lookahead& ahead);
template <class T>
void store_part(const Move& move, const char* arena, std::int64_t filled, char* tensor,
                Lookahead& ahead);

extern const InterleavedKernels kernels;

}  // namespace einloom::detail::cpu::EINLOOM_TABLE::interleaved
