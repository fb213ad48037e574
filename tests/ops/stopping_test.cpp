// A stop token ends one step that would take hours.

#include <gtest/gtest.h>

#include <chrono>
#include <stop_token>
#include <thread>
#include <vector>

#include <einloom/einloom.hpp>

namespace einloom {
namespace {

class Stopping : public testing::Test {
 protected:
  /// Every axis has a stride of 1, so a little memory makes a tensor of any size.
  ConstTensorRef windows(const Shape& shape) const {
    return {ones_.data(), DType::f32, Layout(shape, Strides::filled(shape.size(), 1))};
  }

  /// Requests the stop once the work has had time to begin.
  std::stop_token soon() {
    std::stop_source source;
    stoppers_.emplace_back([source]() mutable {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      source.request_stop();
    });
    return source.get_token();
  }

  static constexpr std::int64_t n = 100'000;
  std::vector<float> ones_ = std::vector<float>(3 * n, 1);
  std::vector<std::jthread> stoppers_;
};

TEST_F(Stopping, AContraction) {
  const ConstTensorRef a = windows({n, n, 64});
  Tensor<float> d({64, 64});
  for (const int threads : {1, 3}) {
    const Contraction plan({a, "kli"}, {a, "klj"}, {d, "ij"}, {.threads = threads});
    EXPECT_THROW(plan.execute_async(a, a, d, {}, soon()).wait(), Cancelled);
  }
  EXPECT_EQ(einsum("ij->", Tensor<float>({2, 2})).item(), 0);
}

TEST_F(Stopping, AReduction) {
  const ConstTensorRef a = windows({n, n, n});
  Tensor<float> d(Shape{});
  const Reduction plan({a, "ijk"}, {d, ""}, Op::max);
  EXPECT_THROW(plan.execute_async(a, d, {}, soon()).wait(), Cancelled);
}

TEST_F(Stopping, AnEinsumOfOneStepOrOfSeveral) {
  const ConstTensorRef a = windows({n, n, 64}), b = windows({64, 64});
  Tensor<float> d({64, 64});
  const Einsum one("kli,klj->ij", {a, a}, d);
  EXPECT_THROW(one.execute_async({a, a}, d, {}, soon()).wait(), Cancelled);
  EXPECT_THROW(one.execute_slices({a, a}, d, {0, 1}, {}, {}, soon()), Cancelled);
  const Einsum two("kli,klj,jm->im", {a, a, b}, d, {.optimize = Optimize::none});
  EXPECT_THROW(two.execute_async({a, a, b}, d, {}, soon()).wait(), Cancelled);
}

TEST_F(Stopping, SlicesSideBySide) {
  const ConstTensorRef a = windows({n, n, 4, 4});
  Tensor<float> d(Shape{});
  const Einsum plan("xyij,xyjk,xyki->", {a, a, a}, d, {.memory_limit = 8 << 10}, {.threads = 3});
  ASSERT_NE(plan.describe().find("side by side"), std::string::npos) << plan.describe();
  EXPECT_THROW(plan.execute_async({a, a, a}, d, {}, soon()).wait(), Cancelled);
  const Progress listener = [caller = std::this_thread::get_id()](double fraction) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    if (fraction > 0) throw std::range_error("enough");
  };
  EXPECT_THROW(plan.execute_slices({a, a, a}, d, {0, plan.num_slices()}, {}, listener),
               std::range_error);
}

TEST_F(Stopping, AListenerIsHeardWithinAStepAndMayCallTheLibrary) {
  const ConstTensorRef a = windows({n, n, 64});
  Tensor<float> d({64, 64}), small({200, 200});
  fill(small, 1);
  int calls = 0;
  const Progress listener = [&](double) {
    EXPECT_EQ(einsum("ij,jk->ik", small, small)(7, 7), 200);
    if (++calls == 2) throw std::range_error("enough");
  };
  EXPECT_THROW(Einsum("kli,klj->ij", {a, a}, d).execute_slices({a, a}, d, {0, 1}, {}, listener),
               std::range_error);
  EXPECT_EQ(calls, 2);
}

}  // namespace
}  // namespace einloom
