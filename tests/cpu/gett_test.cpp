// The contraction engine against the oracle: every scheme that the planner can come up with, on
// every kernel table.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/dtypes.hpp"
#include "cpu/gett/block_tables.hpp"
#include "cpu/gett/count.hpp"
#include "cpu/gett/launch.hpp"
#include "cpu/plan/plan.hpp"
#include "support/check_planner.hpp"
#include "support/cpu_engines.hpp"
#include "support/variations.hpp"

namespace einloom::test {
namespace {

using detail::Search;
using detail::Target;
using detail::cpu::Machine;
using detail::cpu::gett::Kernel;

class Gett : public testing::TestWithParam<Machine> {
 protected:
  static std::string check(const Case& problem, const Machine& machine, const Target& target) {
    const auto planner = [&](const detail::Problem& step, const Target& given) {
      return detail::cpu::plan(step, given, machine);
    };
    return check_planner(planner, problem, target);
  }

  // Checks every candidate that takes this kernel, whatever the cost model thinks of it, and gives
  // their number.
  static int check_kernel(Kernel kernel, const Case& problem, const Machine& machine, int threads) {
    int count = 0;
    const auto planner = [&](const detail::Problem& step, const Target& target) {
      std::vector<detail::LaunchPtr> launches;
      if (step.combine) {
        for (const auto& scheme : every_scheme(step, threads, machine)) {
          if (scheme.kernel == kernel) launches.push_back(make_launch(scheme, machine));
        }
      }
      count += static_cast<int>(launches.size());
      return launches.empty() ? detail::cpu::plan(step, target, machine) : launches;
    };
    EXPECT_EQ(check_planner(planner, problem, {}), "");
    return count;
  }

