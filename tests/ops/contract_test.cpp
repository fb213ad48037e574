// The guarantees of docs/guarantees.md, on the planned operations. CTest runs this file once for
// each kernel table and thread count.

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <complex>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <numeric>
#include <thread>
#include <vector>

#include <einloom/einloom.hpp>

#include "support/check_operation.hpp"
#include "support/oracle.hpp"
#include "support/random.hpp"
#include "support/sanitizers.hpp"
#include "support/throws.hpp"

namespace einloom::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using Floats = std::vector<float>;

constexpr float nan = std::numeric_limits<float>::quiet_NaN();
constexpr float infinity = std::numeric_limits<float>::infinity();

template <class T>
TensorRef ref(std::vector<T>& values, Layout layout) {
  return {values.data(), std::move(layout)};
}
template <class T>
TensorRef ref(std::vector<T>& values, std::initializer_list<std::int64_t> shape) {
  return ref(values, Layout(Shape(shape)));
}

void contract(const TensorRef& a, const Labels& a_labels, const TensorRef& b,
              const Labels& b_labels, const TensorRef& d, const Labels& d_labels,
              const ExecuteOptions& options = {}) {
  Contraction({a, a_labels}, {b, b_labels}, {d, d_labels}).execute(a, b, d, options);
}

void reduce(const TensorRef& a, const Labels& a_labels, const TensorRef& d, const Labels& d_labels,
            Op op = Op::add, const ExecuteOptions& options = {}) {
  Reduction({a, a_labels}, {d, d_labels}, op).execute(a, d, options);
}

class Contract : public testing::Test {
  void SetUp() override {
    const char* wanted = std::getenv("EINLOOM_ISA");
    if (wanted != nullptr && info().isa != wanted)
      GTEST_SKIP() << "this processor cannot run " << wanted;
  }
};

TEST_F(Contract, SmallRandomCasesAgreeWithTheOracle) {
  for (const Family family : families) {
    for (std::uint64_t seed = 0; seed < 500; ++seed) {
      ASSERT_EQ(check_operation(random_case(family, seed, {.work = seed % 2 != 0 ? 300 : 5000})),
                "");
    }
  }
}

