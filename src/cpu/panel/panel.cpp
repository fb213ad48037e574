// The panel engine, for contractions that are bound by arithmetic. It has the loops and the packing
// of a BLAS: see Goto and van de Geijn, "Anatomy of High-Performance Matrix Multiplication" (ACM
// TOMS 34, 2008). As in Matthews, "High-Performance Tensor Contraction without Transposition" (SIAM
// J. Sci. Comput. 40, 2018), each group of modes is one flat index, and packing follows tables.

#include <algorithm>
#include <array>
#include <cassert>
#include <optional>
#include <utility>
#include <vector>

#include "core/dtypes.hpp"
#include "cpu/common/engines.hpp"
#include "cpu/panel/blocking.hpp"
#include "cpu/panel/count.hpp"
#include "cpu/panel/launch.hpp"
#include "problem/dimension.hpp"

namespace einloom::detail::cpu {
namespace {

using namespace panel;

// Null if the machine has none for these types.
const Kernels* kernels_for(const Problem& problem, Recipe recipe, const Machine& machine) {
  const PanelKernels& all = *machine.kernels->panel;
  switch (problem.dtype[A]) {
    case DType::f32: return &all.f32;
    case DType::f64: return &all.f64;
    case DType::c64: return recipe.is_3m ? &all.c64_parts : &all.c64;
    case DType::c128: return recipe.is_3m ? &all.c128_parts : &all.c128;
    default: break;
  }
  if (!machine.has(feature::avx512_bf16) || problem.precision == Precision::strict) return nullptr;
  return problem.dtype[D] == DType::bf16 ? &all.bf16 : &all.bf16_to_f32;
}

// The ordinary product comes first. A triangle saves more than any other could.
std::vector<Recipe> recipes_for(const Problem& problem) {
  std::vector<Recipe> recipes(1);
  if (problem.precision != Precision::normwise || problem.dtype[A] == DType::bf16 ||
      problem.symmetry != Symmetry::none)
    return recipes;
  const bool is_3m = is_complex(problem.compute);
  for (int levels = is_3m ? 0 : 1; levels <= Recipe::most_levels; ++levels)
    recipes.push_back({levels, is_3m});
  return recipes;
}

bool is_heavy(const Problem& problem, const Tuning::Panel& tuning) {
  std::array<double, 4> size{1, 1, 1, 1};
  for (const Mode& mode : problem.modes)
    size[static_cast<int>(dimension_of(mode))] *= 1.0 * mode.extent;
  const auto [m, n, k, batch] = size;
  // A triangle also spares the pass that would mirror D, however short its sum.
  const bool is_deep = k >= tuning.least_extent || problem.symmetry != Symmetry::none;
  return std::min(m, n) >= tuning.least_extent && is_deep &&
         m * n * k >= tuning.least_multiply_adds;
}

int threads_for(const Problem& problem, const Kernels& kernels, int available,
                const Machine& machine) {
  Work work;
  double& issue = work.counts[event::issue];
  issue = kernels.words / (kernels.vector_rows * machine.tuning->multiplies_per_cycle);
  for (const Mode& mode : problem.modes) issue *= 1.0 * mode.extent;
  choose_threads(work, available, machine);
  return work.threads;
}

void offer_cheapest(const Problem& problem, const Matrices& matrices, const Scheme& outline,
                    const Target& target, const Machine& machine, Launches& offers) {
  std::vector<std::pair<double, Scheme>> priced;
  for (const Scheme& scheme : blockings(matrices, outline, machine, target.workspace_limit))
    priced.emplace_back(price(work_of(matrices, scheme, machine), machine), scheme);
  std::ranges::sort(priced, {}, [](const auto& entry) { return entry.first; });
  const std::size_t wanted =
      target.search == Search::tuning ? machine.tuning->panel.tuned_contenders : 1;
  for (std::size_t i = 0; i < std::min(wanted, priced.size()); ++i)
    offers.push_back(make_launch(problem, matrices, priced[i].second, machine));
}

}  // namespace

bool panel_takes(const Problem& problem) {
  const auto& dtype = problem.dtype;
  const auto is_plain = [&](Role role) {
    return problem.unary[role] == Op::identity || problem.unary[role] == Op::conj;
  };
  const auto has_c_like_d = [](const Mode& mode) { return mode.stride[C] == mode.stride[D]; };
  if (problem.kind() != Problem::Kind::contraction || !is_floating(problem.compute) ||
      !is_plain(A) || !is_plain(B) || dtype[A] != dtype[B])
    return false;
  if (problem.merge && (dtype[C] != dtype[D] || problem.unary[C] != Op::identity ||
                        !std::ranges::all_of(problem.modes, has_c_like_d)))
    return false;
  if (dtype[A] == DType::bf16)
    return problem.compute == DType::f32 && (dtype[D] == DType::bf16 || dtype[D] == DType::f32);
  return dtype[A] == problem.compute && dtype[D] == problem.compute;
}

void offer_panel(const Problem& problem, const Target& target, const Machine& machine,
                 Launches& offers) {
  assert(panel_takes(problem));
  if (!is_heavy(problem, machine.tuning->panel)) return;
  for (const Recipe recipe : recipes_for(problem)) {
    Scheme outline{.kernels = kernels_for(problem, recipe, machine),
                   .recipe = recipe,
                   .steps_per_word = problem.dtype[A] == DType::bf16 ? 2 : 1};
    if (outline.kernels == nullptr) return;
    outline.threads = threads_for(problem, *outline.kernels, target.threads, machine);
    for (const Role left : {A, B}) {
      const std::optional<Matrices> matrices =
          as_matrices(problem, left, outline.kernels->tile_rows);
      if (matrices) offer_cheapest(problem, *matrices, outline, target, machine, offers);
    }
  }
}

}  // namespace einloom::detail::cpu
