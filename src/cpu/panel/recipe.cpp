#include "cpu/panel/recipe.hpp"

#include <cmath>

namespace einloom::detail::cpu::panel {
namespace {

using Weight = std::complex<double>;
using Quadrants = int[2][2];

struct StrassenProduct {
  Quadrants left, right, out;
};

// Right is transposed: its rows are n.
constexpr StrassenProduct strassen[] = {
    {{{1, 0}, {0, 1}}, {{1, 0}, {0, 1}}, {{1, 0}, {0, 1}}},
    {{{0, 0}, {1, 1}}, {{1, 0}, {0, 0}}, {{0, 0}, {1, -1}}},
    {{{1, 0}, {0, 0}}, {{0, 0}, {1, -1}}, {{0, 1}, {0, 1}}},
    {{{0, 0}, {0, 1}}, {{-1, 1}, {0, 0}}, {{1, 0}, {1, 0}}},
    {{{1, 1}, {0, 0}}, {{0, 0}, {0, 1}}, {{-1, 1}, {0, 0}}},
    {{{-1, 0}, {1, 0}}, {{1, 0}, {1, 0}}, {{0, 0}, {0, 1}}},
    {{{0, 1}, {0, -1}}, {{0, 1}, {0, 1}}, {{1, 0}, {0, 0}}},
};
constexpr int strassen_products = std::size(strassen), strassen_terms = 12;
// The first of them that is added to each quadrant of out.
constexpr Quadrants first_product{{0, 2}, {1, 0}};

struct RealProduct {
  Weight inputs, out;
};

// With P = ac, Q = bd and R = (a + b)(c + d), (a + bi)(c + di) is P - Q + (R - P - Q) i.
constexpr RealProduct three_m[] = {{{1, 0}, {1, -1}}, {{0, 1}, {-1, -1}}, {{1, 1}, {0, 1}}};
constexpr RealProduct ordinary{{1, 1}, {1, 0}};

// Replaces each term by its quadrants.
Terms refined(const Terms& terms, const Quadrants& signs, int product) {
  Terms result;
  for (const Term& term : terms) {
    for (const int i : {0, 1}) {
      for (const int j : {0, 1}) {
        if (signs[i][j] == 0) continue;
        result.list[result.count++] = {2 * term.row + i, 2 * term.column + j,
                                       term.weight * static_cast<double>(signs[i][j]),
                                       term.is_first && first_product[i][j] == product};
      }
    }
  }
  return result;
}

}  // namespace

int Recipe::products() const {
  int count = is_3m ? std::size(three_m) : 1;
  for (int level = 0; level < strassen_levels; ++level) count *= strassen_products;
  return count;
}

Product Recipe::product(int index) const {
  const int real_products = is_3m ? std::size(three_m) : 1, part = index % real_products;
  const RealProduct& weights = is_3m ? three_m[part] : ordinary;
  const auto whole = [part](Weight weight) { return Terms{{Term{0, 0, weight, part == 0}}, 1}; };
  Product result{{whole(weights.inputs), whole(weights.inputs)}, whole(weights.out)};
  index /= real_products;
  for (int level = 0; level < strassen_levels; ++level, index /= strassen_products) {
    const int n = index % strassen_products;
    result = {{refined(result.inputs[0], strassen[n].left, n),
               refined(result.inputs[1], strassen[n].right, n)},
              refined(result.out, strassen[n].out, n)};
  }
  return result;
}

double Recipe::terms() const {
  return std::pow(1.0 * strassen_terms / strassen_products, strassen_levels);
}

}  // namespace einloom::detail::cpu::panel
