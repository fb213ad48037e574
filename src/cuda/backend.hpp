#pragma once

#include "backend/backend.hpp"

namespace einloom::detail::cuda {

/// Defined in backend.cpp, or in absent.cpp for a build without CUDA.
extern const Backend backend;

/// Transposed copies take a contraction to cuBLAS, so they often pay. They may fill a quarter of
/// the GPU's memory.
inline constexpr TransposePolicy transposes{
    .recommended_bytes =
        [](Device device) { return runtime_of(device).capacity(device.index) / 4; },
    .least_seconds = 15e-6};

/// An A100's published peaks, rounded. It does 1e13 multiply-adds a second in f32 or f64, which is
/// 25 for each f32 and 50 for each f64 that its memory moves.
inline constexpr Rates rates{.multiply_adds_per_second = 1e13, .traffic_weight = 32};

}  // namespace einloom::detail::cuda
