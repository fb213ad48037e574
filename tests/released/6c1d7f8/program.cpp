// Uses each part of the public interface once.

#include <complex>
#include <cstdio>
#include <filesystem>
#include <source_location>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <vector>

#include <einloom/einloom.hpp>
#include <einloom/io.hpp>

namespace el = einloom;

namespace {

void require(bool condition, const std::source_location& where = std::source_location::current()) {
  if (!condition) throw std::runtime_error("line " + std::to_string(where.line()) + " failed");
}

template <class Error, class Work>
bool throws(const Work& work) {
  try {
    work();
  } catch (const Error&) {
    return true;
  }
  return false;
}

el::Tensor<float> filled(const el::Shape& shape, float value) {
  el::Tensor<float> tensor(shape);
  el::fill(tensor, value);
  return tensor;
}

void tensors() {
  el::Tensor<float> a({3, 4}, "a");
  a(1, 2) = 5;
  a.diagonal() += 1;
  require(a.permute({1, 0})(2, 1) == 5 && a.slice(0, 1, 2)(0, 1) == 1 && a.size() == 12);
  require((a * 2 - a / 2)(1, 2) == 7.5F && a.cast<std::int64_t>()(1, 2) == 5);
  require(el::allclose(a.clone(), a) && a.view({12})(6) == 5);

  el::Tensor<float> columns(el::Layout::column_major({3, 4}));
  el::copy(a, columns);
  require(columns.data()[7] == 5);
  el::Tensor<double> x({100}), y({100});
  el::fill_uniform(x, 7);
  el::fill_uniform(y, 7);
  require(el::allclose(x, y));
  el::fill_normal(y, 7);
  require(!el::allclose(x, y));
  require(static_cast<float>(el::float16(0.5F)) + static_cast<float>(el::bfloat16(2)) == 2.5F);
  require(throws<el::OutOfRange>([&] { (void)a.slice(5, 0, 1); }));
}

void memory() {
  el::TrackingResource counted(el::Host::memory());
  el::TensorPool<> pool(counted, {.max_idle_bytes = std::size_t{1} << 30});
  for (int step = 0; step < 5; ++step) {
    auto lease = pool.rent<float>({3000, 3000});
    require(lease.tensor()(9, 9) == 0);
    lease.tensor()(9, 9) = 1;
  }
  require(pool.stats().misses == 1 && pool.stats().hits == 4 && counted.stats().allocations == 1);
  auto lease = pool.rent_uninitialized<int>({4});
  lease.release();
  require(throws<el::InvalidState>([&] { lease.tensor(); }));
  pool.clear();
  require(counted.stats().bytes_in_use == 0);
  el::empty_cache();
}

void operations() {
  const el::Tensor<float> a = filled({8, 6, 4}, 1), b = filled({4, 6, 5}, 2);
  el::Tensor<float> d({8, 5}), t({5, 8}), largest({5});
  const el::Contraction product({a, "ijk"}, {b, "kjl"}, {d, "il"},
                                {.algorithm = el::Algorithm::ttgt,
                                 .workspace = el::Workspace::max,
                                 .autotune = el::Autotune::none,
                                 .precision = el::Precision::strict});
  std::vector<std::byte> workspace(product.workspace_bytes());
  product.execute(a.data(), b.data(), d.data(), {.workspace = workspace});
  product.execute(a, b, d, {.alpha = -2, .beta = 1});
  require(d(7, 4) == -48 && !product.describe().empty() && product.device().is_cpu());

  el::Permutation({d, "il", el::Op::neg}, {t, "li"}).execute(d, t, {.alpha = 0.5});
  el::ElementwiseBinary({t, "li"}, {d, "il"}, {d, "il"}, el::Op::max).execute(t, d, d);
  el::ElementwiseTrinary({t, "li"}, {d, "il"}, {d, "il"}, {d, "il"}, el::Op::add, el::Op::mul,
                         el::Grouping::right)
      .execute(t, d, d, d);
  el::Reduction({d, "il", el::Op::abs}, {largest, "l"}, el::Op::max).execute(d, largest);
  require(largest(0) == 24 * 48);

  require(throws<el::InvalidArgument>([&] { el::Contraction({a, "ijk"}, {b, "jkl"}, {d, "il"}); }));
  require(
      throws<el::TypeError>([&] { product.execute(a, b, d, {.alpha = std::complex(0., 1.)}); }));
}

void streams() {
  el::Tensor<float> a = filled({16, 16}, 1), b({16, 16});
  const el::Stream stream(el::Device::cpu());
  const el::Contraction square =
      el::Contraction::plan_async({a, "ij"}, {a, "jk"}, {b, "ik"}, {.stream = stream}).get();
  square.execute_async(a, a, b);
  square.execute_async(b, b, a).wait();
  std::stop_source stop;
  stop.request_stop();
  require(
      throws<el::Cancelled>([&] { square.execute_async(a, a, b, {}, stop.get_token()).wait(); }));
  stream.record().wait();
  stream.synchronize();
  require(a(0, 0) == 4096 && b(0, 0) == 16 && stream.is_idle());
}

void einsums() {
  const el::Tensor<float> a = filled({40, 40}, 1);
  require(el::einsum("ij,jk,kl->il", a, a, a)(0, 0) == 1600 && el::einsum("ii", a).item() == 40);
  require(el::einsum(el::Sublists{{{el::ellipsis, 1}}, {{el::ellipsis}}}, a)(3) == 40);

  el::Tensor<float> whole({40, 40}), part({40, 40});
  el::einsum("ij,jk,kl->il", {a, a, a}, whole, {.alpha = 2}, {.path = el::Path{{1, 2}, {0, 1}}});
  const el::Einsum plan("ij,jk,kl->il", {a, a, a}, part,
                        {.optimize = el::Optimize::greedy, .memory_limit = 2000});
  require(plan.num_slices() > 1 && plan.peak_bytes() <= 2000 && plan.path().size() == 2);
  plan.execute_slices({a, a, a}, part, {0, plan.num_slices(), 2}, {.alpha = 2});
  plan.execute_slices({a, a, a}, part, {1, plan.num_slices(), 2}, {.alpha = 2, .beta = 1});
  require(el::allclose(part, whole) && plan.flops() >= 4 * 40 * 40 * 40);
}

void files() {
  const el::Tensor<float> w = filled({2, 3}, 4);
  for (const std::string path : {"released.npz", "released.safetensors"}) {
    el::save(path, {{"w", w}, {"t", w.permute({1, 0})}});
    require(el::list_members(path).size() == 2 && el::inspect(path, "t").layout.shape()[0] == 3);
    require(el::load<float>(path, "w")(1, 2) == 4 && el::allclose(el::load_any(path, "w"), w));
    require(throws<el::FileError>([&] { el::load_any(path, "absent"); }));
    std::filesystem::remove(path);
  }
}

void settings() {
  el::set_num_threads(3);
  require(el::get_num_threads() == 3 && el::info().threads == 3);
  require(el::to_string(el::info()).starts_with("einloom "));
}

}  // namespace

int main() try {
  for (const auto part : {tensors, memory, operations, streams, einsums, files, settings}) part();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
