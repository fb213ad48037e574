#include <algorithm>
#include <map>
#include <string>

#include "support/case.hpp"
#include "support/elements.hpp"
#include "support/random.hpp"

namespace einloom::test {
namespace {

// Row-major, but some axes run backwards or leave gaps.
Layout odd_layout(const Shape& shape, Random& random) {
  Strides strides = shape;
  std::int64_t stride = 1, offset = 0;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    const bool is_reversed = random.chance(0.3);
    strides[axis] = is_reversed ? -stride : stride;
    if (is_reversed) offset += stride * (shape[axis] - 1);
    stride = stride * shape[axis] + random.pick({0, 0, 3});
  }
  return {shape, strides, offset};
}

}  // namespace

Case random_square(std::uint64_t seed, Variety variety) {
  Random random(seed);
  variety.empty_modes = variety.mixed_types = false;
  const Case source = random_case(Family::reduction, seed, variety);
  const Operand& a = source.a;

  // B has a capital for each label that it does not share with A.
  std::map<char, std::int64_t> extents;
  std::string first, second, output;
  std::int64_t rows = 1;
  for (std::size_t axis = 0; axis < a.labels.size(); ++axis) {
    const auto label = static_cast<char>(a.labels[axis]),
               twin = static_cast<char>(label - 'a' + 'A');
    const std::int64_t extent = a.layout.shape()[axis];
    first += label;
    if (extents.emplace(label, extent).second) {
      const bool is_own = rows * extent <= 100 && random.chance(rows == 1 ? 0.8 : 0.5);
      if (is_own) rows *= extents[twin] = extent;
      if (random.chance(is_own ? 0.9 : 0.25))
        output += is_own ? std::string{label, twin} : std::string{label};
    }
    second += extents.contains(twin) ? twin : label;
  }
  random.shuffle(output);

  Case problem =
      dense_case(Family::contraction, first + ',' + second + "->" + output, extents, a.dtype);
  problem.a.layout = problem.b->layout = a.layout;
  if (variety.odd_layouts && random.chance(0.5))
    problem.d.layout = odd_layout(problem.d.layout.shape(), random);
  problem.c = problem.d;
  problem.in_place = random.chance(0.5);
  if (holds_complex(a.dtype)) {
    for (Operand* factor : {&problem.a, &*problem.b})
      factor->op = random.pick({Op::identity, Op::conj});
  }
  if (random.chance(0.5)) {
    problem.scale_s = source.scale_s;
    problem.scale_c = source.scale_c;
  }
  problem.seed = seed;
  problem.is_square = true;
  return problem;
}

}  // namespace einloom::test
