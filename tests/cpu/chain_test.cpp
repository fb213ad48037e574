// Every launch that the engines for chains offer, on every kernel table, against a loop over every
// label.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <vector>

#include <einloom/einloom.hpp>

#include "core/dtypes.hpp"
#include "cpu/chain/plan.hpp"
#include "einsum/layouts.hpp"
#include "support/cpu_engines.hpp"
#include "support/guarded_buffer.hpp"
#include "support/network_case.hpp"

namespace einloom::test {
namespace {

using namespace detail;
using Labels = std::vector<std::int64_t>;

Target tuning(int threads) { return {.threads = threads, .search = Search::tuning}; }

/// The chain that takes a network's operands from left to right, with arrays for it.
struct Workload {
  Workload(NetworkCase description, const std::vector<DType>& dtypes, Random& random, bool is_odd)
      : network(std::move(description)), output(dtypes[0], network.output_shape(), random, is_odd) {
    chain.extents = network.extents;
    chain.compute = compute_type(dtypes[0]);
    arrays.reserve(network.shapes.size());
    for (std::size_t i = 0; i < network.shapes.size(); ++i) {
      const DType dtype = i == 0 ? dtypes[0] : random.pick(dtypes);
      Array& array = arrays.emplace_back(dtype, network.shapes[i], random, is_odd, is_odd);
      const bool conjugates = is_complex(dtype) && random.chance(0.3);
      chain.tensors.push_back(
          {axes(network.labels.inputs[i], array), dtype, conjugates ? Op::conj : Op::identity});
      values.push_back(array.values());
      for (Complex& value : values.back()) value = conjugates ? std::conj(value) : value;
      inputs.push_back(origin(array));
    }
    for (int i = 1, count = static_cast<int>(arrays.size()); i < count; ++i) {
      chain.steps.push_back({i == 1 ? 0 : count + i - 2, i});
      Axes kept;
      for (LabelId label = 0; label < std::ssize(network.extents); ++label) {
        const auto has = [&](const Labels& labels) {
          return std::ranges::count(labels, label) > 0;
        };
        const std::span all(network.labels.inputs);
        if (std::ranges::any_of(all.first(i + 1), has) &&
            (has(*network.labels.output) || std::ranges::any_of(all.subspan(i + 1), has)))
          kept.push_back({label});
      }
      random.shuffle(kept);
      chain.tensors.push_back({dense(kept, chain.extents), chain.compute});
    }
    chain.tensors.back() = {axes(*network.labels.output, output), dtypes[0]};
  }

  static Axes axes(const Labels& labels, Array& array) {
    return axes_of({labels.begin(), labels.end()}, array.ref().layout());
  }

  static void* origin(Array& array) { return array.ref().data(); }

  void run(const ChainLaunch& launch, Array& into, Complex alpha, Complex beta) const {
    const GuardedBuffer workspace(launch.workspace_bytes());
    launch.run({inputs, origin(into), alpha, beta, workspace.data()});
  }

  NetworkCase network;
  Chain chain;
  std::vector<Array> arrays;
  Array output;
  std::vector<std::vector<Complex>> values;
  std::vector<const void*> inputs;
};

class Chains : public testing::TestWithParam<cpu::Machine> {
 protected:
  /// Its arena holds a hundred vectors or so, whatever their length.
  static cpu::Machine small(double scale = 1) {
    cpu::Machine machine = GetParam();
    machine.l1.bytes = 1 << 10;
    machine.l2.bytes = static_cast<std::size_t>(scale * 256 * machine.vector_bytes);
    machine.l3.bytes = 4 << 10;
    machine.tuning = &eager;
    return machine;
  }

