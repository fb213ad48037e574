#include "ops/huge_tensors.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string>

#include "support/check_planner.hpp"
#include "support/cpu_engines.hpp"
#include "support/oracle.hpp"
#include "support/random.hpp"
#include "support/sparse_operands.hpp"

namespace einloom::test {
namespace {

// Its square is 2^31 and a tenth, so many of the samples lie beyond 2^31.
constexpr std::int64_t n = 48'611;
// Elements of D that are given to the oracle, which could not afford them all.
constexpr int samples = 1000;

Case huge_case(Method method) {
  using enum Family;
  using enum DType;
  const std::map<char, std::int64_t> extents{{'i', n}, {'k', n}, {'j', 16}};
  const auto of = [&](Family family, const char* equation, DType inputs, DType output) {
    Case problem = dense_case(family, equation, extents, inputs);
    problem.d.dtype = output;
    if (problem.fold) problem.c = problem.d;
    return problem;
  };
  switch (method) {
    case Method::rows: return of(binary, "ik,k->ik", u8, u8);
    case Method::staging: return of(permutation, "ki->ik", u8, i8);
    case Method::transpose: return of(permutation, "ki->ik", u8, u8);
    case Method::outer_product: return of(contraction, "i,k->ik", f32, bf16);
    case Method::reduce_along: return of(reduction, "ik->i", u8, i32);
    case Method::reduce_across: return of(reduction, "ki->i", u8, i32);
    case Method::direct: return of(contraction, "ik,k->i", u8, i32);
    case Method::packed: return of(contraction, "ik,kj->ij", u8, i32);
    case Method::panel: return of(contraction, "ik,kj->ij", f32, f32);
    case Method::short_sum:
      return dense_case(contraction, "xa,xy->ya", {{'a', n / 2 * n}, {'x', 2}, {'y', 2}}, u8);
    case Method::gemv: return of(contraction, "ki,k->i", i32, i32);  // it converts nothing
    case Method::ttgt:
      return dense_case(contraction, "axb,yx->yba", {{'a', n / 2}, {'b', n}, {'x', 2}, {'y', 2}},
                        u8);
    case Method::matrix_unit: return of(contraction, "ik,kj->ij", bf16, f32);
  }
  throw std::logic_error("no such method");
}

void fill(Random& random, DType dtype, std::span<std::byte> storage) {
  // Floats are from 1 to 2, or from 2 to 4. The patterns serve both f32 and bf16.
  const std::uint64_t free_bits = holds_integers(dtype) ? ~0ULL : 0x007F'007F'007F'007F;
  const std::uint64_t set_bits = holds_integers(dtype) ? 0 : 0x3F80'4000'4000'3F80;
  for (std::size_t at = 0; at < storage.size(); at += sizeof(std::uint64_t)) {
    const std::uint64_t bits = (random.bits() & free_bits) | set_bits;
    std::memcpy(&storage[at], &bits, sizeof bits);
  }
}

// The part of a case that makes one element of D: the first, the last, or any.
Case one_element(Case problem, int sample, Random& random) {
  const Operand d = problem.d;
  for (std::size_t kept = 0; kept < d.labels.size(); ++kept) {
    const std::int64_t last = d.layout.shape()[kept] - 1;
    const std::int64_t index = sample < 2 ? sample * last : random.integer(0, last);
    for (int role = 0; role < 4; ++role) {
      Operand* operand = problem.operand(role);
      for (std::size_t axis = 0; operand != nullptr && axis < operand->labels.size(); ++axis) {
        if (operand->labels[axis] != d.labels[kept]) continue;
        const Layout& layout = operand->layout;
        Shape shape = layout.shape();
        shape[axis] = 1;
        operand->layout =
            Layout(shape, layout.strides(), layout.offset() + index * layout.strides()[axis]);
      }
    }
  }
  return problem;
}

bool check_huge_tensor(Method method) {
  const detail::cpu::Machine& machine = detail::cpu::this_machine();
  if (method == Method::matrix_unit && !machine.has(detail::cpu::feature::amx_bf16)) {
    std::printf("%s: skipped, since this processor has none\n", name_of(method));
    return true;
  }
  const Case problem = huge_case(method);
  const std::vector<detail::LaunchPtr> launches =
      launches_of(only(method, machine), problem, {.threads = 3});
  if (launches.empty()) {
    std::printf("%s: does NOT take %s\n", name_of(method), to_string(problem).c_str());
    return false;
  }

  Random random(1);
  const SparseOperands operands(problem);
  for (int role = 0; role < (problem.fold ? 2 : 3); ++role) {
    if (problem.operand(role) != nullptr)
      fill(random, problem.operand(role)->dtype, operands.storage(role));
  }
  run_launch(*launches[0], problem, operands.origins());

  std::string fault;
  for (int sample = 0; fault.empty() && sample < samples; ++sample) {
    fault = Expected(one_element(problem, sample, random), operands.inputs())
                .compare(operands.storage(3).data());
  }
  const std::int64_t size = std::max(problem.a.layout.size(), problem.d.layout.size());
  std::printf("%s on %s elements: %s (%s)\n", name_of(method), std::to_string(size).c_str(),
              fault.empty() ? "right" : fault.c_str(), launches[0]->describe().c_str());
  std::fflush(stdout);
  return fault.empty();
}

}  // namespace

bool check_huge_tensors() {
  bool are_right = true;
  for (std::size_t i = 0; i < method_names.size(); ++i)
    are_right &= check_huge_tensor(static_cast<Method>(i));
  return are_right;
}

}  // namespace einloom::test
