#pragma once

// Other libraries' idle threads spin on the cores that our jobs need. EINLOOM_SHARE_CORES=0 leaves
// them to it.

#include <cstdint>

#include "cpu/runtime/openblas.hpp"
#include "cpu/runtime/openmp.hpp"

namespace einloom::detail::cpu {

/// For one job at a time.
class Neighbours {
 public:
  Neighbours();

  /// Before a job: clears the cores, or gives the team that has them, for the job to run on.
  /// With `is_quiet`, none of our own workers is running.
  const Team* make_way(bool is_quiet) noexcept;
  /// After it.
  void resume() noexcept;

 private:
  bool is_enabled_;
  bool has_borrowed_ = false;
  std::uint64_t loads_surveyed_ = 0;
  OpenBlasWorkers openblas_;
  OpenMpTeams openmp_;
};

}  // namespace einloom::detail::cpu
