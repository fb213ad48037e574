#pragma once

// Between memory and registers. A thread moves several packs at a time, each `Length` elements
// long, with all loads in flight together. The compute type itself and the usual type of half its
// size move as whole packs. The others move as the bits of single elements.

#include <cstring>

#include "cuda/kernels/arithmetic.cuh"
#include "cuda/kernels/unary.cuh"

namespace einloom::detail::cuda {

template <class T, int Length>
struct alignas(Length * sizeof(T)) Pack {
  T element[Length];
};

template <class T>
inline constexpr int pack_of = pack_length(sizeof(T));

template <class T>
EINLOOM_DEVICE bool is_native(DType dtype) {
  if constexpr (is_bits<T>) return true;
  if constexpr (std::is_same_v<T, Integer>) return dtype == DType::i64 || dtype == DType::u64;
  if constexpr (is_complex_value<T>) return dtype == (sizeof(T) == 8 ? DType::c64 : DType::c128);
  return dtype == (sizeof(T) == 4 ? DType::f32 : DType::f64);
}

/// Converts between any two of the arithmetic types, the small floats and Complex.
template <class To, class From>
EINLOOM_DEVICE To convert(From value) {
  if constexpr (is_complex_value<To>) {
    using Real = decltype(To::real);
    if constexpr (is_complex_value<From>) {
      return {static_cast<Real>(value.real), static_cast<Real>(value.imag)};
    } else {
      return {convert<Real>(value), 0};
    }
  } else if constexpr (is_complex_value<From>) {
    if constexpr (std::is_same_v<To, bool>) return value.real != 0 || value.imag != 0;
    return convert<To>(value.real);
  } else if constexpr (!std::is_arithmetic_v<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    // Drops the fraction and wraps, as Scalar does.
    if (value >= 0 && value < From{0x1p64})
      return static_cast<To>(static_cast<std::uint64_t>(value));
    return value < 0 && value >= From{-0x1p63} ? static_cast<To>(static_cast<Integer>(value)) : 0;
  } else {
    return static_cast<To>(value);
  }
}

/// The storage types of half the size of T that are common enough for an inline path.
template <class T>
struct Narrow {
  using Stored = std::conditional_t<std::is_integral_v<T>, std::int32_t,
                                    std::conditional_t<sizeof(T) == 8, float, double>>;
  EINLOOM_DEVICE static bool holds(DType dtype) {
    return dtype == (std::is_integral_v<T> ? DType::i32 : sizeof(T) == 8 ? DType::f32 : DType::f64);
  }
  EINLOOM_DEVICE static T widen(DType, Stored stored) { return convert<T>(stored); }
  /// Calls `visitor` with the function that narrows one value.
  template <class Visitor>
  EINLOOM_DEVICE static void narrow(DType, Visitor visitor) {
    visitor([](T value) { return convert<Stored>(value); });
  }
};

template <>
struct Narrow<float> {
  using Stored = std::uint16_t;
  EINLOOM_DEVICE static bool holds(DType dtype) {
    return dtype == DType::f16 || dtype == DType::bf16;
  }
  EINLOOM_DEVICE static float widen(DType dtype, Stored bits) {
    return dtype == DType::f16 ? from_f16(bits) : static_cast<float>(bfloat16::from_bits(bits));
  }
  template <class Visitor>
  EINLOOM_DEVICE static void narrow(DType dtype, Visitor visitor) {
    if (dtype == DType::f16) return visitor([](float value) { return to_f16(value); });
    visitor([](float value) { return to_bf16(value); });
  }
};

/// Calls `visitor` with `address` as a pointer to `dtype`, for the types that promote to T.
/// Those of double precision always have an inline path.
template <class T, class Visitor>
EINLOOM_DEVICE void visit_element(DType dtype, std::byte* address, Visitor visitor) {
  const auto as = [&]<class Host>(std::type_identity<Host>) {
    using Stored =
        std::conditional_t<std::is_same_v<Host, std::complex<float>>, Complex<float>, Host>;
    constexpr bool is_inline =
        std::is_same_v<Host, double> || std::is_same_v<Host, std::complex<double>>;
    constexpr bool can_occur =
        sizeof(Stored) <= sizeof(T) && (std::is_integral_v<Stored> || !std::is_integral_v<T>);
    if constexpr (can_occur && !is_inline) visitor(reinterpret_cast<Stored*>(address));
  };
  switch (dtype) {
#define EINLOOM_CASE(enumerator, Host) \
  case DType::enumerator: return as(std::type_identity<Host>{});
    EINLOOM_FOR_EACH_DTYPE(EINLOOM_CASE)
#undef EINLOOM_CASE
  }
}

/// Holds the bits of any element that promotes to T, and has no inline path.
template <class T>
using BitsFor =
    std::conditional_t<sizeof(T) == 4 || std::is_integral_v<T>, std::uint32_t, std::uint64_t>;

template <class T>
EINLOOM_OUTLINED T decode(DType dtype, BitsFor<T> bits) {
  T value{};
  visit_element<T>(dtype, nullptr, [&]<class Stored>(Stored*) {
    if constexpr (sizeof(Stored) <= sizeof bits) {
      Stored element;
      memcpy(static_cast<void*>(&element), &bits, sizeof element);
      value = convert<T>(element);
    }
  });
  return value;
}

template <class T>
EINLOOM_OUTLINED void store_converted(DType dtype, std::byte* address, T value) {
  visit_element<T>(dtype, address,
                   [&]<class Stored>(Stored* element) { *element = convert<Stored>(value); });
}

template <class Stored, int Packs, int Count>
EINLOOM_DEVICE void gather(const Array& array, const std::int64_t (&offset)[Packs],
                           Stored (&values)[Count]) {
  constexpr int length = Count / Packs;
  if (length == 1 || array.is_packed) {
#pragma unroll
    for (int i = 0; i < Packs; ++i) {
      const auto pack =
          read_memory(reinterpret_cast<const Pack<Stored, length>*>(array.data + offset[i]));
#pragma unroll
      for (int j = 0; j < length; ++j) values[i * length + j] = pack.element[j];
    }
  } else {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      values[i] = read_memory(reinterpret_cast<const Stored*>(array.data + offset[i / length] +
                                                              i % length * array.step));
    }
  }
}

