// Which engines get large half-precision work, planned for the emulator's H100. Nothing is run.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <regex>

#include <einloom/einloom.hpp>

#include "cuda/plan/gemm.hpp"
#include "ops/plan.hpp"
#include "support/case.hpp"

namespace einloom::test {
namespace {

using namespace detail;
using enum DType;
using testing::HasSubstr;
using Extents = std::map<char, std::int64_t>;

PlanPtr plan_of(const Case& problem, Algorithm algorithm = Algorithm::automatic) {
  return cached_plan(problem_of(problem), {.device = Device::cuda(), .algorithm = algorithm});
}

Case contraction(std::string_view equation, const Extents& extents, DType dtype) {
  return dense_case(Family::contraction, equation, extents, dtype);
}

/// Whether a description has this many products on the tensor cores, which leaves none elsewhere.
MATCHER_P(IsOnTensorCores, products, "") {
  const std::regex product("cublas:[^;\n]* of b?f16|mma: in (b?f16|tf32|. x tf32)");
  return std::distance(std::sregex_iterator(arg.begin(), arg.end(), product), {}) == products;
}

std::string describe_network(std::string_view equation, const Extents& extents, DType input,
                             DType output, Precision precision = Precision::standard) {
  const auto operand = [&](std::string_view labels, DType dtype) {
    Shape shape;
    for (const char label : labels) shape.push_back(extents.at(label));
    return EinsumOperand(dtype, Layout(shape));
  };
  const std::size_t arrow = equation.find("->");
  std::vector<EinsumOperand> inputs;
  for (std::size_t begin = 0; begin < arrow;) {
    const std::size_t end = std::min(arrow, equation.find(',', begin));
    inputs.push_back(operand(equation.substr(begin, end - begin), input));
    begin = end + 1;
  }
  return Einsum(equation, inputs, operand(equation.substr(arrow + 2), output), {},
                {.precision = precision, .device = Device::cuda()})
      .describe();
}

const Extents matrices{{'i', 4096}, {'j', 4096}, {'k', 4096}, {'l', 4096}, {'m', 4096}};

TEST(Routes, KeepLargeHalfContractionsOnTheTensorCores) {
  for (const DType dtype : {f16, bf16}) {
    Case with_operator = contraction("ik,kj->ij", matrices, dtype);
    with_operator.a.op = Op::tanh;
    Case of_both_types = contraction("ik,kj->ij", matrices, f16);
    of_both_types.b->dtype = bf16;
    of_both_types.c->dtype = of_both_types.d.dtype = f32;
    for (const Case& problem : {
             contraction("ik,kj->ij", matrices, dtype),
             contraction("ik,kj->ij", {{'i', 4097}, {'j', 4099}, {'k', 4101}}, dtype),
             contraction("ki,kj->ij", {{'i', 4096}, {'j', 1024}, {'k', 1 << 18}}, dtype),
             contraction("kli,ljk->ij", {{'i', 768}, {'j', 768}, {'k', 64}, {'l', 4096}}, dtype),
             contraction("akb,ck->acb", {{'a', 1 << 15}, {'b', 12}, {'c', 4096}, {'k', 8192}},
                         dtype),
             contraction("bik,bkj->bij", {{'b', 100'000}, {'i', 128}, {'j', 128}, {'k', 128}},
                         dtype),
             contraction("ikl,kj->ij", {{'i', 4096}, {'j', 4096}, {'k', 4096}, {'l', 2}}, dtype),
             with_operator,
             of_both_types,
         }) {
      EXPECT_THAT(plan_of(problem)->describe(), IsOnTensorCores(1)) << to_string(problem);
    }
  }
}

TEST(Routes, AddToALargeHalfOutputOnTheTensorCores) {
  const Problem step = lower(problem_of(contraction("ik,kj->ij", matrices, bf16))).steps[0].problem;
  const cuda::Chip chip = cuda::describe_chip(0);
  const LaunchPtr direct = cuda::plan_gemm(step, bf16, SIZE_MAX, chip);
  const LaunchPtr adding = cuda::plan_gemm_through_buffer(step, direct->workspace_bytes(), chip);
  EXPECT_THAT(adding->describe(), IsOnTensorCores(1));
  EXPECT_LE(adding->workspace_bytes(), direct->workspace_bytes());
  EXPECT_LT(adding->estimated_seconds(), 2 * direct->estimated_seconds());
}

TEST(Routes, KeepEveryStepOfAHalfNetworkOnTheTensorCores) {
  const Extents attention{{'b', 16}, {'h', 16}, {'q', 1024}, {'k', 1024}, {'d', 128}, {'e', 128}};
  const Extents orbitals{{'p', 160}, {'q', 160}, {'r', 160}, {'s', 160},
                         {'a', 128}, {'b', 128}, {'c', 128}, {'d', 128}};
  const Extents sites{{'a', 1024}, {'b', 1024}, {'c', 1024}, {'d', 1024}, {'s', 4}, {'w', 32}};
  const std::pair<std::string_view, Extents> networks[] = {
      {"ij,jk,kl->il", matrices},
      {"ij,jk,kl,lm->mi", matrices},
      {"ki,kj,jl->il", {{'i', 2048}, {'j', 2048}, {'k', 1 << 17}, {'l', 2048}}},
      {"bhqd,bhkd,bhke->bqhe", attention},
      {"pqrs,pa,qb,rc,sd->abcd", orbitals},
      {"ti,ir,ro->to", {{'t', 16384}, {'i', 4096}, {'r', 64}, {'o', 4096}}},
      {"awb,asc,bsd->cwd", sites},
  };
  for (const DType dtype : {f16, bf16}) {
    for (const auto& [equation, extents] : networks) {
      EXPECT_THAT(describe_network(equation, extents, dtype, dtype),
                  IsOnTensorCores(std::ranges::count(equation, ',')));
    }
  }
}

TEST(Routes, DropNoBitsThatTheCallerCouldSee) {
  const auto is_in_f32 = testing::AllOf(HasSubstr("of f32"), testing::Not(HasSubstr("pieces")));
  EXPECT_THAT(describe_network("ij,jk,kl->il", matrices, f32, f32), is_in_f32);
  EXPECT_THAT(describe_network("ij,jk,kl->il", matrices, bf16, f32), is_in_f32);
  EXPECT_THAT(describe_network("ij,jk,kl->il", matrices, bf16, bf16, Precision::strict), is_in_f32);
}

TEST(Routes, CutF32IntoAsManyPiecesAsThePrecisionNeeds) {
  const auto describe = [](Precision precision) {
    return describe_network("ij,jk,kl->il", matrices, f32, f32, precision);
  };
  EXPECT_THAT(describe(Precision::high), HasSubstr("4096x4096x12288"));
  // The intermediate is of bf16, so the second step has only one input to convert.
  EXPECT_THAT(describe(Precision::low), HasSubstr("through 32 MiB"));
  EXPECT_THAT(describe(Precision::low), IsOnTensorCores(2));
}

TEST(Routes, TransposeMoreThanTwoGibibytesOnALargeGpu) {
  const PlanPtr plan = plan_of(
      contraction("akb,ck->abc", {{'a', 1 << 15}, {'b', 12}, {'c', 8192}, {'k', 8192}}, bf16));
  EXPECT_NE(plan->info().find("cublas"), nullptr) << plan->describe();
  EXPECT_GT(plan->workspace_bytes(), std::size_t{2} << 30);
}

TEST(Routes, MakeNoCopiesThatWouldOverfillTheGpu) {
  // An input of 12 GiB, which is worth transposing, and an output of 6 GiB or of 60.
  const auto workspace_gibibytes = [](std::int64_t columns) {
    const EinsumOperand a(bf16, Layout({1 << 16, 8192, 12})), b(bf16, Layout({columns, 8192}));
    return Einsum("akb,ck->abc", {a, b}, {}, {.device = Device::cuda()}).peak_bytes() >> 30;
  };
  EXPECT_GE(workspace_gibibytes(4096), 12U);
  EXPECT_LT(workspace_gibibytes(40'960), 4U);
}

TEST(Routes, HoldATransposedHalfOutputInItsOwnType) {
  const Case problem =
      contraction("abk,cdk->acbd", {{'a', 96}, {'b', 96}, {'c', 96}, {'d', 96}, {'k', 4096}}, bf16);
  const PlanPtr plan = plan_of(problem, Algorithm::ttgt);
  EXPECT_NE(plan->info().find("cublas"), nullptr) << plan->describe();
  EXPECT_EQ(plan->workspace_bytes(), storage_bytes(problem.d) + (std::size_t{32} << 20));
}

}  // namespace
}  // namespace einloom::test
