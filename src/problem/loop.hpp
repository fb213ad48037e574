#pragma once

// The loop node: a list of steps, run over the parts of a Partition.
//
//     for each part of the output
//       for each part of the summed modes
//         run stage 0, whose last step adds a term to sum 0
//         if sum 0 is full or complete, run stage 1, whose last step adds it to sum 1
//         and so on; the sum of the last stage is the output
//
// A Loop says which step runs when, where its operands lie and what its scalars are. What a step
// does is left to a body, which has a plan for each shape of part. With no cuts and one stage, a
// Loop is a plain sequence.

#include <array>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "problem/backend.hpp"
#include "problem/partition.hpp"

namespace einloom::detail {

/// Where a step's operand begins. A place in one of the caller's operands advances with the part.
/// A place in the scratch memory stays, so every part passes through the same buffer.
struct Place {
  static constexpr int scratch = -1;
  static constexpr int nowhere = -2;  ///< gives a null pointer

  /// One of those, or the number of an operand: the inputs, then the output. A Role is one.
  int buffer = nowhere;
  std::int64_t offset = 0;  ///< in bytes

  bool operator==(const Place&) const = default;
};

/// Which of the caller's scalars a step takes. Of the others, a, b and s are 1, and c is 0.
enum class Scaling : std::uint8_t {
  callers,  ///< all four
  none,
  product,  ///< a, b and s
  merge,    ///< c
  c_alone,  ///< c, and a is 0, so that only C counts
};

struct LoopStep {
  std::array<Place, 4> place;
  Scaling scaling = Scaling::none;
  /// If given, the step's result outlasts a part, and is made again only when one of these cuts
  /// moves. With an empty set it is made once. This is for stage 0.
  std::optional<CutSet> depends_on;
};

struct Loop {
  /// With 256 terms to a sum, that is beyond any count of parts.
  static constexpr std::size_t max_stages = 10;

  Partition partition;
  /// By operand. It may be empty if there are no cuts.
  std::vector<std::vector<Jump>> jumps;
  /// From the second term of its sum on, the last step of a stage runs with D as its C and c = 1.
  /// So where a summed mode is cut, that step's merge is add, and its C is laid out as its D.
  std::vector<LoopStep> steps;
  /// The step with which each stage but the first begins.
  std::vector<std::size_t> stage_begins;
  /// A sum is full when it has this many terms. Short sums keep rounding errors small.
  std::int64_t terms_per_sum = INT64_MAX;

  /// The steps that follow pass on the sum that the steps so far make.
  void begin_stage() {
    stage_begins.push_back(steps.size());
    assert(stage_begins.size() < max_stages);
  }
};

/// `Arguments`, for any number of inputs. An operand that is not read may be null.
struct LoopArguments {
  std::span<const void* const> inputs;
  void* output = nullptr;
  Scalars scalars;
  void* scratch = nullptr;
  void* workspace = nullptr;  ///< for the steps
  void* stream = nullptr;
};

/// One execution of a Loop, which calls `body(step, shape, arguments)` to run a step. It keeps
/// references to the loop and its arguments, and allocates nothing.
template <class Body>
class LoopRun {
 public:
  LoopRun(const Loop& loop, const LoopArguments& arguments, Body body)
      : loop_(loop), arguments_(arguments), body_(std::move(body)), part_(loop.partition) {}

  void run_all() {
    for (std::int64_t part = 0; part < loop_.partition.parts(); ++part) run_part(part);
    finish();
  }

  /// Parts may come in any order, and more than once. The caller's c scales a part of the output
  /// whenever the run comes to it from another, and never if the run does not come to it.
  void run_part(std::int64_t number) {
    const std::int64_t output_part = number / loop_.partition.terms();
    const bool is_first = output_part_ < 0;
    if (std::exchange(output_part_, output_part) != output_part) finish();
    const CutSet moved = part_.select(number);
    for (std::size_t i = first_repeated_; i < end_of(0); ++i) {
      const std::optional<CutSet>& cuts = loop_.steps[i].depends_on;
      if (is_first || !cuts || (*cuts & moved) != 0) run_step(i, 0);
      if (i == first_repeated_ && cuts == CutSet{0}) ++first_repeated_;
    }
    pass_on_sums(loop_.terms_per_sum);
  }

