#pragma once

// How kernels find elements. Several modes are counted by one linear index, of which each mode is a
// digit; taking the index apart gives an offset into every operand. Division is by precomputed
// multiplication, in 32 bits where the index fits and in 64 where not. Offsets are always 64-bit.

#include <cstdint>

#include <einloom/small_float.hpp>

namespace einloom::detail::cuda {

/// Divides numbers whose top bit is clear by a constant, as Granlund and Montgomery do.
struct Divisor {
  std::uint64_t value;
  std::uint64_t multiplier;  ///< for numbers of the width it was made for
  int shift;

  template <class Word>
  static constexpr Divisor make(std::uint64_t divisor) {
    int bits = 0;
    while ((std::uint64_t{1} << bits) < divisor) ++bits;
    const __uint128_t excess = (std::uint64_t{1} << bits) - divisor;
    return {divisor, static_cast<std::uint64_t>((excess << 8 * sizeof(Word)) / divisor) + 1, bits};
  }

  /// Leaves the quotient in `number`, and returns the remainder.
  template <class Word>
  EINLOOM_INLINE Word split(Word& number) const {
    const Word quotient = (high_product(number, static_cast<Word>(multiplier)) + number) >> shift;
    const Word remainder = number - quotient * static_cast<Word>(value);
    number = quotient;
    return remainder;
  }

 private:
  EINLOOM_INLINE static std::uint32_t high_product(std::uint32_t x, std::uint32_t y) {
    return static_cast<std::uint32_t>(std::uint64_t{x} * y >> 32);
  }
  EINLOOM_INLINE static std::uint64_t high_product(std::uint64_t x, std::uint64_t y) {
    return static_cast<std::uint64_t>(__uint128_t{x} * y >> 64);
  }
};

struct Digit {
  Divisor extent;
  std::int64_t stride[4];  ///< in bytes, by Role
};

/// Keeps a kernel's parameters within CUDA's 4 KiB. A problem with more has some 2^58 terms.
inline constexpr int max_digits = 58;

/// A run of digits, least significant first, that one index counts through.
struct Group {
  std::int64_t size = 1;
  int begin = 0;
  int end = 0;

  EINLOOM_INLINE bool is_long() const { return size > INT32_MAX; }
};

/// Calls `add(digit, i, value)` with the value that each digit of `group` has in `index[i]`.
template <class Word, int Count, class Add>
EINLOOM_INLINE void take_apart(const Digit* digits, const Group& group,
                               const std::int64_t (&index)[Count], Add add) {
  if (group.begin == group.end) return;
  Word rest[Count];
  for (int i = 0; i < Count; ++i) rest[i] = static_cast<Word>(index[i]);
  const int last = group.end - 1;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
  for (int place = group.begin; place < last; ++place) {
    for (int i = 0; i < Count; ++i) add(digits[place], i, digits[place].extent.split(rest[i]));
  }
  for (int i = 0; i < Count; ++i) add(digits[last], i, rest[i]);
}

template <int Count, class Add>
EINLOOM_INLINE void for_each_digit(const Digit* digits, const Group& group,
                                   const std::int64_t (&index)[Count], Add add) {
  if (group.is_long()) {
    take_apart<std::uint64_t>(digits, group, index, add);
  } else {
    take_apart<std::uint32_t>(digits, group, index, add);
  }
}

/// Adds where several indices lie in one operand to `offset`.
template <int Count>
EINLOOM_INLINE void locate(const Digit* digits, const Group& group, int role,
                           const std::int64_t (&index)[Count], std::int64_t (&offset)[Count]) {
  for_each_digit(digits, group, index, [&](const Digit& digit, int i, std::int64_t value) {
    offset[i] += value * digit.stride[role];
  });
}

/// Adds where one index lies in each operand to `offset`.
EINLOOM_INLINE void locate(const Digit* digits, const Group& group, std::int64_t index,
                           std::int64_t (&offset)[4]) {
  const std::int64_t indices[1] = {index};
  for_each_digit(digits, group, indices, [&](const Digit& digit, int, std::int64_t value) {
    for (int role = 0; role < 4; ++role) offset[role] += value * digit.stride[role];
  });
}

}  // namespace einloom::detail::cuda
