// Says why the CPU plans an einsum of one or two dense operands as it does: it prints the offers,
// cheapest first, each with its price and the events that make up most of that. A star marks
// the one that a default plan chooses.
//
//     explain ik,kj->ij f64 1000x500 500x20

#include <algorithm>
#include <any>
#include <cstdio>
#include <exception>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include <einloom/einloom.hpp>

#include "core/dtypes.hpp"
#include "core/message.hpp"
#include "core/names.hpp"
#include "cpu/common/cost.hpp"
#include "cpu/plan/plan.hpp"
#include "problem/program.hpp"
#include "problems.hpp"

namespace einloom::detail::cpu {
namespace {

constexpr std::size_t events_shown = 4;

void print_work(const LaunchInfo& info, const Machine& machine) {
  for (const LaunchInfo& step : info.steps) print_work(step, machine);
  const auto* work = std::any_cast<Work>(&info.work);
  if (work == nullptr) return;
  const double microseconds = 1e6 / machine.tuning->hertz;
  const auto time_of = [&](int i) {
    return work->counts[i] * machine.tuning->prices[i] * microseconds / work->threads;
  };
  std::vector<int> events(event::count);
  std::iota(events.begin(), events.end(), 0);
  std::ranges::sort(events, std::greater(), time_of);
  std::printf("%12s traffic %.1f", "",
              traffic_cycles(*work, work->threads, machine) * microseconds);
  for (const int i : std::span(events).first(events_shown)) {
    if (time_of(i) > 0) std::printf(", %s %.1f", event::names[i], time_of(i));
  }
  std::puts("");
}

void explain(const char* equation, DType dtype, const std::vector<std::string>& shapes) {
  for (const Step& step : lower(bench::dense_problem(equation, dtype, shapes)).steps) {
    const std::string chosen = plan(step.problem, {.threads = get_num_threads()})[0]->describe();
    for (const LaunchPtr& launch :
         plan(step.problem, {.threads = get_num_threads(), .search = Search::tuning})) {
      const std::string text = launch->describe();
      std::printf("%c%7.1f us  %s\n", text == chosen ? '*' : ' ', launch->estimated_seconds() * 1e6,
                  text.c_str());
      print_work(launch->info(), this_machine());
    }
  }
}

}  // namespace
}  // namespace einloom::detail::cpu

int main(int argc, char** argv) try {
  using namespace einloom::detail;
  if (argc < 4 || argc > 5) fail("usage: explain EQUATION TYPE SHAPE [SHAPE]");
  cpu::explain(argv[1], parse_name<einloom::DType>(argv[2], "type"), {argv + 3, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "explain: %s\n", error.what());
  return 1;
}
