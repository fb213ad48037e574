// Machines that are described rather than present: their topology is read from files, their plans
// are checked by walking through every task, and are then run on more threads than there are cores.

#include <gmock/gmock.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "core/message.hpp"
#include "cpu/common/engines.hpp"
#include "cpu/panel/launch.hpp"
#include "cpu/panel/schedule.hpp"
#include "cpu/plan/plan.hpp"
#include "cpu/runtime/threads.hpp"
#include "cpu/runtime/topology.hpp"
#include "support/check_planner.hpp"
#include "support/cpu_engines.hpp"

namespace einloom::test {
namespace {

using namespace detail;
using cpu::panel::Scheme;
using cpu::panel::Task;

class Topology : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void write(const std::string& name, const std::string& list) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << list << '\n';
  }

  // Eight processors. The second thread of core n is processor n + 4.
  void describe_caches(int cores_per_l3) const {
    for (int i = 0; i < 8; ++i) {
      const int first = i % 4 / cores_per_l3 * cores_per_l3, last = first + cores_per_l3 - 1;
      const std::string folder = concat("cpu/cpu", i, "/cache/index");
      write(folder + "0/shared_cpu_list", concat(i % 4, ',', i % 4 + 4));
      write(folder + "1/shared_cpu_list", concat(first, '-', last, ',', first + 4, '-', last + 4));
    }
  }

  cpu::Topology read(const std::vector<int>& processors = {0, 1, 2, 3, 4, 5, 6, 7}) const {
    return cpu::read_topology(processors, root_);
  }

  std::filesystem::path root_ = concat(testing::TempDir(), "einloom_topology_", getpid());
};

TEST_F(Topology, EachLastLevelCacheIsADomain) {
  describe_caches(2);
  EXPECT_THAT(read().domain_of, testing::ElementsAre(0, 0, 1, 1, 0, 0, 1, 1));
  EXPECT_EQ(read().domains, 2);
  EXPECT_EQ(read({2, 3, 6}).domains, 1);
}

TEST_F(Topology, NodesDivideACache) {
  describe_caches(4);
  write("node/online", "0,2");
  write("node/node0/cpulist", "0,4");
  write("node/node2/cpulist", "1-3,5-7");
  EXPECT_THAT(read().domain_of, testing::ElementsAre(0, 1, 1, 1, 0, 1, 1, 1));
  EXPECT_EQ(read().caches, 1);
}

TEST_F(Topology, WhatCannotBeReadIsOneDomain) {
  EXPECT_EQ(read().domains, 1);
  EXPECT_EQ(read({}).domains, 1);
  describe_caches(2);
  EXPECT_EQ(read({0, 2, 8}).domains, 1);
  write("cpu/cpu0/cache/index0/shared_cpu_list", "unknown");
  EXPECT_EQ(read().domains, 1);
}

struct Described {
  const char* name;
  int cores, domains;
  std::size_t l2, l3;

  cpu::Machine machine() const {
    cpu::Machine result = cpu::this_machine();
    result.features &= ~cpu::feature::amx_bf16;
    result.l2 = {l2, 1};
    result.l3 = {l3, cores / domains};
    result.domains = domains;
    return result;
  }

  LaunchPtr plan(const Case& problem, std::size_t limit = SIZE_MAX) const {
    return cpu::plan(lower(problem_of(problem)).steps[0].problem,
                     {.threads = cores, .workspace_limit = limit}, machine())[0];
  }

  friend std::ostream& operator<<(std::ostream& out, const Described& x) { return out << x.name; }
};

// What a product's tasks come to, if each team keeps to its own and a multiply-add is the unit of
// time.
class Walk {
 public:
  explicit Walk(const Scheme& scheme) : scheme_(scheme) {
    for (int team = 0; team < scheme.teams; ++team) walk(team);
  }

  double bytes_per_flop() const {
    return packed_ * scheme_.kernels->element_bytes / (2 * multiply_adds_);
  }
  double multiply_adds() const { return multiply_adds_; }
  /// The share of all threads' time in which they have a task.
  double balance() const { return busy_ / (end_ * scheme_.threads); }

 private:
  static constexpr double packing_time = 20;  // of an element

  void walk(int team) {
    std::vector<double> threads(cpu::Range::share(scheme_.threads, scheme_.teams, team).size());
    std::vector<double> packed_at, multiplied_at, sums_at(scheme_.multiplying_tasks());
    for (std::int64_t n = 0; const std::optional<Task> task = task_of(scheme_, team, n); ++n) {
      packed_at.resize(task->round + 1);
      multiplied_at.resize(task->round + 1);
      double& now = *std::ranges::min_element(threads);
      const double depth = 1.0 * scheme_.depth.piece(0, task->pass).size();
      const auto width = [&](std::int64_t chunk) {
        return 1.0 * scheme_.columns.piece(task->column_hand, chunk).size();
      };
      const auto work = [&](double packed, double multiply_adds) {
        packed_ += packed;
        multiply_adds_ += multiply_adds;
        busy_ += packed * packing_time + multiply_adds;
        now += packed * packing_time + multiply_adds;
      };
      if (task->packs) {
        if (task->round >= scheme_.panels())
          now = std::max(now, multiplied_at[task->round - scheme_.panels()]);
        work(width(task->index) * depth, 0);
        packed_at[task->round] = std::max(packed_at[task->round], now);
        continue;
      }
      const double height =
          1.0 * scheme_.rows.piece(task->row_hand, task->index / scheme_.sharers).size();
      work(height * depth, 0);
      now = std::max({now, packed_at[task->round], sums_at[task->index]});
      const auto [first, end] = cpu::Range::share(scheme_.columns.per_hand, scheme_.sharers,
                                                  task->index % scheme_.sharers);
      for (std::int64_t chunk = first; chunk < end; ++chunk) work(0, height * width(chunk) * depth);
      sums_at[task->index] = now;
      multiplied_at[task->round] = std::max(multiplied_at[task->round], now);
    }
    end_ = std::max(end_, std::ranges::max(threads));
  }

