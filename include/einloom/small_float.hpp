#pragma once

// The 16-bit and 8-bit floats. They are storage formats: arithmetic on them is done in `float`.

#include <cstdint>
#include <type_traits>

// Always inlined, so that code built for one instruction set leaves no copy for another to call.
#ifdef __CUDACC__
#define EINLOOM_INLINE __host__ __device__ __forceinline__
#else
#define EINLOOM_INLINE __attribute__((always_inline)) inline
#endif

namespace einloom {
namespace detail {

/// A binary float with a sign bit, `Exponent` exponent bits and `Mantissa` stored mantissa bits.
///
/// Conversion from any number rounds once, to nearest with ties to even, and keeps denormals.
/// Overflow gives infinity, or NaN in a format that has none. Conversion to `float` is exact.
template <class Bits, int Exponent, int Mantissa, bool HasInfinity>
class SmallFloat {
 public:
  SmallFloat() = default;

  template <class Number>
    requires std::is_arithmetic_v<Number>
  EINLOOM_INLINE constexpr SmallFloat(Number value) noexcept : bits_(encode(value)) {}

  EINLOOM_INLINE static constexpr SmallFloat from_bits(Bits bits) noexcept {
    return __builtin_bit_cast(SmallFloat, bits);
  }
  EINLOOM_INLINE constexpr Bits bits() const noexcept { return bits_; }

  EINLOOM_INLINE constexpr operator float() const noexcept {
    if constexpr (Exponent == 8) {
      return __builtin_bit_cast(float, static_cast<std::uint32_t>(bits_) << 16);
    } else {
      const std::uint32_t magnitude = bits_ & (sign_bit - 1);
      std::uint32_t wide = (magnitude << (23 - Mantissa)) + ((127U - bias) << 23);
      if (magnitude >= overflow) {
        wide |= 0x7F800000U;
      } else if (magnitude < (1U << Mantissa)) {
        constexpr float least = 1.0F / static_cast<float>(1U << (bias + Mantissa - 1));
        wide = __builtin_bit_cast(std::uint32_t, static_cast<float>(magnitude) * least);
      }
      return __builtin_bit_cast(float, wide | ((bits_ & sign_bit) << (31 - Exponent - Mantissa)));
    }
  }

 private:
  static constexpr int bias = (1 << (Exponent - 1)) - 1;
  static constexpr std::uint32_t sign_bit = 1U << (Exponent + Mantissa);
  static constexpr std::uint32_t overflow = sign_bit - (HasInfinity ? 1U << Mantissa : 1U);
  static constexpr std::uint32_t quiet_nan = overflow | (1U << (Mantissa - 1));

  template <class Word>
  EINLOOM_INLINE static constexpr Word shift_to_nearest_even(Word word, int shift) noexcept {
    return (word + (Word{1} << (shift - 1)) - 1 + ((word >> shift) & 1)) >> shift;
  }

  /// Rounds the IEEE float whose bits are `word`.
  template <int FromMantissa, int FromBias, class Word>
  EINLOOM_INLINE static constexpr Bits round(Word word) noexcept {
    constexpr Word implicit_one = Word{1} << FromMantissa;
    constexpr int dropped = FromMantissa - Mantissa;
    const Word magnitude = word & (~Word{0} >> 1);
    const int exponent = static_cast<int>(magnitude >> FromMantissa) - FromBias + bias;
    Word result = 0;
    if (magnitude > (2 * FromBias + 1) * implicit_one) {
      result = quiet_nan;
    } else if (exponent > 0 || FromBias == bias) {
      result = shift_to_nearest_even(magnitude - (FromBias - bias) * implicit_one, dropped);
      if (result > overflow) result = overflow;
    } else if (exponent >= -Mantissa) {
      const Word significand = (magnitude & (implicit_one - 1)) | implicit_one;
      result = shift_to_nearest_even(significand, dropped + 1 - exponent);
    }
    return static_cast<Bits>(result | (word == magnitude ? 0 : sign_bit));
  }

  template <class Number>
  EINLOOM_INLINE static constexpr Bits encode(Number value) noexcept {
    if constexpr (std::is_same_v<Number, float>) {
      return round<23, 127>(__builtin_bit_cast(std::uint32_t, value));
    } else {
      if constexpr (std::is_integral_v<Number> && sizeof(Number) == 8) {
        // A double would round first. Folding the low bits into a sticky one makes it exact.
        const bool huge = (value >> 53) != 0 && (value >> 53) != static_cast<Number>(-1);
        if (huge && (value & 0x7FF) != 0) value = (value & ~Number{0x7FF}) | 0x800;
      }
      return round<52, 1023>(__builtin_bit_cast(std::uint64_t, static_cast<double>(value)));
    }
  }

  Bits bits_;
};

}  // namespace detail

/// IEEE binary16.
using float16 = detail::SmallFloat<std::uint16_t, 5, 10, true>;
/// The upper half of a `float`.
using bfloat16 = detail::SmallFloat<std::uint16_t, 8, 7, true>;
/// Reaches 448 and has no infinity: `float8_e4m3fn` in PyTorch and ml_dtypes.
using float8_e4m3 = detail::SmallFloat<std::uint8_t, 4, 3, false>;
/// The upper half of a `float16`.
using float8_e5m2 = detail::SmallFloat<std::uint8_t, 5, 2, true>;

}  // namespace einloom
