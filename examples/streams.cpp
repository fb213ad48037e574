// Two products on two streams, their sum once both are there, and a cancellation.

#include <einloom/einloom.hpp>
#include <iostream>
#include <stop_token>

namespace el = einloom;

int main() try {
  constexpr std::int64_t n = 256;
  el::Tensor<float> a({n, n}), b({n, n}), ab({n, n}), ba({n, n});
  el::fill(a, 1);
  el::fill(b, 2);

  auto planned = el::Contraction::plan_async({a, "ij"}, {b, "jk"}, {ab, "ik"});
  const el::ElementwiseBinary add({ab, "ij"}, {ba, "ij"}, {ab, "ij"});
  const el::Contraction multiply = planned.get();

  const el::Stream left(el::Device::cpu());
  const el::Stream right(el::Device::cpu());
  multiply.execute_async(a, b, ab, {.stream = left});
  const el::Event other_half = multiply.execute_async(b, a, ba, {.stream = right});
  left.wait(other_half);  // holds back the stream, not this thread
  add.execute_async(ab, ba, ab, {.stream = left});

  // Work that is stopped before it begins leaves its output as it was.
  std::stop_source stop;
  stop.request_stop();
  try {
    multiply.execute_async(a, a, ab, {.stream = left}, stop.get_token()).wait();
  } catch (const el::Cancelled& error) {
    std::cout << error.what() << '\n';
  }

  left.synchronize();
  std::cout << "(ab + ba)(0, 0) = " << ab(0, 0) << '\n';
  return ab(0, 0) == 4 * n ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
