#include <gtest/gtest.h>

#include <numeric>
#include <set>
#include <sstream>
#include <vector>

#include <einloom/arithmetic.hpp>
#include <einloom/tensor.hpp>

#include "support/allocation_counter.hpp"
#include "support/random.hpp"
#include "support/throws.hpp"

namespace einloom {
namespace {

// What must not compile. Each expression is also shown to compile where it should.
// clang-format off
template <class X> concept HasData = requires(X& x) { x.data(); };
template <class X> concept HasItem = requires(X& x) { x.item(); };
template <class X> concept Callable = requires(X& x) { x(0, 0); };
template <class X> concept Indexable = requires(X& x) { x[Index{0}]; };
template <class X> concept Assignable = requires(X& x) { x(0) = 1.0F; };
template <class X> concept Fillable = requires(X&& x) { fill(static_cast<X&&>(x), 1); };
template <class X> concept Addable = requires(X& x) { x += 1; };
// clang-format on
// NOLINTBEGIN(misc-redundant-expression): it takes any two concepts for the same
template <class X>
constexpr int host_accessors = HasData<X> + HasItem<X> + Callable<X> + Indexable<X>;
template <class X>
constexpr int writers = Assignable<X> + Fillable<X> + Addable<X>;
// NOLINTEND(misc-redundant-expression)

using Floats = Tensor<float>;
static_assert(host_accessors<Floats> == 4 && host_accessors<Tensor<float, CudaPinned>> == 4);
static_assert(host_accessors<const Tensor<float, CudaManaged>> == 4);
static_assert(host_accessors<Tensor<float, CudaDevice>> == 0);
static_assert(host_accessors<const Tensor<float, CudaDevice>> == 0);
static_assert(writers<Floats> == 3);
static_assert(writers<decltype(Floats().permute({}))> == 3);
static_assert(writers<const Floats> == 0 && writers<Tensor<const float>> == 0);
static_assert(writers<decltype(std::declval<const Floats&>().slice(0, 0, 0))> == 0);
static_assert(writers<decltype(Floats().broadcast_to({}))> == 0);
static_assert(!std::is_copy_constructible_v<Floats> && !std::is_copy_assignable_v<Floats>);
static_assert(std::is_nothrow_move_constructible_v<Floats>);
static_assert(std::is_convertible_v<Floats, Tensor<const float>>);
static_assert(!std::is_constructible_v<Floats, Tensor<const float>>);

Tensor<int> counting(const Shape& shape) {
  Tensor<int> tensor(shape);
  std::iota(tensor.data(), tensor.data() + tensor.size(), 0);
  return tensor;
}

template <class T>
std::vector<int> elements(const Tensor<T>& tensor) {
  std::vector<int> values;
  Index index = tensor.shape();
  for (std::int64_t n = 0; n < tensor.size(); ++n) {
    std::int64_t rest = n;
    for (std::size_t mode = index.size(); mode-- > 0; rest /= tensor.shape()[mode])
      index[mode] = rest % tensor.shape()[mode];
    values.push_back(tensor[index]);
  }
  return values;
}

using Values = std::vector<int>;

TEST(Tensor, AnswersQueries) {
  Tensor<double> tensor(Device::cpu(), {2, 3}, "weights");
  EXPECT_EQ(tensor.strides(), (Strides{3, 1}));
  EXPECT_EQ(tensor.storage_bytes(), 48);
  EXPECT_EQ(tensor.dtype_name(), "f64");
  EXPECT_EQ(&tensor.resource(), &Host::memory());
  EXPECT_EQ(tensor(1, 2), 0);
  EXPECT_FALSE(tensor.is_view());
  const auto row = tensor.slice(0, 1, 2);
  EXPECT_TRUE(row.is_view());
  EXPECT_EQ(row.raw_data(), tensor.data());
  EXPECT_EQ(row.data(), tensor.data() + 3);
  const ConstTensorRef& ref = row;
  EXPECT_TRUE(ref.is_type<double>());
  EXPECT_EQ(ref.data(), row.data());
  EXPECT_EQ(Floats(Layout::column_major({2, 3})).strides(), (Strides{1, 2}));
}

TEST(Tensor, MayBeScalarOrEmpty) {
  Floats scalar({});
  scalar.item() = 3;
  EXPECT_EQ(scalar(), 3);
  EXPECT_EQ(scalar.flatten().shape(), (Shape{1, 1}));
  Floats empty({2, 0, 3});
  EXPECT_TRUE(empty.is_valid() && empty.empty());
  EXPECT_EQ(empty.slice(2, 2, -1, -2).shape(), (Shape{2, 0, 2}));
  EXPECT_EQ(empty.flatten().shape(), (Shape{0, 3}));
}

TEST(Tensor, AddressesMoreThanTwoToTheThirtyOneElements) {
  constexpr std::int64_t side = 46'341;
  try {
    Tensor<std::uint8_t> large({side, side});  // only the pages that are touched take memory
    large(side - 1, side - 1) = 7;
    EXPECT_EQ(large.diagonal()(side - 1), 7);
    EXPECT_EQ(large.data()[side * side - 1], 7);
  } catch (const OutOfMemory& error) {
    GTEST_SKIP() << error.what();
  }
}

TEST(Tensor, IdsAreUniqueAndTravelWithMoves) {
  Floats tensor({1});
  std::set<std::uint64_t> ids{tensor.uid()};
  for (int i = 0; i < 70'000; ++i) ASSERT_TRUE(ids.insert(tensor.view().uid()).second);
  const std::uint64_t id = tensor.uid();
  EXPECT_EQ(Floats(std::move(tensor)).uid(), id);
}

TEST(Tensor, ViewsShowTheRightElements) {
  const Tensor<int> t = counting({3, 4});
  EXPECT_EQ(elements(t.permute({1, 0}).slice(0, 1, 2)), (Values{1, 5, 9}));
  EXPECT_EQ(elements(t.slice(1, 3, -1, -2)), (Values{3, 1, 7, 5, 11, 9}));
  EXPECT_EQ(elements(t.slice(0, 1, 3, INT64_MAX)), (Values{4, 5, 6, 7}));
  EXPECT_EQ(elements(t.slice(0, 2, 0, INT64_MIN)), (Values{8, 9, 10, 11}));
  EXPECT_EQ(elements(t.diagonal()), (Values{0, 5, 10}));
  EXPECT_EQ(elements(t.diagonal(0, 1, 2)), (Values{2, 7}));
  EXPECT_EQ(elements(t.diagonal(1, 0, 1)), (Values{4, 9}));
  EXPECT_EQ(elements(t.slice(0, 1, 3).view({2, 2}, 3)), (Values{7, 8, 9, 10}));
  EXPECT_EQ(elements(t.view({2, 1}, 1).broadcast_to({2, 2, 2})), (Values{1, 1, 2, 2, 1, 1, 2, 2}));
}

/// Whether any strides give `values`, which are positions in storage, as `shape`.
bool has_strides(const Values& values, const Shape& shape) {
  const Layout dense(shape);
  for (std::int64_t n = 0; n < dense.size(); ++n) {
    std::int64_t position = values[0];
    for (std::size_t mode = 0; mode < shape.size(); ++mode) {
      const std::int64_t step = dense.strides()[mode];
      if (shape[mode] > 1) position += n / step % shape[mode] * (values[step] - values[0]);
    }
    if (position != values[n]) return false;
  }
  return true;
}

TEST(Tensor, ReshapesExactlyWhenStridesCan) {
  test::Random random(1);
  int reshaped = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    Index axes{0, 1, 2, 3};
    if (random.chance(0.5)) random.shuffle(axes);
    auto view = counting({random.integer(1, 4), 4, random.integer(1, 3), 6}).permute(axes);
    const std::int64_t axis = random.integer(0, 3);
    const std::int64_t extent = view.shape()[axis];
    view = random.chance(0.5) ? view.slice(axis, 0, extent, random.integer(1, 2))
                              : view.slice(axis, extent - 1, -1, -1);
    Shape shape;
    for (std::int64_t rest = view.size(); rest > 1;) {
      const std::int64_t factor = std::gcd(rest, random.integer(1, 24));
      shape.push_back(factor);
      rest /= factor;
    }
    const Values before = elements(view);
    if (has_strides(before, shape)) {
      ASSERT_EQ(view.reshape(shape).shape(), shape);
      ++reshaped;
    } else {
      ASSERT_THROW(view.reshape(shape), InvalidArgument);
    }
    ASSERT_EQ(elements(view), before);
  }
  EXPECT_GT(reshaped, 100);
}

TEST(Tensor, ViewsKeepStorageAlive) {
  TrackingResource memory;
  auto view = Floats(memory, {4}).slice(0, 1, 3);
  ConstTensorRef ref = view;
  view = {};
  EXPECT_EQ(memory.stats().bytes_in_use, 16);
  ref = {};
  EXPECT_EQ(memory.stats().bytes_in_use, 0);
}

TEST(Tensor, ViewsAndShapesUpToRankEightDoNotAllocate) {
  Floats t(Shape::filled(8, 2), "a name too long for a small string");
  EXPECT_EQ(
      test::count_allocations([&] {
        t.permute({7, 6, 5, 4, 3, 2, 1, 0}).slice(1, 1, -1, -1).diagonal().broadcast_to(t.shape());
        t.slice(0, 1, -1, -1).view({2, 128}).flatten().view();
      }),
      0);
  EXPECT_GT(test::count_allocations([] { Shape::filled(9, 1); }), 0);
}

TEST(Tensor, RefusesBadInputAndStaysAsItWas) {
  Tensor<int> t = counting({2, 3});
  t.set_name("t");
  EXPECT_REFUSED(OutOfRange, "(2, 0) lies outside tensor 't', of shape 2x3", t(2, 0));
  EXPECT_REFUSED(OutOfRange, "(0, -1)", t[{0, -1}]);
  EXPECT_REFUSED(InvalidArgument, "rank 1", t(0));
  EXPECT_REFUSED(InvalidArgument, "2x3", t.item());
  EXPECT_REFUSED(InvalidArgument, "6 elements but 4x2 has 8", t.reshape({4, 2}));
  EXPECT_REFUSED(InvalidArgument, "without a copy", t.permute({1, 0}).view({6}));
  EXPECT_REFUSED(InvalidArgument, "not contiguous", t.permute({1, 0}).view({2}));
  EXPECT_REFUSED(OutOfRange, "from element 3", t.view({4}, 3));
  EXPECT_REFUSED(OutOfRange, "from element -1", t.view({1}, -1));
  EXPECT_REFUSED(OutOfRange, "0 to 4", t.slice(1, 0, 4));
  EXPECT_REFUSED(OutOfRange, "3 to 0", t.slice(1, 3, 0, -1));
  EXPECT_REFUSED(OutOfRange, "no axis 2", t.slice(2, 0, 1));
  EXPECT_REFUSED(InvalidArgument, "step is 0", t.slice(0, 0, 1, 0));
  EXPECT_REFUSED(InvalidArgument, "repeat 0", t.permute({0, 0}));
  EXPECT_REFUSED(InvalidArgument, "do not name all", t.permute({0}));
  EXPECT_REFUSED(OutOfRange, "offset 4", t.diagonal(0, 1, 4));
  EXPECT_REFUSED(InvalidArgument, "2x3 does not broadcast to 3", t.broadcast_to({3}));
  EXPECT_EQ(t.layout(), Layout({2, 3}));

  t = {};
  EXPECT_FALSE(t.is_valid());
  EXPECT_REFUSED(InvalidState, "shape: ", t.shape());
  EXPECT_REFUSED(InvalidState, "moved from", t(0, 0));
  EXPECT_REFUSED(InvalidState, "moved from", t.view());
  EXPECT_REFUSED(InvalidState, "moved from", static_cast<const ConstTensorRef&>(t).size());
}

TEST(Tensor, RefusesWhatCannotBeMade) {
  TrackingResource memory;
  EXPECT_REFUSED(InvalidArgument, "64 bits", Floats(memory, {1LL << 40, 1LL << 40}));
  EXPECT_REFUSED(InvalidArgument, "in bytes", Floats(memory, {1LL << 62}));
  EXPECT_REFUSED(std::bad_alloc, "4 PiB", Floats(memory, {1LL << 50}));
  EXPECT_EQ(memory.stats().allocations, 0);
  EXPECT_REFUSED(InvalidArgument, "before the start", Floats(Layout(Shape{3}, Strides{-1})));
  EXPECT_REFUSED(std::invalid_argument, "cpu:1", Floats(Device{DeviceType::cpu, 1}, {1}));
  EXPECT_REFUSED(std::invalid_argument, "cuda:-1",
                 Tensor<float, CudaDevice>(Device::cuda(-1), {1}));
  EXPECT_REFUSED(std::runtime_error, "cuda:0", Floats(Device::cuda(), {1}));
  EXPECT_REFUSED(std::runtime_error, "cpu", Tensor<float, CudaDevice>(memory, {1}));
}

TEST(Tensor, PrintsAndSummarises) {
  Tensor<int> t = counting({2, 6});
  t.set_name("t");
  EXPECT_EQ(t.to_string(false), "Tensor('t', i32, 2x6, cpu)");
  EXPECT_EQ((std::ostringstream() << t.slice(1, 0, 6, 5)).str(),
            "Tensor(i32, 2x2, cpu)\n[[ 0,  5],\n [ 6, 11]]");
  EXPECT_EQ(counting({2000}).to_string(),
            "Tensor(i32, 2000, cpu)\n[   0,    1,    2, ..., 1997, 1998, 1999]");
  EXPECT_EQ(Tensor<std::complex<float>>({}).to_string(), "Tensor(c64, (), cpu)\n0+0i");
  EXPECT_LT(Floats({}).broadcast_to(Shape::filled(60, 2)).to_string().size(), 100'000);
}

}  // namespace
}  // namespace einloom
