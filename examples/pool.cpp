// A power iteration whose temporaries come from a pool: after the first step, none is allocated.

#include <cmath>
#include <einloom/einloom.hpp>
#include <iostream>

namespace el = einloom;

int main() try {
  constexpr std::int64_t n = 500;
  el::Tensor<double> matrix({n, n});
  el::fill_uniform(matrix, /*seed=*/7);

  el::TrackingResource memory;  // counts what the pool asks the system for
  el::TensorPool<> pool(memory);

  auto vector = pool.rent<double>({n});
  el::fill(vector.tensor(), 1);
  double eigenvalue = 0;
  for (int step = 0; step < 100; ++step) {
    auto next = pool.rent_uninitialized<double>({n});
    el::einsum("ij,j->i", {matrix, vector.tensor()}, next.tensor());
    eigenvalue = std::sqrt(el::einsum("i,i->", next.tensor(), next.tensor()).item());
    next.tensor() /= eigenvalue;
    vector = next;  // the last handle to the old lease goes, and so does its block
  }

  const el::PoolStats stats = pool.stats();
  std::cout << "largest eigenvalue " << eigenvalue << "\n"
            << stats.hits + stats.misses << " rentals took " << memory.stats().allocations
            << " allocations\n";
  return std::abs(eigenvalue - 0.5 * n) < 2 && memory.stats().allocations == 2 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
