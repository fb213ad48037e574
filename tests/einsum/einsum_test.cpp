// The public interface, against a loop over every label.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <stop_token>
#include <thread>

#include <einloom/einloom.hpp>

#include "support/network_case.hpp"
#include "support/throws.hpp"

namespace einloom::test {
namespace {

using testing::HasSubstr;
using Values = std::vector<Complex>;

/// A network with data for its operands.
struct Workload {
  Workload(NetworkCase description, Random& random, const std::vector<DType>& dtypes,
           bool is_odd = false, bool may_overlap = false)
      : network(std::move(description)) {
    arrays.reserve(network.shapes.size());
    for (const Shape& shape : network.shapes) {
      arrays.emplace_back(random.pick(dtypes), shape, random, is_odd, may_overlap);
      refs.push_back(arrays.back().ref());
      values.push_back(arrays.back().values());
    }
  }

  Values expected() const { return naive_einsum(network, values); }

  NetworkCase network;
  std::vector<Array> arrays;
  std::vector<TensorRef> refs;
  std::vector<Values> values;
};

/// What a type makes of an exact whole number.
Complex rounded(DType dtype, Complex exact) {
  Complex element;
  if (holds_integers(dtype)) {
    store_bits(dtype, &element, 0, static_cast<std::int64_t>(exact.real()));
  } else {
    store(dtype, &element, 0, exact);
  }
  return load(dtype, &element, 0);
}

template <class T>
Tensor<T> filled(const Shape& shape, const Scalar& value) {
  Tensor<T> tensor(shape);
  fill(tensor, value);
  return tensor;
}

/// A limit that the plan can meet, and if it has intermediates of any size, only with slices.
std::size_t tight_limit(const Workload& work, const TensorRef& output, const PathOptions& search,
                        Random& random) {
  const Einsum whole(work.network.labels, work.refs, output, search);
  const std::size_t least = 64 * (work.refs.size() + 4);
  return std::max(least, std::min<std::size_t>(whole.peak_bytes(), 4096) >> random.integer(0, 3));
}

TEST(Einsum, RandomNetworksMatchTheOracle) {
  using enum DType;
  // The output's type comes first.
  const std::vector<std::vector<DType>> mixtures{{f32},
                                                 {f64},
                                                 {c64},
                                                 {f16},
                                                 {bf16},
                                                 {i32},
                                                 {u8},
                                                 {boolean},
                                                 {c128, f32, f64, c64},
                                                 {f64, f32, i16, boolean},
                                                 {i64, i8, u32},
                                                 {f32, f16, bf16},
                                                 {f16, f32, f64},
                                                 {c64, c128, i32},
                                                 {i8, i64, u16}};
  int sliced_plans = 0;
  for (std::uint64_t seed = 0; seed < 1500; ++seed) {
    Random random(seed);
    const std::vector<DType> dtypes = random.pick(mixtures);
    Workload work(random_network(random, 7), random, dtypes, random.chance(0.6),
                  /*may_overlap=*/true);
    Array output(dtypes[0], work.network.output_shape(), random, random.chance(0.6));
    SCOPED_TRACE("seed " + std::to_string(seed) + ": " + to_string(work.network));

    std::vector<EinsumOperand> operands(work.refs.begin(), work.refs.end());
    if (holds_complex(dtypes[0]) && random.chance(0.5)) {
      operands[0].op = Op::conj;
      for (Complex& value : work.values[0]) value = std::conj(value);
    }
    PathOptions search{.optimize = random.pick({Optimize::automatic, Optimize::greedy,
                                                Optimize::optimal, Optimize::none})};
    if (random.chance(0.4)) search.path = random_path(random, std::ssize(operands), 3);
    if (random.chance(0.6)) search.memory_limit = tight_limit(work, output.ref(), search, random);
    const Einsum plan(work.network.labels, operands, output.ref(), search);
    ASSERT_LE(plan.peak_bytes(), search.memory_limit.value_or(SIZE_MAX));
    sliced_plans += plan.num_slices() > 1 ? 1 : 0;

    const int alpha = random.pick({1, 1, 1, 2, 2, 0});
    const int beta = random.pick({0, 0, 1, 3});
    Values expected = work.expected();
    const Values before = output.values();
    for (std::size_t i = 0; i < expected.size(); ++i) {
      expected[i] = rounded(dtypes[0], 1.0 * alpha * expected[i] + 1.0 * beta * before[i]);
    }
    const Values gaps = output.gaps();
    ExecuteOptions options{.alpha = alpha, .beta = beta};
    std::vector<std::uint8_t> workspace(plan.workspace_bytes(), 0xff);
    if (random.chance(0.5)) options.workspace = workspace;
    plan.execute(work.refs, output.ref(), options);
    ASSERT_EQ(output.values(), expected) << plan.describe();
    ASSERT_EQ(output.gaps(), gaps);
  }
  EXPECT_GT(sliced_plans, 150);
}

TEST(Einsum, EveryOrderAndLimitGivesTheSameLargeNetwork) {
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    Random random(seed);
    NetworkCase network = regular_network(random, 16, 4, 4);
    network.labels.output = {3, 11, 0};
    const Workload work(network, random, {DType::f64}, true);
    Array first(DType::f64, network.output_shape(), random);
    einsum(network.labels, work.refs, first.ref(), {}, {.optimize = Optimize::greedy});

    Array second(DType::f64, network.output_shape(), random, true);
    einsum(network.labels, work.refs, second.ref(), {}, {.memory_limit = 16 << 10});
    EXPECT_EQ(second.values(), first.values()) << seed;
  }
}

TEST(Einsum, SubsetsOfSlicesAddUpToTheWhole) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    Random random(seed);
    const Workload work(random_network(random, 6), random, {DType::f64});
    Array part(DType::f64, work.network.output_shape(), random, true);
    const std::size_t limit = tight_limit(work, part.ref(), {}, random);
    const Einsum plan(work.network.labels, work.refs, part.ref(), {.memory_limit = limit});
    Values sum(part.values().size());
    for (int worker = 0; worker < 3; ++worker) {
      plan.execute_slices(work.refs, part.ref(), {worker, plan.num_slices(), 3});
      std::ranges::transform(sum, part.values(), sum.begin(), std::plus());
    }
    ASSERT_EQ(sum, work.expected()) << seed;
    EXPECT_THROW(plan.execute_slices(work.refs, part.ref(), {0, plan.num_slices() + 1}),
                 OutOfRange);
    EXPECT_THROW(plan.execute_slices(work.refs, part.ref(), {-1, 1}), OutOfRange);
    EXPECT_THROW(plan.execute_slices(work.refs, part.ref(), {0, 1, 0}), InvalidArgument);
  }
}

