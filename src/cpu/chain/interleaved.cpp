// The interleaved engine, for chains whose other modes are too short to fill a vector.
//
//     pack the constant inputs
//     for each part of the batch, on any thread
//       for each step
//         transpose its inputs, so that the lanes of a vector are as many batch entries
//         multiply whole vectors, in L1 or L2
//       transpose the result into the output
//
// Meanwhile the next part is prefetched. The batch is any labels that the steps carry: the elements
// of a mesh, or the qubits that a run of gates does not touch. The layout is the "compact" one of
// Kim et al., "Designing Vector-Friendly Compact BLAS and LAPACK Kernels", SC 2017.
//
// This file lists the schemes: which labels are the batch, and how many vectors of it a part has.

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <utility>

#include "core/dtypes.hpp"
#include "cpu/chain/engines.hpp"
#include "cpu/chain/scheme.hpp"

namespace einloom::detail::cpu {
namespace interleaved {
namespace {

constexpr std::array group_counts{1, 2, 3, 4, 6, 8, 12, 16, 32, 64};

bool are_in_the_same_operands(const Chain& chain, LabelId x, LabelId y) {
  return std::ranges::all_of(chain.tensors, [&](const Chain::Tensor& tensor) {
    return has_label(tensor.axes, x) == has_label(tensor.axes, y);
  });
}

/// Makes one label of carried ones that are contiguous in the inputs and the output. Returns those
/// that the largest of them has, from its innermost outwards.
LabelIds fuse_carried(Chain& chain) {
  const LabelIds carried = carried_labels(chain);
  if (carried.empty()) return {};
  const auto follows = [&](LabelId outer, LabelId inner) {
    for (int tensor = 0; tensor <= chain.output_index(); ++tensor) {
      const Axes& axes = chain.tensors[tensor].axes;
      if (!chain.is_intermediate(tensor) &&
          stride_along(axes, outer) != stride_along(axes, inner) * chain.extents[inner])
        return false;
    }
    return are_in_the_same_operands(chain, outer, inner);
  };
  LabelIds fused;
  for (const auto [label, stride] : Axes(chain.tensors[largest_operand(chain, carried)].axes)) {
    if (std::ranges::count(carried, label) == 0) continue;
    if (fused.empty() || !follows(label, fused.back())) {
      fused.push_back(label);
      continue;
    }
    chain.extents[fused.back()] *= chain.extents[label];
    for (Chain::Tensor& tensor : chain.tensors)
      std::erase_if(tensor.axes, [&, gone = label](auto& axis) { return axis.label == gone; });
  }
  return fused;
}

/// Of the labels that are in the same operands as each other, those that have the most indices. The
/// rest would make a small input vary along the batch, or a large one be read again.
LabelIds largest_family(const LabelIds& carried, const Chain& chain) {
  LabelIds largest;
  for (const LabelId label : carried) {
    if (std::ranges::count(largest, label) != 0) continue;
    LabelIds family = carried;
    std::erase_if(family, [&](LabelId x) { return !are_in_the_same_operands(chain, x, label); });
    if (volume_of(family, chain.extents) > volume_of(largest, chain.extents))
      largest = std::move(family);
  }
  return largest;
}

/// Short carried labels are better left out of the batch if they are innermost in some operand,
/// since they then lengthen its runs. This leaves out those within the first `bytes` of any.
LabelIds without_innermost(LabelIds batch, const Chain& chain, std::int64_t bytes,
                           const Tuning::Chain& tuning) {
  const double large = chain.bytes(largest_operand(chain, batch)) * tuning.negligible_share;
  for (int tensor = 0; tensor <= chain.output_index(); ++tensor) {
    if (chain.is_intermediate(tensor) || chain.bytes(tensor) < large) continue;
    auto run = static_cast<std::int64_t>(size_of(chain.tensors[tensor].dtype));
    for (const auto [label, stride] : chain.tensors[tensor].axes) {
      if (run >= bytes || chain.extents[label] > tuning.longest_inner_label) break;
      run *= chain.extents[label];
      std::erase(batch, label);
    }
  }
  return batch;
}

class Chooser {
 public:
  Chooser(const ChainRequest& request, const Chain& chain)
      : request_(request),
        chain_(chain),
        machine_(request.machine),
        tuning_(machine_.tuning->chain),
        vectors_(chain, machine_),
        most_vectors_(tuning_.l2_arena * machine_.l2.bytes / vectors_.bytes) {}

