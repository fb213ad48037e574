// Runs some of the contractions of a coupled-cluster (CCSD) iteration, checks each against plain
// loops, and prints its plan and its speed.
//
//     einloom_demo [occupied virtual]

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <map>
#include <random>
#include <string>
#include <string_view>

#include <einloom/einloom.hpp>

namespace el = einloom;

namespace {

struct Term {
  const char* name;
  std::string a;
  std::string b;
  std::string d;
};

// By the chemists' convention, labels from i on are occupied orbitals, and earlier ones virtual.
struct Orbitals {
  std::int64_t occupied = 20;
  std::int64_t virtuals = 64;

  std::int64_t extent(char label) const { return label >= 'i' ? occupied : virtuals; }

  el::Shape shape(std::string_view labels) const {
    el::Shape result;
    for (const char label : labels) result.push_back(extent(label));
    return result;
  }
};

using Values = std::map<char, std::int64_t>;

double element(const el::Tensor<double>& tensor, std::string_view labels, const Values& values) {
  el::Index index;
  for (const char label : labels) index.push_back(values.at(label));
  return tensor[index];
}

// The largest error among some random elements of D, relative to the sum of absolute products.
double sampled_error(const Term& term, const std::string& summed, const Orbitals& orbitals,
                     const el::Tensor<double>& a, const el::Tensor<double>& b,
                     const el::Tensor<double>& d) {
  std::mt19937 random(1);
  double worst = 0;
  for (int sample = 0; sample < 16; ++sample) {
    Values values;
    for (const char label : term.d) values[label] = random() % orbitals.extent(label);
    double sum = 0;
    double scale = 0;
    for (std::int64_t k = 0, count = el::Layout(orbitals.shape(summed)).size(); k < count; ++k) {
      std::int64_t rest = k;
      for (const char label : summed) {
        values[label] = rest % orbitals.extent(label);
        rest /= orbitals.extent(label);
      }
      const double product = element(a, term.a, values) * element(b, term.b, values);
      sum += product;
      scale += std::abs(product);
    }
    const double error = std::abs(element(d, term.d, values) - sum) / scale;
    if (std::isnan(error) || error > worst) worst = error;
  }
  return worst;
}

bool run(const Term& term, const Orbitals& orbitals) {
  el::Tensor<double> a(orbitals.shape(term.a));
  el::Tensor<double> b(orbitals.shape(term.b));
  el::Tensor<double> d(orbitals.shape(term.d));
  el::fill_normal(a, 1);
  el::fill_normal(b, 2);

  const el::Contraction plan({a, term.a}, {b, term.b}, {d, term.d});

  double seconds = INFINITY;
  for (int repeat = 0; repeat < 4; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    plan.execute(a, b, d);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    seconds = std::min(seconds, taken.count());
  }

  std::string summed = term.a;
  std::erase_if(summed, [&term](char label) { return term.d.find(label) != std::string::npos; });
  const double flops = 2.0 * d.size() * el::Layout(orbitals.shape(summed)).size();
  const double error = sampled_error(term, summed, orbitals, a, b, d);
  const bool right = error < 1e-13;
  std::printf("\n%s: %s,%s->%s\n%s\n  %.2f ms, %.1f GFLOP/s; error %.1e: %s\n", term.name,
              term.a.c_str(), term.b.c_str(), term.d.c_str(), plan.describe().c_str(),
              seconds * 1e3, flops / seconds * 1e-9, error, right ? "correct" : "WRONG");
  return right;
}

}  // namespace

int main(int argc, char** argv) try {
  Orbitals orbitals;
  if (argc == 3)
    orbitals = {std::strtoll(argv[1], nullptr, 10), std::strtoll(argv[2], nullptr, 10)};
  if (argc == 2 || argc > 3 || orbitals.occupied < 1 || orbitals.virtuals < 1) {
    std::fprintf(stderr, "usage: %s [occupied virtual], two positive numbers of orbitals\n",
                 argv[0]);
    return 2;
  }
  std::printf("%s\n\nCCSD in f64, with %lld occupied and %lld virtual orbitals\n",
              to_string(el::info()).c_str(), static_cast<long long>(orbitals.occupied),
              static_cast<long long>(orbitals.virtuals));

  bool right = true;
  for (const Term& term :
       {Term{"Particle ladder", "ijcd", "acbd", "ijab"},
        Term{"Hole ladder", "klab", "kilj", "ijab"}, Term{"Ring", "kaci", "kjcb", "ijab"},
        Term{"Singles into doubles", "iacb", "jc", "ijab"}}) {
    right &= run(term, orbitals);
  }
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
