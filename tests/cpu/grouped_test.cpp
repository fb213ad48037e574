// Every launch that the engines for groups offer, on every kernel table, against a loop over every
// element of every pair of blocks.

#include <gmock/gmock.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include "core/dtypes.hpp"
#include "core/interrupt.hpp"
#include "cpu/grouped/plan.hpp"
#include "support/allocation_counter.hpp"
#include "support/cpu_engines.hpp"
#include "support/elements.hpp"
#include "support/guarded_buffer.hpp"
#include "support/random.hpp"

namespace einloom::test {
namespace {

using namespace detail;
/// By label. A band fills in those of its own kind.
using Extents = std::vector<std::int64_t>;

/// Calls `f(index)` for every index of some labels. The others are 0.
void for_each_index(const LabelIds& labels, const Extents& extents, const auto& f) {
  Extents index(extents.size());
  do f(index);
  while (std::ranges::any_of(labels, [&](LabelId l) { return (++index[l] %= extents[l]) != 0; }));
}

/// Small integers, flush against a page that faults.
struct Block {
  Block(DType type, const LabelIds& labels, const Extents& extents, bool is_odd, Random& random)
      : dtype(type), strides(extents.size()), memory(lay_out(labels, extents, is_odd, random)) {
    for (std::int64_t i = 0; i < size; ++i) {
      initial.emplace_back(random.integer(-2, 2), holds_complex(dtype) ? random.integer(-2, 2) : 0);
      store(dtype, memory.data(), i, initial.back());
    }
  }

  std::size_t lay_out(LabelIds labels, const Extents& extents, bool is_odd, Random& random) {
    std::ranges::reverse(labels);
    if (is_odd && random.chance(0.5)) random.shuffle(labels);
    for (const LabelId label : labels) {
      strides[label] = size * (is_odd ? random.pick({1, 1, 1, 2, -1}) : 1);
      origin -= std::min<std::int64_t>(strides[label], 0) * (extents[label] - 1);
      size += std::abs(strides[label]) * (extents[label] - 1);
    }
    return size * size_of(dtype);
  }

  std::int64_t place(const Extents& index) const {
    return std::inner_product(index.begin(), index.end(), strides.begin(), origin);
  }

  DType dtype;
  Extents strides;
  std::int64_t origin = 0, size = 1;
  GuardedBuffer memory;
  std::vector<Complex> initial;
  std::vector<Complex> sums;  ///< of a block of D, wherever it has an element
  std::vector<bool> is_element;
};

class Workload {
 public:
  /// No band is above `longest`, or 4. With a `longest` of 2 the sums have hundreds of them.
  Workload(Random& random, std::int64_t longest) : random_(random), longest_(longest) {
    const DType dtype = random.pick({DType::f32, DType::f64, DType::c64, DType::c128});
    group_.has_b = random.chance(0.85);
    has_images_ = group_.has_b && random.chance(0.2);
    for (const Roles kind : {own(A), own(B), summed, batch}) {
      const bool is_possible = group_.has_b || kind == own(A) || kind == summed;
      const int count =
          kind == batch ? random.pick({0, 0, 0, 1, 2}) : random.pick({0, 1, 1, 1, 2, 2});
      if (is_possible) kinds_.insert(kinds_.end(), count, kind);
    }
    for (const Role role : {A, B, D}) {
      Group::Operand& operand = group_.operands[role];
      if (role != B || group_.has_b) operand.labels = labels_with(role);
      random.shuffle(operand.labels);
      operand.layouts = BlockLayouts(operand.labels.size());
      operand.dtype = random.pick({dtype, dtype, dtype, dtype, real_type(dtype), DType::f32});
      if (role == D) operand.dtype = dtype;
      operand.conjugates = role != D && random.chance(0.3);
      operand.has_factors = role == D ? has_images_ : random.chance(0.2);
      is_odd_[role] = random.chance(0.3);
    }
    for (std::int64_t product = random.integer(1, 3); product > 0; --product) add_product();
  }

  GroupPtr group() const { return std::make_shared<const Group>(group_); }

  GroupArguments arguments(Complex alpha, Complex beta, void* workspace) const {
    GroupArguments all{.alpha = alpha, .beta = beta, .workspace = workspace};
    for (const Role role : {A, B, D}) {
      all.operands[role] = {0, addresses_[role].data(),
                            group_.operands[role].has_factors ? factors_[role].data() : nullptr};
    }
    return all;
  }