  const Scheme& scheme_;
  double packed_ = 0, multiply_adds_ = 0, busy_ = 0, end_ = 0;
};

Case product(std::int64_t m, std::int64_t n, std::int64_t k, DType dtype) {
  return dense_case(Family::contraction, "ik,kj->ij", {{'i', m}, {'j', n}, {'k', k}}, dtype);
}

class ManyCores : public testing::TestWithParam<Described> {};

TEST_P(ManyCores, PackLittleMoreThanTwoDo) {
  const Described& many = GetParam();
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Case cube = product(4096, 4096, 4096, dtype);
    const LaunchPtr on_many = many.plan(cube),
                    on_two = Described{"two", 2, 1, many.l2, many.l3}.plan(cube);
    ASSERT_THAT((std::array{on_many->describe(), on_two->describe()}),
                testing::Each(testing::StartsWith("panel")));
    const Scheme& scheme = *cpu::panel::scheme_of(*on_many);
    EXPECT_EQ(scheme.threads, many.cores);
    EXPECT_EQ(scheme.teams, many.domains);
    const double ratio =
        Walk(scheme).bytes_per_flop() / Walk(*cpu::panel::scheme_of(*on_two)).bytes_per_flop();
    RecordProperty("packing against two cores, " + to_string(dtype), concat(ratio));
    EXPECT_LE(ratio, 4) << on_many->describe();
  }
}

TEST_P(ManyCores, ShareTheWorkEvenly) {
  for (const auto& [m, n, k] : {std::array<std::int64_t, 3>{4096, 4096, 4096},
                                {1953, 1953, 1953},
                                {8649, 441, 8649},
                                {700, 30'000, 1000}}) {
    Launches offers;
    cpu::offer_panel(lower(problem_of(product(m, n, k, DType::f64))).steps[0].problem,
                     {.threads = GetParam().cores}, GetParam().machine(), offers);
    ASSERT_FALSE(offers.empty());
    const LaunchPtr launch = std::ranges::min(offers, {}, &Launch::estimated_seconds);
    const Walk walk(*cpu::panel::scheme_of(*launch));
    EXPECT_EQ(walk.multiply_adds(), m * n * k);
    RecordProperty(concat("balance of ", m, 'x', n, 'x', k), concat(walk.balance()));
    EXPECT_GE(walk.balance(), 0.85) << launch->describe();
  }
}

TEST_P(ManyCores, KeepWithinTheirBudgetAndAnyLimit) {
  const Described& many = GetParam();
  const std::size_t budget = many.cores * (std::size_t{4} << 20) + many.domains * many.l3 / 2;
  for (const DType dtype : {DType::f32, DType::c128, DType::bf16}) {
    for (const Case& problem :
         {product(4096, 4096, 4096, dtype), product(50'000, 50'000, 200'000, dtype)}) {
      for (const std::size_t limit : {SIZE_MAX, std::size_t{20} << 20, std::size_t{0}})
        EXPECT_LE(many.plan(problem, limit)->workspace_bytes(), std::min(limit, budget));
    }
  }
}

// Small whole numbers make every order of the sum exact.
TEST_P(ManyCores, GetTheRightAnswerWhenOversubscribed) {
  constexpr std::int64_t m = 260, n = 230, k = 150;
  std::vector<float> a(m * k), b(k * n), expected(m * n);
  for (std::int64_t i = 0; i < m * k; ++i) a[i] = static_cast<float>(i % 7 - 3);
  for (std::int64_t i = 0; i < k * n; ++i) b[i] = static_cast<float>(i % 11 - 5);
  for (std::int64_t i = 0; i < m * n * k; ++i)
    expected[i / k] += a[i / k / n * k + i % k] * b[i % k * n + i / k % n];

  cpu::set_num_threads(GetParam().cores);
  const Case problem = product(m, n, k, DType::f32);
  const std::vector<LaunchPtr> launches = launches_of(
      only(Method::panel, shrunk(GetParam().machine())), problem, {.threads = GetParam().cores});
  ASSERT_FALSE(launches.empty());
  for (const LaunchPtr& launch : launches) {
    EXPECT_EQ(launch->info().count("threads"), GetParam().cores);
    std::vector<float> d(m * n);
    run_launch(*launch, problem, {a.data(), b.data(), nullptr, d.data()});
    EXPECT_EQ(d, expected) << launch->describe();
  }
}

INSTANTIATE_TEST_SUITE_P(Machines, ManyCores,
                         testing::Values(Described{"eight_caches_of_8", 64, 8, 1 << 20, 32 << 20},
                                         Described{"two_sockets_of_32", 64, 2, 2 << 20, 32 << 20}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace einloom::test
