#include "cpu/runtime/neighbours.hpp"

#include <cstdlib>
#include <exception>
#include <string_view>
#include <utility>

namespace einloom::detail::cpu {

Neighbours::Neighbours() {
  const char* const setting = std::getenv("EINLOOM_SHARE_CORES");
  is_enabled_ = setting == nullptr || std::string_view(setting) != "0";
}

const Team* Neighbours::make_way(bool is_quiet) noexcept {
  if (!is_enabled_) return nullptr;
  try {
    if (const std::uint64_t loads = library_loads(); loads != loads_surveyed_) {
      openblas_.survey();
      openmp_.survey();
      loads_surveyed_ = loads;
    }
    openblas_.hush();
    const Team* const team = openmp_.borrow(is_quiet);
    has_borrowed_ = team != nullptr;
    return team;
  } catch (const std::exception&) {
    return nullptr;  // Out of memory. The job will only be slower.
  }
}

void Neighbours::resume() noexcept {
  openblas_.release();
  if (std::exchange(has_borrowed_, false)) openmp_.give_back();
}

}  // namespace einloom::detail::cpu
