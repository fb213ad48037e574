// Contraction as a matrix product that reads its tensors where they lie (GETT).
//
// A tile is some rows by some columns, one batch index and one range of the folded modes. Each side
// is a TiledMatrix, so a tile holds long runs both of the input and of D, even when they begin with
// different modes. A block takes its tiles through one pipeline:
//
//     memory ── Fetcher ──► stages ── FmaSums or MatrixSums ──► registers ── Writer ──► D
//
// With a long sum a block has one tile. With a short one it has many, and fetches the next while
// it writes the last.

#include <iterator>
#include <utility>

#include "cuda/kernels/gett/fetcher.cuh"
#include "cuda/kernels/gett/fma_sums.cuh"
#include "cuda/kernels/gett/matrix_sums.cuh"
#include "cuda/kernels/gett/writer.cuh"

namespace einloom::detail::cuda {
namespace {

template <GettShape Shape>
class Block {
 public:
  EINLOOM_DEVICE explicit Block(const GettParameters& parameters)
      : p_(parameters), own_{own_offset<A>(), own_offset<B>()}, fetcher_(p_) {}

  EINLOOM_DEVICE void run() {
    Writer<Shape> writer(p_);
    const int chunk = p_.depth.steps_per_chunk;
#pragma unroll 1
    for (std::uint32_t tile = blockIdx.x; tile < p_.tiles; tile += p_.blocks) {
#pragma unroll 1
      for (int left = p_.steps; left > 0;) {
        Sums sums(p_);
#pragma unroll 1
        for (bool ends_chunk = false; !ends_chunk;) {
          if (left == p_.left_at_tabulating && stage_ >= -1) writer.tabulate(tile);
          if (!advance()) continue;
          multiply(sums, --left == 0 ? p_.last_depth : Shape.depth);
          ends_chunk = (left & (chunk - 1)) == 0;
        }
        if (p_.stages_offset == 0) __syncthreads();
        writer.bank(sums, /*adds=*/left + chunk < p_.steps);
      }
      writer.write();
    }
  }

 private:
  using Sums = std::conditional_t<Shape.unit == Unit::fma, FmaSums<Shape>, MatrixSums<Shape>>;

  template <Role Side>
  EINLOOM_DEVICE int own_offset() const {
    int offset = 0;
    visit_stage<Shape, Side>(p_, [&]<class Held>(std::type_identity<Held>) {
      offset = Held::offset_of(Sums::template own_place<Held>());
    });
    return offset;
  }

  /// Refills the stage that was used last, and moves to the next. Says whether that one is full.
  EINLOOM_DEVICE bool advance() {
    fetcher_.prepare();
    const int next = stage_ + 1 == Shape.stages ? 0 : stage_ + 1;
    await_copies<Shape.stages - 2>();
    if (next >= 0) fetcher_.widen(next);
    __syncthreads();  // shows the oldest stage and the new tables to all, and frees the last stage
    fetcher_.fetch(stage_ < 0 ? stage_ + Shape.stages : stage_);
    commit_copies();
    stage_ = next;
    return stage_ >= 0;
  }

  EINLOOM_DEVICE void multiply(Sums& sums, int count) const {
    visit_stage<Shape, A>(p_, [&]<class Left>(std::type_identity<Left>) {
      visit_stage<Shape, B>(p_, [&]<class Right>(std::type_identity<Right>) {
        sums.add_product(Left(p_, stage_, own_[A]), Right(p_, stage_, own_[B]), count);
      });
    });
  }

  const GettParameters& p_;
  int own_[2];
  Fetcher<Shape> fetcher_;
  int stage_ = -Shape.stages;  // negative until all have been filled once
};

// By index, because nvcc cannot name a kernel whose template argument is a structure.
template <std::size_t Index>
EINLOOM_KERNEL(gett_shapes[Index].threads(), gett_shapes[Index].blocks_per_multiprocessor)
gett(EINLOOM_PARAMETERS(GettParameters) p) {
  Block<gett_shapes[Index]>(p).run();
}

template <std::size_t... Index>
Kernel kernel_at(std::size_t shape, std::index_sequence<Index...>) {
  const Kernel kernels[] = {entry_point(gett<Index>)...};
  return kernels[shape];
}

}  // namespace

Kernel gett_kernel(std::size_t shape) {
  return kernel_at(shape, std::make_index_sequence<std::size(gett_shapes)>{});
}

}  // namespace einloom::detail::cuda
