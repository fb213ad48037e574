// Checks a great many random problems against the oracle, from several threads, and then passes a
// tensor of more than 2^31 elements through each engine.
//
//     einloom_soak [problems [first seed]]

#include <malloc.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <einloom/einloom.hpp>

#include "ops/huge_tensors.hpp"
#include "support/check_operation.hpp"
#include "support/random.hpp"

namespace einloom::test {
namespace {

constexpr int callers = 3;
constexpr int most_threads = 5;
constexpr int reports = 10;
// What the plan cache holds varies with the last problems.
constexpr long allowed_growth_mib = 16;

// All of the process's memory, since the pool's large blocks and threads' stacks bypass malloc.
long resident_mib() {
  empty_cache();
  malloc_trim(0);
  long pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  if (pages == 0) throw std::runtime_error("/proc/self/statm cannot be read");
  return pages * sysconf(_SC_PAGESIZE) >> 20;
}

std::string check_seed(std::uint64_t seed) {
  using enum Algorithm;
  Random random(seed);
  const Family family = random.chance(0.4) ? Family::contraction : families[seed % families.size()];
  const std::int64_t large = family == Family::contraction ? 3'000'000 : 300'000;
  const Case problem =
      random.chance(0.05)
          ? random_square(seed, {.work = random.pick({100, 2000, 10'000})})
          : random_case(family, seed,
                        {.work = random.chance(0.005) ? large : random.pick({100, 2000, 20'000}),
                         .most_labels = random.pick({3, 6, 6, 12})});
  try {
    return check_operation(
        problem, {.algorithm = random.pick({automatic, automatic, automatic, patient, tgett, ttgt}),
                  .workspace = random.chance(0.1) ? Workspace::min : Workspace::recommended,
                  .threads = random.pick({1, 2, most_threads})});
  } catch (const std::exception& error) {
    return error.what() + ('\n' + to_string(problem));
  }
}

bool soak(std::uint64_t problems, std::uint64_t first_seed) {
  set_num_threads(most_threads);
  mallopt(M_ARENA_MAX, 1);  // malloc_trim leaves free memory at the top of any other
  std::atomic<long> failures = 0;
  long first_mib = 0;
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
    if (report == 0) first_mib = resident_mib();
    std::printf("%s problems, %ld wrong, %ld MiB resident\n", std::to_string(end).c_str(),
                failures.load(), resident_mib());
    std::fflush(stdout);
  }
  const bool is_flat = resident_mib() <= first_mib + allowed_growth_mib;
  if (!is_flat) std::printf("memory grew by more than %ld MiB\n", allowed_growth_mib);
  return failures == 0 && is_flat;
}

}  // namespace
}  // namespace einloom::test

int main(int argc, char** argv) try {
  const bool soaked =
      einloom::test::soak(argc > 1 ? std::strtoull(argv[1], nullptr, 10) : 1'000'000,
                          argc > 2 ? std::strtoull(argv[2], nullptr, 10) : 0);
  return einloom::test::check_huge_tensors() && soaked ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
