#pragma once

// The vector wrapper: the compiler's vector extensions, plus the few operations that need an
// intrinsic. Each is also written in plain code, for where the instruction set is absent, so the
// same kernels compile for NEON, for SSE2, and at 64 bytes for a processor without AVX-512.

#include <cstdint>
#include <type_traits>
#include <utility>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include <einloom/small_float.hpp>

#include "cpu/kernels/table.hpp"

/// For the pieces of a hot loop, whose vectors must stay in registers.
#if defined(EINLOOM_EMULATED)
#define EINLOOM_HOT inline
#define EINLOOM_HOT_LAMBDA
#else
#define EINLOOM_HOT [[gnu::always_inline]] inline
#define EINLOOM_HOT_LAMBDA __attribute__((always_inline))
#endif

/// Before a loop over registers, whose trip count is a constant.
#if defined(EINLOOM_EMULATED)
#define EINLOOM_UNROLL
#else
#define EINLOOM_UNROLL _Pragma("GCC unroll 64")
#endif

namespace einloom::detail::cpu::EINLOOM_TABLE {

inline constexpr int vector_bytes = EINLOOM_VECTOR_BYTES;
#if defined(__aarch64__) || EINLOOM_VECTOR_BYTES == 64
inline constexpr int vector_registers = 32;
#else
inline constexpr int vector_registers = 16;
#endif

template <class T>
inline constexpr int lanes = vector_bytes / sizeof(T);

template <class T, int Lanes>
struct VecOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias
  typedef T type __attribute__((vector_size(Lanes * sizeof(T))));
};

/// A full register of T unless `Lanes` says otherwise.
template <class T, int Lanes = lanes<T>>
using Vec = typename VecOf<T, Lanes>::type;

template <class V>
using Lane = std::remove_cvref_t<decltype(std::declval<V>()[0])>;

template <class V>
inline constexpr int lanes_of = sizeof(V) / sizeof(Lane<V>);

template <class T>
EINLOOM_HOT constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
EINLOOM_HOT constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

/// How many parts of this size it takes to hold `count`.
EINLOOM_HOT constexpr std::int64_t parts_of(std::int64_t count, std::int64_t size) {
  return (count + size - 1) / size;
}

template <class To, class From>
EINLOOM_HOT To bits_as(From from) {
  return __builtin_bit_cast(To, from);
}

// Memory. No access but `store_non_temporal` needs any alignment.