/// Single elements of any size, extended with zeros.
template <class Wide, int Packs, int Count>
EINLOOM_DEVICE void gather_bits(const Array& array, const std::int64_t (&offset)[Packs],
                                Wide (&bits)[Count]) {
  const auto as = [&]<class Stored>(Stored) {
    constexpr int length = Count / Packs;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      bits[i] = read_memory(reinterpret_cast<const Stored*>(array.data + offset[i / length] +
                                                            i % length * array.step));
    }
  };
  if (array.element_bytes == 1) return as(std::uint8_t{});
  if (array.element_bytes == 2) return as(std::uint16_t{});
  if (array.element_bytes == 4 || sizeof(Wide) == 4) return as(std::uint32_t{});
  as(Wide{});
}

/// For an element that has no inline path, or any integer of up to 32 bits.
template <class T>
EINLOOM_DEVICE T from_bits(DType dtype, BitsFor<T> bits) {
  if constexpr (std::is_integral_v<T>) {
    return wrap(bits, dtype);
  } else {
    return decode<T>(dtype, bits);
  }
}

/// Converts the first elements of `bits`, which are narrower than T.
template <class T, int Count>
EINLOOM_DEVICE void unpack(const Array& array, std::uint64_t bits, T (&values)[Count]) {
  using Stored = typename Narrow<T>::Stored;
  if constexpr (Count * sizeof(Stored) <= sizeof bits) {
    if (Narrow<T>::holds(array.dtype)) {
      Stored stored[Count];
      memcpy(stored, &bits, sizeof stored);
#pragma unroll
      for (int i = 0; i < Count; ++i) values[i] = Narrow<T>::widen(array.dtype, stored[i]);
      return;
    }
  }
  const int spare = 64 - 8 * array.element_bytes;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    values[i] = from_bits<T>(array.dtype, bits >> 8 * i * array.element_bytes << spare >> spare);
  }
}

/// Reads the packs at `offset` into the compute type.
template <class T, int Packs, int Count>
EINLOOM_DEVICE void load(const Array& array, const std::int64_t (&offset)[Packs],
                         T (&values)[Count]) {
  if (is_native<T>(array.dtype)) return gather(array, offset, values);
  if constexpr (!is_bits<T>) {
    if (Narrow<T>::holds(array.dtype)) {
      typename Narrow<T>::Stored stored[Count];
      gather(array, offset, stored);
#pragma unroll
      for (int i = 0; i < Count; ++i) values[i] = Narrow<T>::widen(array.dtype, stored[i]);
    } else {
      BitsFor<T> bits[Count];
      gather_bits(array, offset, bits);
#pragma unroll
      for (int i = 0; i < Count; ++i) values[i] = from_bits<T>(array.dtype, bits[i]);
    }
  }
}

/// Writes the packs that are `wanted`.
template <class T, int Packs, int Count>
EINLOOM_DEVICE void store(const Array& array, const std::int64_t (&offset)[Packs],
                          const T (&values)[Count], const bool (&wanted)[Packs]) {
  constexpr int length = Count / Packs;
  const auto one_by_one = [&](auto write) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (wanted[i / length])
        write(array.data + offset[i / length] + i % length * array.step, values[i]);
    }
  };
  const auto encoded = [&](auto encode) {
    using Stored = decltype(encode(T{}));
    if (length > 1 && !array.is_packed) {
      return one_by_one(
          [&](std::byte* to, T value) { *reinterpret_cast<Stored*>(to) = encode(value); });
    }
#pragma unroll
    for (int i = 0; i < Packs; ++i) {
      Pack<Stored, length> pack;
#pragma unroll
      for (int j = 0; j < length; ++j) pack.element[j] = encode(values[i * length + j]);
      if (wanted[i]) *reinterpret_cast<decltype(pack)*>(array.data + offset[i]) = pack;
    }
  };
  if (is_native<T>(array.dtype)) return encoded([](T value) { return value; });
  if constexpr (!is_bits<T>) {
    if (Narrow<T>::holds(array.dtype)) return Narrow<T>::narrow(array.dtype, encoded);
    one_by_one([&](std::byte* to, T value) { store_converted(array.dtype, to, value); });
  }
}

/// The end of a contraction or reduction: D = s * values + c * fC(C), for the packs that are
/// `wanted`. The others are read too, so `in_c(pack)` must give a valid offset for them.
template <class T, int Packs, int Count, class Find>
EINLOOM_DEVICE void finish(const Common& common, T (&values)[Count], Find in_c,
                           const std::int64_t (&in_d)[Packs], const bool (&wanted)[Packs]) {
  scale(common.array[D].factor, common.compute, values);
  if (const Array& c = common.array[C]; !c.factor.is_zero) {
    std::int64_t offset[Packs];
#pragma unroll
    for (int i = 0; i < Packs; ++i) offset[i] = in_c(i);
    T terms[Count];
    load(c, offset, terms);
    apply(c.unary, common.compute, terms);
    scale(c.factor, common.compute, terms);
    absorb(BinaryOp::add, common.compute, values, terms);
  }
  store(common.array[D], in_d, values, wanted);
}

}  // namespace einloom::detail::cuda
