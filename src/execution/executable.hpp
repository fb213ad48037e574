#pragma once

// A network plan bound to element types, strides and a device: an engine for every step or fused
// run of steps, and the loop over those and over slices.

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include <einloom/einsum.hpp>

#include "einsum/network_plan.hpp"
#include "execution/converting.hpp"
#include "ops/plan.hpp"
#include "problem/chain.hpp"
#include "problem/loop.hpp"

namespace einloom::detail {

/// Lets a search use up to `threads` of the process's pool.
SearchThreads search_threads(int threads);

/// Throws `InvalidArgument` if the shapes are not the network's, and `TypeError` for types and
/// operators that do not fit arithmetic in `dtype`.
void check_operands(const Network& network, DType dtype, std::span<const EinsumOperand> inputs,
                    const EinsumOperand& output);

/// One execution. Each pointer is to the element at index zero, and is trusted.
struct EinsumCall {
  std::span<const void* const> inputs;
  void* output = nullptr;
  Scalar alpha = 1;
  Scalar beta = 0;
  /// Absent for all. The output is then the sum of just these, and zero where none adds to it.
  std::optional<std::span<const SliceRange>> slices;
  /// Absent to take it from the pool. Otherwise `peak_bytes()`, at `workspace_alignment`.
  std::optional<void*> workspace;
  /// For a GPU. Null for its default stream.
  const Stream* stream = nullptr;
  /// Heard, and `stop` heeded, between steps, and on the CPU within them.
  const Progress* progress = nullptr;
  std::stop_token stop;
  /// As in `Plan::run`.
  bool may_wait = false;
};

/// The call's stream, or the default one.
const Stream& stream_of(const EinsumCall& call);

class Tracks;

/// Immutable, so any number of threads may run it at once.
class EinsumExecutable {
 public:
  /// Arithmetic is in the compute type of `plan->dtype`. The layouts' offsets are ignored.
  /// `conversions` has one for each input and then the output's, or is empty if none is needed.
  /// `symmetries` has a valid one for each input, or is empty.
  /// Throws as `check_operands` does, `InvalidArgument` if the output overlaps itself, and
  /// `Cancelled`.
  EinsumExecutable(std::shared_ptr<const NetworkPlan> plan, std::vector<EinsumOperand> inputs,
                   EinsumOperand output, const Settings& settings,
                   Precision precision = Precision::standard, const std::stop_token& stop = {},
                   std::vector<Conversion> conversions = {},
                   std::vector<Permutations> symmetries = {});

  /// On the CPU this returns when the output is written; on a GPU, when the work is queued. It
  /// makes the checks of `check` first. The output may overlap inputs.
  void run(const EinsumCall& call) const;

  /// Refuses scalars that do not fit the type, slices that do not exist, and an overlap when the
  /// workspace is supplied. It also makes the check of `require_memory`.
  void check(const EinsumCall& call) const;
  /// Throws `OutOfMemory` if the device cannot hold `peak_bytes()`.
  void require_memory() const {
    if (!fits_) refuse_memory(0);
  }
  /// The same with the output on top, for a caller who is about to allocate it.
  void require_memory_with_output() const {
    if (!fits_with_output_) refuse_memory(output_bytes());
  }

  const NetworkPlan& plan() const { return *plan_; }
  const std::vector<EinsumOperand>& inputs() const { return inputs_; }
  const EinsumOperand& output() const { return output_; }
  const std::vector<Permutations>& symmetries() const { return symmetries_; }
  const Settings& settings() const { return settings_; }
  Precision precision() const { return precision_; }
  /// The plan's, with the engines' workspace.
  std::size_t peak_bytes() const { return peak_bytes_; }
  /// By the engines' cost models, over all slices, or over so many one after another.
  double estimated_seconds() const;
  double estimated_seconds(std::int64_t slices) const;
  /// For each of the plan's steps. Empty if it has nothing to do, or is too large to address.
  std::vector<std::string> engines() const;
  /// The steps of each fused run, in order.
  std::vector<std::vector<int>> fused_runs() const;
  std::string describe() const;

 private:
  class Binder;
  class Runner;

