#pragma once

// Counts what a GPU's memories would make of the kernels' accesses.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <source_location>
#include <string>

namespace einloom::emulator {

struct Tally {
  /// Requests to shared memory: one for each group of lanes that is served together.
  std::int64_t requests = 0;
  /// How often one had to be repeated for a busy bank, by the file and line of the access.
  std::map<std::string, std::int64_t> conflicts;
  /// Of global memory, the bytes that were read, and the whole sectors that held them. A block pays
  /// for a sector once between two barriers.
  std::int64_t used_bytes = 0;
  std::int64_t fetched_bytes = 0;
};

/// Tallies the kernels that run during `work`. So that they may be of any size, only a sample of
/// their blocks runs, and the tensor cores do nothing: results mean nothing.
Tally tally_of(const std::function<void()>& work);

// The rest is for the emulator.

bool is_tallying();
/// Whether a grid has had its sample.
bool has_enough(unsigned blocks_run);

void note_shared(unsigned lane, std::size_t offset, std::size_t bytes,
                 const std::source_location& where);
void note_fetch(const void* address, std::size_t bytes);
/// The lanes of the running warp, or all the warps of the block, have come to a barrier or the end.
void settle_warp();
void settle_block();

}  // namespace einloom::emulator
