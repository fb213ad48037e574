// Reductions, and contractions with too little reuse to be worth tiling: dots, matrix by vector,
// batches of tiny matrices.
//
// A power-of-two number of lanes shares each output. They take turns along the folded modes, and
// then combine their results in a fixed tree, so the same inputs always give the same bits. Either
// lanes or outputs are neighbours in a warp, whichever makes the loads contiguous.

#include "cuda/kernels/elements.cuh"

namespace einloom::detail::cuda {
namespace {

template <class T>
EINLOOM_DEVICE T exchange_in_warp(T value, int distance) {
  if constexpr (is_complex_value<T>) {
    return {exchange_in_warp(value.real, distance), exchange_in_warp(value.imag, distance)};
  } else {
    return __shfl_xor_sync(~0U, value, distance);
  }
}

/// Folds together the threads whose numbers differ only in the bits from `nearest` up to below
/// `farthest`. The first of them gets the result.
template <class T, int Length>
EINLOOM_DEVICE void combine_lanes(const Common& common, int nearest, int farthest,
                                  T (&totals)[Length]) {
  T* shared = reinterpret_cast<T*>(shared_memory());
#pragma unroll 1
  for (int distance = nearest; distance < farthest; distance *= 2) {
    T others[Length];
    if (distance < warp_size) {
#pragma unroll
      for (int j = 0; j < Length; ++j) others[j] = exchange_in_warp(totals[j], distance);
    } else {
#pragma unroll
      for (int j = 0; j < Length; ++j) shared[j * block_threads + threadIdx.x] = totals[j];
      __syncthreads();
#pragma unroll
      for (int j = 0; j < Length; ++j)
        others[j] = shared[j * block_threads + (threadIdx.x ^ distance)];
      __syncthreads();
    }
    absorb(common.fold, common.compute, totals, others);
  }
}

/// The terms at `first`, `first + spacing` and so on, with neutral ones from `end`.
template <int Packs, class T, int Count>
EINLOOM_DEVICE void load_terms(const FoldParameters& p, const std::int64_t (&origin)[4],
                               std::int64_t first, int spacing, std::int64_t end,
                               T (&terms)[Count]) {
  std::int64_t index[Packs];
#pragma unroll
  for (int i = 0; i < Packs; ++i) {
    index[i] = first + i * spacing < end ? first + i * spacing : first;
  }
  const auto read = [&](int role, T(&values)[Count]) {
    std::int64_t offset[Packs];
    fill(offset, origin[role]);
    locate(p.digits, p.depth.group, role, index, offset);
    load(p.array[role], offset, values);
    apply(p.array[role].unary, p.compute, values);
  };
  read(A, terms);
  if (p.kind == Problem::Kind::contraction) {
    T factors[Count];
    read(B, factors);
    absorb(BinaryOp::mul, p.compute, terms, factors);
  }
  if (first + (Packs - 1) * spacing < end) return;
  const T nothing = neutral<T>(p.fold, p.compute);
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    if (first + i / (Count / Packs) * spacing >= end) terms[i] = nothing;
  }
}

template <class T, int Length>
EINLOOM_KERNEL(block_threads, resident_fold_blocks(Length))
fold(EINLOOM_PARAMETERS(FoldParameters) p) {
  constexpr int packs = fold_packs(Length, sizeof(T));
  const int lanes = 1 << p.log_lanes;
  const int log_seats = log2_of(block_threads) - p.log_lanes;
  const int seats = 1 << log_seats;
  const int thread = threadIdx.x;
  const int lane = p.lanes_are_adjacent ? thread & (lanes - 1) : thread >> log_seats;
  const int seat = p.lanes_are_adjacent ? thread >> p.log_lanes : thread & (seats - 1);
  const int terms_per_pack = p.packs_are_folded ? Length : 1;

  std::uint32_t block = blockIdx.x;
  const std::int64_t range = p.depth.ranges.split(block);
  const std::int64_t output =
      (std::int64_t{block} * seats + seat) * (p.packs_are_folded ? 1 : Length);
  const bool exists = output < p.kept.size;
  std::int64_t origin[4] = {};
  locate(p.digits, p.kept, exists ? output : 0, origin);

  const std::int64_t begin = range * p.depth.range_length;
  const std::int64_t left = p.depth.group.size - begin;
  const std::int64_t end = begin + (left < p.depth.range_length ? left : p.depth.range_length);
  const int spacing = lanes * terms_per_pack;

  const T nothing = neutral<T>(p.fold, p.compute);
  T totals[Length];
  fill(totals, nothing);
  for (std::int64_t next = exists ? begin + lane * terms_per_pack : end; next < end;) {
    T sums[Length];
    fill(sums, nothing);
#pragma unroll 1
    for (int step = 0; step < p.depth.steps_per_chunk && next < end; ++step) {
      T terms[packs * Length];
      load_terms<packs>(p, origin, next, spacing, end, terms);
      absorb(p.fold, p.compute, sums, terms);
      next += packs * spacing;
    }
    absorb(p.fold, p.compute, totals, sums);
  }
  combine_lanes(p, p.lanes_are_adjacent ? 1 : seats, p.lanes_are_adjacent ? lanes : block_threads,
                totals);
  if (lane != 0 || !exists) return;

  // One output at a time, since D's order need not be the input's.
  std::int64_t place[4] = {};  // found again, which spares the registers to keep it
  locate(p.digits, p.kept, output, place);
  int outputs = Length;
  if (p.packs_are_folded) {
    T total[1] = {nothing};
    absorb(p.fold, p.compute, total, totals);
    totals[0] = total[0];
    outputs = 1;
  }
#pragma unroll 1
  for (int j = 0; j < outputs; ++j) {
    T value[1] = {totals[0]};
#pragma unroll
    for (int i = 1; i < Length; ++i) totals[i - 1] = totals[i];
    finish(p, value, [&](int) { return place[C] + j * p.array[C].step; },
           {place[D] + j * p.array[D].step + range * p.depth.range_bytes}, {true});
  }
}

}  // namespace

Kernel fold_kernel(Value value, bool packs) {
  return visit_number(
      value, [packs]<class T>(T) { return entry_point(packs ? fold<T, pack_of<T>> : fold<T, 1>); });
}

}  // namespace einloom::detail::cuda
