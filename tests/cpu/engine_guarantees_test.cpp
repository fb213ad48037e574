// The guarantees of docs/guarantees.md on each CPU engine and kernel table in turn. Those that are
// kept before any engine runs are tested in tests/ops.

#include <gmock/gmock.h>

#include <algorithm>
#include <optional>
#include <ostream>
#include <system_error>
#include <thread>

#include <einloom/errors.hpp>

#include "core/interrupt.hpp"
#include "cpu/runtime/threads.hpp"
#include "support/check_planner.hpp"
#include "support/cpu_engines.hpp"
#include "support/small_stack.hpp"
#include "support/sparse_operands.hpp"
#include "support/variations.hpp"
#include "support/workbench.hpp"

namespace einloom::test {
namespace {

using detail::LaunchPtr;
using detail::cpu::Machine;

constexpr int threads = 3;

// A shape that suits the engine. No extent fills its last vector, tile or block.
Case plain_case(Method method, std::optional<std::int64_t> terms = {}) {
  using enum Family;
  const std::map<char, std::int64_t> cube{{'a', 3}, {'b', 37}, {'c', 43}};
  switch (method) {
    case Method::rows: return dense_case(trinary, "abc,ac,abc->abc", cube);
    case Method::staging:
      return dense_case(trinary, "acb,abc,acb->abc", {{'a', 2}, {'b', 67}, {'c', 71}});
    case Method::transpose:
      return dense_case(permutation, "abc->acb", {{'a', 2}, {'b', 131}, {'c', 67}});
    case Method::outer_product: return dense_case(contraction, "ab,ac->abc", cube);
    case Method::short_sum:
      return dense_case(contraction, "ak,kbc->abc", {{'a', 3}, {'b', 5}, {'c', 43}, {'k', 5}});
    case Method::gemv:
      return dense_case(contraction, "kb,kc->cb",
                        {{'b', 67}, {'c', 2}, {'k', terms.value_or(131)}});
    case Method::reduce_along:
      return dense_case(reduction, "bak->ba", {{'a', 3}, {'b', 5}, {'k', terms.value_or(701)}});
    case Method::reduce_across:
      return dense_case(reduction, "akb->ab", {{'a', 2}, {'b', 37}, {'k', terms.value_or(151)}});
    case Method::ttgt:
      return dense_case(contraction, "ckb,ak->abc",
                        {{'a', 3}, {'b', 37}, {'c', 43}, {'k', terms.value_or(3)}});
    default:
      return dense_case(
          contraction, "bk,kc->bc",
          {{'b', terms ? 17 : 21}, {'c', terms ? 17 : 35}, {'k', terms.value_or(37)}});
  }
}

struct Subject {
  Method method;
  Machine machine;

  friend std::ostream& operator<<(std::ostream& out, const Subject& subject) {
    return out << name_of(subject.method) << '_' << subject.machine.kernels->name;
  }
};

std::vector<Subject> subjects(bool takes_long_sums = false) {
  using enum Method;
  std::vector<Subject> all;
  for (const Machine& machine : detail::cpu::runnable_machines()) {
    for (std::size_t i = 0; i < method_names.size(); ++i) {
      const auto method = static_cast<Method>(i);
      if (method == matrix_unit && !shrunk(machine).has(detail::cpu::feature::amx_bf16)) continue;
      if (takes_long_sums &&
          (method < reduce_along || method == short_sum || method == outer_product))
        continue;
      all.push_back({method, shrunk(machine)});
    }
  }
  return all;
}

class EachEngine : public testing::TestWithParam<Subject> {
 protected:
  // Or the pool would have no more workers than there are processors.
  static void SetUpTestSuite() { detail::cpu::set_num_threads(threads); }

  static auto planner() { return only(GetParam().method, GetParam().machine); }

