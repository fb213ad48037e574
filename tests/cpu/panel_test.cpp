// The panel and mirror engines against the oracle, on every kernel table.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "cpu/panel/launch.hpp"
#include "cpu/plan/plan.hpp"
#include "cpu/runtime/threads.hpp"
#include "support/check_planner.hpp"
#include "support/cpu_engines.hpp"
#include "support/elements.hpp"
#include "support/random.hpp"
#include "support/variations.hpp"

namespace einloom::test {
namespace {

using detail::LaunchInfo;
using detail::LaunchPtr;
using detail::Problem;
using detail::Target;
using detail::cpu::Machine;
using enum DType;

class Panel : public testing::TestWithParam<Machine> {
 protected:
  static constexpr int most_threads = 6;

  // Or the pool would have no more workers than there are processors.
  static void SetUpTestSuite() { detail::cpu::set_num_threads(most_threads); }

  static bool has_pairs() { return shrunk(GetParam()).has(detail::cpu::feature::avx512_bf16); }
  // That table is unoptimised, so it gets less to do.
  static bool is_emulated() { return GetParam().kernels->name == std::string("emulated"); }
  static int share_of(int problems) { return is_emulated() ? problems / 4 : problems; }

  /// Checks every launch, for threads and domains that the seed picks, and notes what they were.
  std::string check(const Case& problem) {
    Random random(problem.seed);
    Machine machine = shrunk(GetParam());
    machine.domains = random.pick({1, 1, 2, 3});
    const auto planner = [&](const Problem& step, const Target& target) {
      std::vector<LaunchPtr> launches = only(Method::panel, machine)(step, target);
      // Thousands of rounds of a few elements each would only test the system's scheduler.
      std::erase_if(launches, [](const LaunchPtr& launch) {
        const detail::cpu::panel::Scheme* const scheme = detail::cpu::panel::scheme_of(*launch);
        return scheme != nullptr && scheme->regions() * scheme->recipe.products() > 300;
      });
      for (const LaunchPtr& launch : launches) note(launch->info());
      return launches;
    };
    const Target target{.threads = static_cast<int>(random.integer(1, most_threads)),
                        .workspace_limit = random.pick<std::size_t>({SIZE_MAX, SIZE_MAX, 40'000})};
    return check_planner_if_offered(planner, problem, target);
  }

  static std::vector<LaunchPtr> launches(const Case& problem) {
    return launches_of(only(Method::panel, shrunk(GetParam())), problem, {.threads = 2});
  }

  std::set<std::string> seen_;

 private:
  void note(const LaunchInfo& info) {
    if (info.engine != "panel") return;
    for (const LaunchInfo::Fact& fact : info.facts) seen_.emplace(fact.name);
    if (info.count("Strassen") == 2) seen_.emplace("two levels");
    if (info.count("teams") > 1) seen_.emplace("several teams");
    if (info.count("teams") < info.count("threads")) seen_.emplace("shared panel");
    if (info.has("carried passes")) {
      if (info.count("teams") < info.count("threads")) seen_.emplace("shared carry");
      if (info.has("Strassen")) seen_.emplace("carried recipe");
    } else if (!info.has("Strassen") && info.extents("blocks")[2] < info.extents("MxNxK")[2]) {
      seen_.emplace("passes over D");
    }
  }
};

TEST_P(Panel, RandomProblems) {
  for (int seed = 0; seed < share_of(160); ++seed) {
    Case problem = random_case(Family::contraction, seed,
                               {.work = 150'000,
                                .most_labels = 3 + seed % 5,
                                .dtypes = {f32, f64, c64, c128, bf16},
                                .mixed_types = false,
                                .unary_operators = false,
                                .empty_modes = false,
                                .odd_layouts = seed % 2 == 0});
    problem.c = problem.d;
    if (seed % 3 == 0) problem.a.op = Op::conj;
    if (seed % 5 == 0) problem.b->op = Op::conj;
    if (seed % 4 == 1) problem.precision = Precision::normwise;
    ASSERT_EQ(check(problem), "");
  }
  EXPECT_THAT(seen_, testing::IsSupersetOf({"batch", "3M", "Strassen", "two levels",
                                            "several teams", "shared panel", "passes over D",
                                            "shared carry", "carried recipe"}));
  EXPECT_EQ(seen_.contains("bf16 pairs"), has_pairs());
}

// Each index has two modes, which its two operands order differently, and is long enough for
// strips.
TEST_P(Panel, IndicesThatRunAcrossEachOther) {
  for (const char* equation : {"akl,lkb->ba", "kab,kc->cba"}) {
    const std::map<char, std::int64_t> extents{
        {'a', equation[0] == 'a' ? 7 : 101}, {'b', 9}, {'c', 5}, {'k', 67}, {'l', 70}};
    for (const DType dtype : {f32, c128, bf16}) {
      Case problem = dense_case(Family::contraction, equation, extents, dtype);
      problem.seed = static_cast<std::uint64_t>(dtype);
      ASSERT_EQ(check(problem), "");
    }
  }
  EXPECT_FALSE(seen_.empty());
}

TEST_P(Panel, LongSumsAreCarried) {
  for (const Precision precision : {Precision::standard, Precision::normwise}) {
    Case problem =
        dense_case(Family::contraction, "ik,kj->ij", {{'i', 3}, {'j', 10}, {'k', 20'000}}, c64);
    if (!is_emulated()) problem.precision = precision;
    problem.scale_c = 2;
    ASSERT_EQ(check(problem), "");
  }
  EXPECT_TRUE(seen_.contains("carried passes"));
}

// Regions have pieces of different lengths, and a team may be at work in two of them at once.
TEST_P(Panel, TasksKeepToTheirOwnPartOfTheCarry) {
  Random random(0);
  const auto cut = [&](std::int64_t unit) {
    return detail::cpu::panel::Cut{random.integer(1, 900), unit, random.integer(1, 4),
                                   random.integer(1, 6)};
  };
  const auto& kernels = GetParam().kernels->panel->f64;
  for (int n = 0; n < 200; ++n) {
    const detail::cpu::panel::Scheme scheme{.kernels = &kernels,
                                            .rows = cut(kernels.tile_rows),
                                            .columns = cut(kernels.tile_columns),
                                            .carried_passes = 2};
    const auto most_tiles = [](const detail::cpu::panel::Cut& of, std::int64_t index) {
      std::int64_t most = 0;
      for (std::int64_t hand = 0; hand < of.hands; ++hand)
        most = std::max(most, detail::ceil_div(of.piece(hand, index).size(), of.unit));
      return most;
    };
    std::int64_t end = 0;
    for (std::int64_t block = 0; block < scheme.rows.per_hand; ++block) {
      for (std::int64_t chunk = 0; chunk < scheme.columns.per_hand; ++chunk) {
        ASSERT_GE(scheme.carry_offset(block, chunk), end);
        end = scheme.carry_offset(block, chunk) + most_tiles(scheme.rows, block) *
                                                      most_tiles(scheme.columns, chunk) *
                                                      scheme.tile_bytes();
      }
    }
    ASSERT_LE(end, scheme.carry_bytes());
  }
}

TEST_P(Panel, TrianglesAreExactlySymmetric) {
  for (int seed = 0; seed < share_of(240); ++seed) {
    const Variety variety{.work = 4000,
                          .most_labels = 2 + seed % 4,
                          .dtypes = {f32, f64, c64, c128, bf16},
                          .odd_layouts = seed % 2 == 0};
    ASSERT_EQ(check(random_square(seed, variety)), "");
  }
  EXPECT_THAT(seen_, testing::IsSupersetOf({"triangle", "batch", "several teams", "shared panel",
                                            "passes over D", "shared carry"}));
}

TEST_P(Panel, WhatIsNoTriangleIsMirrored) {
  std::vector<Case> cases;
  cases.reserve(share_of(200));
  for (int seed = 0; seed < share_of(200); ++seed)
    cases.push_back(random_square(seed, {.work = 1000}));
  // Twins that both factors have, and summed modes that change places.
  for (const char* equation : {"ijak,jibk->ijab", "ikl,jlk->ij", "ij,ji->ij"}) {
    const std::map<char, std::int64_t> extents{{'i', 5}, {'j', 5}, {'a', 7},
                                               {'b', 7}, {'k', 6}, {'l', 6}};
    cases.push_back(dense_case(Family::contraction, equation, extents, c64));
    cases.back().is_square = true;
    ASSERT_EQ(check(cases.back()), "");
  }
  int mirrored = 0;
  const auto planner = [&](const Problem& step, const Target& target) {
    std::vector<LaunchPtr> all = detail::cpu::plan(step, target, shrunk(GetParam()));
    mirrored += all[0]->info().engine == "mirror";
    return all;
  };
  for (const Case& problem : cases) ASSERT_EQ(check_planner(planner, problem, {.threads = 3}), "");
  EXPECT_GT(mirrored, std::ssize(cases) / 3);
}

// Rows, columns and terms have scales from 10^-6 to 10^6, so most elements are lost beside the
// largest.
TEST_P(Panel, NormwiseKeepsItsBoundOnBadlyScaledInputs) {
  constexpr std::int64_t n = 70;
  for (const DType dtype : {f32, f64, c64, c128}) {
    Random random(static_cast<std::uint64_t>(dtype));
    std::array<std::vector<Complex>, 3> data;  // as wide as any type
    data.fill(std::vector<Complex>(n * n));
    std::array<double, 2> largest{};
    for (const int side : {0, 1}) {
      std::vector<double> scales(2 * n);
      for (double& scale : scales) scale = std::pow(10, random.real(-3, 3));
      for (std::int64_t i = 0; i < n * n; ++i) {
        const Complex z(random.real(-1, 1), random.real(-1e-4, 1e-4));
        store(dtype, data[side].data(), i, z * scales[i / n] * scales[n + i % n]);
        largest[side] = std::max(largest[side], std::abs(load(dtype, data[side].data(), i)));
      }
    }
    std::vector<std::complex<long double>> exact(n * n);
    for (std::int64_t i = 0; i < n * n * n; ++i) {
      const std::int64_t at = i / n, k = i % n;
      exact[at] += std::complex<long double>(load(dtype, data[0].data(), at / n * n + k)) *
                   std::complex<long double>(load(dtype, data[1].data(), k * n + at % n));
    }

    Case problem =
        dense_case(Family::contraction, "ik,kj->ij", {{'i', n}, {'j', n}, {'k', n}}, dtype);
    EXPECT_THAT(launches(problem)[0]->describe(),
                testing::Not(testing::ContainsRegex("3M|Strassen")));
    const std::size_t ordinary = launches(problem).size();
    problem.precision = Precision::normwise;
    EXPECT_GT(launches(problem).size(), ordinary);
    // The promise is 40 K (K + 20) of these. Errors mostly cancel, so far less is expected.
    const double unit =
        (dtype == f32 || dtype == c64 ? 0x1p-24 : 0x1p-53) * largest[0] * largest[1];
    for (const LaunchPtr& launch : launches(problem)) {
      run_launch(*launch, problem, {data[0].data(), data[1].data(), nullptr, data[2].data()});
      long double error = 0;
      for (std::int64_t i = 0; i < n * n; ++i)
        error = std::max(
            error, std::abs(std::complex<long double>(load(dtype, data[2].data(), i)) - exact[i]));
      EXPECT_LE(error, n * unit) << launch->describe();
    }
  }
}

// The instruction for pairs of bf16 would make zero of a denormal factor, and of a denormal
// product.
TEST_P(Panel, TinyValuesOfBf16AreNotFlushed) {
  if (!has_pairs()) GTEST_SKIP() << "this table or processor has no dot products of bf16";
  constexpr std::int64_t n = 60;
  Case problem = dense_case(Family::contraction, "ik,kj->ij", {{'i', n}, {'j', n}, {'k', n}}, bf16);
  problem.d.dtype = problem.c->dtype = f32;
  ASSERT_FALSE(launches(problem).empty());
  for (const auto& [x, y] : {std::pair(0x1p-130F, 0x1p100F), std::pair(0x1p-70F, 0x1p-70F)}) {
    std::vector<bfloat16> a(n * n, bfloat16(1.0F)), b(n * n, bfloat16(y));
    std::fill_n(a.begin() + 5 * n, n, bfloat16(x));
    for (const LaunchPtr& launch : launches(problem)) {
      std::vector<float> d(n * n);
      run_launch(*launch, problem, {a.data(), b.data(), nullptr, d.data()});
      for (std::int64_t i = 0; i < n * n; ++i)
        ASSERT_EQ(d[i], (i / n == 5 ? x : 1) * y * n) << launch->describe();
    }
  }
}

TEST_P(Panel, TakesHeavyProductsAndTheSavingsThatAreAllowed) {
  const auto info = [](Case problem, Precision precision, bool is_square = false) {
    problem.precision = precision;
    problem.is_square = is_square;
    Machine machine = GetParam();
    machine.features &= ~detail::cpu::feature::amx_bf16;
    machine.l2.bytes = 1 << 20;
    machine.l3.bytes = 32 << 20;
    return detail::cpu::plan(detail::lower(problem_of(problem)).steps[0].problem, {.threads = 2},
                             machine)[0]
        ->info();
  };
  const Case large =
      dense_case(Family::contraction, "ik,jk->ij", {{'i', 4096}, {'j', 4096}, {'k', 4096}}, f64);
  EXPECT_EQ(info(large, Precision::standard).engine, "panel");
  EXPECT_FALSE(info(large, Precision::standard).has("Strassen"));
  EXPECT_FALSE(info(large, Precision::standard).has("triangle"));
  EXPECT_TRUE(info(large, Precision::standard, true).has("triangle"));
  EXPECT_TRUE(info(large, Precision::normwise).has("Strassen"));
  EXPECT_TRUE(info(with_dtype(large, c64), Precision::normwise).has("3M"));
  EXPECT_FALSE(info(with_dtype(large, c64), Precision::low).has("3M"));
  EXPECT_FALSE(info(with_dtype(large, bf16), Precision::strict).has("bf16 pairs"));
}

INSTANTIATE_TEST_SUITE_P(Tables, Panel, testing::ValuesIn(detail::cpu::runnable_machines()),
                         [](const auto& test) { return test.param.kernels->name; });

}  // namespace
}  // namespace einloom::test