  /// Brings what is left in the sums to the output.
  void finish() {
    pass_on_sums(1);
    terms_[loop_.stage_begins.size()] = 0;
  }

  /// In the part that is running.
  void* locate(Place place) const {
    if (place.buffer == Place::nowhere) return nullptr;
    void* origin = arguments_.scratch;
    if (place.buffer != Place::scratch) {
      origin = place.buffer < std::ssize(arguments_.inputs)
                   ? const_cast<void*>(arguments_.inputs[place.buffer])
                   : arguments_.output;
      if (!loop_.jumps.empty()) place.offset += part_.offset(loop_.jumps[place.buffer]);
    }
    return origin != nullptr ? static_cast<std::byte*>(origin) + place.offset : nullptr;
  }

 private:
  std::size_t end_of(std::size_t stage) const {
    return stage < loop_.stage_begins.size() ? loop_.stage_begins[stage] : loop_.steps.size();
  }

  void pass_on_sums(std::int64_t least_terms) {
    for (std::size_t sum = 0; sum < loop_.stage_begins.size(); ++sum) {
      if (terms_[sum] < least_terms) continue;
      terms_[sum] = 0;
      for (std::size_t i = end_of(sum); i < end_of(sum + 1); ++i) run_step(i, sum + 1);
    }
  }

  void run_step(std::size_t index, std::size_t stage) {
    const LoopStep& step = loop_.steps[index];
    Arguments arguments{.a = locate(step.place[A]),
                        .b = locate(step.place[B]),
                        .c = locate(step.place[C]),
                        .d = locate(step.place[D]),
                        .workspace = arguments_.workspace,
                        .stream = arguments_.stream};
    if (step.scaling != Scaling::none) arguments.scalars = scalars_for(step.scaling);
    if (index + 1 == end_of(stage) && terms_[stage]++ > 0) {
      arguments.c = arguments.d;
      arguments.scalars.c = 1;
    }
    body_(index, part_.shape(), arguments);
  }

  Scalars scalars_for(Scaling scaling) const {
    const Scalars& callers = arguments_.scalars;
    switch (scaling) {
      case Scaling::callers: return callers;
      case Scaling::none: break;
      case Scaling::product: return {.a = callers.a, .b = callers.b, .s = callers.s};
      case Scaling::merge: return {.c = callers.c};
      case Scaling::c_alone: return {.a = 0, .c = callers.c};
    }
    return {};
  }

  const Loop& loop_;
  const LoopArguments& arguments_;
  Body body_;
  Part part_;
  std::int64_t output_part_ = -1;
  std::size_t first_repeated_ = 0;                      // the steps before it run only once
  std::array<std::int64_t, Loop::max_stages> terms_{};  // in the sum of each stage
};

/// Runs a Loop over all its parts, for a Launch whose workspace begins with the scratch memory.
void run_loop(const Loop& loop, std::size_t scratch_bytes, const Arguments& arguments, auto body) {
  const std::array inputs{arguments.a, arguments.b, arguments.c};
  auto* const scratch = static_cast<std::byte*>(arguments.workspace);
  const LoopArguments for_loop{.inputs = inputs,
                               .output = arguments.d,
                               .scalars = arguments.scalars,
                               .scratch = scratch,
                               .workspace = scratch != nullptr ? scratch + scratch_bytes : nullptr,
                               .stream = arguments.stream};
  LoopRun(loop, for_loop, std::move(body)).run_all();
}

/// What a Launch that loops says of itself. `steps` are those of the largest shape.
LaunchInfo loop_info(std::string_view engine, const Loop& loop, std::size_t scratch_bytes,
                     std::vector<LaunchInfo> steps);

/// A Loop whose body is launches: one for each step of shape 0, then of shape 1, and so on. Its
/// workspace holds the scratch memory, then that of the most demanding step.
LaunchPtr loop_launch(std::string_view engine, Loop loop, std::size_t scratch_bytes,
                      std::vector<LaunchPtr> launches);

}  // namespace einloom::detail
