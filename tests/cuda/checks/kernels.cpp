#include <algorithm>
#include <array>
#include <map>

#include "core/dtypes.hpp"
#include "core/message.hpp"
#include "cuda/checks/checks.hpp"
#include "cuda/runtime/runtime.hpp"
#include "support/variations.hpp"

namespace einloom::test {
namespace {

using enum DType;
using Extents = std::map<char, std::int64_t>;

const std::vector<DType> floats{f32, f64, f16, bf16, c64, c128};

void check_random(Family family, int count, const Variety& variety, const Effort& effort) {
  const int devices = detail::cuda::runtime.availability().device_count;
  for (int seed = 0; seed < count * effort.cases; ++seed) {
    Case problem = random_case(family, seed + variety.work, variety);
    const std::array precisions{Precision::high, Precision::low, Precision::strict};
    if (family == Family::contraction && seed % 7 < 3) problem.precision = precisions.at(seed % 7);
    Effort varied = effort;
    varied.multiprocessors = seed % 3 == 0 ? 1 : 0;
    check_engines(problem, varied, seed % devices, seed % 5 == 4 ? 0 : SIZE_MAX);
  }
}

template <Family Kind>
void small_random_cases(const Effort& effort) {
  check_random(Kind, 150, {}, effort);
}

/// Large enough to cross tiles, and tidy enough for packs and cuBLAS.
template <Family Kind>
void large_random_cases(const Effort& effort) {
  const std::int64_t work = Kind == Family::contraction ? 300'000 : 60'000;
  check_random(Kind, 8, {.work = work, .dtypes = floats, .empty_modes = false}, effort);
  check_random(Kind, 24,
               {.work = work + 1,
                .most_labels = 5,
                .dtypes = floats,
                .mixed_types = false,
                .unary_operators = false,
                .empty_modes = false,
                .odd_layouts = false},
               effort);
}

/// An engine, and perhaps a fact that its launch must have.
struct EnginePath {
  std::string_view engine;
  std::string_view fact;
};

bool is_taken(const EnginePath& path, const detail::LaunchInfo& info) {
  return (info.engine == path.engine && (path.fact.empty() || info.has(path.fact))) ||
         std::ranges::any_of(info.steps, [&](const auto& step) { return is_taken(path, step); });
}

/// Also makes sure that the case took the path that it is there for.
void check_path(const Case& problem, const EnginePath& path, const Effort& effort, int device = 0,
                std::size_t workspace_limit = SIZE_MAX) {
  const detail::LaunchInfo launches = check_engines(problem, effort, device, workspace_limit);
  expect(is_taken(path, launches),
         detail::concat(to_string(problem), " has no launch of ", path.engine, ' ', path.fact,
                        ":\n", to_string(launches)));
}

Case contraction(std::string_view equation, const Extents& extents, DType dtype = f32) {
  return dense_case(Family::contraction, equation, extents, dtype);
}

void tiles_of_every_element_size(const Effort& effort) {
  for (const DType dtype : {u8, f16, f32, f64, c128}) {
    // Packs on both sides, on one, and on neither; and a shared innermost mode.
    for (const Extents& extents :
         {Extents{{'a', 68}, {'b', 3}, {'c', 72}}, Extents{{'a', 68}, {'b', 2}, {'c', 71}},
          Extents{{'a', 67}, {'b', 1}, {'c', 131}}}) {
      for (const char* equation : {"abc->cba", "cba->abc", "bac->abc"}) {
        check_path(dense_case(Family::permutation, equation, extents, dtype), {"map"}, effort);
      }
    }
  }
  Extents twos;
  for (char label = 'a'; label <= 'n'; ++label) twos[label] = 2;
  check_path(dense_case(Family::permutation, "abcdefghijklmn->hcnakfbmdjglei", twos),
             {"map", "tile"}, effort);
}

/// Two of its inputs are turned, one after the other, in the same shared memory.
void fused_trinary(const Effort& effort) {
  for (const DType dtype : floats) {
    Case problem =
        dense_case(Family::trinary, "cba,bca,abc->abc", {{'a', 36}, {'b', 5}, {'c', 68}}, dtype);
    problem.a.op = Op::tanh;
    problem.combine = detail::is_complex(dtype) ? Op::mul : Op::max;
    problem.scale_a = 2;
    problem.scale_b = 3;
    check_path(problem, {"map", "tile"}, effort);
  }
}

void every_unary_operator(const Effort& effort) {
  for (const DType dtype : {f32, f64, c64, c128, i16}) {
    for (const Op op : unary_operators_of(dtype)) {
      Case problem = dense_case(Family::permutation, "a->a", {{'a', 200}}, dtype);
      problem.a.op = op;
      check_engines(problem, effort);
    }
  }
}

void every_conversion(const Effort& effort) {
  for (const DType from : detail::all_dtypes) {
    for (const DType to : detail::all_dtypes) {
      Case problem = dense_case(Family::permutation, "a->a", {{'a', 40}}, from);
      problem.d.dtype = to;
      check_engines(problem, effort);
    }
  }
}

void converted_windows(const Effort& effort) {
  for (const Case& problem : windows_of_every_conversion()) check_engines(problem, effort);
}

void reductions_over_every_subset(const Effort& effort) {
  for (const std::int64_t innermost : {3, 20}) {
    for (int subset = 0; subset < 15; ++subset) {
      std::string equation = "abcd->";
      for (int axis = 0; axis < 4; ++axis) {
        if ((subset >> axis & 1) != 0) equation += static_cast<char>('a' + axis);
      }
      Case problem = dense_case(Family::reduction, equation,
                                {{'a', 7}, {'b', 12}, {'c', 9}, {'d', innermost}});
      problem.fold = subset % 2 == 0 ? Op::add : Op::max;
      check_path(problem, {"reduce"}, effort);
    }
  }
}

void split_reductions(const Effort& effort) {
  for (const DType dtype : {f32, f16, c128, i8, boolean}) {
    for (const char* equation : {"ab->a", "ba->a"}) {
      Case problem = dense_case(Family::reduction, equation, {{'a', 2}, {'b', 36'004}}, dtype);
      problem.scale_c = 1;
      check_path(problem, {"reduce", "split-K"}, effort);
    }
  }
}

void gett_layouts(const Effort& effort) {
  for (const DType dtype : {f32, f64}) {
    // A and D begin with different modes of the rows; A begins with the depth; D with the columns.
    const Extents tall{{'a', 20}, {'b', 9}, {'e', 12}, {'f', 20}};
    for (const char* equation : {"afe,fb->eba", "aef,bf->bea", "fae,fb->aeb"}) {
      check_path(contraction(equation, tall, dtype), {"gett"}, effort);
    }
    // A and B begin with different folded modes; the batch is innermost.
    check_path(contraction("dac,bcd->ba", {{'a', 36}, {'b', 8}, {'c', 16}, {'d', 5}}, dtype),
               {"gett"}, effort);
    check_path(contraction("kib,jkb->jib", {{'i', 9}, {'j', 7}, {'k', 6}, {'b', 3}}, dtype),
               {"gett"}, effort);
  }
  for (const DType dtype : floats) {
    Case problem = contraction("ki,kj->ji", {{'i', 260}, {'j', 132}, {'k', 7}}, dtype);
    problem.scale_s = 3;
    problem.scale_c = -2;
    problem.in_place = true;
    check_path(problem, {"gett"}, effort);
  }
}

void variations_on_every_engine(const Effort& effort) {
  const Extents extents{{'a', 2}, {'b', 37}, {'c', 36}, {'k', 19}};
  for (const Case& plain :
       {dense_case(Family::trinary, "bc,c,bc->bc", extents),
        dense_case(Family::trinary, "cb,bc,cb->bc", extents),
        dense_case(Family::reduction, "abk->ab", extents),
        dense_case(Family::reduction, "akb->ab", extents), contraction("bk,kc->bc", extents)}) {
    for (const Variation& variation : variations()) {
      for (const Case& problem : variation.cases(plain)) check_engines(problem, effort);
    }
  }
}

void cublas_arguments(const Effort& effort) {
  const Extents extents{{'b', 3}, {'i', 5}, {'j', 6}, {'k', 7}};
  const auto takes = [&](const Case& problem) {
    return check_engines(problem, effort).find("cublas") != nullptr;
  };
  for (const char* equation : {"ik,kj->ij", "ki,kj->ij", "ik,jk->ij", "ki,jk->ji", "ik,k->i",
                               "k,kj->j", "k,k->", "bik,bkj->bij", "ibk,kbj->jbi", "bki,jk->bji"}) {
    expect(takes(contraction(equation, extents)) == detail::cuda::runtime.why_no_blas().empty(),
           equation);
  }
  for (const DType dtype : floats) {
    Case problem = contraction("ki,kj->ij", extents, dtype);
    problem.a.op = Op::conj;
    problem.scale_s = 2;
    problem.scale_c = 0.5;
    problem.c->layout = Layout::column_major(problem.d.layout.shape());
    expect(takes(problem) == detail::cuda::runtime.why_no_blas().empty(), to_string(dtype));
  }
  expect(!takes(contraction("ikb,kjb->ijb", extents)), "no matrix has a unit stride");
  // cuBLAS conjugates only what it transposes, so it must take this some other way, or not at all.
  Case untransposed = contraction("ik,kj->ij", extents, c64);
  untransposed.a.op = Op::conj;
  check_engines(untransposed, effort);
}

}  // namespace

std::vector<Check> kernel_checks() {
  return {
      {"small_permutations", small_random_cases<Family::permutation>},
      {"small_binary_operations", small_random_cases<Family::binary>},
      {"small_trinary_operations", small_random_cases<Family::trinary>},
      {"small_reductions", small_random_cases<Family::reduction>},
      {"small_contractions", small_random_cases<Family::contraction>},
      {"large_permutations", large_random_cases<Family::permutation>},
      {"large_trinary_operations", large_random_cases<Family::trinary>},
      {"large_reductions", large_random_cases<Family::reduction>},
      {"large_contractions", large_random_cases<Family::contraction>},
      {"tiles_of_every_element_size", tiles_of_every_element_size},
      {"fused_trinary", fused_trinary},
      {"every_unary_operator", every_unary_operator},
      {"every_conversion", every_conversion},
      {"converted_windows", converted_windows},
      {"reductions_over_every_subset", reductions_over_every_subset},
      {"split_reductions", split_reductions},
      {"gett_layouts", gett_layouts},
      {"variations_on_every_engine", variations_on_every_engine},
      {"cublas_arguments", cublas_arguments},
  };
}

}  // namespace einloom::test