template <class V>
EINLOOM_HOT V load(const void* from) {
  V v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

template <class V>
EINLOOM_HOT void store(void* to, V v) {
  __builtin_memcpy(to, &v, sizeof v);
}

/// Copies fewer than `2 * Most` bytes in pieces of fixed size: cheaper than a call to memcpy. They
/// are a multiple of `Least`.
template <int Most, int Least = 1>
EINLOOM_HOT void copy_short(void* to, const void* from, int bytes) {
  auto* out = static_cast<char*>(to);
  const auto* in = static_cast<const char*>(from);
  if (bytes >= Most) {
    __builtin_memcpy(out, in, Most);
    if constexpr (Most > Least) __builtin_memcpy(out + bytes - Most, in + bytes - Most, Most);
  } else if constexpr (Most > Least) {
    copy_short<Most / 2, Least>(to, from, bytes);
  }
}

/// The first `count` lanes, from none to all; the others are zero and their memory is not touched.
template <class V>
EINLOOM_HOT V load_partial(const void* from, int count) {
  const int bytes = count * static_cast<int>(sizeof(Lane<V>));
#if defined(__AVX512BW__)
  const std::uint64_t mask = bytes == 64 ? ~0ULL : (1ULL << bytes) - 1;
  if constexpr (sizeof(V) == 64) return bits_as<V>(_mm512_maskz_loadu_epi8(mask, from));
  if constexpr (sizeof(V) == 32) return bits_as<V>(_mm256_maskz_loadu_epi8(mask, from));
  if constexpr (sizeof(V) == 16) return bits_as<V>(_mm_maskz_loadu_epi8(mask, from));
#elif defined(__AVX2__)
  if constexpr (sizeof(V) == 32 && sizeof(Lane<V>) >= 4) {
    const auto mask = Vec<int>{0, 4, 8, 12, 16, 20, 24, 28} < bytes;
    return bits_as<V>(_mm256_maskload_ps(static_cast<const float*>(from), bits_as<__m256i>(mask)));
  }
#endif
  V v{};
  if (bytes == sizeof(V)) return load<V>(from);
  copy_short<sizeof(V) / 2, sizeof(Lane<V>)>(&v, from, bytes);
  return v;
}

/// AVX2's masked store is left alone: it is microcoded on AMD's processors.
template <class V>
EINLOOM_HOT void store_partial(void* to, V v, int count) {
  const int bytes = count * static_cast<int>(sizeof(Lane<V>));
#if defined(__AVX512BW__)
  const std::uint64_t mask = bytes == 64 ? ~0ULL : (1ULL << bytes) - 1;
  if constexpr (sizeof(V) == 64) return _mm512_mask_storeu_epi8(to, mask, bits_as<__m512i>(v));
  if constexpr (sizeof(V) == 32) return _mm256_mask_storeu_epi8(to, mask, bits_as<__m256i>(v));
  if constexpr (sizeof(V) == 16) return _mm_mask_storeu_epi8(to, mask, bits_as<__m128i>(v));
#endif
  if (bytes == sizeof(V)) return store(to, v);
  copy_short<sizeof(V) / 2, sizeof(Lane<V>)>(to, &v, bytes);
}

/// Stores past the caches, to an address aligned to the vector. It pays only when whole lines are
/// written close together in time. Call `store_fence` before another thread may read.
template <class V>
EINLOOM_HOT void store_non_temporal(void* to, V v) {
#if defined(__AVX512F__)
  if constexpr (sizeof(V) == 64) {
    return _mm512_stream_si512(static_cast<__m512i*>(to), bits_as<__m512i>(v));
  }
#endif
#if defined(__AVX2__)
  if constexpr (sizeof(V) == 32) {
    return _mm256_stream_si256(static_cast<__m256i*>(to), bits_as<__m256i>(v));
  }
#endif
#if defined(__SSE2__)
  if constexpr (sizeof(V) == 16) {
    return _mm_stream_si128(static_cast<__m128i*>(to), bits_as<__m128i>(v));
  }
#endif
#if defined(EINLOOM_EMULATED)
  if (reinterpret_cast<std::uintptr_t>(to) % sizeof(V) != 0) __builtin_trap();  // as hardware does
#endif
  store(to, v);
}

EINLOOM_HOT void store_fence() {
#if defined(__SSE2__)
  _mm_sfence();
#endif
}

EINLOOM_HOT void prefetch(const void* address) { __builtin_prefetch(address, 0, 3); }
EINLOOM_HOT void prefetch_to_l2(const void* address) { __builtin_prefetch(address, 0, 2); }

/// For a sequence that the hardware would follow by itself. Vectors as wide as a line nearly all
/// straddle two, and are slow even from L2 unless both are in L1 already.
EINLOOM_HOT void prefetch_if_wide(const void* address, std::int64_t lines_ahead = 8) {
  if constexpr (vector_bytes == line_bytes)
    prefetch(static_cast<const char*>(address) + lines_ahead * line_bytes);
}

// Arithmetic.

template <class V>
EINLOOM_HOT V broadcast(Lane<V> x) {
  return x - V{};  // unlike a sum, this keeps the sign of zero, so it folds away
}

/// a * b + c, of vectors or scalars. Rounded once where the processor can.
template <class V>
EINLOOM_HOT V fma(V a, V b, V c) {
#if defined(__AVX512F__)
  if constexpr (std::is_same_v<V, Vec<float, 16>>) return _mm512_fmadd_ps(a, b, c);
  if constexpr (std::is_same_v<V, Vec<double, 8>>) return _mm512_fmadd_pd(a, b, c);
#endif
#if defined(__FMA__)
  if constexpr (std::is_same_v<V, Vec<float, 8>>) return _mm256_fmadd_ps(a, b, c);
  if constexpr (std::is_same_v<V, Vec<double, 4>>) return _mm256_fmadd_pd(a, b, c);
  if constexpr (std::is_same_v<V, Vec<float, 4>>) return _mm_fmadd_ps(a, b, c);
  if constexpr (std::is_same_v<V, Vec<double, 2>>) return _mm_fmadd_pd(a, b, c);
#elif defined(__aarch64__)
  if constexpr (std::is_same_v<V, Vec<float, 4>>) return vfmaq_f32(c, a, b);
  if constexpr (std::is_same_v<V, Vec<double, 2>>) return vfmaq_f64(c, a, b);
#endif
#if defined(__FMA__) || defined(__aarch64__)
  if constexpr (std::is_same_v<V, float>) return __builtin_fmaf(a, b, c);
  if constexpr (std::is_same_v<V, double>) return __builtin_fma(a, b, c);
#endif
  return a * b + c;
}

/// sum = fma(a, b, sum) for floats, in the sum's own register and before any later load. Given the
/// choice, GCC overwrites a factor instead and Clang loads early, and either makes an unrolled loop
/// spill.
template <class V>
EINLOOM_HOT void add_product_in_place(V& sum, V a, V b) {
#if defined(__FMA__)
  if constexpr (std::is_same_v<Lane<V>, float>) {
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  } else {
    asm("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  }
#else
  sum = fma(a, b, sum);
#endif
#if defined(__clang__) && defined(__FMA__)
  asm volatile("" : "+v"(sum) : : "memory");
#endif
}

// Moving lanes.

template <class V, int... I>
EINLOOM_HOT V lane_numbers(std::integer_sequence<int, I...> /*lanes*/) {
  return V{static_cast<Lane<V>>(I)...};
}

/// 0, 1, 2, ...
template <class V>
EINLOOM_HOT V lane_numbers() {
  return lane_numbers<V>(std::make_integer_sequence<int, lanes_of<V>>{});
}

template <int Lanes, auto Pick, class V, int... I>
EINLOOM_HOT auto shuffle_by(V a, V b, std::integer_sequence<int, I...> /*lanes*/) {
  return __builtin_shufflevector(a, b, std::integral_constant<int, Pick(I)>::value...);
}

/// Lane i of the result is lane `Pick(i)` of `a` followed by `b`.
template <auto Pick, int Lanes = 0, class V>
EINLOOM_HOT auto shuffle(V a, V b) {
  constexpr int count = Lanes == 0 ? lanes_of<V> : Lanes;
  return shuffle_by<count, Pick>(a, b, std::make_integer_sequence<int, count>{});
}

template <int Start>
constexpr int pick_from(int i) {
  return Start + i;
}

template <class V>
EINLOOM_HOT auto low_half(V v) {
  return shuffle<pick_from<0>, lanes_of<V> / 2>(v, v);
}

template <class V>
EINLOOM_HOT auto high_half(V v) {
  return shuffle<pick_from<lanes_of<V> / 2>, lanes_of<V> / 2>(v, v);
}

template <class V>
EINLOOM_HOT auto join(V low, V high) {
#if defined(__AVX512F__)
  // Left to itself, GCC would not insert straight from memory.
  using Joined = Vec<Lane<V>, 2 * lanes_of<V>>;
  if constexpr (sizeof(V) == 16) {
    return bits_as<Joined>(_mm256_set_m128(bits_as<__m128>(high), bits_as<__m128>(low)));
  } else {
    return bits_as<Joined>(
        _mm512_insertf32x8(_mm512_castps256_ps512(bits_as<__m256>(low)), bits_as<__m256>(high), 1));
  }
#else
  return shuffle<pick_from<0>, 2 * lanes_of<V>>(low, high);
#endif
}

/// Within each group of `Group` lanes, alternates between the two vectors' low or high halves.
template <int Lanes, int Group, int High>
constexpr int pick_zip(int i) {
  return i / Group * Group + High * Group / 2 + i % Group / 2 + i % 2 * Lanes;
}

/// The even or the odd groups of `Group` lanes, from both vectors.
template <int Group, int Odd>
constexpr int pick_unzip(int i) {
  return (2 * (i / Group) + Odd) * Group + i % Group;
}

/// `pick_zip` for elements of `Words` lanes.
template <int Lanes, int Group, int High, int Words>
constexpr int pick_zip_words(int i) {
  return pick_zip<Lanes / Words, Group, High>(i / Words) * Words + i % Words;
}

/// Transposes each square that `Side` neighbouring elements of the rows form. An element has
/// `Words` lanes. Squares no wider than a window need only the cheap shuffles.
template <int Words, class V, int Side>
EINLOOM_HOT void transpose_squares(V (&rows)[Side]) {
  EINLOOM_UNROLL
  for (int stage = 1; stage < Side; stage *= 2) {
    V zipped[Side];
    EINLOOM_UNROLL
    for (int i = 0; i + 1 < Side; i += 2) {
      const V low = rows[i / 2], high = rows[(i + Side) / 2];
      zipped[i] = shuffle<pick_zip_words<lanes_of<V>, Side, 0, Words>>(low, high);
      zipped[i + 1] = shuffle<pick_zip_words<lanes_of<V>, Side, 1, Words>>(low, high);
    }
    EINLOOM_UNROLL
    for (int i = 0; i < Side; ++i) rows[i] = zipped[i];
  }
}

// Complex numbers, as pairs of lanes.

constexpr int pick_real(int i) { return i & ~1; }
constexpr int pick_imaginary(int i) { return i | 1; }
constexpr int pick_swapped(int i) { return i ^ 1; }

/// Exchanges real and imaginary parts.
template <class V>
EINLOOM_HOT V swap_parts(V v) {
  return shuffle<pick_swapped>(v, v);
}

/// `even`, `odd`, `even`, ...
template <class V>
EINLOOM_HOT V alternate(Lane<V> even, Lane<V> odd) {
  return shuffle<pick_zip<lanes_of<V>, 2, 0>>(broadcast<V>(even), broadcast<V>(odd));
}

// Halves.

/// The bits of as many 16-bit floats as a register holds f32.
using Halves = Vec<std::uint16_t, lanes<float>>;

EINLOOM_HOT Vec<float> widen_f16(Halves bits) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtph_ps(0xFFFF, bits_as<__m256i>(bits));
#elif defined(__F16C__)
  return _mm256_cvtph_ps(bits_as<__m128i>(bits));
#else
  Vec<float> wide{};
  for (int i = 0; i < lanes<float>; ++i) wide[i] = float16::from_bits(bits[i]);
  return wide;
#endif
}

EINLOOM_HOT Halves narrow_f16(Vec<float> wide) {
#if defined(__AVX512F__)
  return bits_as<Halves>(_mm512_maskz_cvtps_ph(0xFFFF, wide, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__F16C__)
  return bits_as<Halves>(_mm256_cvtps_ph(wide, _MM_FROUND_TO_NEAREST_INT));
#else
  Halves bits{};
  for (int i = 0; i < lanes<float>; ++i) bits[i] = float16(float{wide[i]}).bits();
  return bits;
#endif
}

EINLOOM_HOT Vec<float> widen_bf16(Halves bits) {
  using Words = Vec<std::uint32_t>;
#if defined(__AVX512F__)  // GCC 12 would widen each half of the vector by itself
  const auto words = bits_as<Words>(_mm512_maskz_cvtepu16_epi32(0xFFFF, bits_as<__m256i>(bits)));
#else
  const auto words = __builtin_convertvector(bits, Words);
#endif
  return bits_as<Vec<float>>(words << 16);
}

/// The bits of f32, with denormals made zero, as the bf16 instructions make them.
template <class V>
EINLOOM_HOT Vec<float> flushed(V v) {
  const auto bits = bits_as<Vec<std::uint32_t>>(v);
  // Adding all ones to an exponent carries unless it is zero.
  const auto is_normal = -(((bits & 0x7F800000U) + 0x7F800000U) >> 31);
  return bits_as<Vec<float>>(bits & (is_normal | 0x80000000U));
}

EINLOOM_HOT Halves narrow_bf16(Vec<float> wide) {
  const auto bits = bits_as<Vec<std::uint32_t>>(wide);
  const auto rounded = bits + 0x7FFFU + ((bits >> 16) & 1U);
  const auto is_nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
  return __builtin_convertvector((is_nan ? bits | 0x400000U : rounded) >> 16, Halves);
}

}  // namespace einloom::detail::cpu::EINLOOM_TABLE
