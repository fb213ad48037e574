#include <future>
#include <optional>

#include "cuda/checks/checks.hpp"
#include "cuda/checks/fixtures.hpp"
#include "memory/cache.hpp"
#include "memory/streams.hpp"

namespace einloom::test {
namespace {

/// Runs `check_on` with one of einloom's streams, and with a framework's.
void on_both_kinds_of_stream(void (*check_on)(const Stream&)) {
  check_on(Stream(Device::cuda()));
  check_on(ForeignStream().borrowed());
}

void tensors_come_and_go_during_a_capture(const Effort& /*effort*/) {
  on_both_kinds_of_stream([](const Stream& stream) {
    const OnGpu ones = filled({8, 8}, 1);
    OnGpu sum({8, 8});
    const Contraction plan({ones, "ik"}, {ones, "kj"}, {sum, "ij"},
                           {.blocking = false, .stream = stream});
    TrackingResource tracked(CudaDevice::memory());
    TensorPool<CudaDevice> pool;
    std::optional doomed =
        std::tuple(OnGpu(tracked, {5}), einsum("ij,jk", ones, ones), pool.rent<float>({5}),
                   Tensor<float, CudaManaged>({5}), Tensor<float, CudaPinned>({5}));
    // The library has yet to see this work end, so the next call frees its operand.
    plan.execute(OnGpu(tracked, {8, 8}), ones, sum);
    EINLOOM_CUDA_CHECK(cudaStreamSynchronize, detail::cuda::as_stream(stream.native_handle()));

    std::optional<OnGpu> newcomer;
    const Graph graph(stream, [&] {
      plan.execute(ones, ones, sum, {.beta = 1});
      doomed.reset();
      pool.clear();
      newcomer.emplace(Shape{5});
    });
    expect(tracked.stats().bytes_in_use == 0 && pool.stats().bytes_in_use == 0);
    graph.launch(2);
    expect(all_are(sum, 16) && all_are(*newcomer, 0));
  });
}

void pools_stay_out_of_graphs(const Effort& /*effort*/) {
  on_both_kinds_of_stream([](const Stream& stream) {
    TensorPool<CudaDevice> pool;
    auto lease = pool.rent<float>({64}, stream);
    const float* block = lease.tensor().raw_data();
    const Graph graph(stream, [&] {
      const auto rent = [&] { return pool.rent<float>({64}, stream); };
      expect_refusal<InvalidArgument>("capturing a graph", rent);
      lease.release();
      expect_refusal<InvalidArgument>("capturing a graph", rent);
    });

    // The first rental's zeros may not have been written yet, and must not come last.
    const ForeignStream other;
    auto again = pool.rent_uninitialized<float>({64}, other.borrowed());
    other.borrowed().synchronize();
    fill(again.tensor(), 7);
    stream.synchronize();
    expect(again.tensor().raw_data() == block && all_are(again.tensor(), 7));
  });
}

void temporaries_are_from_a_lent_allocator(const Effort& /*effort*/) {
  const ForeignStream foreign;
  TrackingResource allocator(CudaDevice::memory());
  const Stream stream = detail::borrow_stream(Device::cuda(), foreign.native, &allocator);
  OnGpu a = filled({20, 20}, 1);
  const Einsum network("ij,jk,kl", {a, a, a}, a, {}, {.stream = stream});
  const Permutation in_place({a, "ij"}, {a, "ji"}, {.stream = stream});

  const PoolStats before = detail::cache_stats(Device::cuda());
  network.execute({a, a, a}, a);
  const std::size_t for_network = allocator.stats().allocations;
  in_place.execute(a, a);
  const PoolStats after = detail::cache_stats(Device::cuda());
  expect(after.hits == before.hits && after.misses == before.misses);
  expect(for_network > 0 && allocator.stats().allocations > for_network);
  expect(allocator.stats().bytes_in_use == 0 && all_are(a, 400));
}

void emptying_the_cache_frees_the_device(const Effort& /*effort*/) {
  const auto free_bytes = [] {
    std::size_t free = 0;
    std::size_t total = 0;
    EINLOOM_CUDA_CHECK(cudaMemGetInfo, &free, &total);
    return free;
  };
  // The driver maps memory in pieces of tens of megabytes, and live blocks may share two of them.
  constexpr std::size_t bytes = std::size_t{256} << 20;
  empty_cache();
  detail::rent_bytes(Device::cuda(), bytes);
  const std::size_t while_kept = free_bytes();
  empty_cache();
  expect(free_bytes() >= while_kept + bytes / 2);
}

void a_thread_that_has_never_used_the_gpu(const Effort& /*effort*/) {
  Tensor<float16, CudaDevice> ones({256, 256});
  Tensor<float16, CudaDevice> product({256, 256});
  fill(ones, 1);
  const Contraction plan({ones, "ik"}, {ones, "kj"}, {product, "ij"},
                         {.algorithm = Algorithm::ttgt});
  Tensor<std::uint8_t, CudaDevice> workspace({static_cast<std::int64_t>(plan.workspace_bytes())});
  const ExecuteOptions options{.workspace = {workspace.raw_data(), plan.workspace_bytes()}};
  std::async(std::launch::async, [&] { plan.execute(ones, ones, product, options); }).get();
  expect(product.to<Host>()(255, 255) == 256, plan.describe());
}

void the_per_thread_stream_is_refused(const Effort& /*effort*/) {
  expect_refusal<InvalidArgument>("cudaStreamPerThread",
                                  [] { return Stream::from_cuda(cudaStreamPerThread); });
}

}  // namespace

std::vector<Check> runtime_checks() {
  return {
      {"tensors_come_and_go_during_a_capture", tensors_come_and_go_during_a_capture},
      {"pools_stay_out_of_graphs", pools_stay_out_of_graphs},
      {"temporaries_are_from_a_lent_allocator", temporaries_are_from_a_lent_allocator},
      {"emptying_the_cache_frees_the_device", emptying_the_cache_frees_the_device},
      {"a_thread_that_has_never_used_the_gpu", a_thread_that_has_never_used_the_gpu},
      {"the_per_thread_stream_is_refused", the_per_thread_stream_is_refused},
  };
}

}  // namespace einloom::test
