#include <cmath>
#include <limits>
#include <stdexcept>

#include <einloom/einloom.hpp>

#include "core/dtypes.hpp"
#include "cuda/checks/checks.hpp"
#include "cuda/checks/fixtures.hpp"
#include "cuda/runtime/runtime.hpp"
#include "memory/cache.hpp"
#include "ops/staging.hpp"

namespace einloom::test {
namespace {

Tensor<float> random_tensor(const Shape& shape, std::uint64_t seed) {
  Tensor<float> tensor(shape);
  fill_uniform(tensor, seed);
  return tensor;
}

void transfers(const Effort& /*effort*/) {
  const Tensor<float> host = random_tensor({6, 10, 7}, 1);
  const OnGpu device = host.to<CudaDevice>();
  expect(allclose(device.to<Host>(), host, 0, 0));
  expect(allclose(device.to<CudaPinned>(), host, 0, 0));
  expect(allclose(device.to<CudaManaged>().to<Host>(), host, 0, 0));
  expect(allclose(device.cast<double>().to<Host>(), host.cast<double>(), 0, 0));
  expect(allclose((device + device * 2).to<Host>(), host * 3));
  expect(all_are(OnGpu({3, 5}), 0));

  // Strided at either end, with the gaps left alone.
  const auto view = [](auto& tensor) { return tensor.permute({2, 0, 1}).slice(2, 1, 10, 3); };
  expect(allclose(view(host).to<CudaDevice>().to<Host>(), view(host), 0, 0));
  expect(allclose(view(device).to<Host>(), view(host), 0, 0));
  OnGpu target = filled(host.shape(), 5);
  Tensor<float> wanted = target.to<Host>();
  copy(view(host), view(target));
  copy(view(host), view(wanted));
  expect(allclose(target.to<Host>(), wanted, 0, 0));

  const Device last = Device::cuda(detail::cuda::runtime.availability().device_count - 1);
  expect(allclose(view(device).to<CudaDevice>(last).to<Host>(), view(host), 0, 0));
}

void every_algorithm(const Effort& /*effort*/) {
  const Tensor<float> a = random_tensor({12, 9, 20}, 2);
  const Tensor<float> b = random_tensor({20, 7, 12}, 3);
  const Tensor<float> wanted = einsum("kil,ljk->ji", a, b);
  const OnGpu left = a.to<CudaDevice>();
  const OnGpu right = b.to<CudaDevice>();
  const auto run = [&](const PlanOptions& options) {
    OnGpu result = filled({7, 9}, std::numeric_limits<float>::quiet_NaN());
    const Contraction plan({left, "kil"}, {right, "ljk"}, {result, "ji"}, options);
    plan.execute(left, right, result);
    expect(allclose(result.to<Host>(), wanted), plan.describe());
    expect(plan.workspace_bytes() <= options.workspace_limit, plan.describe());
  };
  for (const Algorithm algorithm : {Algorithm::automatic, Algorithm::ttgt, Algorithm::tgett,
                                    Algorithm::gett, Algorithm::patient}) {
    run({.algorithm = algorithm});
    run({.algorithm = algorithm, .workspace_limit = 0});
  }
  run({.autotune = Autotune::benchmark});
  run({.autotune = Autotune::automatic});
  run({.precision = Precision::strict});
}

void networks_and_overlap(const Effort& /*effort*/) {
  const Tensor<float> a = random_tensor({20, 20}, 4);
  OnGpu x = a.to<CudaDevice>();
  expect(allclose(einsum("ij,jk,kl,ll->il", x, x, x, x).to<Host>(),
                  einsum("ij,jk,kl,ll->il", a, a, a, a)));
  Contraction({x, "ij"}, {x, "jk"}, {x, "ki"}).execute(x, x, x);
  expect(allclose(x.to<Host>(), einsum("ij,jk->ki", a, a)));
}

void sliced_network(const Effort& /*effort*/) {
  const Tensor<float> a = random_tensor({12, 12, 12}, 7);
  const OnGpu x = a.to<CudaDevice>();
  OnGpu result({12});
  const Einsum plan("abc,cde,bde->a", {x, x, x}, result, {.memory_limit = 512});
  plan.execute({x, x, x}, result);
  expect(plan.num_slices() > 1 && allclose(result.to<Host>(), einsum("abc,cde,bde->a", a, a, a)));
}

void long_sums_do_not_stall(const Effort& /*effort*/) {
  // One running f32 sum of this many tenths is wrong by a part in a thousand.
  constexpr std::int64_t count = 200'000;
  const OnGpu tenth = filled({1, 1}, 0.1F);
  const auto column = tenth.broadcast_to({count, 2});
  OnGpu sums({2});
  for (const std::size_t limit : {std::size_t{0}, SIZE_MAX}) {
    Reduction({column, "ij"}, {sums, "j"}, Op::add, {.workspace_limit = limit})
        .execute(column, sums);
    expect(std::abs(sums.to<Host>()(1) / (0.1 * count) - 1) < 1e-6);
  }
  Tensor<float16, CudaDevice> ones({3000, 5});
  fill(ones, 1);
  expect(einsum("ij->j", ones).to<Host>()(4) == 3000);
}

void special_values(const Effort& /*effort*/) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const auto apply = [](Op op, float x) {
    OnGpu value = filled({}, x);
    Permutation({value, "", op}, {value, ""}).execute(value, value);
    return value.to<Host>().item();
  };
  expect(apply(Op::softplus, 1000) == 1000 && apply(Op::sigmoid, -1000) == 0);
  expect(apply(Op::mish, 1000) == 1000 && std::isnan(apply(Op::relu, std::nanf(""))));
  for (const Op op : {Op::swish, Op::mish, Op::softsign}) expect(std::isnan(apply(op, -infinity)));
  expect(std::isfinite(apply(Op::asinh, 1e20F)) && std::isfinite(apply(Op::cosh, 89)));

