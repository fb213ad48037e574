// Runs a program of the interleaved engine.

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "core/message.hpp"
#include "cpu/chain/program.hpp"
#include "cpu/kernels/map_kernels.hpp"

namespace einloom::detail::cpu::interleaved {
namespace {

/// A part takes from a tenth of a microsecond to a millisecond.
constexpr int parts_per_poll = 64;

Factor factor_of(const Scalar& scalar) { return {scalar.real(), scalar.imag()}; }

class InterleavedLaunch final : public PartedLaunch {
 public:
  InterleavedLaunch(const Chain& whole, const Scheme& scheme, const Machine& machine)
      : PartedLaunch(whole, scheme.sharing, machine),
        scheme_(scheme),
        vectors_(whole, machine),
        table_(*machine.kernels),
        program_(make_program(chain(), scheme, machine)),
        jumps_(jumps()),
        sums_(scheme.sums_lanes ? std::max(1, scheme.sharing.sums(scheme.groups))
                                : scheme.sharing.sums()),
        arena_pitch_(static_cast<Slot>(scheme.body->vectors * vectors_.bytes)),
        spare_pitch_(static_cast<Slot>(scheme.body->tensors.back().span * vectors_.bytes)),
        spare_bytes_((scheme.sums_lanes ? 1 : scheme.groups) * spare_pitch_),
        runs_offset_(scheme.groups * arena_pitch_ + (sums_ + 1) * spare_bytes_) {
    std::size_t runs = 0;
    for (const Stream& stream : program_.streams) runs += stream.runs.size();
    set_needs(scheme.constant_bytes, runs_offset_ + runs * sizeof(Lookahead::Run),
              price(scheme.work, machine) / machine.tuning->hertz);
  }

  // A constant is packed before anything is written, and a part is read before it is.
  bool works_in_place(int input) const override {
    return scheme_.body->tensors[input].is_constant || PartedLaunch::works_in_place(input);
  }

 private:
  class Worker;

  void prepare(const ChainArguments& arguments, void* shared) const override {
    for (const Packing& packing : program_.packings) {
      const auto* const from = static_cast<const char*>(arguments.inputs[packing.input]);
      void* const to = static_cast<char*>(shared) + packing.origin;
      if (vectors_.word_bytes == sizeof(float))
        packing.pack(from, static_cast<float*>(to));
      else
        packing.pack(from, static_cast<double*>(to));
    }
  }

  void run_task(const Task& task, const ChainArguments& arguments) const override;

  LaunchInfo own_info() const override {
    LaunchInfo info{"interleaved"};
    info.add("lanes", scheme_.lanes);
    if (scheme_.sums_lanes) info.add("summed lanes");
    info.add("through", format_bytes(1.0 * scheme_.groups * arena_pitch_));
    info.add("in", to_string(chain().compute));
    if (program_.is_non_temporal) info.add("non-temporal");
    info.add("kernels", table_.name);
    info.work = scheme_.work;
    return info;
  }

  Scheme scheme_;
  Vectors vectors_;
  const KernelTable& table_;
  Program program_;
  std::vector<std::vector<Jump>> jumps_;
  int sums_;
  // A thread's memory has the arena; spare buffers like the result, one for the old output and one
  // for each sum; and the runs to prefetch.
  Slot arena_pitch_, spare_pitch_;
  std::size_t spare_bytes_, runs_offset_;
};

class InterleavedLaunch::Worker {
 public:
  Worker(const InterleavedLaunch& launch, const Task& task, const ChainArguments& arguments)
      : self_(launch),
        scheme_(launch.scheme_),
        program_(launch.program_),
        kernels_(*launch.vectors_.kernels),
        task_(task),
        arguments_(arguments),
        arena_(static_cast<char*>(arguments.workspace)),
        part_(scheme_.sharing.partition),
        coming_(scheme_.sharing.partition),
        is_in_place_(std::ranges::count(arguments.inputs, arguments.output) != 0),
        is_non_temporal_(may_bypass_caches()) {}