TEST(Einsum, SumsOverManySlicesDoNotStall) {
  const auto check = [](const auto& ones, const auto& first, double expected) {
    auto sum = einsum("i->", ones);
    const Einsum plan("i,i,i->", {first, ones, ones}, sum,
                      {.path = {{{0, 1}, {0, 1}}}, .memory_limit = 200});
    ASSERT_GT(plan.num_slices(), 2048);
    plan.execute({first, ones, ones}, sum);
    EXPECT_NEAR(static_cast<double>(sum.item()), expected, 1e-5 * expected);
  };
  check(filled<float16>({1 << 16}, 1), filled<float16>({1 << 16}, 1.0 / 16), 4096);
  check(filled<float>({1 << 21}, 1), filled<float>({1 << 21}, 0.1), 0.1 * (1 << 21));
}

TEST(Einsum, LabelsMeanWhatTheyDoInNumPy) {
  const auto ones = [](const Shape& shape) { return filled<double>(shape, 1); };
  EXPECT_EQ(einsum("ab,ac->", ones({2, 3}), ones({2, 5})).item(), 30);
  EXPECT_TRUE(allclose(einsum("tiijj->ij", ones({7, 2, 2, 3, 3})), filled<double>({2, 3}, 7)));
  EXPECT_EQ(einsum("ac,b->abc", ones({2, 4}), ones({3})).shape(), (Shape{2, 3, 4}));
  EXPECT_TRUE(
      allclose(einsum("t...i,ti->t...", ones({10, 2}), ones({1, 2})), filled<double>({10}, 2)));
  EXPECT_EQ(einsum("abc,a,b->c", ones({1, 1, 0}), ones({1}), ones({1})).shape(), Shape{0});
  EXPECT_TRUE(allclose(einsum("jnbf,menf->jbme", ones({2, 0, 6, 8}), ones({2, 6, 0, 8})),
                       filled<double>({2, 6, 2, 6}, 0)));

  // Rank 28 by rank 24, without the memory for them.
  const auto one = filled<float>({}, 1);
  Sublists wide{{{}, {}}, {{0, 1, 2, 3}}};
  for (int label = 0; label < 28; ++label) wide.inputs[0].push_back(label);
  wide.inputs[1].assign(wide.inputs[0].begin() + 4, wide.inputs[0].end());
  EXPECT_EQ(einsum(wide, one.broadcast_to(Shape::filled(28, 2)),
                   one.broadcast_to(Shape::filled(24, 2)))(1, 0, 1, 1),
            1 << 24);
}

