// Checks a great many random problems against the oracle, from several threads, and then passes a
// tensor of more than 2^31 elements through each kind of operation.
//
//     einloom_soak [problems [first seed]]

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string>
#include <thread>
#include <vector>

#include <einloom/einloom.hpp>

#include "support/check_operation.hpp"
#include "support/random.hpp"

namespace einloom::test {
namespace {

constexpr int callers = 3;
constexpr int reports = 10;
// What the plan cache holds varies with the last problems.
constexpr long allowed_growth_mib = 16;

long heap_mib() {
  empty_cache();
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<long>((heap.uordblks + heap.hblkhd) >> 20);
}

std::string check_seed(std::uint64_t seed) {
  using enum Algorithm;
  Random random(seed);
  const Family family = random.chance(0.4) ? Family::contraction : families[seed % families.size()];
  const std::int64_t large = family == Family::contraction ? 3'000'000 : 300'000;
  const Case problem =
      random_case(family, seed,
                  {.work = random.chance(0.005) ? large : random.pick({100, 2000, 20'000}),
                   .most_labels = random.pick({3, 6, 6, 12})});
  try {
    return check_operation(
        problem, {.algorithm = random.pick({automatic, automatic, automatic, patient, tgett, ttgt}),
                  .workspace = random.chance(0.1) ? Workspace::min : Workspace::recommended,
                  .threads = random.pick({1, 2, 5})});
  } catch (const std::exception& error) {
    return error.what() + ('\n' + to_string(problem));
  }
}

bool soak(std::uint64_t problems, std::uint64_t first_seed) {
  std::atomic<long> failures = 0;
  long first_heap = 0;
  for (int report = 0; report < reports; ++report) {
    std::atomic<std::uint64_t> next = problems * report / reports;
    const std::uint64_t end = problems * (report + 1) / reports;
    std::vector<std::thread> threads(callers);
    for (std::thread& thread : threads) {
      thread = std::thread([&] {
        for (std::uint64_t i = next++; i < end; i = next++) {
          const std::string fault = check_seed(first_seed + i);
          if (!fault.empty() && failures++ < 10) std::printf("%s\n\n", fault.c_str());
        }
      });
    }
    for (std::thread& thread : threads) thread.join();
    if (report == 0) first_heap = heap_mib();
    std::printf("%s problems, %ld wrong, %ld MiB of heap in use\n", std::to_string(end).c_str(),
                failures.load(), heap_mib());
    std::fflush(stdout);
  }
  const bool is_flat = heap_mib() <= first_heap + allowed_growth_mib;
  if (!is_flat) std::printf("memory grew by more than %ld MiB\n", allowed_growth_mib);
  return failures == 0 && is_flat;
}

bool check_huge_tensor() {
  constexpr std::int64_t n = 46'400;  // its square is just over 2^31
  Tensor<std::uint8_t> row({n});
  for (std::int64_t i = 0; i < n; ++i) row(i) = static_cast<std::uint8_t>(i % 251);
  auto huge = Tensor<std::uint8_t>::uninitialized({n, n});
  Permutation({row, "i"}, {huge, "ij"}).execute(row, huge);

  const auto holds_row_sums = [&row](const char* name, const Tensor<float>& sums, float scale) {
    bool right = true;
    for (std::int64_t i = 0; i < sums.size(); ++i)
      right &= sums.data()[i] == scale * row(i / (sums.size() / n));
    std::printf("%s of %lld elements: %s\n", name, static_cast<long long>(n) * n,
                right ? "right" : "WRONG");
    return right;
  };
  Tensor<float> sums({n});
  Reduction({huge, "ij"}, {sums, "i"}).execute(huge, sums);
  bool right = holds_row_sums("broadcast and reduction", sums, n);
  for (const std::int64_t columns : {1, 3, 32}) {
    Tensor<float> b({n, columns});
    Tensor<float> d({n, columns});
    fill(b, 1);
    const Contraction plan({huge, "ik"}, {b, "kj"}, {d, "ij"});
    plan.execute(huge, b, d);
    std::printf("%s\n", plan.describe().c_str());
    right &= holds_row_sums("contraction", d, n);
  }
  return right;
}

}  // namespace
}  // namespace einloom::test

int main(int argc, char** argv) try {
  const bool soaked =
      einloom::test::soak(argc > 1 ? std::strtoull(argv[1], nullptr, 10) : 1'000'000,
                          argc > 2 ? std::strtoull(argv[2], nullptr, 10) : 0);
  return einloom::test::check_huge_tensor() && soaked ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
