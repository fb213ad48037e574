#pragma once

#include <complex>

#include "cpu/kernels/contraction.hpp"

namespace einloom::detail::cpu {

/// A number as the kernels of floats take it.
inline gett::Factor factor_of(std::complex<double> value) { return {value.real(), value.imag()}; }

}  // namespace einloom::detail::cpu