TEST(Einsum, AChainOfAHundredMatricesIsExactAndWraps) {
  std::vector<Tensor<std::uint64_t>> matrices;
  std::uint64_t previous = 0;
  std::uint64_t fibonacci = 1;
  for (int i = 0; i < 100; ++i) {
    matrices.push_back(filled<std::uint64_t>({2, 2}, 1));
    matrices.back()(1, 1) = 0;
    previous = std::exchange(fibonacci, fibonacci + previous);
  }
  const Sublists chain = matrix_chain(std::vector<std::int64_t>(101, 2)).labels;
  EXPECT_EQ(einsum(chain, matrices)(0, 0), fibonacci);
}

TEST(Einsum, TheTypeIsSettledBeforeThePath) {
  // In their own type, the first two would wrap to 0.
  const auto bytes = filled<std::int8_t>({4}, 16);
  const Tensor<float> product = einsum("i,i,i->", bytes, bytes, filled<float>({4}, 0.5));
  EXPECT_EQ(product.item(), 512);

  const Tensor<std::complex<double>> mixed = einsum(
      "i,i", filled<double>({3}, 2), filled<std::complex<float>>({3}, std::complex(0.f, 1.f)));
  EXPECT_EQ(mixed.item(), std::complex(0.0, 6.0));

  const auto halves = filled<float16>({3}, 200);
  Tensor<float> wide(Shape{});
  einsum("i,i", {halves, halves}, wide);
  EXPECT_EQ(wide.item(), 120000);
  EXPECT_EQ(float(einsum("i,i,i->", halves, halves, filled<float16>({3}, 0.125)).item()), 15000);

  const std::int64_t large = (std::int64_t{1} << 53) + 1;
  const auto unit = filled<std::int64_t>({1}, 1);
  Tensor<std::int64_t> exact(Shape{});
  einsum("i,i,i->", {unit, unit, unit}, exact, {.alpha = large});
  EXPECT_EQ(exact.item(), large);
  EXPECT_THROW(einsum("i->", {unit}, exact, {.alpha = 0.5}), TypeError);
  EXPECT_THROW(einsum("i->", {halves}, exact), TypeError);
}

TEST(Einsum, AnOutputMayOverlapAnyInput) {
  for (const std::size_t limit : {SIZE_MAX, std::size_t{512}}) {
    for (int target = 0; target < 3; ++target) {
      Random random(target);
      Workload work(matrix_chain({12, 12, 12, 12}), random, {DType::f64}, true);
      const Einsum plan(work.network.labels, work.refs, work.refs[target], {.memory_limit = limit});
      if (plan.num_slices() > 1) {
        std::vector<std::byte> workspace(plan.workspace_bytes());
        EXPECT_THAT(message_of<InvalidArgument>([&] {
                      plan.execute(work.refs, work.refs[target], {.workspace = workspace});
                    }),
                    HasSubstr("overlaps the output"));
      }
      plan.execute(work.refs, work.refs[target]);
      EXPECT_EQ(work.arrays[target].values(), work.expected());
    }
  }
}

TEST(Einsum, ZeroScalarsReadNothing) {
  const auto ones = filled<float>({9, 9}, 1);
  const auto nans = filled<float>({9, 9}, NAN);
  for (const std::size_t limit : {SIZE_MAX, std::size_t{200}}) {
    auto output = nans.clone();
    einsum("ij,jk,kl", {ones, ones, ones}, output, {}, {.memory_limit = limit});
    einsum("ij,jk,kl", {nans, nans, nans}, output, {.alpha = 0, .beta = 2},
           {.memory_limit = limit});
    EXPECT_TRUE(allclose(output, filled<float>({9, 9}, 162)));
  }
}

