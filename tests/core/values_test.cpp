#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <span>
#include <vector>

#include <einloom/layout.hpp>
#include <einloom/scalar.hpp>

#include "core/checked.hpp"
#include "core/dtypes.hpp"
#include "core/limits.hpp"
#include "core/names.hpp"
#include "core/reach.hpp"
#include "support/throws.hpp"

namespace einloom {
namespace {

TEST(Shape, IsBuiltFromAnyRunOfIntegers) {
  const std::vector<int> extents{2, 3};
  EXPECT_EQ(Shape(extents), (Shape{2, 3}));
  EXPECT_EQ(Shape(std::span(extents)), Shape(extents.data(), extents.data() + 2));
  EXPECT_NE((Shape{2, 3}), (Shape{2, 3, 0}));
  EXPECT_EQ((Shape{0, 0}).size(), 2);
  EXPECT_EQ(to_string(Shape{2, 3}), "2x3");
  EXPECT_EQ(to_string(Shape{}), "()");
}

TEST(Shape, GrowsCopiesAndMovesAtEveryRank) {
  Shape shape;
  std::vector<std::int64_t> expected;
  while (shape.size() < max_rank) {
    expected.push_back(std::ssize(expected) - 5);
    shape.push_back(expected.back());
    Shape copy = Shape::filled(max_rank - shape.size(), 1);
    copy = shape;
    const Shape moved = std::move(copy);
    ASSERT_EQ(std::vector(moved.begin(), moved.end()), expected);
  }
  EXPECT_REFUSED(InvalidArgument, "rank 65", shape.push_back(1));
  EXPECT_EQ(shape, Shape(expected));
  EXPECT_REFUSED(std::invalid_argument, "rank 70", Shape(std::vector<int>(70, 1)));
}

TEST(Layout, KnowsItsOrderAndReach) {
  EXPECT_EQ(Layout().size(), 1);
  EXPECT_EQ(Layout({2, 3, 4}).strides(), (Strides{12, 4, 1}));
  EXPECT_EQ(Layout::column_major({2, 3, 4}).strides(), (Strides{1, 2, 6}));
  EXPECT_EQ(Layout({2, 0, 4}).size(), 0);
  EXPECT_TRUE(Layout({1, 5}, {99, 1}).is_contiguous());
  EXPECT_FALSE(Layout::column_major({2, 3}).is_contiguous());
  const int extents[] = {3, 4};
  const int strides[] = {4, -1};
  const Layout reversed(extents, strides, 2, 3);
  EXPECT_EQ(reversed, Layout({3, 4}, {4, -1}, 3));
  EXPECT_EQ(detail::reach(reversed).begin, 0);
  EXPECT_EQ(detail::reach(reversed).end, 12);
}

TEST(Layout, RefusesWhatCannotBeAddressed) {
  constexpr std::int64_t huge = std::int64_t{1} << 40;
  EXPECT_REFUSED(InvalidArgument, "negative extent -3", Layout({2, -3}));
  EXPECT_REFUSED(InvalidArgument, "1099511627776x1099511627776", Layout({huge, huge}));
  EXPECT_REFUSED(InvalidArgument, "64 bits", Layout({0, huge, huge}));
  EXPECT_REFUSED(InvalidArgument, "64 bits", Layout(Shape{huge}, Strides{-huge}));
  EXPECT_REFUSED(InvalidArgument, "rank 1", Layout({2, 3}, Strides{1}));
  EXPECT_REFUSED(InvalidArgument, "plan: the size", detail::checked_mul(huge, huge, "plan"));
}

static_assert(dtype_of<const float> == DType::f32 && dtype_of<long long> == DType::i64);
static_assert(std::is_same_v<element_t<DType::bf16>, bfloat16> && !Element<char*>);
static_assert(DTypeTraits<DType::c128>::size == 16 && DTypeTraits<DType::u8>::is_integer);
static_assert(static_cast<int>(DType::bf16) == 14 && static_cast<int>(DType::c64) == 4);
static_assert(std::is_trivially_copyable_v<Scalar> && std::is_trivial_v<float16>);

TEST(DType, PromotesAsNumPyDoes) {
  using enum DType;
  const DType table[][3] = {{u8, i8, i16},    {u32, i64, i64},  {u64, i8, f64},    {i8, f16, f16},
                            {i16, f16, f32},  {i32, f32, f64},  {c64, f64, c128},  {c64, u16, c64},
                            {i32, c64, c128}, {f16, bf16, f32}, {boolean, u8, u8}, {u8, u32, u32}};
  for (const auto& [a, b, promoted] : table) {
    EXPECT_EQ(detail::promote(a, b), promoted) << a << ' ' << b;
    EXPECT_EQ(detail::promote(b, a), promoted) << a << ' ' << b;
  }
}

TEST(Names, ReadBack) {
  for (const DType dtype : detail::all_dtypes)
    EXPECT_EQ(detail::parse_name<DType>(to_string(dtype), "test"), dtype);
  EXPECT_EQ(detail::parse_name<Op>("softsign", "test"), static_cast<Op>(42));
  EXPECT_EQ(detail::parse_device("cuda:3", "test"), Device::cuda(3));
  EXPECT_REFUSED(InvalidArgument, "standard, strict, high, low",
                 detail::parse_name<Precision>("fast", "test"));
  EXPECT_REFUSED(InvalidArgument, "'cuda:-1'", detail::parse_device("cuda:-1", "test"));
}

TEST(Message, KeepsOutsideTextHarmless) {
  EXPECT_EQ(detail::quote("a\n\033[1m\xC3\xA9\xC2\x9B\xFF"),
            "'a\\x0a\\x1b[1m\xC3\xA9\\xc2\\x9b\\xff'");
  EXPECT_LT(detail::quote(std::string(100'000, 'a')).size(), 500);
  EXPECT_EQ(detail::format_bytes(1536), "1.5 KiB");
}

template <class Small>
struct Format;
template <class Bits, int Exponent, int Mantissa, bool HasInfinity>
struct Format<detail::SmallFloat<Bits, Exponent, Mantissa, HasInfinity>> {
  static constexpr unsigned sign = 1U << (Exponent + Mantissa);
  static constexpr unsigned overflow = sign - (HasInfinity ? 1U << Mantissa : 1U);
  static constexpr bool has_infinity = HasInfinity;

  /// From the definition of the format, with no limit on the exponent.
  static double value(unsigned bits) {
    const int exponent = static_cast<int>(bits >> Mantissa);
    const double fraction = std::ldexp(bits % (1U << Mantissa), -Mantissa);
    return std::ldexp(fraction + (exponent > 0),
                      std::max(exponent, 1) - ((1 << (Exponent - 1)) - 1));
  }
};

template <class Small>
void check_every_value_and_midpoint() {
  using F = Format<Small>;
  for (unsigned bits = 0; bits < F::overflow; ++bits) {
    const double value = F::value(bits);
    const double middle = (value + F::value(bits + 1)) / 2;
    const auto narrow = static_cast<float>(middle);
    ASSERT_EQ(static_cast<float>(Small::from_bits(bits)), value);
    ASSERT_EQ(Small(-value).bits(), bits | F::sign);
    ASSERT_EQ(Small(middle).bits(), bits + bits % 2) << middle;
    ASSERT_EQ(Small(narrow).bits(), bits + bits % 2) << middle;
    ASSERT_EQ(Small(std::nextafter(middle, 0)).bits(), bits);
    ASSERT_EQ(Small(std::nextafter(middle, HUGE_VAL)).bits(), bits + 1);
    ASSERT_EQ(Small(std::nextafter(narrow, 0.0F)).bits(), bits);
    ASSERT_EQ(Small(std::nextafter(narrow, HUGE_VALF)).bits(), bits + 1);
  }
  for (unsigned bits = F::overflow + F::has_infinity; bits < F::sign; ++bits) {
    ASSERT_TRUE(std::isnan(static_cast<float>(Small::from_bits(bits))));
  }
  EXPECT_EQ(Small(1e300).bits(), F::overflow);
  EXPECT_EQ(Small(1e-300).bits(), 0);
  EXPECT_EQ(std::isinf(static_cast<float>(Small(-HUGE_VALF))), F::has_infinity);
  EXPECT_TRUE(std::isnan(static_cast<float>(Small(NAN))));
}

TEST(SmallFloat, RoundsOnceToNearestEven) {
  check_every_value_and_midpoint<float16>();
  check_every_value_and_midpoint<bfloat16>();
  check_every_value_and_midpoint<float8_e4m3>();
  check_every_value_and_midpoint<float8_e5m2>();
  EXPECT_EQ(static_cast<float>(float8_e4m3(464)), 448);
  // Just above a midpoint, by less than a double can hold.
  constexpr std::int64_t above = (std::int64_t{257} << 52) + 1;
  EXPECT_EQ(static_cast<float>(bfloat16(above)), 258 * 0x1p52F);
  EXPECT_EQ(static_cast<float>(bfloat16(-above)), -258 * 0x1p52F);
}

TEST(Scalar, HoldsIntegersExactly) {
  EXPECT_EQ(Scalar(INT64_MAX - 1).as<std::int64_t>(), INT64_MAX - 1);
  EXPECT_EQ(to_string(Scalar(UINT64_MAX)), "18446744073709551615");
  EXPECT_EQ(Scalar(-1).as<std::uint8_t>(), 255);
  EXPECT_EQ(Scalar(-2.75).as<int>(), -2);
  EXPECT_EQ(Scalar(-3).as<std::complex<float>>(), std::complex<float>(-3, 0));
  EXPECT_NE(Scalar(INT64_MAX), Scalar(INT64_MAX - 1));
  EXPECT_EQ(Scalar(2), Scalar(std::complex(2.0, 0.0)));
  EXPECT_FALSE(Scalar(std::complex(1.0, 1.0)).is_one());
  EXPECT_TRUE(Scalar(-0.0).is_zero());
}

TEST(Cgroup, TakesTheTightestLimitOfAnyAncestor) {
  std::string root = testing::TempDir() + "cgroup-XXXXXX";
  ASSERT_NE(mkdtemp(root.data()), nullptr);
  const auto write = [&](const std::string& name, const char* text) {
    std::filesystem::create_directories(std::filesystem::path(root + name).parent_path());
    std::ofstream(root + name) << text;
  };
  write("/v2", "0::/a/b\n");
  write("/a/b/memory.max", "max\n");
  write("/a/memory.max", "1000\n");
  write("/a/b/cpu.max", "150000 100000\n");
  write("/a/cpu.max", "max 100000\n");
  write("/v1", "5:cpu,cpuacct:/job\n4:memory:/job\n3:cpuset:/\n");
  write("/memory/memory.limit_in_bytes", "2000\n");
  write("/cpu,cpuacct/job/cpu.cfs_quota_us", "400000\n");
  write("/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");

  EXPECT_EQ(detail::read_cgroup_limits(root + "/v2", root).memory_bytes, 1000);
  EXPECT_EQ(detail::read_cgroup_limits(root + "/v2", root).cpus, 1.5);
  EXPECT_EQ(detail::read_cgroup_limits(root + "/v1", root).memory_bytes, 2000);
  EXPECT_EQ(detail::read_cgroup_limits(root + "/v1", root).cpus, 4);
  EXPECT_FALSE(detail::read_cgroup_limits(root + "/none", root).cpus);
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace einloom
