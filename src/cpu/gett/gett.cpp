// GETT, GEMM-like tensor-tensor multiplication: the loops and packing of a GEMM, run straight on
// strided tensors, with no transposed copy. See Springer and Bientinesi, "Design of a
// High-Performance GEMM-like Tensor-Tensor Multiplication" (ACM TOMS 44, 2018). The loops are those
// of Goto and van de Geijn, "Anatomy of High-Performance Matrix Multiplication" (ACM TOMS 34,
// 2008).
//
// The search is a branch and bound. Each scheme has a least price, which needs no cache blocks. In
// that order they are blocked and priced, until the next could not beat the best.

#include <algorithm>
#include <cassert>
#include <cmath>
#include <utility>

#include "core/dtypes.hpp"
#include "core/message.hpp"
#include "cpu/common/engines.hpp"
#include "cpu/common/fallback.hpp"
#include "cpu/gett/blocking.hpp"
#include "cpu/gett/candidates.hpp"
#include "cpu/gett/count.hpp"
#include "cpu/gett/launch.hpp"

namespace einloom::detail::cpu {
namespace {

using namespace gett;

void set_bound(Scheme& scheme, int threads, const Machine& machine) {
  Work work = least_work_of(scheme, machine);
  scheme.least_cycles = choose_threads(work, threads, machine);
  if (scheme.uses_matrix_units()) {
    count_starts(scheme, work);
    scheme.least_cycles = price(work, machine);
  }
  scheme.threads = work.threads;
}

// Packs each input that could be read in place, if that alone is an improvement.
void pack_where_it_pays(Scheme& scheme, int threads, const Machine& machine) {
  for (const Side side : {left, right}) {
    if (!may_gain_from_packing(scheme, side, machine)) continue;
    const std::pair in_place{scheme.least_cycles, scheme.threads};
    scheme.access[side].packs = true;
    set_bound(scheme, threads, machine);
    if (scheme.least_cycles < in_place.first) continue;
    scheme.access[side].packs = false;
    std::tie(scheme.least_cycles, scheme.threads) = in_place;
  }
}

// Smaller blocks need less memory, down to those that fit on the stack.
LaunchPtr launch_within(std::size_t limit, const Scheme& scheme, const Machine& machine) {
  for (std::size_t room = machine.l2.bytes; room != 0; room /= 2) {
    const double fill = 1.0 * room / machine.l2.bytes;
    LaunchPtr launch = make_launch(blocked(scheme, machine, limit, fill), machine);
    if (launch->workspace_bytes() <= limit) return launch;
  }
  fail<InvalidArgument>("contraction: no blocks fit in a workspace of ", limit, " bytes");
}

// A contraction has no scalars on its factors, and its vectors may overlap, so that in place it
// would read what it has already written.
bool is_plain_product(const Arguments& arguments) {
  const Scalars& scalars = arguments.scalars;
  return scalars.a.is_one() && scalars.b.is_one() && !scalars.s.is_zero() &&
         arguments.a != arguments.d && arguments.b != arguments.d;
}

}  // namespace

// Packing each factor once makes light of short rows and transposed factors. Factors that are both
// laid out like D have neither, and are the map engine's best case.
bool gett_takes(const Problem& problem) {
  const auto differs_from_d = [](const Mode& mode) {
    return mode.stride[A] != mode.stride[D] || mode.stride[B] != mode.stride[D];
  };
  return problem.kind() == Problem::Kind::contraction ||
         (problem.combine == BinaryOp::mul &&
          problem.merge.value_or(BinaryOp::add) == BinaryOp::add && is_floating(problem.compute) &&
          std::ranges::any_of(problem.modes, differs_from_d));
}

void offer_gett(const Problem& problem, const Target& target, const Machine& machine,
                Launches& offers) {
  const bool is_outer_product = problem.kind() == Problem::Kind::elementwise;
  assert(gett_takes(problem) && !(is_outer_product && offers.empty()));
  std::vector<Scheme> schemes = candidates(problem, machine);
  if (target.search != Search::quick) add_packing_variants(schemes);
  for (Scheme& scheme : schemes) {
    set_bound(scheme, target.threads, machine);
    if (target.search == Search::quick) pack_where_it_pays(scheme, target.threads, machine);
  }

  const Tuning& tuning = *machine.tuning;
  const bool tunes = target.search == Search::tuning;
  double best = HUGE_VAL;
  for (std::size_t room = tunes ? tuning.gett.tuned_contenders : tuning.gett.contenders;
       room != 0 && !schemes.empty(); --room) {
    Scheme& next = *std::ranges::min_element(schemes, {}, &Scheme::least_cycles);
    for (const LaunchPtr& offer : offers) best = std::min(best, offer->estimated_seconds());
    if (!tunes && next.least_cycles / tuning.hertz >= best) break;
    LaunchPtr launch = launch_within(target.workspace_limit, next, machine);
    if (is_outer_product) {
      launch = std::make_shared<WithFallback>(std::move(launch), is_plain_product, offers[0],
                                              "a factor is scaled or is D");
    }
    offers.push_back(std::move(launch));
    std::swap(next, schemes.back());
    schemes.pop_back();
  }
}

}  // namespace einloom::detail::cpu
