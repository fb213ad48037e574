// Slices side by side, against a loop over every label.

#include <gmock/gmock.h>

#include <vector>

#include <einloom/einloom.hpp>

#include "support/guarded_buffer.hpp"
#include "support/network_case.hpp"

namespace einloom::test {
namespace {

using testing::HasSubstr;

constexpr int threads = 3;
constexpr std::size_t limit = 24 << 10;

class Tracks : public testing::Test {
 protected:
  static void SetUpTestSuite() { set_num_threads(threads); }
};

// A ring of small matrices for each value of label 0. Label 1 is in the first two.
NetworkCase ring(std::vector<std::int64_t> output) {
  NetworkCase network{.extents = {30'001, 3, 4, 3, 2}};
  for (std::int64_t i = 1; i <= 4; ++i) network.add_operand({0, i, i % 4 + 1});
  network.labels.output = std::move(output);
  return network;
}

TEST_F(Tracks, MatchTheOracleWithinTheLimit) {
  Random random(3);
  // The first two outputs are small enough for each thread to have a copy.
  for (const NetworkCase& network : {ring({}), ring({3, 1}), ring({2, 0})}) {
    for (const DType dtype : {DType::f32, DType::c128, DType::i64}) {
      std::vector<Array> arrays;
      std::vector<TensorRef> inputs;
      std::vector<std::vector<Complex>> values;
      arrays.reserve(network.shapes.size());
      for (const Shape& shape : network.shapes) {
        inputs.push_back(arrays.emplace_back(dtype, shape, random, true).ref());
        values.push_back(arrays.back().values());
      }
      Array output(dtype, network.output_shape(), random, true);
      const Einsum plan(network.labels, inputs, output.ref(), {.memory_limit = limit});
      ASSERT_THAT(plan.describe(), HasSubstr("side by side"));
      EXPECT_LE(plan.peak_bytes(), limit);
      EXPECT_EQ(plan.num_slices(), Einsum(network.labels, inputs, output.ref(),
                                          {.memory_limit = limit}, {.threads = 1})
                                       .num_slices());

      const std::vector<Complex> product = naive_einsum(network, values), gaps = output.gaps();
      const GuardedBuffer workspace(plan.workspace_bytes());
      for (const int beta : {3, 0}) {
        std::vector<Complex> expected = output.values();
        for (std::size_t i = 0; i < expected.size(); ++i)
          expected[i] = 2.0 * product[i] + 1.0 * beta * expected[i];
        plan.execute(inputs, output.ref(),
                     {.alpha = 2, .beta = beta, .workspace = workspace.bytes()});
        EXPECT_EQ(output.values(), expected) << plan.describe();
        EXPECT_EQ(output.gaps(), gaps);
      }
    }
  }
}

TEST_F(Tracks, LeaveLargeStepsToShareTheThreads) {
  const EinsumOperand matrix(DType::f64, Layout({3000, 3000}));
  const Einsum plan("ab,bc,cd->ad", {matrix, matrix, matrix}, matrix, {.memory_limit = 4 << 20});
  EXPECT_GT(plan.num_slices(), 8);
  EXPECT_THAT(plan.describe(), testing::Not(HasSubstr("side by side")));
}

}  // namespace
}  // namespace einloom::test