  // The zeros that pad a tile must not meet the infinity.
  const OnGpu huge = filled({37, 5}, infinity);
  const OnGpu ones = filled({5, 33}, 1);
  OnGpu product({37, 33});
  Contraction({huge, "ik", Op::abs}, {ones, "kj"}, {product, "ij"}).execute(huge, ones, product);
  expect(all_are(product, infinity));

  Tensor<float> values = random_tensor({3000}, 5);
  values(1234) = std::nanf("");
  const OnGpu input = values.to<CudaDevice>();
  OnGpu result(Shape{});
  for (const Op op : {Op::max, Op::min}) {
    Reduction({input, "i"}, {result, ""}, op).execute(input, result);
    expect(std::isnan(result.to<Host>().item()));
  }
}

void quotients_are_rounded_once(const Effort& /*effort*/) {
  Tensor<float> a = random_tensor({30, 40}, 8);
  Tensor<float> b = random_tensor({40, 30}, 9);
  a(0, 0) = b(0, 0) = 1e-40F;  // its reciprocal overflows
  const OnGpu quotient = a.to<CudaDevice>() / b.to<CudaDevice>().permute({1, 0});
  expect(allclose(quotient, a / b.permute({1, 0}), 0, 0));

  Tensor<std::complex<double>> z({100});
  fill_normal(z, 10, 0, 1e200);
  const auto on_gpu = z.to<CudaDevice>();
  expect(allclose(on_gpu / on_gpu.slice(0, 99, -1, -1), z / z.slice(0, 99, -1, -1), 1e-15, 0));
}

void real_scalars_scale_each_part(const Effort& /*effort*/) {
  using Complex = std::complex<float>;
  constexpr float infinity = std::numeric_limits<float>::infinity();
  Tensor<Complex, CudaDevice> z({1});
  fill(z, Complex(infinity, 1));
  Permutation({z, "i"}, {z, "i"}).execute(z, z, {.alpha = 2});
  expect(z.to<Host>()(0) == Complex(infinity, 2));
}

void empty_products_are_one(const Effort& /*effort*/) {
  Tensor<double> one({});
  one.item() = 1;
  for (const DType dtype : detail::all_dtypes) {
    const TensorRef result = detail::temporary(dtype, {3}, Device::cuda());
    const TensorRef nothing = detail::temporary(dtype, {3, 0}, Device::cuda());
    const Reduction plan({nothing, "ij"}, {result, "i"}, Op::mul);
    Tensor<std::uint8_t, CudaDevice> zeros({static_cast<std::int64_t>(plan.workspace_bytes())});
    plan.execute(nothing, result, {.workspace = {zeros.raw_data(), plan.workspace_bytes()}});
    expect(allclose(result, one, 0, 0), to_string(dtype));
  }
}

void results_are_reproducible(const Effort& /*effort*/) {
  const OnGpu a = random_tensor({40'000, 3}, 6).to<CudaDevice>();
  expect(
      allclose(einsum("ki,kj->ij", a, a).to<Host>(), einsum("ki,kj->ij", a, a).to<Host>(), 0, 0));
}

void streams_and_events(const Effort& /*effort*/) {
  const OnGpu ones = filled({40, 40}, 1);
  OnGpu square({40, 40});
  OnGpu cube({40, 40});
  Stream::default_for(Device::cuda()).synchronize();
  const Stream own(Device::cuda());
  const ForeignStream foreign;
  const Contraction plan({ones, "ik"}, {ones, "kj"}, {square, "ij"}, {.blocking = false});

  foreign.borrowed().wait(plan.execute_async(ones, ones, square, {.stream = own}));
  plan.execute(square, ones, cube, {.stream = foreign.borrowed()});
  foreign.borrowed().synchronize();
  expect(all_are(cube, 1600) && own.is_idle());
}

void pool_reuse_is_ordered(const Effort& /*effort*/) {
  const ForeignStream first;
  const ForeignStream second;
  const OnGpu sevens = filled({64, 64}, 7);
  OnGpu kept({64, 64});
  Stream::default_for(Device::cuda()).synchronize();
  const Permutation plan({sevens, "ij"}, {kept, "ji"}, {.blocking = false});

  TensorPool<CudaDevice> pool;
  auto lease = pool.rent<float>({64, 64}, first.borrowed());
  // By raw pointer, so that only the pool's own ordering protects the block.
  float* block = lease.tensor().raw_data();
  plan.execute(sevens, block, {.stream = first.borrowed()});
  plan.execute(block, kept, {.stream = first.borrowed()});
  lease.release();
  auto again = pool.rent<float>({64, 64}, second.borrowed());
  second.borrowed().synchronize();
  first.borrowed().synchronize();
  expect(again.tensor().raw_data() == block && pool.stats().hits == 1);
  expect(all_are(again.tensor(), 0) && all_are(kept, 7));
}

void graph_capture(const Effort& /*effort*/) {
  const OnGpu a = filled({6, 30, 8}, 1);
  const OnGpu b = filled({8, 20, 6}, 2);
  for (const Algorithm algorithm : {Algorithm::gett, Algorithm::ttgt}) {
    OnGpu sum({30, 20});
    const ForeignStream stream;
    const Contraction plan(
        {a, "kil"}, {b, "ljk"}, {sum, "ij"},
        {.algorithm = algorithm, .blocking = false, .stream = stream.borrowed()});
    Tensor<std::uint8_t, CudaDevice> workspace({static_cast<std::int64_t>(plan.workspace_bytes())});
    Stream::default_for(Device::cuda()).synchronize();

    const Graph graph(stream.borrowed(), [&] {
      for (int i = 0; i < 2; ++i) {
        plan.execute(a, b, sum,
                     {.beta = 1, .workspace = {workspace.raw_data(), plan.workspace_bytes()}});
      }
    });
    expect(all_are(sum, 0), "capturing must not run anything");
    graph.launch(3);
    expect(all_are(sum, 3 * 2 * 96), plan.describe());
  }
}

/// Without a workspace, a graph must not be given memory that the pool will lend to others.
void graphs_own_their_temporaries(const Effort& /*effort*/) {
  const OnGpu a = filled({20, 20}, 1);
  OnGpu cube({20, 20});
  const ForeignStream stream;
  const Einsum plan("ij,jk,kl", {a, a, a}, cube, {},
                    {.blocking = false, .stream = stream.borrowed()});
  plan.execute({a, a, a}, cube, {.alpha = 5});
  plan.synchronize();

  const PoolStats before = detail::cache_stats(Device::cuda());
  const Graph graph(stream.borrowed(), [&] { plan.execute({a, a, a}, cube, {.beta = 1}); });
  const PoolStats after = detail::cache_stats(Device::cuda());
  expect(after.hits == before.hits && after.misses == before.misses);
  graph.launch(2);
  expect(all_are(cube, 7 * 400));
}

void bad_input(const Effort& /*effort*/) {
  const int count = detail::cuda::runtime.availability().device_count;
  expect_refusal<InvalidArgument>("there is no device", [&] { OnGpu(Device::cuda(count), {2}); });
  expect_refusal<InvalidArgument>("there is no device",
                                  [&] { return Stream(Device::cuda(count)); });
  expect_refusal<OutOfMemory>("no room for 4 TiB on cuda:0", [] { OnGpu({1 << 20, 1 << 20}); });

  Tensor<float> host({4});
  OnGpu device = filled({4}, 3);
  const Permutation plan({device, "i"}, {device, "i"});
  expect_refusal<InvalidArgument>("cuda:0", [&] { Permutation({host, "i"}, {device, "i"}); });
  expect_refusal<InvalidArgument>("cuda:0", [&] { plan.execute(host, device); });
  expect_refusal<InvalidArgument>("host memory", [&] { plan.execute(host.raw_data(), device); });
  if (count > 1) {
    OnGpu other(Device::cuda(1), {4});
    expect_refusal<InvalidArgument>("cuda:1", [&] { plan.execute(other, device); });
    expect_refusal<InvalidArgument>("cuda:1", [&] { plan.execute(other.raw_data(), device); });
  }
  const Operand pair{DType::c64, Layout(Shape{}), ""};
  OnGpu output({2});
  expect_refusal<InvalidArgument>("aligned", [&] {
    Permutation(pair, pair, {.device = Device::cuda()})
        .execute(device.raw_data() + 1, output.raw_data());
  });
  expect(all_are(device, 3), "the GPU must still work, and the output be as it was");
}

}  // namespace

std::vector<Check> interface_checks() {
  return {
      {"transfers", transfers},
      {"every_algorithm", every_algorithm},
      {"networks_and_overlap", networks_and_overlap},
      {"sliced_network", sliced_network},
      {"long_sums_do_not_stall", long_sums_do_not_stall},
      {"special_values", special_values},
      {"quotients_are_rounded_once", quotients_are_rounded_once},
      {"real_scalars_scale_each_part", real_scalars_scale_each_part},
      {"empty_products_are_one", empty_products_are_one},
      {"results_are_reproducible", results_are_reproducible},
      {"streams_and_events", streams_and_events},
      {"pool_reuse_is_ordered", pool_reuse_is_ordered},
      {"graph_capture", graph_capture},
      {"graphs_own_their_temporaries", graphs_own_their_temporaries},
      {"bad_input", bad_input},
  };
}

}  // namespace einloom::test