  static std::vector<LaunchPtr> launches(const Case& problem) {
    std::vector<LaunchPtr> all = launches_of(planner(), problem, {.threads = threads});
    EXPECT_FALSE(all.empty()) << "the method does not take " << to_string(problem);
    return all;
  }
};

TEST_P(EachEngine, KeepsEveryGuaranteeAboutACase) {
  const Case plain = plain_case(GetParam().method);
  for (const Variation& variation : variations()) {
    const std::vector<Case> cases = variation.cases(plain);
    int taken = 0;
    for (const Case& problem : cases) {
      if (launches_of(planner(), problem, {.threads = threads}).empty()) continue;
      ++taken;
      ASSERT_EQ(check_planner(planner(), problem, {.threads = threads}), "") << variation.name;
    }
    EXPECT_TRUE(cases.empty() || taken > 0) << "the method took no case of " << variation.name;
  }
}

// Each operand's outermost stride is stretched until its span passes 2^32 elements.
TEST_P(EachEngine, AddressesBeyond32Bits) {
  Case problem = plain_case(GetParam().method);
  for (int role = 0; role < 4; ++role) {
    Operand* operand = problem.operand(role);
    if (operand == nullptr) continue;
    Strides strides = operand->layout.strides();
    strides[0] = (std::int64_t{1} << 32) / (operand->layout.shape()[0] - 1) + 1;
    operand->layout = Layout(operand->layout.shape(), strides);
  }
  std::optional<SparseOperands> operands;
  try {
    operands.emplace(problem);
  } catch (const std::system_error&) {
    GTEST_SKIP() << "64 GiB of address space cannot be reserved";
  }
  const auto fill = [&](int role) {
    if (problem.operand(role) == nullptr) return;
    for (const std::int64_t i : positions(problem.operand(role)->layout))
      store(DType::f32, operands->storage(role).data(), i, 1.0 + static_cast<double>(i % 23));
  };
  for (int role = 0; role < 3; ++role) fill(role);
  const Expected expected(problem, operands->inputs());
  for (const LaunchPtr& launch : launches(problem)) {
    fill(3);
    run_launch(*launch, problem, operands->origins());
    EXPECT_EQ(expected.compare(operands->storage(3).data()), "") << launch->describe();
  }
}

TEST_P(EachEngine, GivesTheSameBitsToManyCallersAtOnce) {
  const Case problem = plain_case(GetParam().method);
  const Workbench bench(problem);
  for (const LaunchPtr& launch : launches(problem)) {
    const auto run = [&] {
      std::vector<std::byte> output(bench.storage(3).size());
      std::array<void*, 4> origins = bench.origins();
      origins[3] = output.data();
      run_launch(*launch, problem, origins);
      return output;
    };
    const std::vector<std::byte> first = run();
    std::vector<std::jthread> callers(3);
    for (std::jthread& caller : callers)
      caller = std::jthread([&] { EXPECT_TRUE(run() == first) << launch->describe(); });
  }
}

// Of the 128 KiB that are promised to be enough, a good part is left for the caller's own frames.
TEST_P(EachEngine, PlansAndRunsOnASmallStack) {
  if (const char* reason = why_no_stack_measure(GetParam().machine.kernels->name))
    GTEST_SKIP() << reason;
  for (const DType dtype : {DType::f32, DType::f16, DType::c128}) {
    const Case problem = with_dtype(plain_case(GetParam().method), dtype);
    const Workbench bench(problem);
    const std::size_t used = stack_used_by([&] {
      for (const LaunchPtr& launch : launches_of(planner(), problem, {.threads = threads}))
        run_launch(*launch, problem, bench.origins());
    });
    EXPECT_LE(used, std::size_t{60} << 10) << dtype;
  }
}

TEST_P(EachEngine, HeedsAnInterrupt) {
  const Case problem = plain_case(GetParam().method);
  Workbench bench(problem);
  std::stop_source source;
  source.request_stop();
  for (const LaunchPtr& launch : launches(problem)) {
    {
      const detail::Interrupt interrupt(source.get_token());
      EXPECT_THROW(run_launch(*launch, problem, bench.origins()), Cancelled) << launch->describe();
    }
    run_launch(*launch, problem, bench.origins());
    EXPECT_EQ(bench.verify(), "");
  }
}

INSTANTIATE_TEST_SUITE_P(Tables, EachEngine, testing::ValuesIn(subjects()),
                         testing::PrintToStringParamName());

class EachSummingEngine : public EachEngine {
 protected:
  /// Expects each launch to add up `terms` copies of `value`, and says how many launches there are.
  template <class T>
  static std::size_t check_sums(std::int64_t terms, T value, double tolerance, bool is_split) {
    const Case problem = with_dtype(plain_case(GetParam().method, terms), dtype_of<T>);
    Machine machine = GetParam().machine;
    if (!is_split) {  // blocks as deep as they really are
      machine.l1.bytes = 32 << 10;
      machine.l2.bytes = machine.l3.bytes = 1 << 20;
    }
    const std::vector<LaunchPtr> all =
        launches_of(only(GetParam().method, machine), problem, {.threads = is_split ? threads : 1});

    std::vector<T> a(problem.a.layout.size(), value);
    std::vector<T> b(problem.b ? problem.b->layout.size() : 0, 1);
    const double exact = static_cast<double>(terms) * value;
    for (const LaunchPtr& launch : all) {
      std::vector<T> d(problem.d.layout.size(), 0);
      run_launch(*launch, problem, {a.data(), b.data(), nullptr, d.data()});
      EXPECT_THAT(std::vector<double>(d.begin(), d.end()),
                  testing::Each(testing::DoubleNear(exact, tolerance * exact)))
          << launch->describe();
    }
    return all.size();
  }
};

TEST_P(EachSummingEngine, LongSumsNeitherStallNorDrift) {
  std::size_t checked = 0;
  for (const bool is_split : {false, true}) {
    checked += check_sums<float>(10'000, 0.1F, 1e-5, is_split);  // a running sum is off by 1e-4
    checked += check_sums<float16>(3000, 1, 0, is_split);        // a running sum stops at 2048
  }
  EXPECT_GT(checked, 0);
}

INSTANTIATE_TEST_SUITE_P(Tables, EachSummingEngine, testing::ValuesIn(subjects(true)),
                         testing::PrintToStringParamName());

class EachTable : public testing::TestWithParam<Machine> {};

// There are so many blocks that adding even their sums one by one would drift.
TEST_P(EachTable, ASumOfManyBlocksDoesNotDrift) {
  constexpr std::int64_t terms = 200'000;
  const Case problem =
      dense_case(Family::contraction, "ki,kj->ij", {{'i', 2}, {'j', 2}, {'k', terms}});
  std::vector<float> tenths(2 * terms, 0.1F);
  std::vector<float> ones(2 * terms, 1);
  int checked = 0;
  for (const Method method : {Method::direct, Method::packed, Method::gemv}) {
    for (const LaunchPtr& launch : launches_of(only(method, shrunk(GetParam())), problem, {})) {
      std::vector<float> d(4);
      run_launch(*launch, problem, {tenths.data(), ones.data(), nullptr, d.data()});
      EXPECT_NEAR(d[3] / (terms * double{0.1F}), 1, 1e-5) << launch->describe();
      ++checked;
    }
  }
  EXPECT_GT(checked, 0);
}

// Threads that shared their packed blocks would be wrong only when they happened to run at once.
TEST_P(EachTable, EachThreadPacksIntoItsOwnPartOfTheWorkspace) {
  constexpr int n = 200;
  const Case problem =
      dense_case(Family::contraction, "ik,kj->ij", {{'i', n}, {'j', n}, {'k', n}}, DType::f64);
  const auto planner = only(Method::packed, GetParam());
  const LaunchPtr launch = std::ranges::max(launches_of(planner, problem, {.threads = threads}), {},
                                            &detail::Launch::workspace_bytes);
  const GuardedBuffer workspace(launch->workspace_bytes(), GuardedBuffer::Flush::with_start);
  const std::vector<double> ones(std::size_t{n} * n, 1);
  std::vector<double> d(ones.size());
  launch->run({.a = ones.data(), .b = ones.data(), .d = d.data(), .workspace = workspace.data()});
  EXPECT_THAT(d, testing::Each(n));
  const std::size_t share = launch->workspace_bytes() / threads;
  for (int thread = 0; thread < threads; ++thread) {
    const auto part = workspace.bytes().subspan(thread * share, share);
    EXPECT_LT(std::ranges::count(part, std::byte{0xFF}), share) << launch->describe();
  }
}

INSTANTIATE_TEST_SUITE_P(Tables, EachTable, testing::ValuesIn(detail::cpu::runnable_machines()),
                         [](const auto& test) { return test.param.kernels->name; });

}  // namespace
}  // namespace einloom::test
