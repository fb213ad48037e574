#include "cuda/plan/modes.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iterator>

#include "core/checked.hpp"
#include "cuda/kernels/kernels.hpp"
#include "problem/dimension.hpp"

namespace einloom::detail::cuda {
namespace {

auto by_stride(Role role) {
  return [role](const Mode& left, const Mode& right) { return is_denser(left, right, role); };
}

Modes modes_where(const Problem& problem, bool is_kept) {
  Modes modes;
  std::ranges::copy_if(problem.modes, std::back_inserter(modes),
                       [is_kept](const Mode& mode) { return mode.in(D) == is_kept; });
  return modes;
}

}  // namespace

std::int64_t size_of(const Modes& modes) {
  std::int64_t size = 1;
  for (const Mode& mode : modes) size = saturating_mul(size, mode.extent);
  return size;
}

Modes kept_modes(const Problem& problem) { return modes_where(problem, true); }
Modes folded_modes(const Problem& problem) { return modes_where(problem, false); }

Dimensions::Dimensions(const Problem& problem) {
  for (const Mode& mode : problem.modes) {
    switch (dimension_of(mode)) {
      case Dimension::m: own[A].push_back(mode); break;
      case Dimension::n: own[B].push_back(mode); break;
      case Dimension::k: depth.push_back(mode); break;
      case Dimension::batch: batch.push_back(mode); break;
    }
  }
}

bool is_denser(const Mode& first, const Mode& second, Role role) {
  const auto rank = [role](const Mode& mode) {
    return mode.stride[role] == 0 ? INT64_MAX : std::abs(mode.stride[role]);
  };
  return rank(first) < rank(second);
}

Modes in_order_of(Role role, Modes modes) {
  // By insertion: there are few, and ties must keep their order.
  for (auto next = modes.begin(); next != modes.end(); ++next) {
    std::rotate(std::upper_bound(modes.begin(), next, *next, by_stride(role)), next, next + 1);
  }
  return modes;
}

Mode innermost(const Modes& modes, Role role) {
  const auto found = std::ranges::min_element(modes, by_stride(role));
  return found != modes.end() && found->stride[role] != 0 ? *found : Mode{};
}

Modes share_first_two(Modes modes, std::int64_t wanted) {
  if (modes.size() < 2) return modes;
  const std::int64_t extent = modes[0].extent;
  for (const std::int64_t cut : {wanted, wanted / 2, wanted * 2}) {
    if (cut < 2 || extent <= cut || extent % cut != 0) continue;
    Mode rest = modes[0];
    rest.extent = extent / cut;
    for (std::int64_t& stride : rest.stride) stride *= cut;
    modes[0].extent = cut;
    modes.insert(modes.begin() + 2, rest);
    break;
  }
  return modes;
}

TileModes tile_modes(const Modes& modes, Role input) {
  TileModes shared;
  for (Modes left = modes; !left.empty();) {
    const bool goes_across = size_of(shared.across) <= size_of(shared.down);
    const auto next = std::ranges::min_element(left, by_stride(goes_across ? D : input));
    (goes_across ? shared.across : shared.down).push_back(*next);
    left.erase(next);
  }
  return shared;
}

Modes first_indices(const Modes& modes, std::int64_t count) {
  Modes reached;
  for (Mode mode : modes) {
    if (count <= 1) break;
    mode.extent = std::min(mode.extent, count);
    count = ceil_div(count, mode.extent);
    reached.push_back(mode);
  }
  return reached;
}

Modes joined(Modes first, const Modes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

double run_bytes(const Problem& problem, const Modes& modes, Role role) {
  std::int64_t run = 1;
  for (const Mode& mode : in_order_of(role, modes)) {
    if (std::abs(mode.stride[role]) != run) break;
    run *= mode.extent;
  }
  return static_cast<double>(run) * static_cast<double>(size_of(problem.dtype[role]));
}

double waste(const Problem& problem, const Modes& modes, Role role) {
  // A run takes a sector at least, and its ends share half a sector with other runs on average.
  const double sectors = run_bytes(problem, modes, role) / sector_bytes;
  return std::max(1 / sectors, 1 + 0.5 / sectors);
}

int sectors_per_warp(const Problem& problem, const Modes& modes, Role role) {
  const auto element_bytes = static_cast<std::int64_t>(size_of(problem.dtype[role]));
  std::array<std::int64_t, warp_size> sectors{};
  for (int thread = 0; thread < warp_size; ++thread) {
    std::int64_t offset = 0;
    std::int64_t rest = thread;
    for (auto mode = modes.begin(); mode != modes.end() && rest != 0; ++mode) {
      offset += rest % mode->extent * std::abs(mode->stride[role]);
      rest /= mode->extent;
    }
    sectors[thread] = offset * element_bytes / sector_bytes;
  }
  std::ranges::sort(sectors);
  const auto distinct = std::unique(sectors.begin(), sectors.end()) - sectors.begin();
  // Fewer indices than a warp would look cheap only because they do less.
  return static_cast<int>(distinct * warp_size / std::min<std::int64_t>(warp_size, size_of(modes)));
}

bool has_packs(const Problem& problem, const Modes& modes, Role role, int length) {
  if (modes.empty() || modes[0].stride[role] != 1 || modes[0].extent % length != 0) return false;
  const auto unaligned = [=](const Mode& mode) { return mode.stride[role] % length != 0; };
  return length > 1 && std::ranges::count_if(problem.modes, unaligned) == 1;
}

double footprint_bytes(const Problem& problem, const Modes& modes, Role role) {
  if (!has_operand(problem, role)) return 0;
  auto bytes = static_cast<double>(size_of(problem.dtype[role]));
  for (const Mode& mode : modes) {
    if (mode.stride[role] != 0) bytes *= static_cast<double>(mode.extent);
  }
  return bytes;
}

}  // namespace einloom::detail::cuda