TEST_F(Contract, CasesThatCrossBlocksAndThreadsAgreeWithTheOracle) {
  for (const Family family : families) {
    const bool contracts = family == Family::contraction;
    for (std::uint64_t seed = 0; seed < (contracts ? 40U : 10U); ++seed) {
      ASSERT_EQ(
          check_operation(random_case(family, seed, {.work = contracts ? 1'500'000 : 200'000})),
          "");
    }
  }
}

TEST_F(Contract, ManyShortModesAgreeWithTheOracle) {
  for (const Family family : families) {
    for (std::uint64_t seed = 0; seed < 20; ++seed) {
      ASSERT_EQ(check_operation(random_case(family, seed, {.work = 30'000, .most_labels = 16})),
                "");
    }
  }
}

TEST_F(Contract, EveryPlanOptionKeepsTheAnswer) {
  Random random(7);
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    using enum Algorithm;
    Case problem = random_case(seed % 4 != 0 ? Family::contraction : families[seed / 4 % 5], seed,
                               {.work = 20'000});
    if (seed % 4 == 1) problem = random_square(seed, {.work = 2000});
    problem.precision = random.pick({Precision::standard, Precision::strict, Precision::high,
                                     Precision::low, Precision::normwise});
    const PlanOptions options{
        .algorithm = random.pick({automatic, ttgt, tgett, gett, patient}),
        .workspace =
            random.pick({Workspace::min, Workspace::recommended, Workspace::max, Workspace::max}),
        .workspace_limit =
            random.pick<std::size_t>({SIZE_MAX, SIZE_MAX, SIZE_MAX, 20'000, 1024, 0}),
        .autotune = random.chance(0.8) ? Autotune::none
                                       : random.pick({Autotune::automatic, Autotune::benchmark}),
        .blocking = random.chance(0.9)};
    ASSERT_EQ(check_operation(problem, options, options.autotune == Autotune::automatic ? 8 : 1),
              "");
  }
}

TEST_F(Contract, TransposesInPlace) {
  Floats x{1, 2, 3, 4};
  const TensorRef matrix = ref(x, {2, 2});
  Permutation({matrix, "ab"}, {matrix, "ba"}).execute(matrix, matrix);
  EXPECT_THAT(x, ElementsAre(1, 3, 2, 4));
}

// Every operand is cut from one buffer, at random places.
TEST_F(Contract, AnyOverlapGivesWhatASeparateOutputWould) {
  Random random(3);
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    const bool contracts = seed % 2 == 0;
    const Case problem = random_case(contracts ? Family::contraction : Family::trinary, seed,
                                     {.work = 3000, .dtypes = {DType::i32}});
    std::int64_t span = 1;
    for (int role = 0; role < 4; ++role) {
      for (const std::int64_t i : positions(problem.operand(role)->layout))
        span = std::max(span, i + 1);
    }
    std::vector<std::int32_t> memory(span + 8);
    for (std::int32_t& value : memory) value = static_cast<std::int32_t>(random.integer(-9, 9));
    std::vector<std::int32_t> separate = memory;
    const auto place = [&] { return memory.data() + random.pick({0, 0, 1, 8}); };
    const std::array starts{place(), place(), place(), place()};
    const auto run_both = [&](const auto& plan) {
      const ExecuteOptions options{.alpha = 2, .beta = 3};
      plan.execute(starts[0], starts[1], starts[2], separate.data() + (starts[3] - memory.data()),
                   options);
      plan.execute(starts[0], starts[1], starts[2], starts[3], options);
    };
    if (contracts) {
      run_both(Contraction(problem.a, *problem.b, *problem.c, problem.d));
    } else {
      run_both(ElementwiseTrinary(problem.a, *problem.b, *problem.c, problem.d, Op::max));
    }
    ASSERT_EQ(memory, separate) << to_string(problem);
  }
}

TEST_F(Contract, MultipliesABatchIntoItsFirstInput) {
  Floats a{1, 2, 3, 4, 5, 6, 7, 8};
  Floats swap{0, 1, 1, 0, 0, 2, 2, 0};
  contract(ref(a, {2, 2, 2}), "bij", ref(swap, {2, 2, 2}), "bjk", ref(a, {2, 2, 2}), "bik");
  EXPECT_THAT(a, ElementsAre(2, 1, 4, 3, 12, 10, 16, 14));
}

// A has D's stride in every mode, the summed one included, but is read again for each term.
TEST_F(Contract, SumsIntoAnInputThatIsBroadcastAlongTheSum) {
  constexpr std::int64_t terms = 5000;
  Floats x(20, 2);
  Floats ones(20 * terms, 1);
  const TensorRef a = ref(x, Layout({20, terms}, {1, 0}));
  const TensorRef b = ref(ones, {terms, 20});
  const TensorRef d = ref(x, {20});
  contract(a, "ik", b, "ki", d, "i");
  EXPECT_THAT(x, Each(2 * terms));
  std::vector<std::byte> workspace(1 << 20);
  EXPECT_REFUSED(InvalidArgument, "overlaps the output",
                 contract(a, "ik", b, "ki", d, "i", {.workspace = workspace}));
}

TEST_F(Contract, FollowsNegativeAndMeaninglessStrides) {
  Floats a{1, 10};
  Floats b(12);
  std::iota(b.begin(), b.end(), 0.0F);
  Floats d(6);
  contract(ref(a, {2}), "a", ref(b, {3, 2, 2}), "bca", ref(d, Layout({3, 2}, {-1, -3}, 5)), "bc");
  EXPECT_THAT(d, ElementsAre(120, 76, 32, 98, 54, 10));

  Floats ones(100, 1);
  reduce(ref(ones, Layout({1, 100}, {0, 1})), "ij", ref(d, Layout({1}, {0})), "i");
  EXPECT_EQ(d[0], 100);
}

TEST_F(Contract, StreamsIntoAnOutputThatIsOnlyElementAligned) {
  constexpr std::int64_t n = 2304;
  std::vector<std::int32_t> a(n * n + 1);
  std::iota(a.begin(), a.end(), 0);
  std::vector<std::int32_t> b(n * n + 2);
  const Layout shifted({n, n}, {n, 1}, 1);
  Permutation({DType::i32, shifted, "ij"}, {DType::i32, shifted, "ji"}).execute(a.data(), b.data());
  EXPECT_EQ(b.front(), 0);
  EXPECT_EQ(b.back(), 0);
  for (std::int64_t i = 0; i < n * n; i += 97) ASSERT_EQ(b[1 + i], 1 + i % n * n + i / n);
}

TEST_F(Contract, FoldsNothingToItsIdentity) {
  Floats none;
  Floats d(2 * 2 * 2 * 6, nan);
  contract(ref(none, {2, 0, 2, 8}), "jnbf", ref(none, {2, 6, 0, 8}), "menf", ref(d, {2, 2, 2, 6}),
           "jbme");
  EXPECT_THAT(d, Each(0));

  Floats pair{nan, nan};
  reduce(ref(none, {2, 0}), "ij", ref(pair, {2}), "i", Op::mul, {.alpha = 3});
  EXPECT_THAT(pair, Each(3));
  reduce(ref(none, {2, 0}), "ij", ref(pair, {2}), "i", Op::add, {.beta = 2});
  EXPECT_THAT(pair, Each(6));
  EXPECT_REFUSED(InvalidArgument,
                 "label 'j' has extent 0 in operand A (2x0), and the max of nothing",
                 reduce(ref(none, {2, 0}), "ij", ref(pair, {2}), "i", Op::max));

  contract(ref(none, {1, 1, 0}), "abc", ref(pair, {1}), "a", ref(none, {0}), "c");
  contract(ref(pair, Layout()), "", ref(pair, Layout()), "", ref(d, Layout()), "");
  EXPECT_EQ(d[0], 36);
}

TEST_F(Contract, DoesNotReadATermWhoseScalarIsZero) {
  Floats a(35, 1);
  Floats b(15, 2);
  Floats d(21, nan);
  contract(ref(a, {7, 5}), "ik", ref(b, {5, 3}), "kj", ref(d, {7, 3}), "ij");
  EXPECT_THAT(d, Each(10));

  a.assign(35, nan);
  contract(ref(a, {7, 5}), "ik", ref(b, {5, 3}), "kj", ref(d, {7, 3}), "ij",
           {.alpha = 0, .beta = -1});
  EXPECT_THAT(d, Each(-10));

  const Operand vector(DType::f32, Layout({21}), "i");
  ElementwiseBinary(vector, vector, vector, Op::max)
      .execute(a.data(), d.data(), d.data(), {.alpha = 0});
  EXPECT_THAT(d, Each(0));
}

TEST_F(Contract, GivesLabelsTheirMeaningInNumPy) {
  const std::map<char, std::int64_t> extents{{'a', 3}, {'b', 4}, {'c', 5},
                                             {'t', 2}, {'i', 3}, {'j', 4}};
  EXPECT_EQ(check_operation(dense_case(Family::contraction, "ab,ac->", extents)), "");
  EXPECT_EQ(check_operation(dense_case(Family::contraction, "ac,b->abc", extents)), "");
  EXPECT_EQ(check_operation(dense_case(Family::reduction, "tiijj->ij", extents)), "");

  // Multiplied out, this would be 10^12 products.
  Floats ones(1'000'000, 1);
  Floats total(1);
  contract(ref(ones, {1'000'000}), "b", ref(ones, {1'000'000}), "c", ref(total, Layout()), "");
  EXPECT_EQ(total[0], 1e12F);
}

TEST_F(Contract, ContractsRank28WithRank24) {
  // Each operand stores only its first 12 modes, and broadcasts along the rest.
  const auto operand = [](std::size_t rank, std::int64_t first_label) {
    Strides strides = Strides::filled(rank, 0);
    for (int axis = 0; axis < 12; ++axis) strides[axis] = std::int64_t{1} << axis;
    std::vector<std::int64_t> labels(rank);
    std::iota(labels.begin(), labels.end(), first_label);
    return Operand(DType::f64, Layout(Shape::filled(rank, 2), strides), labels);
  };
  const std::vector<double> ones(4096, 1);
  std::vector<double> d(16);
  Contraction(operand(28, 1000), operand(24, 1004),
              {DType::f64, Layout({2, 2, 2, 2}), {1003, 1000, 1002, 1001}})
      .execute(ones.data(), ones.data(), d.data());
  EXPECT_THAT(d, Each(1 << 24));
}

TEST_F(Contract, LongSumsDoNotStall) {
  constexpr std::int64_t n = 20'000'000;
  Floats ones(n + 1, 1);
  Floats d(2);
  const TensorRef tall = ref(ones, Layout({n, 2}, {1, 1}));
  reduce(tall, "ij", ref(d, {2}), "j");
  EXPECT_THAT(d, Each(n));
  contract(tall, "ij", ref(ones, {n}), "i", ref(d, {2}), "j");
  EXPECT_THAT(d, Each(n));

  std::vector<float16> halves(3000 * 115, 1);
  std::vector<float16> sums(115, 0);
  reduce(ref(halves, {3000, 115}), "ij", ref(sums, {115}), "j");
  EXPECT_THAT(Floats(sums.begin(), sums.end()), Each(3000));
}

TEST_F(Contract, ComputesInThePromotedType) {
  constexpr std::int64_t big = (std::int64_t{1} << 53) + 1;
  std::vector<std::int64_t> a{big, 2};
  std::vector<std::int64_t> b{1, 1};
  std::vector<std::int64_t> d{0};
  contract(ref(a, {2}), "i", ref(b, {2}), "i", ref(d, Layout()), "", {.alpha = 3});
  EXPECT_EQ(d[0], 3 * (big + 2));
  contract(ref(b, {2}), "i", ref(b, {2}), "i", ref(d, Layout()), "", {.alpha = big});
  EXPECT_EQ(d[0], 2 * big);

  std::vector<float16> halves(3, 200);
  Floats wide(1);
  contract(ref(halves, {3}), "i", ref(halves, {3}), "i", ref(wide, Layout()), "");
  EXPECT_EQ(wide[0], 120000);

  using namespace std::complex_literals;
  std::vector<Complex> x{1i, 2i};
  std::vector<Complex> y{3i, 4i};
  const TensorRef sum = ref(x, {2});
  ElementwiseBinary({sum, "i"}, {ref(y, {2}), "i", Op::conj}, {sum, "i"})
      .execute(sum, y.data(), sum);
  EXPECT_THAT(x, Each(-2i));

  std::vector<std::uint64_t> wrapped{0};
  a[0] = -big;
  Permutation({ref(a, {1}), "i"}, {ref(wrapped, {1}), "i"}).execute(a.data(), wrapped.data());
  EXPECT_EQ(wrapped[0], static_cast<std::uint64_t>(-big));
}

TEST_F(Contract, CarriesSpecialValues) {
  for (const std::int64_t n : {1, 3, 17, 100}) {
    Floats a(n * n, infinity);
    Floats b(n * n, 1);
    Floats d(n * n);
    contract(ref(a, {n, n}), "ik", ref(b, {n, n}), "kj", ref(d, {n, n}), "ij");
    EXPECT_THAT(d, Each(infinity));
    b[n * n / 2] = nan;
    for (const Op op : {Op::max, Op::min}) {
      reduce(ref(b, {n, n}), "ij", ref(d, Layout()), "", op);
      EXPECT_TRUE(std::isnan(d[0]));
    }
  }
  const auto apply_to = [](Op op, float x) {
    Permutation({DType::f32, Layout(), "", op}, {DType::f32, Layout(), ""}).execute(&x, &x);
    return x;
  };
  EXPECT_EQ(apply_to(Op::softplus, 1000), 1000);
  EXPECT_EQ(apply_to(Op::sigmoid, -1000), 0);
  EXPECT_FLOAT_EQ(apply_to(Op::sin, 1e20F), std::sin(double{1e20F}));
  EXPECT_FLOAT_EQ(apply_to(Op::asinh, 1e20F), std::asinh(1e20));
  EXPECT_FLOAT_EQ(apply_to(Op::cosh, 89), std::cosh(89.0));
}

// Pages that are never written take no memory, so a few rows can lie 2^31 elements apart.
TEST_F(Contract, AddressesBeyond32Bits) {
  constexpr std::int64_t gap = (std::int64_t{1} << 31) + 64;
  constexpr std::size_t bytes = 2 * gap + 4096;
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) GTEST_SKIP() << "4 GiB of address space cannot be reserved";
  const TensorRef far(mapping, DType::u8, Layout({3, 40}, {gap, 1}));
  std::vector<std::uint8_t> rows{1, 2, 3};
  Permutation({ref(rows, {3}), "i"}, {far, "ij"}).execute(rows.data(), far);
  EXPECT_EQ(static_cast<std::uint8_t*>(mapping)[2 * gap + 39], 3);

  std::vector<std::int32_t> d(9);
  reduce(far, "ij", ref(d, {3}), "i");
  EXPECT_THAT(d, ElementsAre(40, 80, 120, 0, 0, 0, 0, 0, 0));
  contract(far, "ik", far, "jk", ref(d, {3, 3}), "ij");
  EXPECT_THAT(d, ElementsAre(40, 80, 120, 80, 160, 240, 120, 240, 360));
  munmap(mapping, bytes);
}

// One plan and its inputs, large enough for threads.
class Product {
 public:
  Product() { fill_normal(a_, 1); }

  Floats run() const {
    Floats d(n * n);
    plan_.execute(a_, a_, d.data());
    return d;
  }

 private:
  static constexpr std::int64_t n = 150;
  Tensor<float> a_{Shape{n, n}};
  Contraction plan_{{a_, "ik"}, {a_, "kj"}, {a_, "ij"}};
};

TEST_F(Contract, OnePlanGivesTheSameBitsToManyThreads) {
  const Product product;
  const Floats expected = product.run();
  std::vector<std::jthread> callers(6);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int i = 0; i < 5; ++i)
        EXPECT_TRUE(product.run() == expected && Product().run() == expected);
    });
  }
}

TEST_F(Contract, WorksOnBothSidesOfAFork) {
  if (const char* reason = test::why_no_threads_after_fork()) GTEST_SKIP() << reason;
  const Floats expected = Product().run();
  const std::jthread planner([](const std::stop_token& stop) {
    for (std::int64_t n = 2; !stop.stop_requested(); ++n) {
      const Operand vector(DType::f32, Layout({n}), "i");
      const Permutation plan(vector, vector);
    }
  });
  for (int i = 0; i < 3; ++i) {
    const pid_t child = fork();
    ASSERT_NE(child, -1);
    const bool right = Product().run() == expected;
    if (child == 0) _exit(right ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_TRUE(right);
    EXPECT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace einloom::test
