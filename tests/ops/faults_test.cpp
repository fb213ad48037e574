// What the operations allocate, and what they do when memory or threads cannot be had. This is a
// program of its own because it replaces the global allocator.

#include <gmock/gmock.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include <einloom/einloom.hpp>

namespace {

// The allocation that takes this to 0 fails.
std::atomic<long> countdown = 0;

}  // namespace

void* operator new(std::size_t bytes) {
  void* memory = --countdown == 0 ? nullptr : std::malloc(bytes != 0 ? bytes : 1);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  return --countdown == 0 ? nullptr : std::malloc(bytes);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

namespace einloom {
namespace {

Tensor<float> ones(const Shape& shape) {
  Tensor<float> tensor(shape);
  fill(tensor, 1);
  return tensor;
}

// It comes first, while the process has no workers yet.
TEST(Faults, WorkIsDoneOrRefusedWhenNoThreadCanStart) {
  pthread_attr_t usual;
  pthread_attr_t impossible;
  pthread_getattr_default_np(&usual);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, std::size_t{1} << 60);
  ASSERT_EQ(pthread_setattr_default_np(&impossible), 0);

  const Tensor<float> a = ones({200, 200});
  Tensor<float> d = ones({200, 200});
  const Contraction plan({a, "ik"}, {a, "kj"}, {d, "ij"}, {.threads = 4});
  plan.execute(a, a, d);
  EXPECT_THROW(plan.execute_async(a, a, d, {.beta = 1}), DeviceError);
  EXPECT_THROW(Permutation::plan_async({a, "ij"}, {d, "ji"}), DeviceError);

  pthread_setattr_default_np(&usual);
  pthread_attr_destroy(&usual);
  pthread_attr_destroy(&impossible);
  plan.execute_async(a, a, d, {.beta = 1}).wait();
  EXPECT_TRUE(allclose(d, ones({}) * 400));
}

TEST(Faults, ARepeatedExecutionAllocatesNothing) {
  for (const std::int64_t n : {4, 200}) {
    const Tensor<float> a = ones({n, n});
    Tensor<float> d({n, n});
    const Contraction product({a, "ik"}, {a, "kj"}, {d, "ij"});
    const ElementwiseBinary sum({a, "ji", Op::tanh}, {d, "ij"}, {d, "ij"});
    const Reduction trace({a, "ii"}, {DType::f32, Layout(), ""});
    for (int repeat = 0; repeat < 2; ++repeat) {
      countdown = 0;
      product.execute(a, a, d);
      sum.execute(a, d, d);
      trace.execute(a, d.data());
    }
    EXPECT_EQ(countdown, 0) << n;
  }
}

// Fails the first allocation of `work`, then the second, until it needs no more.
template <class Work>
void fail_each_allocation(const Work& work) {
  for (long doomed = 1;; ++doomed) {
    // An extent that no plan has had yet, and an empty pool, make every attempt do all of the work.
    static std::int64_t n = 1;
    Tensor<float> d = ones({3, 4, ++n});
    const Tensor<float> b = ones({4, 2, 4});
    empty_cache();
    float expected = 8;
    countdown = doomed;
    try {
      work(b, d);
    } catch (const std::bad_alloc&) {
      expected = 1;
    }
    const bool was_reached = countdown.exchange(0) <= 0;
    ASSERT_TRUE(allclose(d, ones({}) * expected)) << "allocation " << doomed;
    if (!was_reached) {
      EXPECT_EQ(expected, 8);
      EXPECT_GT(doomed, 5);
      return;
    }
  }
}

// Each overlaps its output, and has a label that is summed first.
TEST(Faults, AFailedAllocationLeavesTheOutputAlone) {
  for (const PlanOptions& options :
       {PlanOptions{}, {.algorithm = Algorithm::tgett}, {.blocking = false}}) {
    fail_each_allocation([&options](const Tensor<float>& b, Tensor<float>& d) {
      const Contraction plan({d, "ikn"}, {b, "kxj"}, {d, "ijn"}, options);
      if (options.blocking) {
        plan.execute(d, b, d);
      } else {
        plan.execute_async(d, b, d).wait();
      }
    });
  }
}

}  // namespace
}  // namespace einloom
