// The GETT kernel: each of its units, crossed with each way to fetch, to bank and to write.

#include <algorithm>
#include <map>

#include "core/dtypes.hpp"
#include "core/message.hpp"
#include "cuda/checks/checks.hpp"

namespace einloom::test {
namespace {

using enum DType;
using Extents = std::map<char, std::int64_t>;

/// An engine, and the types and precision that lead to one of its units.
struct Way {
  std::string_view engine;
  DType dtype;
  std::string_view unit;
  Precision precision = Precision::standard;
};

constexpr Way ways[] = {
    {"mma", f16, "f16"},
    {"mma", bf16, "bf16"},
    {"mma", f32, "tf32", Precision::low},
    {"mma", f32, "3 x tf32", Precision::high},
    {"mma", f32, "f64"},
    {"mma", f64, "f64"},
    {"mma", c64, "f64"},
    {"mma", c128, "f64"},
    {"gett", f32},
    {"gett", f64},
    {"gett", c64},
    {"gett", c128},
    {"gett", i32},
    {"gett", i64},
};

Case case_for(const Way& way, std::string_view equation, const Extents& extents) {
  Case problem = dense_case(Family::contraction, equation, extents, way.dtype);
  problem.precision = way.precision;
  return problem;
}

/// Checks every launch, of which one must have the `fact` that the case is there for.
void check(const Way& way, const Case& problem, const Effort& effort,
           std::string_view fact = "tile", std::size_t workspace_limit = 0) {
  const detail::LaunchInfo all = check_engines(problem, effort, 0, workspace_limit, way.engine);
  const auto is_wanted = [&](const detail::LaunchInfo& launch) {
    const detail::LaunchInfo* own = launch.find(way.engine);
    return own != nullptr && own->has(fact) && own->word("in") == way.unit;
  };
  expect(std::ranges::any_of(all.steps, is_wanted),
         detail::concat(to_string(problem), " has no ", fact, ":\n", to_string(all)));
}

void gett_orders(const Effort& effort) {
  for (const Way& way : ways) {
    int number = 0;
    for (const char* equation : {"ik,kj->ij", "ki,kj->ji", "ik,jk->ji", "ki,jk->ij"}) {
      Case problem = case_for(way, equation, {{'i', 40}, {'j', 24}, {'k', 40}});
      if (number % 2 != 0) problem.a.op = Op::conj;
      if (number++ / 2 != 0) problem.b->op = Op::conj;
      check(way, problem, effort);
    }
  }
}

/// Accesses are narrowed by the extents when planning, and by the pointers when running.
void gett_narrow_accesses(const Effort& effort) {
  for (const Way& way : ways) {
    check(way, case_for(way, "ik,kj->ij", {{'i', 19}, {'j', 18}, {'k', 12}}), effort);
    check(way, case_for(way, "ik,kj->ji", {{'i', 19}, {'j', 7}, {'k', 9}}), effort);
    Case shifted = case_for(way, "ki,jk->ij", {{'i', 16}, {'j', 8}, {'k', 8}});
    for (const auto& [role, offset] : {std::pair{0, 2}, {1, 1}, {3, 1}}) {
      Layout& layout = shifted.operand(role)->layout;
      layout = Layout(layout.shape(), layout.strides(), offset);
    }
    check(way, shifted, effort);
  }
}

/// A and D begin with different modes of the rows, and there are more tiles than blocks.
void gett_persistent_blocks(const Effort& given) {
  Effort effort = given;
  effort.multiprocessors = 1;
  for (const Way& way : ways) {
    Case problem =
        case_for(way, "nafe,nfb->neba", {{'n', 3}, {'a', 24}, {'b', 3}, {'e', 16}, {'f', 5}});
    problem.scale_s = 3;
    problem.scale_c = -2;
    check(way, problem, effort, "persistent");
  }
  // Tiles of several steps, and of more than one table of depths.
  const Way& way = ways[0];
  check(way, case_for(way, "nik,njk->nij", {{'n', 5}, {'i', 3}, {'j', 2}, {'k', 136}}), effort,
        "persistent");
}

/// Ranges of K, and chunks within a range.
void gett_long_sums(const Effort& effort) {
  for (const Way& way : {ways[1], ways[5], ways[6], ways[8], ways[12]}) {
    Case problem = case_for(way, "bik,bkj->bij", {{'b', 2}, {'i', 5}, {'j', 8}, {'k', 530}});
    problem.scale_c = 1;
    check(way, problem, effort, "split-K", SIZE_MAX);
  }
  const Extents extents{{'i', 3}, {'j', 2}, {'k', 1100}};
  Case widened = case_for(ways[0], "ik,kj->ij", extents);
  widened.c->dtype = widened.d.dtype = f32;
  check(ways[0], widened, effort, "chunks");
  check(ways[3], case_for(ways[3], "ik,kj->ij", extents), effort, "chunks");
  check(ways[9], case_for(ways[9], "ik,kj->ij", {{'i', 3}, {'j', 2}, {'k', 8230}}), effort,
        "chunks");
}

void gett_special_values(const Effort& effort) {
  for (const Way& way : ways) {
    if (!detail::is_floating(way.dtype) || detail::is_complex(way.dtype)) continue;
    Case problem = case_for(way, "ik,kj->ij", {{'i', 33}, {'j', 17}, {'k', 11}});
    problem.special_values = true;
    check(way, problem, effort);
  }
}

void gett_conversions(const Effort& effort) {
  const auto mixed = [&](const Way& way, DType a, DType b) {
    for (const std::int64_t depth : {8, 7}) {
      Case problem = case_for(way, "ik,kj->ij", {{'i', 21}, {'j', 12}, {'k', depth}});
      problem.a.dtype = a;
      problem.b->dtype = b;
      problem.special_values = way.dtype == f32 && detail::is_floating(a) && detail::is_floating(b);
      check(way, problem, effort, depth == 8 ? "widening" : "tile");
      // A pointer that is not aligned for a copy leaves the way through registers.
      problem.a.layout = Layout(problem.a.layout.shape(), problem.a.layout.strides(), 1);
      if (depth == 8) check(way, problem, effort);
    }
  };
  mixed({"mma", f32, "tf32"}, f16, bf16);
  const Way two_products{"mma", f32, "2 x tf32", Precision::high};
  mixed(two_products, f32, bf16);
  mixed(two_products, f16, f32);
  mixed(ways[4], u8, f32);
  mixed(ways[5], f64, f32);
  mixed(ways[5], f16, i32);
  mixed(ways[8], bf16, i8);
  mixed(ways[7], f64, c64);
  mixed(ways[10], c64, f32);
  mixed(ways[13], u32, i16);
  for (const DType dtype : {boolean, i8, u16}) mixed({"gett", dtype}, dtype, dtype);
}

}  // namespace

std::vector<Check> gett_checks() {
  return {
      {"gett_orders", gett_orders},
      {"gett_narrow_accesses", gett_narrow_accesses},
      {"gett_persistent_blocks", gett_persistent_blocks},
      {"gett_long_sums", gett_long_sums},
      {"gett_special_values", gett_special_values},
      {"gett_conversions", gett_conversions},
  };
}

}  // namespace einloom::test
