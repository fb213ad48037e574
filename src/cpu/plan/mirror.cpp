// A symmetric product that is too small or too odd for the panel engine's triangle. All of it is
// computed, and one half is then copied over the other, since the two may have been rounded apart.

#include <algorithm>
#include <array>
#include <atomic>
#include <cassert>
#include <complex>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/dtypes.hpp"
#include "core/interrupt.hpp"
#include "cpu/common/cost.hpp"
#include "cpu/common/engines.hpp"
#include "cpu/panel/flat_index.hpp"
#include "cpu/plan/plan.hpp"
#include "cpu/runtime/threads.hpp"
#include "problem/twins.hpp"

namespace einloom::detail::cpu {
namespace {

using panel::FlatIndex;
using panel::Spot;

// A tile has so many rows, columns and entries of the batch.
constexpr std::int64_t tile = 32;

// C or D as a batch of square matrices, whose rows are the twins of their columns.
class Squares {
 public:
  explicit Squares(const Problem& problem)
      : dtype_(problem.dtype), is_hermitian_(problem.symmetry == Symmetry::hermitian) {
    std::vector<Mode> rows, columns, batch;
    for (Mode mode : problem.modes) {
      if (!mode.in(D)) continue;
      align_with_twin(mode, origin_);
      const auto twin = std::ranges::find(rows, mode.twin, &Mode::twin);
      if (twin != rows.end()) {
        columns[twin - rows.begin()] = mode;
      } else if (mode.twin != 0) {
        rows.push_back(mode);
        columns.emplace_back();
      } else {
        batch.push_back(mode);
      }
    }
    rows_ = FlatIndex(std::move(rows));
    columns_ = FlatIndex(std::move(columns));
    batch_ = FlatIndex(std::move(batch));
  }

  double elements() const { return 1.0 * rows_.extent() * rows_.extent() * batch_.extent(); }

  bool is_symmetric(const void* c, int threads) const {
    std::atomic<bool> differs = false;
    for_each_pair(C, const_cast<void*>(c), threads, [&](auto& below, auto& above, auto image) {
      if (above != image(below)) differs.store(true, std::memory_order_relaxed);
    });
    return !differs;
  }

  void reflect(void* d, int threads) const {
    for_each_pair(D, d, threads, [&]<class T>(T& below, T& above, auto image) {
      above = image(below);
      if constexpr (requires { above.imag(0); }) {
        if (is_hermitian_ && &above == &below) above.imag(0);
      }
    });
  }

 private:
  // Calls `f(below, above, image)` for each element on or below a diagonal, with the one opposite
  // and the function that should take the first to the second.
  void for_each_pair(Role role, void* data, int threads, const auto& f) const {
    const auto as = [&]<class T>(T /*tag*/, auto image) {
      for_each_tile(role, static_cast<T*>(data) + origin_[role], threads,
                    [&](T& below, T& above) { f(below, above, image); });
    };
    const auto as_complex = [&](auto tag) {
      is_hermitian_ ? as(tag, [](auto z) { return std::conj(z); }) : as(tag, std::identity());
    };
    switch (dtype_[role]) {
      case DType::c64: return as_complex(std::complex<float>{});
      case DType::c128: return as_complex(std::complex<double>{});
      case DType::f32: return as(float{}, std::identity());
      case DType::f64: return as(double{}, std::identity());
      default: break;
    }
    switch (size_of(dtype_[role])) {
      case 1: return as(std::uint8_t{}, std::identity());
      case 2: return as(std::uint16_t{}, std::identity());
      case 4: return as(std::uint32_t{}, std::identity());
      default: return as(std::uint64_t{}, std::identity());
    }
  }

