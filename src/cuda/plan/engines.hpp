#pragma once

// The ways to run a Problem on a GPU. Each offers the launches worth timing, in no order.

#include <span>

#include "cuda/runtime/chip.hpp"
#include "problem/engine.hpp"

namespace einloom::detail::cuda {

/// Any Problem without a fold.
bool map_takes(const Problem& problem);
void offer_map(const Problem& problem, const Target& target, const Chip& chip, Launches& offers);

/// A contraction whose inputs have one of cuBLAS's types. It is offered a launch if it is a strided
/// batch of matrix products, and cuBLAS is there and may have a workspace.
bool cublas_takes(const Problem& problem);
void offer_cublas(const Problem& problem, const Target& target, const Chip& chip, Launches& offers);

/// A floating-point contraction with no operator but `conj`, unless it is `strict` and not in f64.
bool mma_takes(const Problem& problem);
void offer_mma(const Problem& problem, const Target& target, const Chip& chip, Launches& offers);

/// Any contraction.
bool gett_takes(const Problem& problem);
void offer_gett(const Problem& problem, const Target& target, const Chip& chip, Launches& offers);

/// A real contraction in f32 whose precision lets its inputs be cut into pieces of bf16. It is
/// offered launches if the workspace holds those, and cuBLAS is there.
bool pieces_takes(const Problem& problem);
void offer_pieces(const Problem& problem, const Target& target, const Chip& chip, Launches& offers);

/// Any Problem with a fold.
bool reduce_takes(const Problem& problem);
void offer_reduce(const Problem& problem, const Target& target, const Chip& chip, Launches& offers);

/// The list, which is in plan.cpp.
std::span<const Engine<Chip>> engines();

/// The cheapest launch that needs no workspace, for a step of some larger launch.
LaunchPtr plan_step(const Problem& problem, const Chip& chip);

}  // namespace einloom::detail::cuda
