// cuBLAS and the pieces engine at their limits, and half-precision networks, which rest on them.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>

#include <einloom/einloom.hpp>

#include "core/message.hpp"
#include "cuda/checks/checks.hpp"
#include "cuda/checks/fixtures.hpp"
#include "cuda/plan/engines.hpp"
#include "cuda/runtime/runtime.hpp"
#include "cuda/runtime/status.hpp"
#include "problem/program.hpp"
#include "support/random.hpp"
#include "support/variations.hpp"

namespace einloom::test {
namespace {

using namespace detail;
using enum DType;
using Extents = std::map<char, std::int64_t>;

constexpr float infinity = std::numeric_limits<float>::infinity();

bool is_emulated(const Effort& effort) { return effort.reaches_host_memory; }

Case contraction(std::string_view equation, const Extents& extents, std::array<DType, 3> dtypes,
                 Precision precision = Precision::standard) {
  Case problem = dense_case(Family::contraction, equation, extents, dtypes[2]);
  problem.a.dtype = dtypes[0];
  problem.b->dtype = dtypes[1];
  problem.precision = precision;
  return problem;
}

/// Gives `check` each result that one engine has for a times b transposed.
template <class Input, class Check>
void check_products(std::string_view name, Precision precision, const Tensor<Input, CudaDevice>& a,
                    const Tensor<Input, CudaDevice>& b, Check check) {
  const Case problem =
      contraction("ik,jk->ij", {{'i', a.shape()[0]}, {'j', b.shape()[0]}, {'k', a.shape()[1]}},
                  {dtype_of<Input>, dtype_of<Input>, f32}, precision);
  const auto& engine = *std::ranges::find(cuda::engines(), name, &Engine<cuda::Chip>::name);
  Launches offers;
  engine.offer(lower(problem_of(problem)).steps.at(0).problem, {}, cuda::describe_chip(0), offers);
  expect(!offers.empty(), concat(name, " has no launch. ", cuda::runtime.why_no_blas()));
  for (const LaunchPtr& launch : offers) {
    Tensor<float, CudaDevice> d(problem.d.layout.shape());
    Tensor<std::uint8_t, CudaDevice> room({static_cast<std::int64_t>(launch->workspace_bytes())});
    launch->run(
        {.a = a.raw_data(), .b = b.raw_data(), .d = d.raw_data(), .workspace = room.raw_data()});
    check(d.template to<Host>(), launch->describe());
  }
}

void random_cases_at_every_precision(const Effort& effort) {
  constexpr std::array precisions{Precision::high, Precision::low, Precision::high,
                                  Precision::strict, Precision::standard};
  int in_pieces = 0;
  for (int seed = 0; seed < 150 * effort.cases; ++seed) {
    Case problem = random_case(Family::contraction, seed,
                               {.work = seed % 8 == 0 ? 40'000 : 3000,
                                .dtypes = {f32, f32, f16, bf16, bf16, f8e4m3},
                                .unary_operators = seed % 4 == 0,
                                .empty_modes = false,
                                .odd_layouts = seed % 3 != 0});
    problem.precision = precisions[seed % precisions.size()];
    in_pieces += check_engines(problem, effort).find("pieces") != nullptr;
  }
  expect(in_pieces > 40 * effort.cases, concat("only ", in_pieces, " were cut into pieces"));
}

/// C then goes to the product, which cuBLAS makes in a buffer of D's type.
void random_cases_with_transposed_halves(const Effort& effort) {
  int in_cublas = 0;
  for (int seed = 0; seed < 60 * effort.cases; ++seed) {
    const Case problem = random_case(Family::contraction, seed,
                                     {.dtypes = {f16, bf16},
                                      .mixed_types = seed % 4 == 0,
                                      .unary_operators = false,
                                      .empty_modes = false});
    const Lowering lowering{.transposed = bit(A) | bit(B) | bit(D), .keeps_halves = true};
    const LaunchInfo launches = check_engines(problem, effort, 0, SIZE_MAX, {}, lowering);
    in_cublas += std::ranges::count(launches.steps, "cublas", &LaunchInfo::engine) != 0;
  }
  expect(in_cublas > 15 * effort.cases, concat("only ", in_cublas, " reached cuBLAS"));
}

void pieces_of_every_type_and_layout(const Effort& effort) {
  // Whole runs and packs, so that an input may be used as it lies; and neither.
  for (const Extents& extents : {Extents{{'a', 8}, {'b', 2}, {'c', 16}, {'k', 12}, {'l', 2}},
                                 Extents{{'a', 5}, {'b', 3}, {'c', 7}, {'k', 3}, {'l', 3}}}) {
    for (const char* equation : {"balk,blkc->bac", "kalb,clk->acb", "lkab,kcl->cba", "akl,lk->a"}) {
      for (const auto& dtypes : {std::array{f32, f32, f32}, std::array{f32, bf16, bf16},
                                 std::array{bf16, f32, f16}, std::array{f16, f32, f16}}) {
        for (const Precision precision : {Precision::high, Precision::low}) {
          Case problem = contraction(equation, extents, dtypes, precision);
          problem.scale_s = 2;
          problem.scale_c = precision == Precision::low ? 0 : -1;
          check_engines(problem, effort, 0, SIZE_MAX, "pieces");
        }
      }
    }
  }
}

void variations_in_pieces(const Effort& effort) {
  const Case plain =
      contraction("bk,kc->bc", {{'b', 13}, {'c', 12}, {'k', 19}}, {f32, f32, f32}, Precision::high);
  for (const Variation& variation : variations()) {
    for (const Case& problem : variation.cases(plain)) check_engines(problem, effort);
  }
}

/// Every product of two of these, each in a sum whose other term is zero.
void special_values_in_fewer_bits(const Effort& /*effort*/) {
  constexpr float largest = std::numeric_limits<float>::max();
  // Rounding to nearest takes the first of the three in the middle down, and the others up.
  constexpr std::array values{infinity,
                              -infinity,
                              std::numeric_limits<float>::quiet_NaN(),
                              0x1.00fp80F,
                              0x1.01fp80F,
                              -0x1.01fp80F,
                              largest,
                              -largest,
                              0x1p-149F,
                              0.0F,
                              1.0F,
                              -0.3F,
                              std::bit_cast<float>(0x7F800001)};
  Tensor<float> column({std::ssize(values), 2});
  for (std::size_t i = 0; i < values.size(); ++i) column(i, 1) = values[i];
  const Tensor<float, CudaDevice> on_gpu = column.to<CudaDevice>();
  for (const auto& [precision, error] :
       {std::pair{Precision::high, 0x1p-14F}, std::pair{Precision::low, 0x1p-6F}}) {
    const float tolerance = error;
    const auto check = [&](const auto& d, const auto& launch) {
      for (std::size_t i = 0; i < values.size(); ++i) {
        for (std::size_t j = 0; j < values.size(); ++j) {
          const float wanted = values[i] * values[j];
          // A factor that is not zero counts as the least bf16 at least.
          const double larger = std::fmax(std::fabs(values[i]), std::fabs(values[j]));
          const double margin = tolerance * std::fabs(wanted) + 0x1p-133 * larger * (1 + tolerance);
          const bool is_right =
              std::isfinite(wanted)
                  ? std::fabs(d(i, j) - wanted) <= margin + 0x1p-149F
                  : d(i, j) == wanted || (std::isnan(wanted) && std::isnan(d(i, j)));
          expect(is_right, concat(values[i], " * ", values[j], " is not ", d(i, j), ": ", launch));
        }
      }
    };
    for (const char* engine : {"pieces", "mma"})
      check_products(engine, precision, on_gpu, on_gpu, check);
  }
}

/// On a GPU the matrices are large enough that cuBLAS has no reason of its own to cut K.
template <class Input>
void check_bias(std::string_view engine, Precision precision, const Effort& effort) {
  constexpr std::int64_t depth = 65536;
  const std::int64_t side = is_emulated(effort) ? 2 : 2048;
  Random random(1);
  Tensor<Input> row({depth});
  double wanted = 0;
  for (std::int64_t k = 0; k < depth; ++k) {
    row(k) = static_cast<Input>(static_cast<float>(random.real(0, 1)));
    wanted += std::pow(static_cast<double>(static_cast<float>(row(k))), 2);
  }
  Tensor<float, CudaDevice> ones({side});
  fill(ones, 1);
  Tensor<Input, CudaDevice> rows({side, depth});
  einsum("i,k->ik", {ones, row.template to<CudaDevice>()}, rows);
  check_products(engine, precision, rows, rows, [&](const auto& d, const auto& launch) {
    const double error = d(side - 1, 0) / wanted - 1;
    expect(std::fabs(error) < 0x1p-14, concat("a relative error of ", error, " in ", launch));
  });
}

void long_sums_of_one_sign(const Effort& effort) {
  check_bias<float16>("cublas", Precision::standard, effort);
  check_bias<bfloat16>("cublas", Precision::standard, effort);
  check_bias<float>("pieces", Precision::high, effort);
}

void long_sums_into_half_types(const Effort& effort) {
  for (const auto& dtypes :
       {std::array{f16, f16, f16}, std::array{bf16, bf16, bf16}, std::array{f32, f32, bf16}}) {
    Case problem = contraction("ki,jk->ij", {{'i', 2}, {'j', 3}, {'k', 70'001}}, dtypes);
    problem.scale_s = 0.5;
    problem.scale_c = 3;
    check_engines(problem, effort, 0, SIZE_MAX, "cublas");
  }
}

/// Aligned, as cuBLAS's fastest kernels want. The smaller workspace takes D in unequal parts.
void scalars_of_half_outputs_round_once(const Effort& effort) {
  const int device = cuda::runtime.availability().device_count - 1;
  for (const DType dtype : {f16, bf16}) {
    for (const char* equation : {"ik,jk->ij", "ki,kj->ij", "bik,kj->ibj"}) {
      Case problem = contraction(equation, {{'b', 2}, {'i', 72}, {'j', 104}, {'k', 16}},
                                 {dtype, dtype, dtype});
      problem.scale_s = 0.3;
      for (const double beta : {0.0, 0.7}) {
        problem.scale_c = beta;
        check_engines(problem, effort, device, SIZE_MAX, "cublas");
      }
      problem.a.dtype = problem.b->dtype = f32;
      const LaunchInfo launches = check_engines(problem, effort, device, 40'000, "cublas");
      expect(launches.steps.at(0).count("parts") > 1, to_string(launches));
    }
  }
}

void long_batches(const Effort& effort) {
  for (const DType dtype : {f32, bf16}) {
    Case problem = contraction("bik,bkj->bij", {{'b', 65'540}, {'i', 2}, {'j', 2}, {'k', 2}},
                               {dtype, dtype, dtype});
    problem.scale_c = dtype == f32 ? 2 : 0;  // a half type would then go by another way
    check_engines(problem, effort, 0, SIZE_MAX, "cublas");
  }
}

void small_workspaces(const Effort& effort) {
  for (const DType dtype : {f32, bf16, c128}) {
    const Case problem =
        contraction("ik,kj->ij", {{'i', 24}, {'j', 16}, {'k', 40}}, {dtype, dtype, dtype});
    for (const std::size_t limit : {0, 4096, 16383, 16384, 20'000}) {
      const LaunchInfo launches = check_engines(problem, effort, 0, limit);
      expect((launches.find("cublas") != nullptr) == (limit >= 16384), to_string(launches));
    }
  }
}

/// Two rows of a times b times c against sums in f64, within `dropped` of the sum of absolute
/// products and one rounding to T. The elements are about `scales` in size.
template <class T>
void check_chain(const Effort& effort, Precision precision, double dropped, double rounding,
                 std::array<float, 3> scales = {1, 1, 1}) {
  const Device device = Device::cuda(cuda::runtime.availability().device_count - 1);
  const std::int64_t side = is_emulated(effort) ? 72 : 2048;
  std::vector<Tensor<float>> values;
  std::vector<Tensor<T, CudaDevice>> operands;
  for (const float scale : scales) {
    Tensor<float> drawn({side, side});
    fill_uniform(drawn, values.size());
    const Tensor<T> rounded = ((drawn - 0.25F) * (scale * 4)).template cast<T>();
    values.push_back(rounded.template cast<float>());
    operands.push_back(rounded.template to<CudaDevice>(device));
  }
  Tensor<T, CudaDevice> output(device, {side, side});
  const Einsum plan("ij,jk,kl->il", operands, output, {.optimize = Optimize::none},
                    {.precision = precision});
  plan.execute(operands, output);
  const Tensor<float> result = output.template to<Host>().template cast<float>();

  for (const std::int64_t i : {std::int64_t{0}, side - 1}) {
    std::vector<double> row(side), sizes(side);
    row[i] = sizes[i] = 1;
    for (const Tensor<float>& matrix : values) {
      std::vector<double> next(side), next_sizes(side);
      const float* element = matrix.raw_data();
      for (std::int64_t j = 0; j < side; ++j) {
        for (std::int64_t k = 0; k < side; ++k, ++element) {
          next[k] += row[j] * *element;
          next_sizes[k] += sizes[j] * std::fabs(*element);
        }
      }
      row = std::move(next);
      sizes = std::move(next_sizes);
    }
    for (std::int64_t l = 0; l < side; ++l) {
      if (std::fabs(result(i, l) - row[l]) <= dropped * sizes[l] + rounding * std::fabs(row[l]))
        continue;
      expect(false, concat(result(i, l), " is not ", row[l], " in\n", plan.describe()));
    }
  }
}

void half_networks_round_once(const Effort& effort) {
  check_chain<bfloat16>(effort, Precision::standard, 0x1p-14, 0x1p-8);
  check_chain<float16>(effort, Precision::standard, 0x1p-14, 0x1p-11, {0x1p-4, 0x1p-4, 0x1p-4});
  check_chain<float16>(effort, Precision::strict, 0x1p-18, 0x1p-11, {0x1p-4, 0x1p-4, 0x1p-4});
}

/// The product of the first two is far beyond f16.
void half_networks_do_not_overflow(const Effort& effort) {
  const float large = is_emulated(effort) ? 64 : 8;
  check_chain<float16>(effort, Precision::standard, 0x1p-14, 0x1p-11, {large, large, 0x1p-14});
  check_chain<float16>(effort, Precision::low, 0x1p-5, 0x1p-11, {large, large, 0x1p-14});
}

void networks_that_drop_bits(const Effort& effort) {
  check_chain<float>(effort, Precision::high, 0x1p-13, 0);
  check_chain<float>(effort, Precision::low, 0x1p-5, 0);
}

/// Run alone, it shows that planning has left cuBLAS ready for a capture.
void first_product_in_a_graph(const Effort& effort) {
  const std::int64_t side = is_emulated(effort) ? 64 : 4096;
  const Device device = Device::cuda(cuda::runtime.availability().device_count - 1);
  const Stream stream(device);
  Tensor<bfloat16, CudaDevice> a(device, {side, side}), d(device, {side, side});
  fill(a, 1);
  const Contraction plan({a, "ik"}, {a, "kj"}, {d, "ij"}, {.blocking = false, .stream = stream});
  const std::size_t bytes = plan.workspace_bytes();
  Tensor<std::uint8_t, CudaDevice> workspace(device, {static_cast<std::int64_t>(bytes)});

  const cuda::OnDevice current(device.index);
  const Graph graph(stream,
                    [&] { plan.execute(a, a, d, {.workspace = {workspace.raw_data(), bytes}}); });
  graph.launch(1);
  expect(static_cast<float>(d.to<Host>()(side - 1, 0)) == side, plan.describe());
}

}  // namespace

std::vector<Check> tensor_core_checks() {
  return {
      {"first_product_in_a_graph", first_product_in_a_graph},
      {"random_cases_at_every_precision", random_cases_at_every_precision},
      {"random_cases_with_transposed_halves", random_cases_with_transposed_halves},
      {"pieces_of_every_type_and_layout", pieces_of_every_type_and_layout},
      {"variations_in_pieces", variations_in_pieces},
      {"special_values_in_fewer_bits", special_values_in_fewer_bits},
      {"long_sums_of_one_sign", long_sums_of_one_sign},
      {"long_sums_into_half_types", long_sums_into_half_types},
      {"scalars_of_half_outputs_round_once", scalars_of_half_outputs_round_once},
      {"long_batches", long_batches},
      {"small_workspaces", small_workspaces},
      {"half_networks_round_once", half_networks_round_once},
      {"half_networks_do_not_overflow", half_networks_do_not_overflow},
      {"networks_that_drop_bits", networks_that_drop_bits},
  };
}

}  // namespace einloom::test
