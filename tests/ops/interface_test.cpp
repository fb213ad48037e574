// The planned operations as a caller meets them: arguments, options, streams and errors.

#include <gmock/gmock.h>

#include <complex>
#include <future>
#include <set>
#include <vector>

#include <einloom/einloom.hpp>

#include "memory/cache.hpp"
#include "memory/streams.hpp"
#include "ops/plan.hpp"
#include "support/check_planner.hpp"
#include "support/throws.hpp"

namespace einloom::test {
namespace {

using testing::HasSubstr;

Operand described(const Shape& shape, const Labels& labels, DType dtype = DType::f32,
                  Op op = Op::identity) {
  return {dtype, Layout(shape), labels, op};
}

Tensor<float> filled(const Shape& shape, float value) {
  Tensor<float> tensor(shape);
  fill(tensor, value);
  return tensor;
}

// No operand of this one is a matrix as it stands.
Contraction tangled(const PlanOptions& options, std::int64_t n = 12) {
  const Shape shape{n, n, n, n};
  return {described(shape, "akbl"), described(shape, "lckd"), described(shape, "acbd"), options};
}

std::size_t rentals() { return detail::cache_stats().hits + detail::cache_stats().misses; }

// Holds up a stream until it is opened or destroyed.
class Gate {
 public:
  explicit Gate(const Stream& stream) {
    detail::submit(stream, Device::cpu(),
                   [opened = opened_.get_future().share()] { opened.wait(); });
  }
  void open() { opened_.set_value(); }