  void check(const GroupLaunch& launch) {
    const Complex unit = holds_complex(group_.operands[D].dtype) ? Complex(1, -1) : -1;
    const Complex alpha = random_.pick<Complex>({1, 1, 2, unit, 0});
    const Complex beta = random_.pick<Complex>({0, 0, 1, unit});
    for (Block& block : blocks_[D]) {
      for (std::int64_t i = 0; i < block.size; ++i)
        store(block.dtype, block.memory.data(), i,
              block.is_element[i] && beta == 0.0 ? NAN : block.initial[i]);
    }
    const GuardedBuffer workspace(launch.workspace_bytes());
    launch.run(arguments(alpha, beta, workspace.data()));
    for (const Block& block : blocks_[D]) {
      for (std::int64_t i = 0; i < block.size; ++i) {
        const Complex wanted = block.is_element[i] ? alpha * block.sums[i] + beta * block.initial[i]
                                                   : block.initial[i];
        ASSERT_EQ(load(block.dtype, block.memory.data(), i), wanted) << to_string(launch.info());
      }
    }
  }

 private:
  static constexpr Roles summed = bit(A) | bit(B), batch = summed | bit(D);
  static constexpr Roles own(Role role) { return bit(role) | bit(D); }

  LabelIds labels_with(Role role) const {
    LabelIds labels;
    for (LabelId label = 0; label < std::ssize(kinds_); ++label) {
      if ((kinds_[label] & bit(role)) != 0) labels.push_back(label);
    }
    return labels;
  }

  std::vector<Extents> make_bands(Roles kind, std::int64_t count) {
    std::vector<Extents> bands(count, Extents(kinds_.size()));
    for (Extents& band : bands) {
      std::int64_t room =
          kind == batch ? 3 : random_.pick<std::int64_t>({1, 4, longest_, longest_});
      for (std::size_t label = 0; label < kinds_.size(); ++label) {
        if (kinds_[label] == kind) room /= band[label] = random_.integer(1, room);
      }
    }
    return bands;
  }

  static Extents joined(Extents x, const Extents& y) {
    std::ranges::transform(x, y, x.begin(), std::plus());
    return x;
  }

  std::int32_t add_block(Role role, const Extents& extents) {
    Group::Operand& operand = group_.operands[role];
    Block& block =
        blocks_[role].emplace_back(operand.dtype, operand.labels, extents, is_odd_[role], random_);
    std::vector<BlockAxis> axes;
    for (const LabelId label : operand.labels)
      axes.push_back({extents[label], block.strides[label]});
    operand.layouts.add(axes);
    addresses_[role].push_back(reinterpret_cast<std::intptr_t>(block.memory.data()) +
                               block.origin * size_of(block.dtype));
    const Complex unit = holds_complex(block.dtype) ? Complex(0, 1) : 2;
    factors_[role].push_back(operand.has_factors ? random_.pick<Complex>({1, -1, unit, 0}) : 1);
    if (role == D) {
      block.sums.resize(block.size);
      block.is_element.resize(block.size);
      for_each_index(operand.labels, extents,
                     [&](auto& at) { block.is_element[block.place(at)] = true; });
    }
    return operand.layouts.blocks() - 1;
  }

  Complex value(Role role, std::int32_t number, const Extents& index) const {
    const Block& block = blocks_[role][number];
    const Complex x = factors_[role][number] * block.initial[block.place(index)];
    return group_.operands[role].conjugates ? std::conj(x) : x;
  }

  void add_product() {
    const auto count = [&](int least, int most) {
      return std::int32_t(random_.integer(least, most));
    };
    const BlockProduct product = group_.products.add({{count(1, 3), group_.has_b ? count(1, 3) : 1},
                                                      longest_ == 2 ? count(250, 300) : count(0, 3),
                                                      has_images_ ? count(1, 2) : 1});
    std::vector<std::int32_t>& cells = group_.products.cells;
    const std::array bands{make_bands(own(A), product.bands[A]),
                           make_bands(own(B), product.bands[B])};
    const std::vector<Extents> steps = make_bands(summed, product.depth);
    const Extents entries = make_bands(batch, 1)[0];
    for (const Role role : {A, B}) {
      for (std::int32_t i = 0; i < product.bands[role] && (role == A || group_.has_b); ++i) {
        for (std::int32_t k = 0; k < product.depth; ++k)
          cells[product.input_cell(role, i, k)] =
              add_block(role, joined(joined(bands[role][i], steps[k]), entries));
      }
    }
    for (std::int32_t n = 0; n < product.bands[A] * product.bands[B] * product.images; ++n) {
      const std::int32_t i = n / product.images / product.bands[B],
                         j = n / product.images % product.bands[B];
      const Extents extents = joined(joined(bands[A][i], bands[B][j]), entries);
      const std::int32_t d = cells[product.output_cell(i, j, n % product.images)] =
          add_block(D, extents);
      Block& block = blocks_[D][d];
      for (std::int32_t k = 0; k < product.depth; ++k) {
        LabelIds all(kinds_.size());
        std::iota(all.begin(), all.end(), 0);
        for_each_index(all, joined(extents, steps[k]), [&](const Extents& at) {
          const Complex b = group_.has_b ? value(B, cells[product.input_cell(B, j, k)], at) : 1;
          block.sums[block.place(at)] +=
              factors_[D][d] * value(A, cells[product.input_cell(A, i, k)], at) * b;
        });
      }
    }
  }