  /// Has one of its three members.
  struct StepPlan {
    PlanPtr plain;
    /// It converts its operands, or uses their symmetry. The output may overlap none of them.
    LaunchPtr special;
    std::shared_ptr<const ChainLaunch> fused;

    /// For the first two.
    void run(const Arguments& arguments, bool may_wait = false) const {
      plain ? plain->run(arguments, may_wait) : special->run(arguments);
    }
    /// Asks whichever it has.
    auto ask(auto question) const {
      return plain ? question(*plain) : fused ? question(*fused) : question(*special);
    }
  };
  /// One plan for each shape of slice.
  using Variants = std::vector<StepPlan>;
  /// A step of the loop: one of the network's, a fused run of them, or the passing on of a sum.
  struct BoundStep {
    Variants plans;
    int last = -1;  ///< the network's step whose result it makes, if any
    /// A run's steps, and the inputs of its chain.
    std::vector<int> fused;
    std::vector<Place> inputs;
  };
  /// The network's last step or run, for a call in which these two inputs are one tensor.
  struct SymmetricStep {
    int first, second;
    Variants plans;
  };

  static StepPlan plan_step(Problem problem, const std::array<Conversion, 4>& conversions,
                            DType dtype, const Settings& settings,
                            const std::stop_token& stop = {});

  /// Whether parts of the output are written while inputs have yet to be read.
  bool writes_early() const { return !plan_->sliced.empty() || last_plan().special; }
  bool is_direct() const { return steps_.size() == 1 && last_plan().plain && !writes_early(); }
  const StepPlan& last_plan() const { return steps_.back().plans[0]; }
  const Variants& plans_of(const BoundStep& step, const EinsumCall& call) const;
  Arguments direct_arguments(const EinsumCall& call) const;
  /// out = beta out.
  const StepPlan& scaling() const;

  // Here and below, the output is the operand after the last input.
  int output_index() const { return static_cast<int>(inputs_.size()); }
  const EinsumOperand& operand(int i) const { return i < output_index() ? inputs_[i] : output_; }
  Conversion conversion(int i) const {
    return conversions_.empty() ? Conversion{} : conversions_[i];
  }
  Footprint footprint_of(int operand) const;
  /// One operand as A, and the output as D. If either is encoded, both are seen as bytes.
  Problem beside_output(int operand) const;
  bool overlaps_output(int operand, const EinsumCall& call) const;
  /// Whether this step, and those after it, may write the output without spoiling an input.
  bool may_write_output_from(std::size_t step, const EinsumCall& call) const;
  /// Whether the inputs that overlap the output, if any do, have to be copied first.
  bool may_need_copies(const EinsumCall& call) const;
  /// Runs on copies of the inputs that overlap the output, and says whether there were any.
  bool run_on_copies(const EinsumCall& call) const;
  void check_supplied_workspace(const EinsumCall& call) const;
  std::size_t output_bytes() const { return output_.layout.size() * size_of(output_.dtype); }
  [[noreturn]] void refuse_memory(std::size_t output_bytes) const;

  std::shared_ptr<const NetworkPlan> plan_;
  std::vector<EinsumOperand> inputs_;
  EinsumOperand output_;
  std::vector<Conversion> conversions_;
  std::vector<Permutations> symmetries_;
  Settings settings_;
  Precision precision_;
  DType compute_;

  // The parts of the loop are the slices.
  Loop loop_;
  std::vector<BoundStep> steps_;
  std::optional<std::size_t> first_in_output_;  // the first step to leave an intermediate there
  std::vector<SymmetricStep> symmetric_steps_;
  Lazy<StepPlan> scaling_;
  std::shared_ptr<const Tracks> tracks_;  // may be null

  // The workspace holds the arena, the partial sums, and then what the engines need. Last comes a
  // stand-in for the output, for intermediates that a call cannot leave in the real one.
  std::size_t engine_offset_ = 0, stand_in_offset_ = 0;
  std::size_t peak_bytes_ = 0;
  bool fits_ = true;
  bool fits_with_output_ = true;
};

}  // namespace einloom::detail
