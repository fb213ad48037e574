// Pairing, against a loop over all pairs of blocks.

#include "structure/pairing.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "support/random.hpp"

namespace einloom::test {
namespace {

using namespace detail;
using Place = std::vector<std::int32_t>;
/// For each block of the result, the pairs that are summed into it.
using Sums = std::map<Place, std::multiset<std::pair<int, int>>>;

Pattern pattern_of(LabelIds labels, std::vector<Place> places, Random& random) {
  random.shuffle(places);
  Pattern pattern{std::move(labels), static_cast<std::int32_t>(places.size())};
  for (const Place& place : places)
    pattern.coordinates.insert(pattern.coordinates.end(), place.begin(), place.end());
  return pattern;
}

/// Only a few of the sections are used, so that blocks meet however many there are.
Pattern random_pattern(LabelIds labels, const Sections& sections, Random& random) {
  random.shuffle(labels);
  std::set<Place> places;
  for (std::int64_t i = random.pick({0, 3, 20, 100}); i > 0; --i) {
    Place place;
    for (const LabelId label : labels)
      place.push_back(random.integer(0, 2) * (sections[label].size() - 1) / 2);
    places.insert(place);
  }
  return pattern_of(std::move(labels), {places.begin(), places.end()}, random);
}

Sums sums_by_loops(const Pattern& a, const Pattern& b, const LabelIds& labels) {
  Sums sums;
  for (int i = 0; i < a.blocks; ++i) {
    for (int j = 0; j < b.blocks; ++j) {
      std::map<LabelId, std::int32_t> at;
      for (const LabelId label : a.labels) at[label] = a.of(i)[a.axis_of(label)];
      const auto agrees = [&](LabelId label) {
        const std::int32_t section = b.of(j)[b.axis_of(label)];
        return at.emplace(label, section).first->second == section;
      };
      if (!std::ranges::all_of(b.labels, agrees)) continue;
      Place place;
      for (const LabelId label : labels) place.push_back(at[label]);
      sums[place].emplace(i, j);
    }
  }
  return sums;
}

Sums sums_of(const BlockProducts& products, const Pattern& result) {
  Sums sums;
  for (const BlockProduct& product : products.list) {
    for (int n = 0; n < product.bands[A] * product.bands[B]; ++n) {
      const int i = n / product.bands[B], j = n % product.bands[B];
      const std::span place = result.of(products.cells[product.output_cell(i, j)]);
      const auto [sum, is_new] = sums.try_emplace({place.begin(), place.end()});
      EXPECT_TRUE(is_new);
      for (int k = 0; k < product.depth; ++k) {
        sum->second.emplace(products.cells[product.input_cell(A, i, k)],
                            products.cells[product.input_cell(B, j, k)]);
      }
    }
  }
  return sums;
}

TEST(Pairing, FindsEachPairOnceWithOrWithoutAnOutput) {
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    Sections sections;
    std::array<LabelIds, 3> labels;
    for (LabelId label = 0; label < random.integer(0, 6); ++label) {
      sections.emplace_back(random.pick({1, 2, 3, 5000}), 2);
      const std::int64_t lacking = random.integer(0, 3);
      for (int i = 0; i < 3; ++i) {
        if (i != lacking) labels[i].push_back(label);
      }
    }
    const Pattern a = random_pattern(labels[0], sections, random);
    const Pattern b = random_pattern(labels[1], sections, random);
    const Pattern output = random_pattern(labels[2], sections, random);
    Sums wanted = sums_by_loops(a, b, output.labels);

    Pairing pairing = pair_blocks(sections, a, &b, output.labels);
    sort_result(pairing, output.labels, sections);
    EXPECT_EQ(sums_of(pairing.products, pairing.result), wanted);
    int block = 0;
    double pairs = 0;
    for (const auto& [place, terms] : wanted) {
      EXPECT_TRUE(std::ranges::equal(pairing.result.of(block++), place));
      pairs += terms.size();
    }
    const PairCount count = count_pairs(sections, a, b);
    EXPECT_EQ(count.pairs, pairs);
    EXPECT_EQ(count.multiply_adds, pairs * (1 << sections.size()));

    Sums in_output;
    for (int i = 0; i < output.blocks; ++i) {
      const Place place(output.of(i).begin(), output.of(i).end());
      in_output[place] = wanted[place];
    }
    EXPECT_EQ(sums_of(pair_blocks(sections, a, &b, output.labels, &output).products, output),
              in_output);
  }
}

TEST(Pairing, AConservationLawGivesOneProductForEachCharge) {
  constexpr int charges = 5;
  std::vector<Place> places;
  for (int n = 0; n < charges * charges * charges; ++n) {
    const int i = n % charges, j = n / charges % charges, k = n / charges / charges;
    places.push_back({i, j, k, (i + j + charges - k) % charges});
  }
  Random random(0);
  const Pattern a = pattern_of({0, 1, 2, 3}, places, random),
                b = pattern_of({2, 3, 4, 5}, places, random);
  const Sections sections(6, std::vector<std::int64_t>(charges, 1));
  const Pairing pairing = pair_blocks(sections, a, &b, {0, 1, 4, 5});
  EXPECT_EQ(pairing.products.list.size(), charges);
  EXPECT_EQ(pairing.products.cells.size(), 3 * places.size());
}

}  // namespace
}  // namespace einloom::test
