// Tensors, views and arithmetic.

#include <einloom/einloom.hpp>
#include <iostream>

namespace el = einloom;

int main() try {
  el::Tensor<float> a({3, 4}, "a");  // zeros, row-major
  el::fill_uniform(a, /*seed=*/1);
  a(0, 0) = 10;
  std::cout << a << "\n\n";

  // Views share the storage, and a temporary one can be written to.
  el::fill(a.slice(/*axis=*/1, /*start=*/1, /*stop=*/4, /*step=*/2), -1);
  a.diagonal() += 100;
  std::cout << a.permute({1, 0}) << "\n\n";

  // Arithmetic broadcasts as NumPy's does.
  const el::Tensor<float> mean = el::einsum("ij->j", a) / 3;
  const el::Tensor<float> centred = a - mean;
  std::cout << centred.cast<el::bfloat16>() << "\n\n";

  try {
    a.permute({1, 0}).reshape({12});
  } catch (const el::InvalidArgument& error) {
    std::cout << "Views never copy: " << error.what() << '\n';
  }

  return el::allclose(centred + mean, a, 1e-5, 1e-4) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