  static detail::LaunchInfo info(const Case& problem, int threads) {
    const detail::Program program = detail::lower(problem_of(problem));
    return detail::cpu::plan(program.steps.back().problem, {.threads = threads}, GetParam())[0]
        ->info();
  }
};

TEST_P(Gett, SmallRandomProblems) {
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    const Case problem = random_case(Family::contraction, seed);
    ASSERT_EQ(check(problem, GetParam(), {.search = Search::tuning}), "");
  }
}

TEST_P(Gett, RandomProblemsOfManyBlocks) {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    Variety variety{
        .work = 100'000, .most_labels = 3 + static_cast<int>(seed % 6), .empty_modes = false};
    if (seed % 3 != 0) {  // nothing is converted
      variety.dtypes = {DType::f32, DType::f64, DType::c64, DType::c128};
      variety.mixed_types = variety.unary_operators = false;
      variety.odd_layouts = seed % 2 == 0;
    }
    const Target target{.threads = 1 + static_cast<int>(seed % 4), .search = Search::tuning};
    ASSERT_EQ(check(random_case(Family::contraction, seed, variety), shrunk(GetParam()), target),
              "");
  }
}

TEST_P(Gett, SlidingWindowsOfEveryConversion) {
  for (const Case& problem : windows_of_every_conversion())
    ASSERT_GT(check_kernel(Kernel::gemm, problem, GetParam(), 1), 0);
}

// A worker has only the room that the whole block was measured to need.
TEST_P(Gett, NoEdgeNeedsMoreRoomThanTheWholeBlock) {
  namespace gett = detail::cpu::gett;
  const Machine machine = shrunk(GetParam());
  int edges_seen = 0;
  for (std::uint64_t seed = 0; seed < 600; ++seed) {
    const Variety variety{.work = 10'000'000, .most_labels = 1 + static_cast<int>(seed % 7)};
    for (const auto& step :
         detail::lower(problem_of(random_case(Family::contraction, seed, variety))).steps) {
      if (!step.problem.combine || !step.problem.fold) continue;
      for (const gett::Scheme& scheme : every_scheme(step.problem, 1, machine)) {
        const gett::BlockTables whole = gett::build_tables(scheme, {}, nullptr);
        gett::Edges edges{};
        for (int i = 0; i < std::ssize(scheme.axes); ++i) {
          const gett::Axis& axis = scheme.axes[i];
          if (axis.extent % axis.block == 0) continue;
          if (seed % 2 == 0) edges = {};
          edges[axis.group] |= std::uint64_t{1} << (i - scheme.group_start[axis.group]);
          const gett::BlockTables edge = gett::build_tables(scheme, edges, nullptr);
          ASSERT_LE(edge.table_bytes, whole.table_bytes) << to_string(info_of(scheme));
          ASSERT_THAT(edge.packed_bytes, testing::Pointwise(testing::Le(), whole.packed_bytes));
          ++edges_seen;
        }
      }
    }
  }
  EXPECT_GT(edges_seen, 1000);
}

TEST_P(Gett, EveryTileShapeAndPartlyFilledVector) {
  for (const DType dtype : {DType::f32, DType::c128, DType::i64}) {
    for (std::int64_t size = 2; size <= 70; size += size < 8 ? 1 : 7) {
      const std::map<char, std::int64_t> extents{
          {'i', 2 + size % 7}, {'j', 2 + size % 5}, {'k', 5}, {'v', size}};
      for (const char* equation : {"ik,kv->iv", "iv,jv->ij", "ikv,jkv->ijv", "vik,vkj->vij"}) {
        Case problem = dense_case(Family::contraction, equation, extents, dtype);
        problem.scale_c = size % 3;
        ASSERT_EQ(check(problem, GetParam(), {.search = Search::tuning}), "");
      }
    }
  }
}

TEST_P(Gett, TheOuterKernelOnRandomProblems) {
  int checked = 0;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    Variety variety{
        .work = 6'000, .most_labels = 3 + static_cast<int>(seed % 5), .empty_modes = false};
    variety.mixed_types = variety.unary_operators = seed % 4 == 0;
    checked += check_kernel(Kernel::outer, random_case(Family::contraction, seed, variety),
                            seed % 3 == 0 ? GetParam() : shrunk(GetParam()),
                            1 + static_cast<int>(seed % 5));
  }
  EXPECT_GT(checked, 100);
}

TEST_P(Gett, TheOuterKernelWithEveryNumberOfSequences) {
  for (const DType dtype : {DType::f32, DType::f64, DType::c64, DType::c128, DType::i32}) {
    for (std::int64_t rows = 2; rows <= 11; ++rows) {
      // The last two have vectors across both inputs' modes.
      for (const char* equation :
           {"ik,kv->iv", "ikv,kv->iv", "i,v->iv", "iv,v->iv", "kvi,kj->ivj", "kij,vk->ivj"}) {
        Case problem = dense_case(Family::contraction, equation,
                                  {{'i', rows}, {'j', 3}, {'k', 2}, {'v', 14 + rows}}, dtype);
        problem.scale_s = rows % 4 == 3 ? 2 : 1;
        problem.scale_c = rows % 4 == 2 ? 3 : 0;
        problem.in_place = rows == 2;
        if (rows % 3 == 0) problem.a.op = Op::conj;
        if (rows % 5 == 0) problem.b->op = Op::conj;
        EXPECT_GT(check_kernel(Kernel::outer, problem, GetParam(), 1), 0) << equation;
      }
    }
  }
}

TEST_P(Gett, TheGemvKernelAtEveryWidth) {
  const Machine machine = shrunk(GetParam());
  for (const DType dtype : {DType::f32, DType::f64, DType::c64, DType::c128, DType::i64}) {
    for (std::int64_t columns = 1; columns <= (detail::is_complex(dtype) ? 2 : 4); ++columns) {
      const std::map<char, std::int64_t> extents{
          {'i', 3}, {'j', columns}, {'k', 40 + 27 * columns}, {'l', 2}, {'v', 66 + columns}};
      for (const char* equation : {"kv,kj->jv", "likv,jkl->vji", "ikv,ijk->ijv", "lkv,vlj->jk"}) {
        Case problem = dense_case(Family::contraction, equation, extents, dtype);
        problem.scale_s = columns;
        problem.scale_c = columns - 1;
        EXPECT_GT(check_kernel(Kernel::gemv, problem, machine, static_cast<int>(columns)), 0)
            << equation;
      }
    }
  }
}

TEST_P(Gett, LongSumsAreSplitAndTakenInParts) {
  for (const DType dtype : {DType::f32, DType::f16, DType::c64, DType::i8}) {
    Case problem =
        dense_case(Family::contraction, "ik,kj->ij", {{'i', 3}, {'j', 2}, {'k', 40'009}}, dtype);
    problem.scale_c = 2;
    for (const int threads : {1, 3}) {
      ASSERT_EQ(check(problem, shrunk(GetParam()), {.threads = threads, .search = Search::tuning}),
                "");
    }
  }
}

// With the real caches, whose blocks are deep enough for the unrolled and the segmented loops.
TEST_P(Gett, DeepBlocks) {
  for (const DType dtype : {DType::f32, DType::f64, DType::c64, DType::c128}) {
    const Case product =
        dense_case(Family::contraction, "ik,kj->ij", {{'i', 13}, {'j', 67}, {'k', 59}}, dtype);
    EXPECT_EQ(check(product, GetParam(), {.search = Search::tuning}), "");
    const Case dot = dense_case(Family::contraction, "k,k->", {{'k', 20'023}}, dtype);
    EXPECT_EQ(check(dot, GetParam(), {.search = Search::tuning}), "");
  }
}

TEST_P(Gett, NarrowIntegersWrapBeforeTheyBecomeBooleans) {
  // One sum in 256 wraps to zero.
  Case problem =
      dense_case(Family::contraction, "ik,kj->ij", {{'i', 60}, {'j', 60}, {'k', 3}}, DType::u8);
  problem.d.dtype = problem.c->dtype = DType::boolean;
  EXPECT_EQ(check(problem, GetParam(), {.search = Search::tuning}), "");
}

TEST_P(Gett, TtgtWritesAcrossTheGrainInRaggedParts) {
  const Machine machine = shrunk(GetParam());
  for (const DType dtype : {DType::f32, DType::c128, DType::f16}) {
    Case problem = dense_case(Family::contraction, "akb,ck->cba",
                              {{'a', 67}, {'b', 71}, {'c', 5}, {'k', 3}}, dtype);
    problem.scale_s = 2;
    problem.scale_c = 3;
    problem.in_place = dtype == DType::f32;
    const auto planner = only(Method::ttgt, machine);
    EXPECT_EQ(launches_of(planner, problem, {.threads = 2}).size(), 1);
    EXPECT_EQ(check_planner(planner, problem, {.threads = 2}), "");
  }
}

TEST_P(Gett, OuterProductsTakeAnyScalars) {
  const std::map<char, std::int64_t> extents{{'a', 19}, {'b', 7}, {'c', 3}, {'d', 5}};
  for (const DType dtype : {DType::f32, DType::c128}) {
    for (const int scale : {0, 1, 2}) {
      Case problem = dense_case(Family::trinary, "ca,bdc,abcd->bcad", extents, dtype);
      problem.combine = Op::mul;
      problem.scale_b = scale;
      EXPECT_EQ(check(problem, shrunk(GetParam()), {.threads = 2, .search = Search::tuning}), "");
    }
  }
}

TEST_P(Gett, ProductsWithABroadcastFactorWorkInPlace) {
  constexpr int rows = 40, columns = 19;
  const Case problem =
      dense_case(Family::contraction, "ij,i->ij", {{'i', rows}, {'j', columns}}, DType::f64);
  const detail::Problem step = detail::lower(problem_of(problem)).steps[0].problem;
  const std::vector<double> b(rows, 3);
  for (const auto& launch : detail::cpu::plan(step, {.search = Search::tuning}, GetParam())) {
    std::vector<double> d(std::size_t{rows} * columns, 2);
    launch->run({.a = d.data(), .b = b.data(), .d = d.data()});
    EXPECT_THAT(d, testing::Each(6)) << launch->describe();
  }
}

TEST_P(Gett, EveryOtherElementIsPackedWithoutReadingPastTheLast) {
  for (const DType dtype : {DType::f32, DType::f64, DType::c128}) {
    for (std::int64_t size = 2; size <= 49; ++size) {
      for (const char* equation : {"iv,v->i", "kv,ki->iv"}) {
        Case problem =
            dense_case(Family::contraction, equation, {{'i', 3}, {'k', 3}, {'v', size}}, dtype);
        problem.a.layout = Layout({3, size}, {2 * size + 5, 2});
        ASSERT_EQ(check(problem, GetParam(), {.search = Search::tuning}), "");
      }
    }
  }
}

TEST_P(Gett, ConvertsRowsOfAnyLengthAndStep) {
  for (const std::int64_t length : {2, 17, 127, 128, 513, 1100}) {
    for (const std::int64_t step : {1, 2}) {
      Case problem = dense_case(Family::contraction, "kv,ki->iv",
                                {{'i', 5}, {'k', 3}, {'v', length}}, DType::f16);
      problem.a.layout = Layout({3, length}, {step * length + 5, step});
      problem.d.layout = Layout({5, length}, {step * length + 1, step});
      problem.scale_c = 2;
      ASSERT_EQ(check(problem, GetParam(), {.search = Search::tuning}), "");
    }
  }
}

TEST_P(Gett, ALargeUnpackedOutputGoesPastTheCaches) {
  Machine machine = GetParam();
  machine.l3.bytes = 16 << 10;
  const auto bypassing = [&](const detail::Problem& step, const Target& target) {
    std::vector<detail::LaunchPtr> launches;
    for (const auto& scheme : every_scheme(step, target.threads, machine)) {
      if (scheme.access[detail::cpu::gett::out].non_temporal)
        launches.push_back(make_launch(scheme, machine));
    }
    EXPECT_FALSE(launches.empty());
    return launches;
  };
  for (const DType dtype : {DType::f32, DType::c128}) {
    for (const int beta : {0, 3}) {
      Case problem = dense_case(Family::contraction, "kab,kc->acb",
                                {{'a', 101}, {'b', 3}, {'c', 29}, {'k', 5}}, dtype);
      problem.scale_c = beta;
      problem.in_place = dtype == DType::f32;
      EXPECT_EQ(check_planner(bypassing, problem, {.threads = 2}), "");
    }
  }
}

TEST_P(Gett, ThreadsGetOneBlockEachWhereOneFits) {
  const Case problem =
      dense_case(Family::contraction, "ik,kj->ij", {{'i', 250}, {'j', 250}, {'k', 64}});
  for (const auto& scheme :
       every_scheme(detail::lower(problem_of(problem)).steps[0].problem, 2, GetParam())) {
    if (scheme.lanes.group == detail::cpu::gett::rows &&
        !scheme.access[detail::cpu::gett::out].packs) {
      EXPECT_EQ(scheme.out_blocks(), 2) << to_string(info_of(scheme));
    }
  }
}

TEST_P(Gett, OuterProductsKeepTheSignOfZero) {
  const Case problem = dense_case(Family::contraction, "i,j->ij", {{'i', 2}, {'j', 2}});
  const std::array a{0.0F, -0.0F}, b{1.0F, -1.0F};
  const detail::Problem step = detail::lower(problem_of(problem)).steps[0].problem;
  for (const auto& launch : detail::cpu::plan(step, {.search = Search::tuning}, GetParam())) {
    std::array<float, 4> d{};
    launch->run({.a = a.data(), .b = b.data(), .d = d.data()});
    for (int i = 0; i < 4; ++i)
      EXPECT_EQ(std::signbit(d[i]), i == 1 || i == 2) << launch->describe();
  }
}

TEST_P(Gett, NeedsNoWorkspace) {
  const Case problem =
      dense_case(Family::contraction, "aki,jkb->iajb",
                 {{'a', 7}, {'b', 9}, {'i', 13}, {'j', 11}, {'k', 70}}, DType::f64);
  EXPECT_EQ(
      check(problem, GetParam(), {.threads = 2, .workspace_limit = 0, .search = Search::tuning}),
      "");
}

// A partial result of split-K takes a whole line, however small D is.
TEST_P(Gett, ALongSumIsPlannedWithinAnyLimit) {
  for (const char* equation : {"k,k->", "ik,k->i", "ik,kj->ij"}) {
    const Case problem =
        dense_case(Family::contraction, equation, {{'i', 2}, {'j', 2}, {'k', 9'999'999}});
    const detail::Problem step = detail::lower(problem_of(problem)).steps[0].problem;
    for (std::size_t limit = 0; limit < 100'000; limit += 1 + limit / 2) {
      const Target target{.threads = 4 - static_cast<int>(limit % 3), .workspace_limit = limit};
      EXPECT_LE(detail::cpu::plan(step, target, GetParam())[0]->workspace_bytes(), limit);
    }
  }
}

TEST_P(Gett, WorkspaceIsBoundedAtAnySize) {
  for (const DType dtype : {DType::f16, DType::f32, DType::c128, DType::i8}) {
    for (const char* equation :
         {"ik,kj->ij", "ki,jk->ji", "ik,jk->ij", "ijk,ijk->ij", "ik,jk->ji"}) {
      for (const std::int64_t size : {100, 3'000, 200'000}) {
        const Case problem = dense_case(Family::contraction, equation,
                                        {{'i', size}, {'j', size}, {'k', 200'000}}, dtype);
        const detail::Program program = detail::lower(problem_of(problem));
        for (const int threads : {1, 2, 16, 64}) {
          const auto launch =
              detail::cpu::plan(program.steps[0].problem, {.threads = threads}, GetParam())[0];
          EXPECT_LE(launch->workspace_bytes(),
                    threads * (std::size_t{4} << 20) + GetParam().domains * GetParam().l3.bytes / 2)
              << launch->describe();
        }
      }
    }
  }
}

TEST_P(Gett, ChoosesWhatSuitsTheShape) {
  const auto plan_of = [](const char* equation, const std::map<char, std::int64_t>& extents) {
    return info(dense_case(Family::contraction, equation, extents), 2);
  };
  const auto small = plan_of("ik,kj->ij", {{'i', 4}, {'j', 4}, {'k', 4}});
  EXPECT_TRUE(small.has("direct"));
  EXPECT_EQ(small.count("threads"), 1);
  const auto large = plan_of("ik,kj->ij", {{'i', 999}, {'j', 999}, {'k', 999}});
  EXPECT_EQ(large.engine, "panel");
  EXPECT_EQ(large.count("threads"), 2);
  EXPECT_EQ(plan_of("ik,k->i", {{'i', 999}, {'k', 999}}).word("vectors along"), "K");
  EXPECT_EQ(plan_of("ki,k->i", {{'i', 999}, {'k', 999}}).word("vectors along"), "M");
  EXPECT_EQ(
      plan_of("ikb,kjb->ijb", {{'i', 3}, {'j', 3}, {'k', 3}, {'b', 9999}}).word("vectors along"),
      "batch");
  EXPECT_EQ(plan_of("k,k->", {{'k', 9'999'999}}).count("split-K"), 2);
}

// The search stops on this bound, so a bound that is too high would hide the best scheme.
TEST_P(Gett, BlocksOnlyAddToThePriceOfAScheme) {
  namespace cpu = detail::cpu;
  int checked = 0;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const Machine machine = seed % 2 == 0 ? GetParam() : shrunk(GetParam());
    const Case problem = random_case(Family::contraction, seed, {.work = 100'000'000});
    for (const auto& step : detail::lower(problem_of(problem)).steps) {
      if (step.problem.kind() != detail::Problem::Kind::contraction) continue;
      for (const auto& scheme : every_scheme(step.problem, 1 + seed % 5, machine)) {
        ASSERT_LE(price(least_work_of(scheme, machine), machine),
                  price(cpu::gett::work_of(scheme, machine), machine) * (1 + 1e-12))
            << to_string(info_of(scheme));
        ++checked;
      }
    }
  }
  EXPECT_GT(checked, 500);
}

TEST_P(Gett, TtgtTakesWhatIsSlowForItsShortRunsButNotWhatIsBoundByArithmetic) {
  Machine machine = GetParam();
  machine.l1.bytes = 32 << 10;
  machine.l2.bytes = 512 << 10;
  machine.l3.bytes = 32 << 20;
  const auto plan_with = [&](std::int64_t columns) {
    const Case problem = dense_case(Family::contraction, "akb,ck->cba",
                                    {{'a', 400}, {'b', 400}, {'c', columns}, {'k', 400}});
    const detail::Problem step = detail::lower(problem_of(problem)).steps[0].problem;
    return detail::cpu::plan(step, {.threads = 2}, machine)[0]->info().engine;
  };
  if (machine.vector_bytes == 32) {  // what the model was fitted on
    EXPECT_EQ(plan_with(24), "ttgt");
  }
  EXPECT_EQ(plan_with(4000), "panel");
}

INSTANTIATE_TEST_SUITE_P(Tables, Gett, testing::ValuesIn(detail::cpu::runnable_machines()),
                         [](const auto& machine) {
                           return std::string(machine.param.kernels->name);
                         });

}  // namespace
}  // namespace einloom::test
