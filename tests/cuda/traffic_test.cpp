// What the kernels ask of an H100's memories, by the emulator's tally.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <fstream>
#include <memory>
#include <sstream>

#include "cuda/emulator/tally.hpp"
#include "cuda/plan/engines.hpp"
#include "cuda/runtime/runtime.hpp"
#include "ops/candidates.hpp"
#include "support/case.hpp"

namespace einloom::test {
namespace {

using namespace detail;
using enum DType;
using emulator::Tally;
using testing::IsEmpty;
using Extents = std::map<char, std::int64_t>;

/// On memory that is zeros, and costs nothing until it is touched.
Tally tally_of(const Launch& launch) {
  constexpr std::size_t each = std::size_t{1} << 30;
  const auto unmap = [](void* memory) { munmap(memory, 4 * each); };
  const std::unique_ptr<void, decltype(unmap)> memory(
      mmap(nullptr, 4 * each, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
           -1, 0));
  if (memory.get() == MAP_FAILED) throw std::bad_alloc();
  auto* bytes = static_cast<std::byte*>(memory.get());
  return emulator::tally_of([&] {
    launch.run(
        {.a = bytes, .b = bytes + each, .d = bytes + 2 * each, .workspace = bytes + 3 * each});
    cuda::runtime.synchronize(0, nullptr);
  });
}

Launches offers_for(const Case& problem, std::initializer_list<std::string_view> names) {
  const Problem step = lower(problem_of(problem)).steps.back().problem;
  Launches offers;
  for (const Engine<cuda::Chip>& engine : cuda::engines()) {
    if (std::ranges::count(names, engine.name) != 0 && engine.takes(step))
      engine.offer(step, {.workspace_limit = 0, .search = Search::tuning}, cuda::describe_chip(0),
                   offers);
  }
  return offers;
}

TEST(Tally, SeesWastedSectors) {
  Case problem = dense_case(Family::permutation, "i->i", {{'i', 4096}});
  problem.a.layout = Layout({4096}, {2});
  const Tally tally = tally_of(*offers_for(problem, {"map"}).at(0));
  EXPECT_EQ(tally.used_bytes, 4096 * 4);
  EXPECT_EQ(tally.fetched_bytes, 4096 * 8);
}

TEST(Tally, SeesConflicts) {
  const auto conflicts = [](std::size_t stride, std::size_t bytes) {
    const Tally tally = emulator::tally_of([&] {
      for (unsigned lane = 0; lane < 32; ++lane) {
        emulator::note_shared(lane, lane * stride, bytes, std::source_location::current());
      }
      emulator::settle_warp();
    });
    return tally.conflicts.empty() ? 0 : tally.conflicts.begin()->second;
  };
  EXPECT_EQ(conflicts(0, 4), 0);
  EXPECT_EQ(conflicts(4, 4), 0);
  EXPECT_EQ(conflicts(8, 4), 1);
  EXPECT_EQ(conflicts(128, 4), 31);
  EXPECT_EQ(conflicts(16, 16), 0);
  EXPECT_EQ(conflicts(128, 16), 4 * 7);
}

TEST(Banks, HaveNoConflictsInAnyShapeOfGett) {
  const Extents extents{{'a', 32}, {'b', 16}, {'j', 32}, {'k', 32}};
  const std::pair<DType, Precision> kinds[] = {{bf16, {}},
                                               {f32, {}},
                                               {f32, Precision::high},
                                               {f32, Precision::low},
                                               {f64, {}},
                                               {c64, {}},
                                               {c128, {}},
                                               {i32, {}},
                                               {i64, {}}};
  for (const auto& [dtype, precision] : kinds) {
    // Each order of each stage; and D along the rows, along the columns, and across a 2-D tile.
    for (const char* equation : {"abk,jk->abj", "kab,jk->jab", "abk,kj->jba", "akb,kj->bja"}) {
      Case problem = dense_case(Family::contraction, equation, extents, dtype);
      problem.precision = precision;
      const bool has_own_fma_shapes = dtype != bf16 && precision == Precision::standard;
      for (const LaunchPtr& launch :
           offers_for(problem, {"mma", has_own_fma_shapes ? "gett" : ""})) {
        const Tally tally = tally_of(*launch);
        EXPECT_GT(tally.requests, 0);
        EXPECT_THAT(tally.conflicts, IsEmpty()) << equation << ' ' << launch->describe();
      }
    }
  }
}

/// The cases of one of the benchmarks' tables, by name.
std::map<std::string, Case> read_table(const std::string& table, DType dtype) {
  std::ifstream file(EINLOOM_CASES "/" + table + ".tsv");
  file.ignore(1000, '\n');
  std::map<std::string, Case> cases;
  for (std::string name, equation, shapes, type; file >> name >> equation >> shapes >> type;) {
    std::istringstream numbers(shapes);
    Extents extents;
    for (const char label : equation.substr(0, equation.find("->"))) {
      if (label != ',') (numbers >> extents[label]).ignore();
    }
    const Family family = table == "transpose" ? Family::permutation : Family::contraction;
    cases.emplace(name, dense_case(family, equation, extents, dtype));
  }
  return cases;
}

class Tables : public testing::TestWithParam<std::pair<const char*, DType>> {};

TEST_P(Tables, UseNineTenthsOfWhatTheyFetchWithNoConflicts) {
  const auto cases = read_table(GetParam().first, GetParam().second);
  ASSERT_GE(cases.size(), 24U);
  for (const auto& [name, problem] : cases) {
    const LaunchPtr launch =
        find_candidates(problem_of(problem), {.device = Device::cuda()}, {})[0].launch;
    const Tally tally = tally_of(*launch);
    EXPECT_THAT(tally.conflicts, IsEmpty()) << name << ' ' << launch->describe();
    if (tally.fetched_bytes == 0) {
      EXPECT_NE(launch->info().find("cublas"), nullptr) << name;
      continue;
    }
    const double share = static_cast<double>(tally.used_bytes) / tally.fetched_bytes;
    // These inputs are half a megabyte, and a tile has runs of 16 or 48 bytes of them. Copying them
    // first would use whole sectors, but takes longer than the half sectors take to come from L2.
    const bool has_short_runs =
        GetParam().second == bf16 && (name == "ccsd_t1" || name == "ccsd_t4");
    EXPECT_GE(share, has_short_runs ? 0.55 : 0.9) << name << ' ' << launch->describe();
    RecordProperty(name, std::to_string(share));
  }
}

INSTANTIATE_TEST_SUITE_P(Benchmarks, Tables,
                         testing::Values(std::pair{"tccg_f32", f32}, std::pair{"tccg_f32", bf16},
                                         std::pair{"tccg_f64", f64}, std::pair{"transpose", f32}),
                         [](const auto& test) {
                           return test.param.first + ("_in_" + to_string(test.param.second));
                         });

}  // namespace
}  // namespace einloom::test