TEST(Einsum, RememberedPlansAreToldApart) {
  Tensor<double> a({3, 3});
  a(0, 1) = 1;
  EXPECT_EQ(einsum("ij->ji", a)(1, 0), 1);
  EXPECT_EQ(einsum("ij->ij", a)(1, 0), 0);
  EXPECT_EQ(einsum("ij->ji", a.permute({1, 0}))(1, 0), 0);
  EXPECT_EQ(einsum("ij->ji", a.cast<std::int64_t>())(1, 0), 1);
  EXPECT_EQ(einsum("ij->", a.slice(0, 0, 1)).item(), 1);
  EXPECT_EQ(einsum("ij->", a.slice(0, 1, 2)).item(), 0);
  EXPECT_EQ(einsum(Sublists{{{0, 1}}, {{1, 0}}}, a)(1, 0), 1);
  EXPECT_EQ(einsum(Sublists{{{0, 1}}, {{0, 1}}}, a)(1, 0), 0);
}

TEST(Einsum, APlanRunsFromManyThreadsAndOnStreams) {
  const auto ones = filled<float>({20, 20}, 1);
  const auto expected = filled<float>({20, 20}, 400);
  const Einsum plan = Einsum::plan_async("ij,jk,kl", {ones, ones, ones}, ones,
                                         {.memory_limit = 1024}, {.stream = Stream(Device::cpu())})
                          .get();
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      Tensor<float> output(plan.output().layout);
      plan.execute({ones.raw_data(), ones, ones}, output.raw_data());
      EXPECT_TRUE(allclose(output, expected));
      plan.execute_async({ones.clone(), ones, ones}, output, {.beta = -1}).wait();
      EXPECT_EQ(einsum("ij,ij", output, output).item(), 0);
    });
  }
}

TEST(Einsum, ASlicedRunReportsProgressAndCanBeStopped) {
  const auto one = filled<float>({}, 1);
  const auto endless = one.broadcast_to({std::int64_t{1} << 40});
  Tensor<float> sum(Shape{});
  const Einsum plan("i,i,i->", {endless, endless, endless}, sum, {.memory_limit = 1 << 16});
  std::stop_source source;
  const auto listen = [&](double fraction) {
    EXPECT_THAT(fraction, testing::AllOf(testing::Gt(0), testing::Lt(1)));
    source.request_stop();
  };
  EXPECT_THROW(plan.execute_slices({endless, endless, endless}, sum, {0, plan.num_slices()}, {},
                                   listen, source.get_token()),
               Cancelled);

  sum.item() = 5;
  EXPECT_THROW(plan.execute_async({endless, endless, endless}, sum, {}, source.get_token()).wait(),
               Cancelled);
  EXPECT_EQ(sum.item(), 5);
  EXPECT_THROW(Einsum::plan_async("i->", {endless}, sum, {}, {}, source.get_token()).get(),
               Cancelled);
}

TEST(Einsum, APlanTooLargeForTheMachineCanBeInspectedButNotRun) {
  const auto one = filled<float>({}, 1);
  for (const int bits : {25, 40}) {
    const auto vector = one.broadcast_to({std::int64_t{1} << bits});
    auto sum = filled<float>({}, 5);
    const Einsum plan("i,j,i,j->", {vector, vector, vector, vector}, {.optimize = Optimize::none});
    EXPECT_GE(plan.peak_bytes(), std::size_t{4} << 50);
    EXPECT_THAT(plan.describe(), HasSubstr("i,j->ij"));
    EXPECT_THAT(
        message_of<OutOfMemory>([&] { plan.execute({vector, vector, vector, vector}, sum); }),
        testing::ContainsRegex("needs .*iB but cpu has .*memory_limit"));
    EXPECT_EQ(sum.item(), 5);
  }
}

TEST(Einsum, AResultTooLargeForTheMachineIsRefusedBeforeItIsAllocated) {
  const auto one = filled<float>({}, 1);
  const auto vector = one.broadcast_to({1 << 25});
  EXPECT_THAT(message_of<OutOfMemory>([&] { einsum("i,j", vector, vector); }),
              HasSubstr("the output alone is too large"));
}

