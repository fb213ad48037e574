#pragma once

// This table's interleaved kernels. See `interleaved::Kernels`.

#include "cpu/kernels/interleaved.hpp"
#include "cpu/kernels/vec.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE::interleaved {

using namespace cpu::interleaved;

EINLOOM_HOT void prefetch_some(Lookahead& ahead, int lines) {
  const char* line = ahead.run.begin;
  for (; lines > 0; --lines, line += line_bytes) {
    if (line >= ahead.run.end) {
      if (ahead.next == ahead.last) break;
      ahead.run = *ahead.next++;
      line = ahead.run.begin;
    }
    prefetch_to_l2(line);
  }
  ahead.run.begin = line;
}

template <class T>
void load_part(const Move& move, const char* tensor, std::int64_t filled, char* arena,
               Lookahead& ahead);
template <class T>
void store_part(const Move& move, const char* arena, std::int64_t filled, char* tensor,
                Lookahead& ahead);

extern const InterleavedKernels kernels;

}  // namespace einloom::detail::cpu::EINLOOM_TABLE::interleaved
