// Symmetric steps under random groups, whatever the cost model thinks of them, against a loop over
// every label.

#include "structure/orbits.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <vector>

#include "cpu/common/cursor.hpp"
#include "cpu/grouped/plan.hpp"
#include "einsum/layouts.hpp"
#include "execution/stages.hpp"
#include "support/guarded_buffer.hpp"
#include "support/random.hpp"

namespace einloom::test {
namespace {

using namespace detail;
using Numbers = std::vector<std::int64_t>;

void for_each_index(const Numbers& extents, const auto& f) {
  Numbers index(extents.size());
  for (std::size_t label = 0; label < index.size();) {
    f(index);
    for (label = 0; label < index.size() && (++index[label] %= extents[label]) == 0;) ++label;
  }
}

struct Term {
  Numbers labels;
  Layout layout;
  Permutations symmetry;
  std::vector<double> values;

  Term(Numbers own, const Numbers& extents) : labels(std::move(own)) {
    Shape shape;
    for (const std::int64_t label : labels) shape.push_back(extents[label]);
    layout = shape;
    values.resize(layout.size());
  }

  double& at(const Numbers& index) {
    std::int64_t place = 0;
    for (std::size_t i = 0; i < labels.size(); ++i) place += index[labels[i]] * layout.strides()[i];
    return values[place];
  }

  /// Random values, summed over a group of permutations of all the labels.
  void symmetrise(const std::vector<std::pair<Numbers, int>>& generators, const Numbers& extents,
                  Random& random) {
    Term plain = *this;
    for (double& value : plain.values) value = random.integer(-3, 3);
    Numbers identity(extents.size());
    std::iota(identity.begin(), identity.end(), 0);
    std::set<std::pair<Numbers, int>> group;
    for (std::vector open{std::pair(identity, 1)}; !open.empty();) {
      const auto [permutation, sign] = open.back();
      open.pop_back();
      if (!group.emplace(permutation, sign).second) continue;
      for (auto [next, its_sign] : generators) {
        for (std::int64_t& label : next) label = permutation[label];
        open.emplace_back(next, sign * its_sign);
      }
    }
    Numbers own(extents.size(), 1), moved = identity;
    for (const std::int64_t label : labels) own[label] = extents[label];
    for_each_index(own, [&](const Numbers& index) {
      for (const auto& [permutation, sign] : group) {
        for (const std::int64_t label : labels) moved[label] = index[permutation[label]];
        at(index) += sign * plain.at(moved);
      }
    });
    for (const auto& [permutation, sign] : generators) {
      Index axes;
      for (const std::int64_t label : labels)
        axes.push_back(std::ranges::find(labels, permutation[label]) - labels.begin());
      (sign > 0 ? symmetry.even : symmetry.odd).push_back(axes);
    }
  }
};

TEST(Orbits, GiveEveryElementOfTheProductOnce) {
  int mirrored = 0, weighted = 0;
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    // The labels of each kind have one extent, and are exchanged among themselves.
    Numbers extents;
    std::array<Numbers, 3> labels;
    std::vector<cpu::Range> kinds;
    for (int lacking = 0; lacking < 4 && extents.size() < 6; ++lacking) {
      const std::int64_t count = random.pick({lacking == 3 ? 0 : 1, 0, 2, 2, 3}) + (lacking == 0);
      kinds.push_back({std::ssize(extents), std::ssize(extents) + count});
      for (std::int64_t label = kinds.back().begin; label < kinds.back().end; ++label) {
        for (int i = 0; i < 3; ++i) {
          if (i != lacking) labels[i].push_back(label);
        }
      }
      extents.resize(kinds.back().end, random.integer(2, count > 2 ? 3 : 4));
    }
    for (Numbers& own : labels) random.shuffle(own);
    std::array terms{Term(labels[0], extents), Term(labels[1], extents), Term(labels[2], extents)};

    std::vector<std::pair<Numbers, int>> generators;
    for (std::int64_t i = random.integer(1, 3); i > 0; --i) {
      Numbers permutation(extents.size());
      std::iota(permutation.begin(), permutation.end(), 0);
      for (const auto [begin, end] : kinds) {
        std::span kind(permutation.begin() + begin, permutation.begin() + end);
        if (random.chance(0.6)) random.shuffle(kind);
      }
      generators.emplace_back(permutation, 1);
    }
    std::vector<EinsumOperand> inputs;
    for (Term& term : std::span(terms).first(2)) {
      for (auto& [permutation, sign] : generators) {
        const bool moves =
            std::ranges::any_of(term.labels, [&](auto l) { return permutation[l] != l; });
        sign = moves && random.chance(0.3) ? -1 : 1;
      }
      term.symmetrise(generators, extents, random);
      inputs.emplace_back(DType::f64, term.layout);
    }
    Term wanted = terms[2];
    for_each_index(extents, [&](auto& x) { wanted.at(x) += terms[0].at(x) * terms[1].at(x); });

    const Sublists equation{{labels[0], labels[1]}, labels[2]};
    const NetworkPlanPtr plan = find_path(
        {make_network(equation, {terms[0].layout.shape(), terms[1].layout.shape()}), DType::f64},
        {});
    const Network& network = plan->network;
    const SymmetryGroup symmetry =
        symmetries_of_steps(*plan, inputs, std::array{terms[0].symmetry, terms[1].symmetry}).at(0);
    if (symmetry.is_zero) {
      EXPECT_THAT(wanted.values, testing::Each(0));
      continue;
    }
    const std::array axes{axes_of(network.inputs[0], terms[0].layout),
                          axes_of(network.inputs[1], terms[1].layout),
                          axes_of(network.output, terms[2].layout)};
    const DistinctBlocks blocks =
        distinct_blocks(
            symmetry,
            {{{&axes[0], DType::f64}, {&axes[1], DType::f64}, {}, {&axes[2], DType::f64}}},
            network.extents, 1e9)
            .value();
    mirrored += std::ranges::max(blocks.group->products.list, {}, &BlockProduct::images).images > 1;
    weighted += !blocks.factors[A].empty() || !blocks.factors[B].empty();

    // An element that is written twice, or never, would not come to 2 * 5 more than the product.
    const auto launch = cpu::plan_group(blocks.group, {}).at(0);
    const GuardedBuffer workspace(launch->workspace_bytes());
    std::ranges::fill(terms[2].values, 5);
    launch->run(
        {blocks.locate(terms[0].values.data(), terms[1].values.data(), terms[2].values.data()), 1,
         2, workspace.data()});
    for (double& value : wanted.values) value += 2 * 5;
    EXPECT_EQ(terms[2].values, wanted.values);
  }
  EXPECT_GT(mirrored, 100);
  EXPECT_GT(weighted, 30);
}

}  // namespace
}  // namespace einloom::test
