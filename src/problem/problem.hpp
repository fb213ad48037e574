#pragma once

// One kernel launch, as a value:
//
//     D = merge( s * fold( combine(a * fA(A), b * fB(B)) ), c * fC(C) )
//
// The fold runs over the modes that D lacks. A Problem holds no pointers, labels or scalar values,
// so it prints, compares and hashes, and every back end plans from it.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <einloom/dtype.hpp>
#include <einloom/op.hpp>
#include <einloom/options.hpp>

#include "core/operators.hpp"

namespace einloom::detail {

/// The four operands. Unscoped, because they index the arrays below.
enum Role : std::uint8_t { A, B, C, D };

/// A set of operands.
using Roles = std::uint8_t;

constexpr Roles bit(Role role) { return static_cast<Roles>(1U << role); }

struct Mode {
  std::int64_t extent = 1;
  /// In elements. Zero for an operand that lacks the mode or is broadcast along it.
  std::array<std::int64_t, 4> stride{};
  /// Who has the mode. A zero stride does not tell: empty arrays have those.
  Roles roles = 0;
  std::int8_t twin = 0;  ///< see twins.hpp; 0 for none

  bool in(Role role) const { return (roles & bit(role)) != 0; }
  bool operator==(const Mode&) const = default;
};

enum class Symmetry : std::uint8_t { none, symmetric, hermitian };

struct Problem {
  std::vector<Mode> modes;
  /// An absent operand's entry repeats D's.
  std::array<DType, 4> dtype{};
  /// All arithmetic is in this type, and is rounded once into D. It is f32, f64, c64, c128,
  /// boolean (add is OR, mul is AND) or an integer type, which wraps. No operand's type is wider,
  /// except for an integer beside another, and none is floating unless this is.
  DType compute{};
  std::array<Op, 3> unary{Op::identity, Op::identity, Op::identity};  ///< fA, fB and fC
  std::optional<BinaryOp> combine;                                    ///< absent when there is no B
  std::optional<BinaryOp> fold;   ///< absent when D has every mode
  std::optional<BinaryOp> merge;  ///< absent when there is no C
  Precision precision = Precision::standard;
  /// A fill has no A, B or fold: D = merge(s * a, c * fC(C)).
  bool is_fill = false;
  Symmetry symmetry = Symmetry::none;  ///< see twins.hpp

  enum class Kind : std::uint8_t {
    elementwise,  ///< no fold: a fill, a copy, a cast, a permutation or a formula
    reduction,    ///< a fold of A alone
    contraction,  ///< a sum of products of A and B
  };
  Kind kind() const {
    return !fold ? Kind::elementwise : combine ? Kind::contraction : Kind::reduction;
  }

  bool operator==(const Problem&) const = default;
};

inline bool has_operand(const Problem& problem, Role role) {
  if (role == A) return !problem.is_fill;
  return role == B ? problem.combine.has_value() : role != C || problem.merge.has_value();
}

std::vector<std::int64_t> extents_of(const Problem& problem);
std::size_t hash(const Problem& problem);
std::string to_string(BinaryOp op);
std::string to_string(const Problem& problem);

}  // namespace einloom::detail
