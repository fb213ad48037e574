#include "cpu/panel/matrices.hpp"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <utility>
#include <vector>

#include "core/dtypes.hpp"
#include "problem/dimension.hpp"
#include "problem/twins.hpp"

namespace einloom::detail::cpu::panel {
namespace {

using Modes = std::vector<Mode>;

// Of a strip of the sum. Two lines' worth lie in three at worst, and leave a block a few dozen
// values of the second mode.
constexpr std::int64_t summed_strip_bytes = 2 * std::int64_t{line_bytes};

// Each value of a mode that has no twin is another triangle, even if only one input has the mode.
Dimension group_of(const Mode& mode, Symmetry symmetry, Role left) {
  if (symmetry != Symmetry::none && mode.in(D) && mode.twin == 0) return Dimension::batch;
  return dimension_of(mode, left == B);
}

bool has_neighbours(const Modes& modes, Role role) {
  return std::ranges::any_of(modes, [role](const Mode& mode) { return mode.stride[role] == 1; });
}

// Orders the modes for `leader`, and gives the strip that lets `follower` have its runs too.
std::int64_t arrange(Modes& modes, Role leader, Role follower, std::int64_t strip) {
  std::ranges::sort(modes, {}, [leader](const Mode& mode) {
    return std::pair(static_cast<std::uint64_t>(std::abs(mode.stride[leader])) - 1, mode.stride[D]);
  });
  const auto nearest =
      std::ranges::find(modes, 1, [=](const Mode& x) { return x.stride[follower]; });
  if (nearest == modes.end() || nearest == modes.begin()) return 0;
  std::rotate(modes.begin() + 1, nearest, nearest + 1);
  return modes[0].extent >= 2 * strip ? strip : 0;
}

FlatIndex arranged(Modes modes, Role leader, Role follower, std::int64_t strip) {
  strip = arrange(modes, leader, follower, strip);
  return FlatIndex(std::move(modes), strip);
}

// Puts the columns in the order of their twins, and says whether each row has one.
bool match_twins(const Modes& rows, Modes& columns) {
  if (rows.size() != columns.size()) return false;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const auto twin = std::ranges::find(columns, rows[i].twin, &Mode::twin);
    if (twin == columns.end()) return false;
    std::swap(columns[i], *twin);
  }
  return true;
}

}  // namespace

double Matrices::bytes(Role role) const {
  const auto extent = [role](const FlatIndex& index, Role lacking) {
    return role == lacking ? 1.0 : 1.0 * index.extent();
  };
  return extent(m, inputs[1]) * extent(n, inputs[0]) * extent(k, D) * batch.extent() *
         element_bytes[role];
}

std::optional<Matrices> as_matrices(const Problem& problem, Role left, std::int64_t tile_rows) {
  const Role right = left == A ? B : A;
  Matrices result{.inputs = {left, right}, .symmetry = problem.symmetry};
  for (const Role role : {A, B, C, D}) result.element_bytes[role] = size_of(problem.dtype[role]);
  for (const Role role : {A, B}) result.conjugate[role] = problem.unary[role] == Op::conj;

  std::array<Modes, 4> groups;  // by Dimension
  for (Mode mode : problem.modes) {
    align_with_twin(mode, result.origin);
    groups[static_cast<int>(group_of(mode, problem.symmetry, left))].push_back(mode);
  }
  auto& [m, n, k, batch] = groups;

  const std::int64_t strip = arrange(m, D, left, tile_rows);
  if (problem.symmetry == Symmetry::none) {
    result.n = has_neighbours(n, right) ? arranged(std::move(n), right, right, 0)
                                        : FlatIndex(std::move(n));
  } else {
    if (m.empty() || !match_twins(m, n) ||
        !std::ranges::all_of(batch, std::logical_not(), &Mode::twin))
      return std::nullopt;
    result.n = FlatIndex(std::move(n), strip);
  }
  result.m = FlatIndex(std::move(m), strip);

  auto [leader, follower] =
      result.m.extent() >= result.n.extent() ? std::pair(left, right) : std::pair(right, left);
  if (!has_neighbours(k, leader) && has_neighbours(k, follower)) std::swap(leader, follower);
  result.k =
      arranged(std::move(k), leader, follower, summed_strip_bytes / result.element_bytes[left]);
  result.batch = FlatIndex(std::move(batch));
  return result;
}

}  // namespace einloom::detail::cpu::panel
