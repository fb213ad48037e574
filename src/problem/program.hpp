#pragma once

// Lowering: from the Problem that a caller wrote to canonical ones that a back end can plan.
//
// The caller's Problem may have modes in any order, of any extent and with strides of any sign. It
// usually becomes one step. It takes more, through temporaries in a scratch buffer, when a label is
// summed first or an operand is transposed. Nothing here knows a device.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "problem/loop.hpp"
#include "problem/problem.hpp"

namespace einloom::detail {

inline constexpr std::array<Place, 4> callers_places{{{A}, {B}, {C}, {D}}};

struct Step {
  Problem problem;
  std::array<Place, 4> place = callers_places;
  Scaling scaling = Scaling::callers;
};

/// Only the last step writes the caller's D.
struct Program {
  std::vector<Step> steps;  ///< each canonical; none if D is empty
  std::size_t scratch_bytes = 0;
};

/// Makes a step's Problem canonical, and moves its places to where its operands then begin.
void canonicalize(Step& step);

/// Adds room for an array to a program's scratch memory.
Place allocate(Program& program, std::int64_t elements, DType dtype);

/// The choices that lowering leaves open. They matter only to a contraction.
struct Lowering {
  /// Sums a folded mode that only one factor has before multiplying. It costs a temporary, and
  /// saves a factor of the mode's extent.
  bool sum_first = true;
  /// Which of A, B and D go through a temporary that is laid out as a batch of matrices.
  Roles transposed = 0;
  /// Whether such a temporary has its operand's half type, wherever that changes no value.
  bool keeps_halves = false;
};

/// A fold of max or min over an empty mode has no value, and must not come here.
Program lower(const Problem& problem, Lowering lowering = {});

/// D = c * fC(C): what a contraction or reduction comes to when its `s` is zero.
Program lower_without_product(const Problem& problem);

/// The last two steps of TTGT: a contraction into a dense buffer, and from there to D. `order`
/// lists D's modes, from the buffer's innermost outwards.
Program lower_through_buffer(const Problem& contraction, std::span<const int> order);

/// A canonical contraction as BLAS sees it, which adds to its output in place: with no C, and with
/// the modes fused that only C kept apart.
Problem without_c(Problem contraction);

/// Whether a canonical contraction is one batch of matrix products, as BLAS takes them.
bool is_matrix_product(const Problem& problem);

/// The cheapest choice of `Lowering::transposed` that leaves a matrix product.
Roles fewest_transposes(const Problem& problem, bool keeps_halves = false);

/// Gives `role` the strides of a dense array whose modes are in the order of its present ones.
/// Returns the number of elements.
std::int64_t make_dense(Problem& problem, Role role);

/// The Problem that copies an array with the D strides of `from` to one with those of `to`.
Problem copy_of_output(const Problem& from, const Problem& to);

}  // namespace einloom::detail
