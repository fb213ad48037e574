// Holds the GPU's cost model against the clock. For each problem it times every plausible offer,
// for every step, with every choice of transposed copies, and prints each time beside its price. It
// ends with the regret: the time of the plan that is chosen, over that of the best.
//
//     gpu_regret FIRST_SEED COUNT              random problems
//     gpu_regret ik,kj->ij f64 1000x500 500x20

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <cstdio>
#include <exception>
#include <map>
#include <random>
#include <string>
#include <vector>

#include <einloom/einloom.hpp>

#include "core/message.hpp"
#include "core/names.hpp"
#include "cuda/plan/engines.hpp"
#include "cuda/runtime/status.hpp"
#include "ops/candidates.hpp"
#include "problem/program.hpp"
#include "problems.hpp"

namespace einloom::detail::cuda {
namespace {

constexpr std::int64_t buffer_bytes = 1 << 30;
// An offer that the model puts this far behind is not timed, and one that proves to be that far
// behind is timed only twice.
constexpr double implausible_ratio = 3.5, beaten_ratio = 1.5;
constexpr double sample_seconds = 300e-6;

class Clock {
 public:
  Clock() {
    // Read as any of the floating types, these bits are ordinary numbers.
    Tensor<std::uint16_t> pattern({1 << 16});
    std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed)
    std::generate_n(pattern.data(), pattern.size(), [&] { return (random() & 0x83FF) | 0x3C00; });
    const auto on_gpu = pattern.to<CudaDevice>();
    for (auto& buffer : buffers_) {
      buffer = Tensor<std::uint16_t, CudaDevice>({buffer_bytes / 2 >> 16, 1 << 16});
      copy(on_gpu.broadcast_to(buffer.shape()), buffer);
    }
    for (cudaEvent_t& event : events_) EINLOOM_CUDA_CHECK(cudaEventCreate, &event);
  }

  double seconds(const Launch& launch, double to_beat = HUGE_VAL) {
    double least = sample(launch, 1);
    for (int round = 0; round < 2 && (round == 0 || least < beaten_ratio * to_beat); ++round) {
      const int runs = std::min(20, 1 + static_cast<int>(sample_seconds / least));
      least = std::min(least, sample(launch, runs));
    }
    return least;
  }

 private:
  /// A first run is not timed, and keeps the GPU busy while the host queues the others.
  double sample(const Launch& launch, int runs) {
    const auto data = [this](int i) { return buffers_[i].raw_data(); };
    const Arguments arguments{.a = data(0), .b = data(1), .d = data(2), .workspace = data(3)};
    launch.run(arguments);
    EINLOOM_CUDA_CHECK(cudaEventRecord, events_[0], nullptr);
    for (int i = 0; i < runs; ++i) launch.run(arguments);
    EINLOOM_CUDA_CHECK(cudaEventRecord, events_[1], nullptr);
    EINLOOM_CUDA_CHECK(cudaEventSynchronize, events_[1]);
    float milliseconds = 0;
    EINLOOM_CUDA_CHECK(cudaEventElapsedTime, &milliseconds, events_[0], events_[1]);
    return 1e-3 * milliseconds / runs;
  }

  std::array<Tensor<std::uint16_t, CudaDevice>, 4> buffers_;
  std::array<cudaEvent_t, 2> events_{};
};

void print(const char* kind, double seconds, const Launch& launch) {
  std::printf("%s\t%.1f\t%.1f\t%s\n", kind, seconds * 1e6, launch.estimated_seconds() * 1e6,
              launch.describe().c_str());
}

double fastest_offer(const Problem& step, double chosen_price, Clock& clock) {
  std::printf("step\t%s\n", concat(step).c_str());
  const Target target{
      .device = Device::cuda(), .workspace_limit = buffer_bytes, .search = Search::tuning};
  const Launches offers = choose(engines(), step, target, describe_chip(0));
  const double bound = implausible_ratio * std::min(chosen_price, offers[0]->estimated_seconds());
  double least = HUGE_VAL;
  for (const LaunchPtr& offer : offers) {
    if (offer->estimated_seconds() > bound) break;
    const double seconds = clock.seconds(*offer, least);
    print("offer", seconds, *offer);
    least = std::min(least, seconds);
  }
  return least;
}

/// The times of the chosen plan and of the best.
std::pair<double, double> race(const Problem& problem, Clock& clock) {
  const Settings settings{.device = Device::cuda(), .workspace_limit = buffer_bytes};
  const LaunchPtr chosen = find_candidates(problem, settings, {})[0].launch;
  const double seconds = clock.seconds(*chosen);
  print("chosen", seconds, *chosen);

  std::vector<Roles> choices{0};
  if (problem.kind() == Problem::Kind::contraction) {
    choices = {0, bit(A), bit(B), bit(A) | bit(B),
               fewest_transposes(lower(problem).steps.back().problem)};
  }
  std::map<std::string, double> known;
  double least = seconds;
  for (const Roles transposed : choices) {
    double total = 0;
    for (const Step& step :
         lower(problem, {.transposed = transposed, .keeps_halves = true}).steps) {
      const auto [entry, is_new] = known.try_emplace(concat(step.problem));
      if (is_new) entry->second = fastest_offer(step.problem, chosen->estimated_seconds(), clock);
      total += entry->second;
    }
    std::printf("copies\t%.1f\t%d\n", total * 1e6, transposed);
    least = std::min(least, total);
  }
  return {seconds, least};
}

void race_all(const std::vector<Problem>& problems) {
  Clock clock;
  double logs = 0, worst = 0, chosen_total = 0, least_total = 0;
  for (const Problem& problem : problems) {
    std::printf("problem\t%s\n", concat(problem).c_str());
    const auto [chosen, least] = race(problem, clock);
    std::fflush(stdout);
    logs += std::log(chosen / least);
    worst = std::max(worst, chosen / least);
    chosen_total += chosen;
    least_total += least;
  }
  std::printf("regret on %zu problems: geometric mean %.2f, summed time %.2f, worst %.2f\n",
              problems.size(), std::exp(logs / static_cast<double>(problems.size())),
              chosen_total / least_total, worst);
}

std::vector<Problem> random_problems(std::uint64_t first_seed, int count) {
  using enum DType;
  const bench::Population population{
      {bf16, bf16, f32, f32, f32, f64, f64, c64, c128}, 21, 35, 400 << 20};
  std::vector<Problem> problems(count);
  for (int i = 0; i < count; ++i) {
    const std::uint64_t seed = first_seed + i;
    problems[i] = bench::random_problem(seed, population);
    if (problems[i].dtype[A] == f32 && seed % 7 < 2) {
      problems[i].precision = seed % 7 == 0 ? Precision::high : Precision::low;
    }
  }
  return problems;
}

}  // namespace
}  // namespace einloom::detail::cuda

int main(int argc, char** argv) try {
  using namespace einloom::detail;
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 2) {
    cuda::race_all(cuda::random_problems(std::stoull(words[0]), std::stoi(words[1])));
  } else if (!words.empty() && words.size() % 4 == 0) {
    std::vector<Problem> problems;
    for (auto word = words.begin(); word != words.end(); word += 4) {
      const auto dtype = parse_name<einloom::DType>(word[1], "type");
      problems.push_back(einloom::bench::dense_problem(word[0], dtype, {word[2], word[3]}));
    }
    cuda::race_all(problems);
  } else {
    fail("usage: gpu_regret FIRST_SEED COUNT, or gpu_regret EQUATION TYPE SHAPE SHAPE ...");
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "gpu_regret: %s\n", error.what());
  return 1;
}
