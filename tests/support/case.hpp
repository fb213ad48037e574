#pragma once

// One test problem, in labels, with no data:
//
//     D = merge( s * fold( combine(a * fA(A), b * fB(B)) ), c * fC(C) )

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <einloom/operand.hpp>
#include <einloom/options.hpp>
#include <einloom/scalar.hpp>

#include "problem/problem.hpp"

namespace einloom::test {

enum class Family : std::uint8_t { contraction, permutation, binary, trinary, reduction };

inline constexpr std::array families{Family::contraction, Family::permutation, Family::binary,
                                     Family::trinary, Family::reduction};

struct Case {
  Family family;
  Operand a;
  std::optional<Operand> b;
  std::optional<Operand> c;
  Operand d;
  std::optional<Op> combine;  ///< with a B
  std::optional<Op> fold;     ///< for a contraction or reduction
  std::optional<Op> merge;    ///< with a C
  Scalar scale_a = 1;
  Scalar scale_b = 1;
  Scalar scale_s = 1;
  Scalar scale_c = 0;
  bool in_place = false;   ///< C is D: the same description and the same memory
  bool is_square = false;  ///< B is A: the same memory and layout, with labels of its own
  Precision precision = Precision::standard;
  std::uint64_t seed = 0;       ///< of the data
  bool special_values = false;  ///< a few elements of each input are infinite or NaN

  /// 0 to 3 are A to D. Null for one that is absent.
  const Operand* operand(int role) const;
  Operand* operand(int role);
};

/// From the start of an operand's storage to the end of its last element.
std::size_t storage_bytes(const Operand& operand);

/// The Problem that the library makes of a case, before lowering.
detail::Problem problem_of(const Case& problem);

/// Enough to write the case down again.
std::string to_string(const Case& problem);

/// Row-major operands from an equation such as "ij,jk->ik". Its inputs are A and B for a
/// contraction, A and C for a binary operation, and so on. A contraction or reduction gets a C like
/// its D, with `scale_c` 0. Other operators are add and other scalars 1; change what you need.
Case dense_case(Family family, std::string_view equation,
                const std::map<char, std::int64_t>& extents, DType dtype = DType::f32);

/// What `random_case` may vary.
struct Variety {
  /// The product of all extents is at most about this, and usually above its square root.
  std::int64_t work = 4000;
  int most_labels = 6;
  std::vector<DType> dtypes;  ///< to draw from; all of them if empty
  bool mixed_types = true;
  bool unary_operators = true;
  bool empty_modes = true;
  /// Negative, zero, gapped and tangled strides, diagonals, and extents of 1 that broadcast.
  bool odd_layouts = true;
};

/// A valid case. The same arguments give the same case on every platform.
Case random_case(Family family, std::uint64_t seed, const Variety& variety = {});

/// A contraction of a tensor with itself. The `work` is the size of that tensor.
Case random_square(std::uint64_t seed, Variety variety = {});

}  // namespace einloom::test
