// Fused runs through the public interface: what they promise about memory, overlap and slices.

#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include <einloom/einloom.hpp>

#include "support/guarded_buffer.hpp"
#include "support/network_case.hpp"
#include "support/small_stack.hpp"

namespace einloom::test {
namespace {

using testing::HasSubstr;
using Values = std::vector<Complex>;

struct Operands {
  Operands(const NetworkCase& network, const std::vector<DType>& dtypes, Random& random,
           bool is_odd = false) {
    arrays.reserve(network.shapes.size());
    for (const Shape& shape : network.shapes) {
      const DType dtype = arrays.empty() ? dtypes[0] : random.pick(dtypes);
      refs.push_back(arrays.emplace_back(dtype, shape, random, is_odd, is_odd).ref());
      values.push_back(arrays.back().values());
    }
  }

  std::vector<Array> arrays;
  std::vector<TensorRef> refs;
  std::vector<Values> values;
};

Values blended(Complex alpha, Values product, Complex beta, const Values& old) {
  for (std::size_t i = 0; i < old.size(); ++i) product[i] = alpha * product[i] + beta * old[i];
  return product;
}

bool says(const Einsum& plan, const char* words) {
  return plan.describe().find(words) != std::string::npos;
}

TEST(Fusion, RandomChainsMatchTheOracle) {
  using enum DType;
  const std::vector<std::vector<DType>> mixtures{{f32}, {f64}, {c64}, {c128, f64}, {f64, f32}};
  std::map<std::string, int> seen;
  for (std::uint64_t seed = 0; seed < 120; ++seed) {
    Random random(seed);
    const NetworkCase network = random_chain(random, 400'000);
    const std::vector<DType> dtypes = random.pick(mixtures);
    const bool is_odd = random.chance(0.3);
    const Operands operands(network, dtypes, random, is_odd);
    Array output(dtypes[0], network.output_shape(), random, is_odd);
    SCOPED_TRACE("seed " + std::to_string(seed) + ": " + to_string(network));

    PathOptions search{.optimize = random.pick({Optimize::automatic, Optimize::none})};
    if (random.chance(0.3)) search.memory_limit = 700 << 10;
    const Einsum plan(network.labels, operands.refs, output.ref(), search,
                      {.threads = static_cast<int>(random.integer(1, 3))});
    ASSERT_LE(plan.peak_bytes(), search.memory_limit.value_or(SIZE_MAX));
    const int alpha = random.pick({1, 2}), beta = random.pick({0, 0, 3});
    const Values expected =
        blended(alpha, naive_einsum(network, operands.values), beta, output.values());
    const Values gaps = output.gaps();
    const GuardedBuffer workspace(plan.workspace_bytes());
    plan.execute(operands.refs, output.ref(),
                 {.alpha = alpha, .beta = beta, .workspace = workspace.bytes()});
    ASSERT_EQ(output.values(), expected) << plan.describe();
    ASSERT_EQ(output.gaps(), gaps);

    if (!says(plan, "fused into")) continue;
    ++seen["fused"];
    seen["with odd strides"] += is_odd;
    seen["in slices"] += plan.num_slices() > 1;
    seen["over a sum"] += says(plan, "summed parts");
  }
  for (const auto& [kind, count] : seen) EXPECT_GE(count, kind == "fused" ? 15 : 1) << kind;
  EXPECT_EQ(seen.size(), 4);
}

TEST(Fusion, MemoryDoesNotGrowWithTheBatch) {
  constexpr int threads = 2;
  for (const std::int64_t batch : {100'000LL, 10'000'000'000LL}) {
    const auto of = [](Shape shape) { return EinsumOperand(DType::f64, Layout(std::move(shape))); };
    const EinsumOperand cubes = of({batch, 6, 6, 6}), matrix = of({7, 6});
    const Einsum forward("eijk,ai,bj,ck->eabc", {cubes, matrix, matrix, matrix}, {},
                         {.threads = threads});
    const Einsum gradient("eijk,ai,bj,eabc->ck", {cubes, matrix, matrix, of({batch, 7, 7, 7})}, {},
                          {.threads = threads});
    for (const Einsum& plan : {forward, gradient}) {
      EXPECT_THAT(plan.describe(), HasSubstr("fused into #2"));
      EXPECT_LE(plan.peak_bytes(), threads * (2 << 20));
    }
  }
}

TEST(Fusion, AnOutputMayOverlapAnyInput) {
  constexpr std::int64_t batch = 20'001;
  NetworkCase network{.labels = {.output = {{0, 1, 4}}}, .extents = {batch, 3, 3, 3, 3}};
  for (std::int64_t i = 1; i <= 3; ++i) network.add_operand({0, i, i + 1});
  Random random(0);
  for (std::size_t overlapped = 0; overlapped < 3; ++overlapped) {
    // The input itself, then with its matrices transposed, and then backwards.
    for (const Layout& layout : {Layout({batch, 3, 3}), Layout({batch, 3, 3}, {9, 1, 3}),
                                 Layout({batch, 3, 3}, {-9, 3, 1}, 9 * (batch - 1))}) {
      const Operands operands(network, {DType::f64}, random);
      const TensorRef output(operands.refs[overlapped].data(), DType::f64, layout);
      Array copy(DType::f64, network.output_shape(), random);
      einsum("nij->nij", {output}, copy.ref());
      const Values expected = blended(1, naive_einsum(network, operands.values), 2, copy.values());

      const Einsum plan(network.labels, operands.refs, output, {.optimize = Optimize::none},
                        {.threads = 2});
      if (!says(plan, "fused into") && info().isa == "portable")
        GTEST_SKIP() << "two lanes do not repay fusion";
      ASSERT_THAT(plan.describe(), HasSubstr("fused into"));
      // Only an operand of the last step has ever been refused beside a workspace.
      std::vector<std::byte> workspace(plan.workspace_bytes());
      ExecuteOptions options{.beta = 2};
      if (overlapped < 2) options.workspace = workspace;
      plan.execute(operands.refs, output, options);
      einsum("nij->nij", {output}, copy.ref());
      ASSERT_EQ(copy.values(), expected) << overlapped << ' ' << layout;
    }
  }
}

/// One gate after another, by the definition.
Values simulate(int qubits, const std::vector<std::vector<int>>& gates,
                const std::vector<Values>& operands) {
  Values state = operands[0];
  for (std::size_t g = 0; g < gates.size(); ++g) {
    const std::size_t side = std::size_t{1} << gates[g].size();
    std::vector<std::size_t> bits(side);
    for (std::size_t row = 0; row < side; ++row) {
      for (std::size_t i = 0; i < gates[g].size(); ++i)
        bits[row] |= (row >> (gates[g].size() - 1 - i) & 1) << (qubits - 1 - gates[g][i]);
    }
    Values next(state.size());
    for (std::size_t rest = 0; rest < state.size(); ++rest) {
      for (std::size_t n = 0; n < side * side && (rest & bits.back()) == 0; ++n)
        next[rest | bits[n / side]] += operands[g + 1][n] * state[rest | bits[n % side]];
    }
    state = std::move(next);
  }
  return state;
}

TEST(Fusion, CircuitsWorkInTheirOutput) {
  constexpr int qubits = 18;
  int in_several_passes = 0;
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    Random random(seed);
    std::vector<int> order(qubits);
    std::vector<std::vector<int>> gates;
    for (int i = 0; i < qubits; ++i) order[i] = i;
    for (int layer = 0; layer < 2; ++layer) {
      random.shuffle(order);
      for (auto next = order.begin(); order.end() - next >= 3; next += std::ssize(gates.back()))
        gates.emplace_back(next, next + random.pick({1, 2, 2, 2, 3}));
    }
    const NetworkCase network = circuit(qubits, gates);
    Operands operands(network, {DType::c128}, random);
    const Values expected = simulate(qubits, gates, operands.values);
    Array output(DType::c128, network.output_shape(), random);
    const Einsum plan(network.labels, operands.refs, output.ref(),
                      {.optimize = seed % 2 == 0 ? Optimize::automatic : Optimize::none},
                      {.threads = 2});
    SCOPED_TRACE(plan.describe());
    ASSERT_TRUE(says(plan, "fused into"));

    // The stand-in for the output comes last in the workspace, and only beta needs it.
    const std::size_t state_bytes = sizeof(Complex) << qubits;
    const GuardedBuffer workspace(plan.workspace_bytes());
    const auto is_untouched = [&] {
      const auto is_fresh = [](std::byte x) { return x == std::byte{0xFF}; };
      return std::ranges::all_of(workspace.bytes().last(state_bytes / 2), is_fresh);
    };
    const bool has_stand_in =
        plan.peak_bytes() > state_bytes && plan.peak_bytes() < 2 * state_bytes;
    plan.execute(operands.refs, output.ref(), {.workspace = workspace.bytes()});
    ASSERT_EQ(output.values(), expected);
    plan.execute(operands.refs, output.ref(), {.alpha = 2, .beta = -1});
    ASSERT_EQ(output.values(), expected);
    plan.execute(operands.refs, operands.refs[0], {.workspace = workspace.bytes()});
    ASSERT_EQ(operands.arrays[0].values(), expected);
    in_several_passes += has_stand_in && is_untouched();
  }
  EXPECT_GE(in_several_passes, 2);
}

TEST(Fusion, OneGateMayOverwriteItsState) {
  constexpr int qubits = 17;
  Random random(5);
  for (const std::vector<int>& gate : {std::vector{0, 1}, {15, 16}, {15, 3}, {16}, {13, 8, 14}}) {
    const NetworkCase network = circuit(qubits, {gate});
    Operands operands(network, {DType::c64}, random);
    einsum(network.labels, operands.refs, operands.refs[0]);
    EXPECT_EQ(operands.arrays[0].values(), simulate(qubits, {gate}, operands.values));
  }
}

TEST(Fusion, StopsAndNeedsLittleStack) {
  constexpr std::int64_t n = 200'000;
  const Tensor<float> memory({2 * n + 4}), matrix({4, 4});
  const ConstTensorRef vectors(memory.data(), DType::f32, Layout({n, n, 4}, {1, 1, 1}));
  Tensor<float> sum({4, 4});
  const Einsum plan("mni,ij,mnk->jk", {vectors, matrix, vectors}, sum,
                    {.optimize = Optimize::none});
  ASSERT_THAT(plan.describe(), HasSubstr("fused into"));
  std::stop_source source;
  const auto run = [&] {
    plan.execute_slices(
        {vectors, matrix, vectors}, sum, {0, 1}, {}, [&](double) { source.request_stop(); },
        source.get_token());
  };
  const std::size_t stack = stack_used_by([&] { EXPECT_THROW(run(), Cancelled); });
  if (const char* why = why_no_stack_measure(info().isa)) GTEST_SKIP() << why;
  EXPECT_LT(stack, 64 << 10);
}

}  // namespace
}  // namespace einloom::test