  template <class T>
  void for_each_tile(Role role, T* data, int threads, const auto& f) const {
    const std::int64_t bands = ceil_div(rows_.extent(), tile);
    Interrupt* const interrupt = Interrupt::current();
    parallel_items(bands * ceil_div(batch_.extent(), tile), threads, [&](std::int64_t item, int) {
      std::array<std::array<Spot, tile>, 5> tables;
      const auto list = [&](const FlatIndex& index, std::int64_t band, int table) {
        const Range values{band * tile, std::min((band + 1) * tile, index.extent())};
        return std::span(index.list(role, 1, values, tables[table].data()).entries, values.size());
      };
      const std::int64_t band = bands - 1 - item % bands;  // the longest first
      const auto entries = list(batch_, item / bands, 0);
      const auto rows = list(rows_, band, 1), mirrored_rows = list(columns_, band, 2);
      for (std::int64_t other = 0; other <= band; ++other) {
        if (interrupt != nullptr) interrupt->poll();
        const auto columns = list(columns_, other, 3), mirrored_columns = list(rows_, other, 4);
        for (const Spot& entry : entries) {
          for (std::size_t j = 0; j < columns.size(); ++j) {
            T* const below = data + entry.offset + columns[j].offset;
            T* const above = data + entry.offset + mirrored_columns[j].offset;
            for (std::size_t i = other == band ? j : 0; i < rows.size(); ++i)
              f(below[rows[i].offset], above[mirrored_rows[i].offset]);
          }
        }
      }
    });
  }

  std::array<DType, 4> dtype_;
  bool is_hermitian_;
  Offsets origin_{};
  FlatIndex rows_, columns_, batch_;
};

class MirrorLaunch final : public Launch {
 public:
  MirrorLaunch(const Problem& problem, LaunchPtr whole, int threads, const Machine& machine)
      : whole_(std::move(whole)),
        squares_(problem),
        is_hermitian_(problem.symmetry == Symmetry::hermitian),
        has_c_(problem.merge.has_value()),
        c_keeps_symmetry_(!is_hermitian_ || problem.unary[C] == Op::identity ||
                          problem.unary[C] == Op::conj) {
    Work work;
    work.counts[event::mirrored_element] = squares_.elements() / 2;
    work.bytes = work.working_set = squares_.elements() * size_of(problem.dtype[D]);
    seconds_ = whole_->estimated_seconds() +
               choose_threads(work, threads, machine) / machine.tuning->hertz;
    threads_ = work.threads;
  }

  void run(const Arguments& arguments) const override {
    const bool mirrors = is_result_symmetric(arguments);  // first, since C may be D
    whole_->run(arguments);
    if (mirrors) squares_.reflect(arguments.d, threads_);
  }

  std::size_t workspace_bytes() const override { return whole_->workspace_bytes(); }
  double estimated_seconds() const override { return seconds_; }
  LaunchInfo info() const override { return {.engine = "mirror", .steps = {whole_->info()}}; }

 private:
  // Where it is not, there is nothing to make exact.
  bool is_result_symmetric(const Arguments& arguments) const {
    const auto [a, b, s, c] = arguments.scalars;
    if (is_hermitian_ && (a.imag() != 0 || b.imag() != 0 || s.imag() != 0 || c.imag() != 0))
      return false;
    return !has_c_ || c.is_zero() ||
           (c_keeps_symmetry_ && squares_.is_symmetric(arguments.c, threads_));
  }

  LaunchPtr whole_;
  Squares squares_;
  bool is_hermitian_, has_c_, c_keeps_symmetry_;
  int threads_;
  double seconds_;
};

}  // namespace

bool mirror_takes(const Problem& problem) { return problem.symmetry != Symmetry::none; }

void offer_mirror(const Problem& problem, const Target& target, const Machine& machine,
                  Launches& offers) {
  assert(mirror_takes(problem));
  for (LaunchPtr& whole : plan(without_symmetry(problem), target, machine))
    offers.push_back(
        std::make_shared<MirrorLaunch>(problem, std::move(whole), target.threads, machine));
}

}  // namespace einloom::detail::cpu
