#pragma once

// A matrix product as several smaller ones, each of a sum of parts of left and a sum of parts of
// right, and each added to some parts of out. Packing takes the sums, and micro-tiles are written
// to each part, so a recipe needs no memory of its own.
//
// Strassen, "Gaussian Elimination is not Optimal" (Numer. Math. 13, 1969), makes 8 products into 7
// at each level. Fusing it so is from Huang, Smith, Henry and van de Geijn, "Strassen's Algorithm
// Reloaded" (SC 2016). 3M makes a complex product from 3 real ones, not 4: see Higham, "Stability
// of a Method for Multiplying Complex Matrices with Three Real Matrix Multiplications" (SIAM J.
// Matrix Anal. Appl. 13, 1992).

#include <array>
#include <complex>
#include <cstdint>
#include <span>

#include "cpu/kernels/panels.hpp"

namespace einloom::detail::cpu::panel {

/// One part of a matrix. Those of an input are indexed by lane, then by step.
struct Term {
  int row = 0, column = 0;
  /// For out, a complex factor. For an input, a weight for each part of an element.
  std::complex<double> weight = 1;
  bool is_first = true;  ///< no earlier product is added to this part of out
};

struct Terms {
  std::array<Term, most_destinations> list;
  int count = 0;

  const Term* begin() const { return list.data(); }
  const Term* end() const { return list.data() + count; }
};

struct Product {
  std::array<Terms, 2> inputs;
  Terms out;
};

struct Recipe {
  static constexpr int most_levels = 2;

  int strassen_levels = 0;
  bool is_3m = false;

  /// Into how many parts m, n and k are each cut.
  int parts() const { return 1 << strassen_levels; }
  int products() const;
  Product product(int index) const;
  /// In a product, on average. It is the same for left, right and out.
  double terms() const;
};

}  // namespace einloom::detail::cpu::panel