TEST(Einsum, ArgumentsThatDoNotMatchThePlanAreRefused) {
  const auto a = filled<float>({3, 3}, 1);
  auto output = filled<float>({3, 3}, 5);
  const Einsum plan("ij,jk,kl", {a, a, a}, output);
  EXPECT_THAT(message_of<InvalidArgument>([&] { plan.execute({a, a}, output); }),
              HasSubstr("3 operands but got 2"));
  EXPECT_THAT(message_of<InvalidArgument>([&] { plan.execute({a, a.permute({1, 0}), a}, output); }),
              HasSubstr("operand 1"));
  EXPECT_THROW(plan.execute({a, a, a.cast<double>()}, output), TypeError);
  EXPECT_THROW(plan.execute({a, a, a}, output, {.gamma = 1}), InvalidArgument);
  std::vector<std::byte> workspace(plan.workspace_bytes() - 1);
  EXPECT_THROW(plan.execute({a, a, a}, output, {.workspace = workspace}), InvalidArgument);
  EXPECT_THAT(message_of<InvalidArgument>([&] { einsum("ij->i", {a}, output); }),
              HasSubstr("shape 3x3 but must have 3"));
  EXPECT_THAT(
      message_of<InvalidArgument>([&] { Einsum("ij", {a}, {DType::f32, Layout({3, 3}, {1, 1})}); }),
      HasSubstr("overlaps itself"));
  const ConstTensorRef remote(a.raw_data(), a.layout(), Device::cuda(0));
  EXPECT_THAT(message_of<InvalidArgument>([&] { einsum("ij,jk", {a, remote}, output); }),
              HasSubstr("operand 0 is on cpu but operand 1 is on cuda"));
  EXPECT_TRUE(allclose(output, filled<float>({3, 3}, 5)));
}

/// 64 (first + last), whose two halves are in different slices.
template <class Narrow, class Wide>
Narrow sliced_sum(Wide first, Wide last) {
  Tensor<Wide> x({64});
  x(0) = first;
  x(63) = last;
  const auto ones = filled<Wide>({64, 64}, 1);
  Tensor<Narrow> out({});
  const PathOptions search{.path = Path{{0, 1}, {0, 1}}, .memory_limit = 256};
  const Einsum plan("i,ij,ij->", {x, ones, ones}, out, search);
  EXPECT_GT(plan.num_slices(), 64);
  EXPECT_LE(plan.peak_bytes(), 256);
  plan.execute({x, ones, ones}, out);
  return out.item();
}

TEST(Einsum, SlicesAreRoundedOnceIntoANarrowerOutput) {
  EXPECT_EQ(sliced_sum<float>(1e10 + 1, -1e10), 64);
  EXPECT_EQ(sliced_sum<float16>(1e5F + 1, -1e5F), 64);
  EXPECT_FALSE(sliced_sum<bool>(3, -3));
  EXPECT_EQ(sliced_sum<std::int8_t>(1001, -1000), 64);
}

TEST(Einsum, AnOperatorThatNeedsTheSignIsRefusedBesideU64) {
  const auto negative = filled<std::int64_t>({2}, -3);
  const auto ones = filled<std::uint64_t>({2}, 1);
  Tensor<std::int64_t> out({});
  for (const Op op : {Op::abs, Op::relu}) {
    EXPECT_REFUSED(TypeError, "cannot mix u64", Einsum("i,i", {{negative, op}, ones}, out));
  }
  Einsum("i,i", {{negative, Op::neg}, {ones, Op::abs}}, out).execute({negative, ones}, out);
  EXPECT_EQ(out.item(), 6);
}

TEST(Einsum, ANewResultIsPromotedFromLeftToRight) {
  const Tensor<std::int8_t> i({});
  const Tensor<std::uint8_t> u({});
  const Tensor<float16> f({});
  EXPECT_EQ(einsum(",,", i, u, f).dtype(), DType::f32);
  EXPECT_EQ(einsum(",,", f, i, u).dtype(), DType::f16);
}

TEST(Einsum, APlanDescribesItself) {
  const auto matrix = [](std::int64_t rows, std::int64_t columns) {
    return EinsumOperand(DType::f32, Shape{rows, columns});
  };
  const Einsum plan("ij,jk,kl->il", {matrix(100, 8), matrix(8, 900), matrix(900, 4)});
  EXPECT_EQ(plan.flops(), 2 * (8 * 900 * 4 + 100 * 8 * 4));
  EXPECT_EQ(plan.output().layout.shape(), (Shape{100, 4}));
  for (const char* part : {"flops: 64000", "peak memory: ", "jk,kl->jl", "engine"}) {
    EXPECT_THAT(plan.describe(), HasSubstr(part));
  }
}

}  // namespace
}  // namespace einloom::test
