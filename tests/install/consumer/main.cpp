#include <einloom/einloom.hpp>

namespace el = einloom;

int main() try {
  el::Tensor<float> a({2, 3}), b({3, 4});
  el::fill(a, 1);
  el::fill(b, 2);
  try {
    el::einsum("ij,jk->ik", a, a);
  } catch (const el::InvalidArgument&) {  // errors keep their type across the library's boundary
    return el::einsum("ij,jk->ik", a, b)(1, 3) == 6 ? 0 : 1;
  }
  return 2;
} catch (...) {
  return 3;
}
