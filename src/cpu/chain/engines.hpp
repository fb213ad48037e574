#pragma once

// The CPU's engines for chains. plan.cpp lists them.

#include "cpu/runtime/machine.hpp"
#include "problem/chain.hpp"

namespace einloom::detail::cpu {

/// What an engine is asked. It need not offer anything that would take `seconds_to_beat`.
struct ChainRequest {
  const Chain& chain;
  const Target& target;
  const Machine& machine;
  double seconds_to_beat;
};

/// Floats of one precision, if what a vector's worth of the batch needs fits in L2.
bool interleaved_takes(const Chain& chain);
void offer_interleaved(const ChainRequest& request, ChainLaunches& offers);

/// Any chain of several steps whose intermediates outgrow L2, unless it has a symmetry.
void offer_blocked(const ChainRequest& request, ChainLaunches& offers);

}  // namespace einloom::detail::cpu