 private:
  std::promise<void> opened_;
};

class Operations : public testing::Test {
 protected:
  Tensor<float> a_ = filled({2, 3}, 1);
  Tensor<float> b_ = filled({3, 4}, 2);
  Tensor<float> d_ = filled({2, 4}, -1);
  Contraction plan_{{a_, "ij"}, {b_, "jk"}, {d_, "ik"}};
};

TEST_F(Operations, TakeTensorsViewsRefsAndPointers) {
  plan_.execute(a_, b_, d_);
  EXPECT_EQ(d_(1, 3), 6);
  plan_.execute(a_, b_, filled({2, 4}, 5), d_, {.alpha = 2, .beta = 1});
  EXPECT_EQ(d_(1, 3), 17);
  plan_.execute(a_.raw_data(), ConstTensorRef(b_.data(), b_.layout()), d_.raw_data(), {.beta = -1});
  EXPECT_EQ(d_(1, 3), -11);

  Tensor<float> stack({2, 2, 4});
  plan_.execute(a_, b_, stack.view({2, 4}, 8));
  EXPECT_EQ(stack(0, 1, 3), 0);
  EXPECT_EQ(stack(1, 1, 3), 6);
}

TEST_F(Operations, TakeAnyLabelsAndColumnMajorLayouts) {
  const std::vector<float> a{1, 2, 3, 4, 5, 6};
  std::vector<float> b(6);
  const Operand columns(DType::f32, Layout::column_major({2, 3}), std::vector<int>{-5, 'x'});
  Permutation(columns, described({2, 3}, {-5, 120})).execute(a.data(), b.data());
  EXPECT_THAT(b, testing::ElementsAre(1, 3, 5, 2, 4, 6));
  Reduction(described({2, 3}, "αβ"), described({3}, "β"), Op::max).execute(a.data(), b.data());
  EXPECT_THAT(b, testing::ElementsAre(4, 5, 6, 2, 4, 6));
}

TEST_F(Operations, GroupATrinaryEitherWay) {
  const auto result = [](Grouping grouping) {
    const Operand scalar = described({}, "");
    const float one = 1;
    float d = 0;
    ElementwiseTrinary(scalar, scalar, scalar, scalar, Op::add, Op::mul, grouping)
        .execute(&one, &one, &one, &d, {.alpha = 2, .beta = 3, .gamma = 5});
    return d;
  };
  EXPECT_EQ(result(Grouping::left), (2 + 3) * 5);
  EXPECT_EQ(result(Grouping::right), 2 * (3 + 5));
}

TEST_F(Operations, RefuseLabelsThatDoNotFit) {
  const auto plan = [](const Labels& a, const Shape& b_shape, const Shape& d_shape,
                       const Labels& d) {
    Contraction(described({2, 3}, a), described(b_shape, "jk"), described(d_shape, d));
  };
  EXPECT_REFUSED(InvalidArgument,
                 "Contraction: label 'j' has extent 3 in operand A (2x3) but 4 in operand B (4x2)",
                 plan("ij", {4, 2}, {2, 2}, "ik"));
  EXPECT_REFUSED(InvalidArgument, "label 'i' has extent 1 in operand D (1x2) but 2 in operand A",
                 plan("ij", {3, 2}, {1, 2}, "ik"));
  EXPECT_REFUSED(InvalidArgument, "label 'é' of the output, operand D (2x2), is not in A or B",
                 plan("ij", {3, 2}, {2, 2}, "ié"));
  EXPECT_REFUSED(InvalidArgument, "label 'i' is repeated in the output",
                 plan("ij", {3, 2}, {2, 2}, "ii"));
  EXPECT_REFUSED(InvalidArgument, "label 7 is repeated in operand A (2x3) with extents 2 and 3",
                 plan({7, 7}, {3, 2}, {2}, "k"));
  EXPECT_REFUSED(InvalidArgument, "operand A (2x3) has rank 2 but 3 labels",
                 plan("ijx", {3, 2}, {2, 2}, "ik"));
  EXPECT_REFUSED(InvalidArgument,
                 "Permutation: label 'j' of operand A (2x3) is not in the output, operand B (2)",
                 Permutation({a_, "ij"}, described({2}, "i")));
  EXPECT_REFUSED(InvalidArgument, "label 'j' of operand C (2x3) is not in the output",
                 Reduction({a_, "ij"}, {a_, "ij"}, described({2}, "i")));
  EXPECT_REFUSED(InvalidArgument, "label 'x' of operand A (2) is not in",
                 ElementwiseTrinary(described({2}, "x"), {a_, "ij"}, {a_, "ij"}, {a_, "ij"},
                                    Op::add, Op::add, Grouping::right));
  EXPECT_REFUSED(InvalidArgument, "is not UTF-8", Labels("i\xff"));
  EXPECT_REFUSED(InvalidArgument, "more than 64 labels", Labels(std::string(65, 'i')));
}

TEST_F(Operations, RefuseTypesAndOperatorsWithNoMeaning) {
  using enum DType;
  const auto reduce = [](DType from, Op unary, DType to, Op op) {
    Reduction(described({2}, "i", from, unary), described({}, "", to), op);
  };
  EXPECT_REFUSED(TypeError, "Reduction: the operator max has no meaning for c64",
                 reduce(c64, Op::identity, c64, Op::max));
  EXPECT_REFUSED(TypeError, "the operator sqrt has no meaning for i32",
                 reduce(i32, Op::sqrt, i32, Op::add));
  EXPECT_REFUSED(TypeError, "is c64 but the output is f32: convert with a Permutation",
                 reduce(c64, Op::identity, f32, Op::add));
  EXPECT_REFUSED(TypeError, "is f16 but the output is i64",
                 reduce(f16, Op::identity, i64, Op::add));
  EXPECT_REFUSED(TypeError, "min cannot mix u64 with signed",
                 reduce(i8, Op::identity, u64, Op::min));
  EXPECT_REFUSED(InvalidArgument, "the operator exp is not binary",
                 reduce(f32, Op::identity, f32, Op::exp));
  EXPECT_REFUSED(InvalidArgument, "cannot take the operator add",
                 reduce(f32, Op::add, f32, Op::add));
  EXPECT_REFUSED(InvalidArgument, "an output has none",
                 Permutation({a_, "ij"}, {a_, "ij", Op::neg}));
}

TEST_F(Operations, RefuseLayoutsAndOptionsThatCannotWork) {
  const Operand a(a_, "ij");
  EXPECT_REFUSED(InvalidArgument, "overlaps itself",
                 Permutation(a, {DType::f32, Layout({2, 3}, {2, 1}), "ij"}));
  EXPECT_REFUSED(InvalidArgument, "overlaps itself",
                 Permutation(a, {DType::f32, Layout({2, 3}, {0, 1}), "ij"}));
  EXPECT_NO_THROW(Permutation(a, {DType::f32, Layout({2, 3}, {3, 2}), "ij"}));
  const Operand huge = described({std::int64_t{1} << 31, std::int64_t{1} << 31}, "ij");
  EXPECT_REFUSED(InvalidArgument, "too large", Permutation(huge, huge));

  const ConstTensorRef elsewhere(a_.data(), a_.layout(), Device::cuda());
  EXPECT_REFUSED(InvalidArgument, "operand A is on cuda:0 but operand B is on cpu",
                 Permutation({elsewhere, "ij"}, a));
  EXPECT_REFUSED(InvalidArgument, "the options name cuda:1 but the operands are on cpu",
                 Permutation(a, a, {.device = Device::cuda(1)}));
  EXPECT_REFUSED(InvalidArgument, "threads is -1", Permutation(a, a, {.threads = -1}));
  EXPECT_REFUSED(InvalidArgument, "algorithm is 0, not one of automatic, ttgt",
                 Permutation(a, a, {.algorithm = {}}));
  if (info().gpus.empty()) {
    EXPECT_REFUSED(DeviceError, "Contraction: ", tangled({.device = Device::cuda()}));
  }
}

TEST_F(Operations, RefuseArgumentsThatDoNotMatchAndLeaveTheOutput) {
  EXPECT_REFUSED(InvalidArgument,
                 "Contraction: operand A is 3x4 strides (4, 1) but the plan is for 2x3",
                 plan_.execute(b_, b_, d_));
  EXPECT_REFUSED(InvalidArgument, "operand A is 2x3 strides (1, 2)",
                 plan_.execute(Tensor<float>(Layout::column_major({2, 3})), b_, d_));
  EXPECT_REFUSED(TypeError, "operand B is f64 but the plan is for f32",
                 plan_.execute(a_, Tensor<double>({3, 4}), d_));
  EXPECT_REFUSED(InvalidArgument, "operand A is on cuda:0",
                 plan_.execute(ConstTensorRef(a_.data(), a_.layout(), Device::cuda()), b_, d_));
  EXPECT_REFUSED(InvalidArgument, "operand B is null", plan_.execute(a_, nullptr, d_));
  EXPECT_REFUSED(InvalidArgument, "operand A is not aligned",
                 plan_.execute(reinterpret_cast<char*>(b_.data()) + 1, b_, d_));
  EXPECT_REFUSED(TypeError, "alpha is (0+1i), but the arithmetic is in f32",
                 plan_.execute(a_, b_, d_, {.alpha = std::complex(0.0, 1.0)}));
  EXPECT_REFUSED(InvalidArgument, "there is no gamma", plan_.execute(a_, b_, d_, {.gamma = 1}));
  EXPECT_REFUSED(InvalidArgument, "operand A is 3x4", plan_.execute_async(b_, b_, d_));
  const Contraction with_bias({a_, "ij"}, {b_, "jk"}, described({4}, "k"), {d_, "ik"});
  EXPECT_REFUSED(InvalidArgument, "so it must be passed",
                 with_bias.execute(a_, b_, d_, {.beta = 1}));
  EXPECT_TRUE(allclose(d_, filled({}, -1)));

  Tensor<int> whole({2});
  const Permutation scale({whole, "i"}, {whole, "i"});
  EXPECT_REFUSED(TypeError, "alpha is 0.5, but the arithmetic is in i32",
                 scale.execute(whole, whole, {.alpha = 0.5}));
  EXPECT_NO_THROW(scale.execute(whole, whole, {.alpha = 2.0}));
}

TEST_F(Operations, RentNothingWithASuppliedWorkspace) {
  const Contraction plan = tangled({.algorithm = Algorithm::ttgt});
  const Tensor<float> a = filled({12, 12, 12, 12}, 1);
  Tensor<float> d = filled(a.shape(), 0);
  std::vector<std::byte> memory(plan.workspace_bytes());
  const std::size_t before = rentals();
  plan.execute(a, a, d, {.workspace = memory});
  plan.execute(a, a, d, d, {.beta = 1, .workspace = {memory.data(), memory.size()}});
  EXPECT_EQ(rentals(), before);

  EXPECT_REFUSED(InvalidArgument, "the workspace holds 10 bytes but the plan needs",
                 plan.execute(a, a, d, {.workspace = {memory.data(), 10}}));
  EXPECT_REFUSED(InvalidArgument, "operand B overlaps the output",
                 plan.execute(a, d, d, {.workspace = memory}));
  EXPECT_REFUSED(InvalidArgument, "the workspace overlaps operand A",
                 plan.execute(memory.data(), a, d, {.workspace = memory}));
  EXPECT_TRUE(allclose(d, filled({}, 288)));
}

TEST_F(Operations, NeedNoTemporaryInPlaceOrForInterleavedViews) {
  float values[] = {1, 2, 3, 4};
  const Operand every_other(DType::f32, Layout({2}, {2}), "i");
  const ElementwiseBinary add(every_other, every_other, every_other);
  std::vector<std::byte> memory(add.workspace_bytes());
  add.execute(values, values + 1, values, {.workspace = memory});
  EXPECT_THAT(values, testing::ElementsAre(3, 2, 7, 4));
}

TEST(PlanOptions, AlgorithmsDifferInWhatTheyTranspose) {
  constexpr std::size_t operand_bytes = 40 * 40 * 40 * 40 * sizeof(float);
  const auto copies = [](Algorithm algorithm) {
    const Contraction plan =
        tangled({.algorithm = algorithm, .precision = Precision::strict, .threads = 1}, 40);
    EXPECT_THAT(plan.describe(), HasSubstr("algorithm: " + to_string(algorithm) + ","));
    return plan.workspace_bytes() / operand_bytes;
  };
  const std::size_t packing = copies(Algorithm::gett);
  EXPECT_EQ(copies(Algorithm::tgett), packing + 1);
  EXPECT_EQ(copies(Algorithm::ttgt), packing + 3);
  EXPECT_THAT(tangled({.algorithm = Algorithm::patient}).describe(), HasSubstr("(patient)"));
}

TEST(PlanOptions, WorkspaceBoundsTheAlgorithm) {
  const Contraction least = tangled({.algorithm = Algorithm::ttgt, .workspace = Workspace::min});
  EXPECT_EQ(least.workspace_bytes(), 0U);
  EXPECT_THAT(least.describe(), HasSubstr("gett (ttgt would pass the workspace allowed)"));
  EXPECT_LE(tangled({.algorithm = Algorithm::ttgt, .workspace_limit = 100'000}).workspace_bytes(),
            100'000U);
  EXPECT_LT(tangled({.threads = 2}, 150).workspace_bytes(), 64U << 20);
}

TEST(PlanOptions, ShowInTheDescription) {
  EXPECT_THAT(
      tangled({.blocking = false, .precision = Precision::strict, .threads = 5}).describe(),
      testing::AllOf(HasSubstr("up to 5 threads, not blocking"), HasSubstr("precision strict")));
  const int threads = get_num_threads();
  set_num_threads(7);
  EXPECT_THAT(tangled({}).describe(), HasSubstr("up to 7 threads"));
  EXPECT_THAT(to_string(info()), HasSubstr("threads: 7"));
  set_num_threads(threads);
}

TEST(PlanOptions, AutotuningRemembersAndAccumulatesOnce) {
  EXPECT_THAT(tangled({.autotune = Autotune::benchmark}, 6).describe(),
              HasSubstr("benchmark, the fastest of"));

  const Contraction plan = tangled({.autotune = Autotune::automatic}, 6);
  const Tensor<float> a = filled({6, 6, 6, 6}, 1);
  Tensor<float> d(a.shape());
  EXPECT_THAT(plan.describe(), HasSubstr("automatic, trying"));
  for (int i = 0; i < 200; ++i) plan.execute(a, a, d, {.beta = 1});
  EXPECT_TRUE(allclose(d, filled({}, 200 * 36)));
  EXPECT_THAT(tangled({.autotune = Autotune::automatic}, 6).describe(),
              HasSubstr("automatic, the fastest of"));
}

TEST(PlanCache, TellsEveryDifferenceAndForgetsTheOldest) {
  using detail::cached_plan;
  const Case base =
      dense_case(Family::contraction, "ik,kj->ij", {{'i', 3}, {'j', 3}, {'k', 3}}, DType::c64);
  std::vector<Case> cases(5, base);
  cases[1].a.layout = Layout::column_major({3, 3});
  cases[2].a.dtype = DType::f32;
  cases[3].a.op = Op::conj;
  cases[4].precision = Precision::strict;
  const std::vector<detail::Settings> settings{{},
                                               {.threads = 2},
                                               {.algorithm = Algorithm::gett},
                                               {.workspace = Workspace::max},
                                               {.workspace_limit = 0},
                                               {.autotune = Autotune::automatic}};
  std::set<detail::PlanPtr> plans;
  for (int repeat = 0; repeat < 2; ++repeat) {
    for (const Case& problem : cases) {
      for (const detail::Settings& setting : settings)
        plans.insert(cached_plan(problem_of(problem), setting));
    }
  }
  EXPECT_EQ(plans.size(), cases.size() * settings.size());

  const std::weak_ptr<const detail::Plan> idle = cached_plan(problem_of(cases[1]), {});
  const std::weak_ptr<const detail::Plan> busy = cached_plan(problem_of(base), {});
  // A plan that has been round an overlap must go too.
  std::vector<std::complex<float>> x(9);
  idle.lock()->run_pooled({.a = x.data(), .b = x.data(), .d = x.data()}, {});
  plans.clear();
  for (std::size_t n = 0; n < detail::plan_cache_capacity; ++n) {
    const Operand vector = described({static_cast<std::int64_t>(n) + 5000}, "i");
    const Permutation newcomer(vector, vector);
    cached_plan(problem_of(base), {});
  }
  EXPECT_TRUE(idle.expired());
  EXPECT_FALSE(busy.expired());
}

TEST_F(Operations, QueueInOrderAndKeepTheirTensorsAlive) {
  const Stream stream(Device::cpu());
  Gate gate(stream);
  Event event;
  {
    const Contraction plan({a_, "ij"}, {b_, "jk"}, {d_, "ik"},
                           {.blocking = false, .stream = stream});
    plan.execute(filled({2, 3}, 5), b_, d_);
    event = plan.execute_async(a_, filled({3, 4}, 1), d_, {.beta = 2});
  }
  EXPECT_FALSE(event.is_ready());
  EXPECT_EQ(d_(0, 0), -1);
  gate.open();
  plan_.execute(a_, b_, d_, {.beta = 10, .stream = stream});
  EXPECT_TRUE(event.is_ready());
  EXPECT_EQ(d_(1, 3), (2 * 30 + 3) * 10 + 6);
}

TEST_F(Operations, StopWhenAsked) {
  std::stop_source source;
  Gate gate{Stream()};
  const Event event = plan_.execute_async(a_, b_, d_, {}, source.get_token());
  const Event later = plan_.execute_async(a_, b_, d_, {.beta = 1});
  source.request_stop();
  EXPECT_THROW(plan_.synchronize(source.get_token()), Cancelled);
  gate.open();
  EXPECT_THROW(event.wait(), Cancelled);
  later.wait();
  EXPECT_EQ(d_(0, 0), 6 - 1);
  EXPECT_THROW(Permutation::plan_async({a_, "ij"}, {a_, "ij"}, {}, source.get_token()).get(),
               Cancelled);
}

TEST_F(Operations, PlanOnAnotherThread) {
  const Operand d(d_, "ik");
  Contraction::plan_async({a_, "ij"}, {b_, "jk"}, d).get().execute(a_, b_, d_);
  ElementwiseBinary::plan_async(d, d, d, Op::mul).get().execute_async(d_, d_, d_);
  ElementwiseTrinary::plan_async(d, d, d, d).get().execute_async(d_, d_, d_, d_);
  Permutation::plan_async(d, d).get().execute_async(d_, d_, {.alpha = 2});
  Tensor<float> total(Shape{});
  Reduction::plan_async(d, {total, ""}).get().execute_async(d_, total).wait();
  EXPECT_EQ(total.item(), 36 * 3 * 2 * 8);
  EXPECT_REFUSED(InvalidArgument, "label 'j'",
                 Permutation::plan_async({a_, "ij"}, {d_, "ik"}).get());
}

}  // namespace
}  // namespace einloom::test
