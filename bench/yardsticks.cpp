// What the machine at hand can do at best: multiply-adds, copies and reads, on several threads.
// The harness compiles this file for that machine alone and loads it with ctypes.

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr std::size_t vector_bytes = 64;
#elif defined(__AVX__)
constexpr std::size_t vector_bytes = 32;
#else
constexpr std::size_t vector_bytes = 16;
#endif

using Floats [[gnu::vector_size(vector_bytes)]] = float;
using Words [[gnu::vector_size(vector_bytes)]] = std::uint64_t;

// Enough independent sums to cover the latency of two pipes, and few enough to stay in registers.
constexpr std::size_t chains = 12;

template <class T>
void keep(T value) {
  asm volatile("" : : "m"(value));
}

/// Gives each thread an equal run of [0, count).
template <class Body>
void share(std::size_t count, int threads, Body body) {
  std::vector<std::jthread> workers;
  for (int i = 1; i < threads; ++i) {
    workers.emplace_back(body, count * i / threads, count * (i + 1) / threads);
  }
  body(0, count / threads);
}

Words load(const std::byte* from, std::size_t index) {
  Words words;
  std::memcpy(&words, from + index * vector_bytes, vector_bytes);
  return words;
}

}  // namespace

extern "C" {

/// Returns the number of single-precision operations done.
double multiply_add(std::size_t steps, int threads) {
  share(steps, threads, [](std::size_t begin, std::size_t end) {
    std::array<Floats, chains> sums{};
    for (std::size_t j = 0; j < chains; ++j) sums[j] += static_cast<float>(j);
    for (std::size_t i = begin; i < end; ++i) {
#pragma GCC unroll 12
      for (Floats& sum : sums) sum = sum * 0.999F + 0.25F;
    }
    for (const Floats& sum : sums) keep(sum);
  });
  constexpr std::size_t per_step = 2 * chains * vector_bytes / sizeof(float);
  return static_cast<double>(steps * per_step);
}

/// With ordinary stores.
void plain_copy(std::byte* to, const std::byte* from, std::size_t bytes, int threads) {
  share(bytes / vector_bytes, threads, [=](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i) {
      const Words words = load(from, i);
      std::memcpy(to + i * vector_bytes, &words, vector_bytes);
      asm volatile("");  // Or the compiler turns the loop into a call of memcpy.
    }
  });
}

/// With the C library's copy, whose stores bypass the cache at large sizes.
void library_copy(std::byte* to, const std::byte* from, std::size_t bytes, int threads) {
  share(bytes, threads, [=](std::size_t begin, std::size_t end) {
    std::memcpy(to + begin, from + begin, end - begin);
  });
}

void plain_read(const std::byte* from, std::size_t bytes, int threads) {
  share(bytes / vector_bytes, threads, [=](std::size_t begin, std::size_t end) {
    Words sum{};
#pragma GCC unroll 4
    for (std::size_t i = begin; i < end; ++i) sum ^= load(from, i);
    keep(sum);
  });
}
}