  void add_schemes(const LabelIds& batch) {
    std::optional<Body> body = make_body(chain_, batch, most_vectors_, *vectors_.kernels);
    if (!body || !has_short_sums_and_small_constants(*body)) return;
    const auto shared = std::make_shared<const Body>(std::move(*body));
    for (const bool sums_lanes : {false, true}) {
      double before = HUGE_VAL;
      std::int64_t lanes = 0;
      for (const int groups : group_counts) {
        if (1.0 * groups * shared->vectors > most_vectors_) break;
        Scheme scheme = cut(shared, batch, sums_lanes, groups, request_.target.threads);
        if (scheme.box.empty() || std::exchange(lanes, scheme.lanes) == scheme.lanes) continue;
        count(scheme, chain_, machine_);
        Work work = scheme.work;
        choose_threads(work, scheme.sharing.threads, machine_);
        if (work.threads < scheme.sharing.threads) {
          scheme = cut(shared, batch, sums_lanes, groups, work.threads);
          count(scheme, chain_, machine_);
        }
        const double seconds = price(scheme.work, machine_) / machine_.tuning->hertz;
        keep(std::move(scheme), seconds);
        if (!std::has_single_bit(static_cast<unsigned>(groups))) continue;  // it may be ragged
        if (!is_tuning() && seconds > before * tuning_.past_the_best) break;
        before = std::min(before, seconds);
      }
    }
  }

  const std::vector<Scheme>& kept() const { return kept_; }

 private:
  bool is_tuning() const { return request_.target.search == Search::tuning; }

  bool has_short_sums_and_small_constants(const Body& body) const {
    return std::ranges::all_of(body.steps, [&](const Body::Step& step) {
      return volume_of(step.terms, chain_.extents) <= tuning_.longest_sum &&
             (!body.tensors[step.right].is_constant ||
              chain_.bytes(step.right) <= tuning_.l2_constant * machine_.l2.bytes);
    });
  }

  Scheme cut(std::shared_ptr<const Body> body, const LabelIds& batch, bool sums_lanes, int groups,
             int threads) const {
    std::vector<Cut> cuts, box;
    std::int64_t lanes = 1, room = groups * vectors_.lanes();
    for (const LabelId label : batch) {
      const std::int64_t extent = chain_.extents[label];
      const bool fits = has_label(chain_.output().axes, label) != sums_lanes;
      const Cut& cut = cuts.emplace_back(Cut{label, extent, fits ? std::min(extent, room) : 1});
      if (cut.width == 1) continue;
      box.push_back(cut);
      lanes *= cut.width;
      room = cut.width < extent ? 1 : room / extent;
    }
    return {.body = std::move(body),
            .box = std::move(box),
            .lanes = lanes,
            .groups = static_cast<int>(ceil_div(lanes, vectors_.lanes())),
            .sums_lanes = sums_lanes,
            .sharing = Sharing(chain_, std::move(cuts), threads, machine_)};
  }

  void keep(Scheme scheme, double seconds) {
    if (seconds >= seconds_to_beat_) return;
    if (!is_tuning()) {
      kept_.clear();
      seconds_to_beat_ = seconds;
    }
    kept_.push_back(std::move(scheme));
  }

  const ChainRequest& request_;
  const Chain& chain_;
  const Machine& machine_;
  const Tuning::Chain& tuning_;
  Vectors vectors_;
  double most_vectors_;
  double seconds_to_beat_ = request_.seconds_to_beat;
  std::vector<Scheme> kept_;
};

}  // namespace
}  // namespace interleaved

bool interleaved_takes(const Chain& chain) {
  const DType real = real_type(chain.compute);
  const auto is_plain = [&](const Chain::Tensor& tensor) {
    return real_type(tensor.dtype) == real && (tensor.op == Op::identity || tensor.op == Op::conj);
  };
  const auto has_parts = [&](int tensor) { return is_complex(chain.tensors[tensor].dtype); };
  for (int i = 0; i < std::ssize(chain.steps); ++i) {
    const auto [left, right] = chain.steps[i];
    if (has_parts(chain.inputs() + i) != (has_parts(left) || has_parts(right))) return false;
  }
  return (real == DType::f32 || real == DType::f64) &&
         std::ranges::all_of(chain.tensors, is_plain) && chain.output().dtype == chain.compute;
}

void offer_interleaved(const ChainRequest& request, ChainLaunches& offers) {
  using namespace interleaved;
  if (!interleaved_takes(request.chain)) return;
  Chain chain = request.chain;
  const LabelIds carried = fuse_carried(chain);
  if (carried.empty()) return;
  const Tuning::Chain& tuning = request.machine.tuning->chain;
  Chooser chooser(request, chain);
  std::vector<LabelIds> tried{{}};
  for (const LabelIds& labels : {largest_family(carried, chain), carried}) {
    for (const std::int64_t bytes : tuning.inner_bytes) {
      LabelIds batch = without_innermost(labels, chain, bytes, tuning);
      if (std::ranges::count(tried, batch) == 0)
        chooser.add_schemes(tried.emplace_back(std::move(batch)));
    }
  }
  for (const Scheme& scheme : chooser.kept())
    offers.push_back(make_launch(chain, scheme, request.machine));
}

}  // namespace einloom::detail::cpu