  void run() {
    Checkpoint checkpoint(task_.interrupt, parts_per_poll);
    const std::int64_t terms = scheme_.sharing.partition.terms();
    Position coming{task_.outputs.begin, task_.terms.begin};
    const auto advance = [&] {
      if (++coming.term == task_.terms.end) coming = {coming.output + 1, task_.terms.begin};
    };
    for (int i = 0; i < program_.parts_ahead; ++i) advance();
    for (std::int64_t output = task_.outputs.begin; output < task_.outputs.end; ++output) {
      for (std::int64_t term = task_.terms.begin; term < task_.terms.end; ++term, advance()) {
        checkpoint.pass();
        part_.select(output * terms + term);
        ahead_ = {};
        if (coming.output < task_.outputs.end) look_ahead(coming.output * terms + coming.term);
        multiply();
        if (self_.sums_ > 0) add_to_sum();
      }
      write(self_.sums_ > 0 ? finish_sums() : result());
    }
    if (is_non_temporal_) self_.table_.map->fence();
  }

 private:
  struct Position {
    std::int64_t output, term;
  };

  /// The result of a part, or something laid out like it.
  struct Buffer {
    char* data;
    Slot group_pitch;

    char* group(std::int64_t index) const { return data + index * group_pitch; }
  };

  bool may_bypass_caches() const {
    const auto is_aligned = [](const Jump& jump) { return jump.bytes % line_bytes == 0; };
    return program_.is_non_temporal && arguments_.beta.is_zero() &&
           reinterpret_cast<std::uintptr_t>(arguments_.output) % line_bytes == 0 &&
           std::ranges::all_of(self_.jumps_.back(), is_aligned);
  }

  Buffer result() const { return {arena_ + program_.store.origin, self_.arena_pitch_}; }
  Buffer spare(int index) const {
    return {arena_ + scheme_.groups * self_.arena_pitch_ + index * self_.spare_bytes_,
            self_.spare_pitch_};
  }
  Buffer sum(int level) const { return spare(1 + level); }
  int output_groups() const { return scheme_.sums_lanes ? 1 : scheme_.groups; }

  const char* origin(int operand) const {
    const bool is_input = operand < std::ssize(arguments_.inputs);
    return static_cast<const char*>(is_input ? arguments_.inputs[operand] : arguments_.output);
  }
  const char* locate(int operand, const Part& part) const {
    return origin(operand) + part.offset(self_.jumps_[operand]);
  }

  std::int64_t filled_lanes() const {
    const Cut& last = scheme_.box.back();
    return part_.shape() == 0 ? scheme_.lanes
                              : scheme_.lanes / last.width * (last.extent % last.width);
  }

  void look_ahead(std::int64_t number) {
    const CutSet moved = coming_.select(number);
    const auto has_moved = [&](const Jump& jump) { return (moved >> jump.cut & 1) != 0; };
    auto* run = reinterpret_cast<Lookahead::Run*>(arena_ + self_.runs_offset_);
    ahead_.next = run;
    const auto inputs = static_cast<int>(arguments_.inputs.size());
    for (const auto& [operand, offsets, bytes] : program_.streams) {
      if (operand == inputs && (is_in_place_ || is_non_temporal_)) break;
      if (std::ranges::none_of(self_.jumps_[operand], has_moved)) continue;
      const char* const base = locate(operand, coming_);
      for (const std::int64_t offset : offsets) {
        const char* const begin = base + offset;
        *run++ = {begin - reinterpret_cast<std::uintptr_t>(begin) % line_bytes, begin + bytes};
      }
    }
    ahead_.last = run;
  }

  void multiply() {
    const std::int64_t filled = filled_lanes();
    for (const Program::Stage& stage : program_.stages) {
      for (const MoveTables& load : stage.loads) {
        kernels_.load(load.view(self_.arena_pitch_), locate(load.operand, part_), filled,
                      arena_ + load.origin, ahead_);
      }
      for (const ProductTables& product : stage.products) {
        product.multiply(product.view(), arena_,
                         product.has_constant ? static_cast<const char*>(task_.shared) : arena_,
                         ahead_);
      }
    }
  }