  Random& random_;
  std::int64_t longest_;
  bool has_images_;
  std::array<bool, 4> is_odd_{};
  std::vector<Roles> kinds_;  // by label
  Group group_;
  std::array<std::deque<Block>, 4> blocks_;
  std::array<std::vector<std::int64_t>, 4> addresses_;
  std::array<std::vector<Complex>, 4> factors_;
};

/// Prices that lead to every scheme, and limits that small blocks already cross.
cpu::Tuning random_tuning(Random& random) {
  cpu::Tuning tuning;
  tuning.prices[cpu::event::fork_and_join] = 1;
  cpu::Tuning::Grouped& prices = tuning.grouped;
  for (double* price : {&prices.sum, &prices.term, &prices.block, &prices.listed_element})
    *price *= random.pick({0.0, 1.0, 1.0, 1000.0});
  prices.longest_pass = random.pick({1, 7, 192});
  prices.least_hiding_ratio = random.pick({0.0, 1.5});
  prices.l2_chunk *= random.pick({0.01, 1.0});
  prices.l2_part *= random.pick({0.01, 1.0});
  return tuning;
}

TEST(Grouped, EveryLaunchMatchesALoopOverItsPairs) {
  std::set<std::string> seen;
  for (std::uint64_t seed = 0; seed < 250; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    Workload work(random, seed % 10 == 0 ? 75 : seed % 10 == 1 ? 2 : 20);
    for (cpu::Machine machine : cpu::runnable_machines()) {
      const cpu::Tuning tuning = random_tuning(random);
      if (random.chance(0.5)) machine = shrunk(machine);
      machine.tuning = &tuning;
      const Target target{.threads = random.pick({1, 2, 5}), .search = Search::tuning};
      const GroupLaunches launches = cpu::plan_group(work.group(), target, machine);
      ASSERT_FALSE(launches.empty());
      for (const auto& launch : launches) {
        work.check(*launch);
        const LaunchInfo info = launch->info();
        std::string kind(info.engine);
        for (const char* name : {"packed left", "packed right", "buffered", "shared blocks"})
          kind += info.count(name) != 0 ? '1' : '0';
        seen.insert(kind);
      }
    }
  }
  EXPECT_EQ(seen.size(), 8 + 2) << testing::PrintToString(seen);
}

TEST(Grouped, TheWorkspaceLimitHoldsAndARunAllocatesNothing) {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    Random random(seed);
    Workload work(random, 20);
    const Target target{.workspace_limit = random.pick<std::size_t>({0, 2000, SIZE_MAX})};
    const GroupLaunches launches = cpu::plan_group(work.group(), target);
    if (launches.empty()) {
      EXPECT_TRUE(work.group()->operands[D].has_factors);
      continue;
    }
    ASSERT_LE(launches[0]->workspace_bytes(), target.workspace_limit);
    work.check(*launches[0]);
    const GuardedBuffer workspace(launches[0]->workspace_bytes());
    const GroupArguments arguments = work.arguments(1, 0, workspace.data());
    EXPECT_EQ(count_allocations([&] { launches[0]->run(arguments); }), 0);
  }
}

TEST(Grouped, EachEngineHearsAStop) {
  std::stop_source source;
  source.request_stop();
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    Random random(seed);
    const Workload work(random, 4);
    for (const auto& launch : cpu::plan_group(work.group(), {.search = Search::tuning})) {
      const GuardedBuffer workspace(launch->workspace_bytes());
      const Interrupt interrupt(source.get_token());
      EXPECT_THROW(launch->run(work.arguments(1, 0, workspace.data())), Cancelled);
    }
  }
}

}  // namespace
}  // namespace einloom::test
