// Binding, canonical form, lowering and overlap, with no back end: an interpreter runs the steps.

#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "problem/canonical.hpp"
#include "problem/overlap.hpp"
#include "problem/program.hpp"
#include "problem/sequence.hpp"
#include "support/check_planner.hpp"
#include "support/oracle.hpp"
#include "support/random.hpp"

namespace einloom::test {
namespace {

using namespace detail;

// Runs a Problem by handing it back to the oracle, as a case with one label for each mode.
class Interpreter final : public Launch {
 public:
  explicit Interpreter(Problem problem) : problem_(std::move(problem)) {}

  void run(const Arguments& arguments) const override {
    const Scalars& scalars = arguments.scalars;
    Case step{.a = operand(A),
              .d = operand(D),
              .combine = named(problem_.combine),
              .fold = named(problem_.fold),
              .merge = named(problem_.merge),
              .scale_a = scalars.a,
              .scale_b = scalars.b,
              .scale_s = scalars.s,
              .scale_c = scalars.c};
    if (step.combine) step.b = operand(B);
    if (step.merge) step.c = operand(C);
    Complex one;
    store(problem_.dtype[A], &one, 0, 1);
    Expected(step, {problem_.is_fill ? &one : arguments.a, arguments.b, arguments.c})
        .write(arguments.d);
  }
  std::size_t workspace_bytes() const override { return 0; }
  double estimated_seconds() const override { return 0; }
  LaunchInfo info() const override { return {.engine = "interpreter"}; }

 private:
  static std::optional<Op> named(std::optional<BinaryOp> op) {
    return op ? std::optional(public_op(*op)) : std::nullopt;
  }

  Operand operand(Role role) const {
    Shape shape;
    Strides strides;
    Shape labels;
    for (std::size_t i = 0; i < problem_.modes.size(); ++i) {
      if (!problem_.modes[i].in(role)) continue;
      shape.push_back(problem_.modes[i].extent);
      strides.push_back(problem_.modes[i].stride[role]);
      labels.push_back(static_cast<std::int64_t>(i));
    }
    return {problem_.dtype[role], Layout(shape, strides), labels,
            role == D ? Op::identity : problem_.unary[role]};
  }