  Blend plain_blend() const {
    return {.elements = table_of(program_.elements),
            .imaginary = scheme_.body->tensors.back().is_complex ? self_.vectors_.bytes : 0,
            .lanes = self_.vectors_.lanes()};
  }

  void add_to_sum() {
    if (!scheme_.sums_lanes) {
      add(result(), 0, plain_blend());
    } else {
      Blend blend = plain_blend();
      const int lanes = blend.lanes;
      for (std::int64_t group = 0, left = filled_lanes(); left > 0; ++group, left -= lanes) {
        blend.lanes = static_cast<int>(std::min<std::int64_t>(left, lanes));
        add({result().group(group)}, 0, blend);
      }
    }
    for (int level = 0; level + 1 < self_.sums_ && terms_[level] >= terms_per_sum; ++level)
      pass_on(level);
  }

  void add(const Buffer& term, int level, const Blend& blend) {
    const bool is_first = terms_[level]++ == 0;
    for (int i = 0; i < output_groups(); ++i) {
      char* const total = sum(level).group(i);
      kernels_.blend(blend, term.group(i), is_first ? nullptr : total, total);
    }
  }

  void pass_on(int level) {
    if (std::exchange(terms_[level], 0) > 0) add(sum(level), level + 1, plain_blend());
  }

  Buffer finish_sums() {
    const int last = self_.sums_ - 1;
    for (int level = 0; level < last; ++level) pass_on(level);
    terms_[last] = 0;
    if (scheme_.sums_lanes) {
      const Blend blend = plain_blend();
      kernels_.fold(blend.elements, sum(last).data);
      if (blend.imaginary != 0) kernels_.fold(blend.elements, sum(last).data + blend.imaginary);
    }
    return sum(last);
  }

  void write(const Buffer& values) {
    const MoveTables& store = program_.store;
    auto* const output = const_cast<char*>(locate(store.operand, part_));
    const std::int64_t filled = scheme_.sums_lanes ? 1 : filled_lanes();
    if (const Symmetry symmetry = self_.chain().symmetry; symmetry != Symmetry::none) {
      const Reflection reflection{table_of(program_.reflected), plain_blend().imaginary,
                                  symmetry == Symmetry::hermitian};
      for (int i = 0; i < output_groups(); ++i) kernels_.reflect(reflection, values.group(i));
    }
    const bool adds = !arguments_.beta.is_zero();
    const Buffer old = spare(0);
    if (adds) kernels_.load(store.view(old.group_pitch), output, filled, old.data, ahead_);
    if (adds || !arguments_.alpha.is_one()) {
      Blend blend = plain_blend();
      blend.alpha = factor_of(arguments_.alpha);
      blend.beta = factor_of(arguments_.beta);
      for (int i = 0; i < output_groups(); ++i)
        kernels_.blend(blend, values.group(i), adds ? old.group(i) : nullptr, values.group(i));
    }
    Move move = store.view(values.group_pitch);
    move.is_non_temporal = is_non_temporal_;
    kernels_.store(move, values.data, filled, output, ahead_);
  }

  const InterleavedLaunch& self_;
  const Scheme& scheme_;
  const Program& program_;
  const Kernels& kernels_;
  const Task& task_;
  const ChainArguments& arguments_;
  char* arena_;
  Part part_, coming_;  // the second is prefetched
  bool is_in_place_, is_non_temporal_;
  Lookahead ahead_{};
  std::array<std::int64_t, 8> terms_{};  // in each sum, of which 256^8 terms need no more
};

void InterleavedLaunch::run_task(const Task& task, const ChainArguments& arguments) const {
  Worker(*this, task, arguments).run();
}

}  // namespace

std::shared_ptr<const ChainLaunch> make_launch(const Chain& chain, const Scheme& scheme,
                                               const Machine& machine) {
  return std::make_shared<InterleavedLaunch>(chain, scheme, machine);
}

}  // namespace einloom::detail::cpu::interleaved