  /// Any work is worth every thread, and any operand a prefetch.
  static constexpr cpu::Tuning eager = [] {
    cpu::Tuning tuning;
    tuning.prices[cpu::event::fork_and_join] = 1;
    tuning.chain.l2_unprefetched = 0;
    tuning.chain.l2_blocked_part = 0.05;
    return tuning;
  }();
};

TEST_P(Chains, EveryOfferMatchesTheOracle) {
  using enum DType;
  const std::vector<std::vector<DType>> mixtures{{f32},      {f64},       {c64},           {c128},
                                                 {c64, f32}, {c128, f64}, {f64, f32, i16}, {i32}};
  std::map<std::string, int> seen;
  for (std::uint64_t seed = 0; seed < 250; ++seed) {
    Random random(seed);
    Workload work(random_chain(random, 6000), random.pick(mixtures), random, random.chance(0.4));
    SCOPED_TRACE("seed " + std::to_string(seed) + ": " + to_string(work.network));
    const std::vector<Complex> product = naive_einsum(work.network, work.values);
    ChainLaunches offers = cpu::plan_chain(work.chain, tuning(random.integer(1, 3)), HUGE_VAL,
                                           small(random.pick({1, 4})));
    random.shuffle(offers);
    offers.resize(std::min<std::size_t>(offers.size(), 5));
    for (const auto& launch : offers) {
      const Complex turn(0, is_complex(work.chain.compute) ? 1 : 0);
      const Complex alpha = random.pick<Complex>({1, 1, 2, 1.0 + turn});
      const Complex beta = random.pick<Complex>({0, 0, 1, 3.0 - turn});
      Array output = work.output;
      std::vector<Complex> expected = output.values();
      for (std::size_t i = 0; i < expected.size(); ++i)
        expected[i] = alpha * product[i] + beta * expected[i];
      work.run(*launch, output, alpha, beta);
      ASSERT_EQ(output.values(), expected) << launch->describe();
      ASSERT_EQ(output.gaps(), work.output.gaps());

      const LaunchInfo info = launch->info();
      const std::string engine(info.engine);
      ++seen[engine];
      for (const LaunchInfo::Fact& fact : info.facts)
        ++seen[engine + ", " + std::string(fact.name)];
    }
  }
  for (const char* way : {"interleaved", "interleaved, summed lanes", "interleaved, summed parts",
                          "interleaved, copies of the output", "blocked", "blocked, summed parts",
                          "blocked, copies of the output"})
    EXPECT_GE(seen[way], 5) << way;
  EXPECT_EQ(seen["interleaved, non-temporal"] > 0, GetParam().vector_bytes == cpu::line_bytes);
}

/// Matrices along the axes of a batch of cubes, with the batch at any place.
NetworkCase cubes(std::int64_t batch, const Labels& from, const Labels& to, int place) {
  NetworkCase network{.extents = {batch}};
  Labels before, after;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    before.push_back(std::ssize(network.extents));
    after.push_back(before.back() + 1);
    network.extents.insert(network.extents.end(), {from[axis], to[axis]});
  }
  Labels first = before;
  first.insert(first.begin() + place, 0);
  network.add_operand(first);
  for (std::size_t axis = 0; axis < from.size(); ++axis)
    network.add_operand({after[axis], before[axis]});
  after.insert(after.begin() + place, 0);
  network.labels.output = after;
  return network;
}

TEST_P(Chains, EveryMicroTileAndWholeLines) {
  Random random(1);
  for (std::int64_t side = 2; side <= 17; ++side) {
    for (const DType dtype : {DType::f32, DType::c128}) {
      const std::int64_t other = random.integer(2, 7);
      Workload work(cubes(random.pick({32, 37}), {other, side}, {other, side}, random.pick({0, 2})),
                    {dtype}, random, false);
      const std::vector<Complex> expected = naive_einsum(work.network, work.values);
      const ChainLaunches offers = cpu::plan_chain(work.chain, tuning(2), HUGE_VAL, small(8));
      ASSERT_FALSE(offers.empty());
      for (const auto& launch : offers) {
        Array output = work.output;
        work.run(*launch, output, 1, 0);
        ASSERT_EQ(output.values(), expected) << launch->describe();
        // And in place, where it says that it can.
        if (!launch->works_in_place(0)) continue;
        Array state = work.arrays[0];
        const void* const kept = std::exchange(work.inputs[0], Workload::origin(state));
        work.run(*launch, state, 1, 0);
        work.inputs[0] = kept;
        ASSERT_EQ(state.values(), expected) << launch->describe();
      }
    }
  }
}

// The old qubits of a gate are one mode if they are neighbours, and the new ones never are.
TEST_P(Chains, AGateOnAnyQubitsWorksInPlace) {
  Random random(3);
  for (const std::vector<int>& gate : {std::vector{0, 1}, {8, 9}, {9, 3}, {9}, {5, 4, 6}}) {
    Workload work(circuit(10, {gate}), {DType::c64}, random, false);
    const std::vector<Complex> expected = naive_einsum(work.network, work.values);
    ChainLaunches offers = cpu::plan_chain(work.chain, tuning(2), HUGE_VAL, small(8));
    std::erase_if(offers,
                  [](auto& it) { return it->describe().find("summed") != std::string::npos; });
    ASSERT_FALSE(offers.empty());
    for (const auto& launch : offers) {
      ASSERT_TRUE(launch->works_in_place(0)) << launch->describe();
      Array state = work.arrays[0];
      work.inputs[0] = Workload::origin(state);
      work.run(*launch, state, 1, 0);
      ASSERT_EQ(state.values(), expected) << launch->describe();
    }
  }
}

// The terms are a tenth each, so a plain f32 sum of them would be out by a part in a few hundred.
TEST_P(Chains, LongSumsStayAccurateInFlatMemory) {
  const std::int64_t terms =
      GetParam().kernels->name == std::string("emulated") ? 100'003 : 1'000'003;
  const std::vector<float> tenths(2 * terms, 0.1F), ones(2 * terms, 1);
  const Chain::Tensor pairs{{{1, 1}, {0, 2}}, DType::f32};
  const Chain chain{.extents = {terms, 2},
                    .tensors = {pairs, pairs, pairs, pairs, {{{1, 1}}, DType::f32}},
                    .steps = {{0, 1}, {3, 2}},
                    .compute = DType::f32};
  const std::array<const void*, 3> inputs{tenths.data(), ones.data(), ones.data()};
  const ChainLaunches offers = cpu::plan_chain(chain, tuning(2), HUGE_VAL, small());
  ASSERT_FALSE(offers.empty());
  for (const auto& launch : {offers.front(), offers.back()}) {
    ASSERT_LE(launch->workspace_bytes(), 64 << 10);
    alignas(workspace_alignment) static std::array<std::byte, 64 << 10> workspace;
    std::array<float, 2> first{}, again{};
    launch->run({inputs, first.data(), 1, 0, workspace.data()});
    launch->run({inputs, again.data(), 1, 0, workspace.data()});
    EXPECT_NEAR(first[1], 0.1 * terms, 1e-6 * terms) << launch->describe();
    EXPECT_EQ(first, again);
  }
}

// Lanes beyond the batch must add nothing, not even zero times infinity.
TEST_P(Chains, SpecialValuesStayInTheirOwnEntries) {
  Random random(2);
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (const Labels& kept : {Labels{0, 2}, Labels{2}}) {
      NetworkCase network{.labels = {.output = kept}, .extents = {37, 3, 2}};
      for (const Labels& labels : {Labels{0, 1}, {1, 2}, {0, 2}}) network.add_operand(labels);
      Workload work(network, {dtype}, random, false);
      for (std::size_t i = 0; i < work.arrays.size(); ++i) fill(work.arrays[i].ref(), 1);
      store(dtype, work.arrays[0].ref().data(), 36 * 3, HUGE_VAL);
      std::vector<Complex> expected(kept.size() == 2 ? 74 : 2, 3);
      std::fill(expected.end() - 2, expected.end(), HUGE_VAL);
      for (const auto& launch : cpu::plan_chain(work.chain, tuning(2), HUGE_VAL, small())) {
        fill(work.output.ref(), NAN);
        work.run(*launch, work.output, 2, 0);
        std::vector<Complex> halves = work.output.values();
        for (Complex& value : halves) value = value.real() / 2;
        ASSERT_EQ(halves, expected) << launch->describe();
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Tables, Chains, testing::ValuesIn(cpu::runnable_machines()),
                         [](const auto& each) { return std::string(each.param.kernels->name); });

}  // namespace
}  // namespace einloom::test