  Problem problem_;
};

// What backend.hpp promises the planners.
void expect_canonical(const Problem& problem) {
  SCOPED_TRACE(to_string(problem));
  const auto order = [](const Mode& mode) {
    return std::pair(!mode.in(D), mode.stride[mode.in(D) ? D : A]);
  };
  EXPECT_TRUE(std::ranges::is_sorted(problem.modes, {}, order));
  EXPECT_EQ(problem.fold.has_value(), !problem.modes.empty() && !problem.modes.back().in(D));
  for (const Mode& mode : problem.modes) {
    EXPECT_GT(mode.extent, 1);
    EXPECT_GE(order(mode).second, mode.in(D) ? 1 : 0);
    EXPECT_TRUE(mode.in(D) || (mode.in(A) && mode.in(B) == problem.combine.has_value()));
    for (const Role role : {A, B, C, D}) EXPECT_TRUE(mode.in(role) || mode.stride[role] == 0);
  }
  EXPECT_TRUE(is_canonical(problem));
}

std::vector<LaunchPtr> interpret(const Problem& problem, const Target& /*target*/) {
  expect_canonical(problem);
  return {std::make_shared<Interpreter>(problem)};
}

Problem only_step(const Case& problem) {
  const Program program = lower(problem_of(problem));
  EXPECT_EQ(program.steps.size(), 1U);
  return program.steps.at(0).problem;
}

TEST(Lowering, KeepsTheMeaningOfRandomCases) {
  for (const Family family : families) {
    for (std::uint64_t seed = 0; seed < 600; ++seed) {
      ASSERT_EQ(check_planner(interpret, random_case(family, seed, {.work = 400})), "");
    }
  }
}

TEST(Lowering, KeepsTheMeaningWithAnyTransposesAndWithoutSummingFirst) {
  for (std::uint64_t seed = 0; seed < 1500; ++seed) {
    const Lowering lowering{.sum_first = seed % 3 != 0,
                            .transposed = static_cast<Roles>(seed % 16 & ~bit(C))};
    ASSERT_EQ(check_planner(interpret, random_case(Family::contraction, seed, {.work = 400}), {},
                            lowering),
              "");
  }
}

TEST(Lowering, RoundsOnceWhenTemporariesKeepTheirHalfTypes) {
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    Case problem = random_case(
        Family::contraction, seed,
        {.work = 400, .dtypes = {DType::f16, DType::bf16}, .mixed_types = seed % 3 == 0});
    if (seed % 5 == 0) problem.precision = Precision::high;
    const Lowering lowering{.transposed = static_cast<Roles>(seed % 16 & ~bit(C)),
                            .keeps_halves = true};
    ASSERT_EQ(check_planner(interpret, problem, {}, lowering), "");
  }
}

TEST(Lowering, HoldsATransposedHalfOutputInHalfTheRoom) {
  const Problem problem = problem_of(dense_case(
      Family::contraction, "abk,ck->acb", {{'a', 8}, {'b', 8}, {'c', 8}, {'k', 64}}, DType::bf16));
  EXPECT_EQ(fewest_transposes(problem, true), bit(D));
  EXPECT_EQ(lower(problem, {.transposed = bit(D)}).scratch_bytes, 2048U);
  EXPECT_EQ(lower(problem, {.transposed = bit(D), .keeps_halves = true}).scratch_bytes, 1024U);
}

TEST(Lowering, KeepsTheMeaningInPartsThatPassThroughABuffer) {
  Random random(3);
  std::size_t most_shapes = 0;
  const auto in_parts = [&](const Problem& whole, const Target& target) {
    if (whole.kind() != Problem::Kind::contraction) return interpret(whole, target);
    Partition partition;
    std::vector<int> order;
    for (int i = 0; whole.modes[i].in(D); ++i) {
      order.insert(order.begin() + random.integer(0, i), i);
      partition.add({i, whole.modes[i].extent, random.integer(1, whole.modes[i].extent)});
    }
    const auto body = [&](std::size_t shape) {
      return lower_through_buffer(part_of(whole, partition, shape), order);
    };
    std::vector<LaunchPtr> launches;
    for (std::size_t shape = 0; shape < partition.shapes(); ++shape) {
      for (const Step& step : body(shape).steps)
        launches.push_back(interpret(step.problem, target)[0]);
    }
    most_shapes = std::max(most_shapes, partition.shapes());
    return std::vector{sequence_over_parts("parts", whole, partition, body(0), launches)};
  };
  for (std::uint64_t seed = 0; seed < 300; ++seed)
    ASSERT_EQ(check_planner(in_parts, random_case(Family::contraction, seed, {.work = 400})), "");
  EXPECT_GE(most_shapes, 4U);
}

TEST(Lowering, FewestTransposesLeaveAMatrixProduct) {
  for (std::uint64_t seed = 0; seed < 500; ++seed) {
    const Problem problem = problem_of(random_case(Family::contraction, seed));
    for (const Step& step : lower(problem, {.transposed = fewest_transposes(problem)}).steps) {
      if (step.problem.kind() != Problem::Kind::contraction) continue;
      EXPECT_TRUE(is_matrix_product(step.problem)) << to_string(step.problem);
    }
  }
  const auto transposes = [](std::string_view equation) {
    return fewest_transposes(problem_of(
        dense_case(Family::contraction, equation, {{'a', 2}, {'b', 3}, {'c', 4}, {'k', 5}})));
  };
  EXPECT_EQ(transposes("abk,ck->abc"), 0);
  EXPECT_EQ(transposes("akb,ck->abc"), bit(A));
  EXPECT_EQ(transposes("abk,ck->acb"), bit(D));
}

TEST(Lowering, SumsALoneLabelFirst) {
  const Program program = lower(
      problem_of(dense_case(Family::contraction, "ab,ac->", {{'a', 3}, {'b', 1000}, {'c', 2000}})));
  ASSERT_EQ(program.steps.size(), 3U);
  EXPECT_EQ(to_string(program.steps[2].problem),
            "D:f32 = add(fold add(mul(A:f32, B:f32)), C:f32) in f32 over 3[A1 B1]");
  EXPECT_EQ(program.scratch_bytes, 2 * workspace_alignment);
}

TEST(Lowering, FillsAnEmptyProductInOneStepWithNoScratch) {
  Case product = dense_case(Family::reduction, "ik->i", {{'i', 3}, {'k', 0}});
  product.fold = Op::mul;
  EXPECT_EQ(to_string(only_step(product)), "D:f32 = add(fill, C:f32) in f32 over 3[C1 D1]");
  EXPECT_EQ(lower(problem_of(product)).scratch_bytes, 0U);
}

TEST(Canonical, IsDeniedToWhatBreaksAPromise) {
  const Problem base =
      only_step(dense_case(Family::contraction, "ik,kj->ij", {{'i', 2}, {'j', 3}, {'k', 4}}));
  ASSERT_TRUE(is_canonical(base));
  std::vector<Problem> broken(12, base);
  broken[0].modes[0].extent = 1;
  std::swap(broken[1].modes[0], broken[1].modes[1]);
  broken[2].modes[2].stride[A] = -1;
  broken[3].modes[2].roles = bit(A);
  broken[4].modes.push_back({2, {4, 12, 0, 0}, bit(A) | bit(B)});  // would fuse
  broken[5].combine = BinaryOp::add;
  broken[6].fold = BinaryOp::max;
  broken[7].fold.reset();
  broken[8].merge = BinaryOp::divide;
  broken[9].merge.reset();  // while C has strides
  broken[10].is_fill = true;
  broken[11].compute = DType::i32;
  broken[11].unary[A] = Op::exp;
  for (const Problem& problem : broken) EXPECT_FALSE(is_canonical(problem)) << to_string(problem);
}

TEST(Canonical, FusesWhatIsContiguousEverywhere) {
  const std::map<char, std::int64_t> extents{{'a', 2}, {'b', 3}, {'u', 1},
                                             {'k', 5}, {'l', 7}, {'n', 4}};
  EXPECT_THAT(to_string(only_step(dense_case(Family::contraction, "aubkl,kln->abun", extents))),
              testing::EndsWith("over 4[B1 C1 D1] 6[A35 C4 D4] 35[A1 B4]"));

  // The folded modes of A are 2 and 3 elements that make 6, with another sorted between them.
  Case interleaved = dense_case(Family::reduction, "abk->", extents);
  interleaved.a.layout = Layout({2, 3, 5}, {2, 4, 3});
  EXPECT_THAT(to_string(only_step(interleaved)), testing::EndsWith("over 6[A2] 5[A3]"));
}

TEST(Canonical, TreatsABroadcastBatchAsRows) {
  Case problem =
      dense_case(Family::contraction, "bik,bkj->bij", {{'b', 2}, {'i', 3}, {'j', 4}, {'k', 5}});
  problem.b->layout = Layout({2, 5, 4}, {0, 4, 1});
  EXPECT_THAT(to_string(only_step(problem)), testing::EndsWith("6[A5 C4 D4] 5[A1 B4]"));
}

TEST(Problem, EveryFieldReachesTheHash) {
  const Problem base =
      only_step(dense_case(Family::contraction, "ik,kj->ij", {{'i', 2}, {'j', 3}, {'k', 4}}));
  std::vector<Problem> variants(12, base);
  variants[1].modes[0].extent = 9;
  variants[2].modes[1].stride[C] = 9;
  variants[3].modes[1].roles ^= bit(B);
  variants[4].dtype[B] = DType::f16;
  variants[5].compute = DType::f64;
  variants[6].unary[A] = Op::conj;
  variants[7].combine = BinaryOp::add;
  variants[8].fold = BinaryOp::max;
  variants[9].merge.reset();
  variants[10].precision = Precision::low;
  variants[11].is_fill = true;
  std::set<std::size_t> hashes;
  for (const Problem& variant : variants) hashes.insert(hash(variant));
  EXPECT_EQ(hashes.size(), variants.size());
}

std::multiset<std::int64_t> bytes_of(const Problem& problem, Role role, std::int64_t start) {
  const auto size = static_cast<std::int64_t>(size_of(problem.dtype[role]));
  Shape shape{size};
  Strides strides{1};
  for (const Mode& mode : problem.modes) {
    shape.push_back(mode.extent);
    strides.push_back(mode.stride[role] * size);
  }
  const std::vector<std::int64_t> bytes = positions(Layout(shape, strides, start));
  return {bytes.begin(), bytes.end()};
}

TEST(Overlap, AgreesWithListingEveryByte) {
  Random random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    Problem problem;
    for (DType& dtype : problem.dtype) dtype = random.pick({DType::u8, DType::f16, DType::f32});
    problem.modes.resize(random.integer(0, 3));
    for (Mode& mode : problem.modes) {
      mode = {random.integer(1, 3),
              {random.integer(-9, 9), 0, 0, random.integer(-9, 9)},
              bit(A) | bit(D)};
    }
    const std::int64_t distance = random.integer(-40, 40);
    const auto output = bytes_of(problem, D, 0);
    const bool meet = std::ranges::any_of(bytes_of(problem, A, distance),
                                          [&](std::int64_t byte) { return output.contains(byte); });
    ASSERT_EQ(may_overlap_output(problem, A, distance), meet)
        << to_string(problem) << " at " << distance;
    ASSERT_EQ(output_may_overlap_itself(problem),
              std::ranges::adjacent_find(output) != output.end())
        << to_string(problem);
  }
}

TEST(Overlap, SeparatesHalvesOfAHugeMatrix) {
  const std::int64_t n = 1 << 20;
  Problem halves{
      .modes = {{n, {2 * n, 0, 0, 2 * n}, bit(A) | bit(D)}, {n, {1, 0, 0, 1}, bit(A) | bit(D)}}};
  EXPECT_FALSE(may_overlap_output(halves, A, 4 * n));
  EXPECT_TRUE(may_overlap_output(halves, A, 4 * n - 4));
  halves.modes[1].stride = {2, 0, 0, 2};
  EXPECT_FALSE(may_overlap_output(halves, A, 4));
}

}  // namespace
}  // namespace einloom::test
