#pragma once

// What the planners of our own kernels share: filling in parameters, and the Launch that runs them.

#include <memory>
#include <utility>

#include "cuda/kernels/gett/parameters.hpp"
#include "cuda/kernels/kernels.hpp"
#include "cuda/plan/modes.hpp"
#include "cuda/runtime/chip.hpp"
#include "cuda/runtime/launch.hpp"
#include "problem/backend.hpp"

namespace einloom::detail::cuda {

/// The type that kernels compute a Problem in, and its size.
Value value_of(DType compute);
std::size_t value_bytes(DType compute);

/// Writes a Problem into a kernel's parameters.
class Encoder {
 public:
  Encoder(const Problem& problem, Common& common);

  Group group(const Modes& modes);
  TiledMatrix matrix(const TileModes& modes, int width, int height);
  /// Says that an operand is moved in packs of `length` along the first of `modes`.
  void pack(Role role, const Modes& modes, int length);

 private:
  const Problem& problem_;
  Common& common_;
  int digits_ = 0;
};

/// For block numbers. One too large for a grid is never divided by.
Divisor block_divisor(std::int64_t count);

/// Gives the parameters of a plan their pointers and scalars.
void bind(Common& common, const Arguments& arguments, int pack_length);
/// Also narrows the accesses to an input whose pointer is not aligned for them.
void bind(GettParameters& parameters, const Arguments& arguments, int pack_length);

/// The host allows a complex number to be aligned as its parts are. On a GPU that would be a fault,
/// which spoils the whole context, so this throws `InvalidArgument` instead.
void require_aligned(Role role, const void* pointer, DType dtype);

/// All that is decided about a launch, apart from its kernel's parameters.
struct Outline {
  Grid grid;
  int pack_length = 1;
  double seconds = 0;
  LaunchInfo info;
  /// Whether the kernel's A is the caller's B, and the other way round.
  bool exchanges_inputs = false;
};

template <class Parameters>
class KernelLaunch final : public Launch {
  static_assert(sizeof(Parameters) <= 4096, "CUDA's limit on a kernel's parameters");

 public:
  KernelLaunch(const Chip& chip, const Parameters& parameters, Outline outline)
      : device_(chip.index), parameters_(parameters), outline_(std::move(outline)) {}

  void run(const Arguments& arguments) const override {
    Arguments ordered = arguments;
    if (outline_.exchanges_inputs) std::swap(ordered.a, ordered.b);
    Parameters parameters = parameters_;
    bind(parameters, ordered, outline_.pack_length);
    launch_kernel(device_, outline_.grid, &parameters, arguments.stream);
  }

  std::size_t workspace_bytes() const override { return 0; }
  double estimated_seconds() const override { return outline_.seconds; }
  LaunchInfo info() const override {
    LaunchInfo result = outline_.info;
    result.add("thread blocks", outline_.grid.blocks);
    result.work = outline_.grid;
    return result;
  }

 private:
  int device_;
  Parameters parameters_;
  Outline outline_;
};

template <class Parameters>
LaunchPtr make_launch(const Chip& chip, const Parameters& parameters, Outline outline) {
  return std::make_shared<KernelLaunch<Parameters>>(chip, parameters, std::move(outline));
}

}  // namespace einloom::detail::cuda
