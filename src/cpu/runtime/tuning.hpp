#pragma once

// Every number that a CPU plan depends on, apart from the processor's features and caches.
//
// An engine counts how often a launch does each of the events below, and `price` in
// common/cost.hpp turns the counts into time. The other numbers shape the launches that are
// offered.

#include <array>
#include <cstddef>
#include <cstdint>

// X(event, its price in cycles). A price includes the average of what the counts leave out.
// bench/native/calibrate.cpp fits them to timings, and rewrites them here.
// clang-format off
#define EINLOOM_FOR_EACH_EVENT(X)                                                                  \
  /* Any launch. `price` counts these itself. */                                                   \
  X(call, 90)                                                                                      \
  X(fork_and_join, 9000)       /* with a worker to wake, and data in the caller's cache */         \
  X(l1_byte, 0.025)            /* moved by one thread, by the level that holds the working set */  \
  X(l2_byte, 0.0429)                                                                               \
  X(l3_byte, 0.075)                                                                                \
  X(memory_byte, 0.214)                                                                            \
  /* The GEMM micro-kernel. */                                                                     \
  X(issue, 1)                  /* a cycle of the busiest port; the next eight add to it */         \
  X(issue_along_k, 0.26)       /* both operands are vectors, along K or the batch */               \
  X(issue_along_batch, 0.309)                                                                      \
  X(issue_past_l2, 0.12)       /* the operands together are well beyond that cache */              \
  X(vectors_past_l1, 0.225)    /* an input is read in place, and outgrows that cache */            \
  X(vectors_past_l2, 0.145)                                                                        \
  X(broadcast_past_l1, 0.15)                                                                       \
  X(broadcast_past_l2, 0.096)                                                                      \
  X(set_conflict, 0.45)        /* or its steps all fall in a few cache sets */                     \
  X(masked_load, 0.91)                                                                             \
  X(lone_element, 0.76)        /* the only one that a micro-tile needs from its line */            \
  X(micro_tile, 22.9)                                                                              \
  X(result, 1.98)              /* a vector of a micro-tile is written */                           \
  X(result_past_l2, 3.88)      /* on a later pass over a D that outgrows that cache */             \
  X(masked_result, 18.3)                                                                           \
  X(summed_result, 13.2)       /* after adding up its lanes */                                     \
  X(scattered_write, 8.55)     /* a run of memory written in place, past L2 */                     \
  /* The outer-product micro-kernel. */                                                            \
  X(outer_vector, 0.886)                                                                           \
  X(outer_step, 1.8)                                                                               \
  X(outer_complex, 0.671)      /* adds to a vector or a step */                                    \
  X(outer_masked, 28.4)                                                                            \
  X(outer_entry, 4.4)          /* of its scatter tables */                                         \
  X(outer_turn, 3.6)           /* its inner loop starts */                                         \
  X(outer_lone_vector, 2.9)    /* there is only one sequence to write */                           \
  X(outer_jump, 0.32)          /* a load that is not beside the one before */                      \
  /* The GEMV micro-kernel. */                                                                     \
  X(gemv_vector, 0.898)                                                                            \
  X(gemv_pass, 79.2)           /* over the rows, for each column */                                \
  /* AMX, priced on Sapphire Rapids. */                                                            \
  X(amx_product, 120)          /* of two panels: 64 cycles of a unit that two threads share */     \
  X(amx_result, 500)                                                                               \
  X(amx_split, 190)            /* a panel: for each bf16 piece, and once for its range */          \
  /* Cache blocks and packing. */                                                                  \
  X(loop_nest, 953)            /* tables are built, which one block read in place is spared */     \
  X(cache_block, 100)                                                                              \
  X(packed_row, 2.59)                                                                              \
  X(copied_vector, 4.51)                                                                           \
  X(transposed_vector, 4.4)                                                                        \
  X(gathered_lane, 1.8)                                                                            \
  X(packed_past_l1, 1.1)       /* adds to a vector, if the operand outgrows that cache */          \
  X(packed_past_l2, 0.26)                                                                          \
  X(unpacked_vector, 1.12)     /* adds to one of D, whose stores have no arithmetic to hide in */  \
  X(converted_vector, 3)                                                                           \
  X(merged_vector, 2)          /* of a partial result of split-K */                                \
  /* The panel engine, which also counts some of the above. */                                     \
  X(panel_tile, 80)                                                                                \
  X(panel_line, 0.733)         /* of a panel or of D, which is prefetched from beyond L2 */        \
  X(reread_column, 25)         /* of a micro-tile, from a D beyond L2, in a later pass */          \
  X(packed_l3_line, 1.83)      /* a line is packed from L3, or from memory */                      \
  X(packed_memory_line, 5.82)                                                                      \
  X(shared_line, 12)           /* of a panel, which one core writes and others read */             \
  X(panel_task, 1500)          /* tables are listed, for a block or a chunk */                     \
  X(further_term, 12)          /* a vector of a recipe's second or later part, packed or of D */   \
  X(idle, 1)                   /* a cycle in which a thread has no task */                         \
  X(mirrored_element, 2)       /* is copied across the diagonal by the mirror engine */            \
  /* The interleaved engine, which also counts some of the above. */                               \
  X(interleaved_part, 30)      /* for each tensor of a part */                                     \
  X(interleaved_tile, 14)                                                                          \
  X(interleaved_result, 1)     /* a vector of a micro-tile is written */                           \
  X(interleaved_past_l1, 1.5)  /* a vector of the arena comes from L2 */                           \
  X(interleaved_past_l2, 5)    /* or from L3, or a prefetched line does */                         \
  X(interleaved_group, 25)     /* of an operand is moved into the arena, or out of it */           \
  X(interleaved_copy, 2.5)     /* a vector is moved whole */                                       \
  X(interleaved_word, 1.2)     /* or a lane at a time */                                           \
  /* Rows of element-wise work, and transposes. */                                                 \
  X(row, 62.1)                                                                                     \
  X(row_vector, 4.09)          /* passes through one kernel */                                     \
  X(strip_byte, 0.0455)        /* passes through the transpose engine */                           \
  /* These eight also decide whether an input is staged, so they are fitted as one. */             \
  X(row_byte, 0.0521)          /* is copied as part of a run */                                    \
  X(row_run, 5)                                                                                    \
  X(row_pick, 1.62)            /* a shuffle */                                                     \
  X(row_lookup, 1.38)          /* an element is gathered or scattered */                           \
  X(refetched_line, 5)         /* because a row used only part of it */                            \
  X(transpose_call, 37.5)                                                                          \
  X(transposed_window, 1.25)   /* 16 bytes, in registers */                                        \
  X(moved_unit, 2.5)           /* that is too large or too odd for that */                         \
  /* Reductions. */                                                                                \
  X(leaf, 80)                                                                                      \
  X(folded_vector, 0.6)                                                                            \
  X(fold_along, 1.5)           /* a row is folded to one element */                                \
  X(fold_across, 6)            /* rows are folded to one row */                                    \
  X(buffered_run, 25)                                                                              \
  /* Stalls, which overlap with nothing. */                                                        \
  X(direct_line, 4.55)         /* read in place along K, from more rows than are prefetched */     \
  X(amx_start, 75000)          /* a thread joins others on the matrix units */                     \
  X(waiting_store, 4)          /* a line of a part's output, beyond those that are queued */       \
  X(l3_run, 3.64)              /* a cache block starts a run of memory, in L3 or beyond it */      \
  X(memory_run, 30.3)
// clang-format on

namespace einloom::detail::cpu {

namespace event {
#define EINLOOM_ENUMERATOR(name, cycles) name,
/// Unscoped, because they index `PerEvent`.
enum Event : std::uint8_t { EINLOOM_FOR_EACH_EVENT(EINLOOM_ENUMERATOR) count };
#undef EINLOOM_ENUMERATOR
#define EINLOOM_NAME(name, cycles) #name,
inline constexpr std::array names{EINLOOM_FOR_EACH_EVENT(EINLOOM_NAME)};
#undef EINLOOM_NAME
inline constexpr Event first_stall = direct_line;
}  // namespace event

using PerEvent = std::array<double, event::count>;

/// A name that begins with a cache, such as `l2_resident_block`, is a share of that cache.
struct Tuning {
#define EINLOOM_PRICE(name, cycles) cycles,
  PerEvent prices{EINLOOM_FOR_EACH_EVENT(EINLOOM_PRICE)};
#undef EINLOOM_PRICE
  /// Launches are compared in cycles, so this only scales the times that are reported.
  double hertz = 3e9;
  double multiplies_per_cycle = 2, loads_per_cycle = 1.5, multiply_latency = 4;
  /// Of the shorter of computing and moving memory, the share that the longer does not hide.
  double exposed_share = 0.48;
  /// `fork_and_join` is for two threads. A few more double it, and each also adds this share of it.
  double further_thread_share = 1.0 / 16;
  int threads_to_saturate_memory = 12;
  /// Large chips report all of their L3, most of which one core cannot reach or must share.
  std::size_t largest_useful_l3 = 32 << 20;
  /// A working set within the first is still in L3 on the next run; one within the second is served
  /// from L3 for the most part; and beyond the third, writing through the caches only evicts it.
  double l3_kept = 0.25, l3_served = 0.5, l3_overflow = 0.75;
  /// Out of cache, each thread's work is cut into this many tasks, so that none holds the rest up.
  std::int64_t tasks_per_thread = 16;

  /// A launch's workspace is at most this for each thread, and a share of each L3 that they have.
  double most_bytes_per_thread = 4 << 20, l3_workspace = 0.5;

  struct Gett {
    /// How many schemes are blocked and priced at most: to run one, and for autotuning.
    std::size_t contenders = 4, tuned_contenders = 6;
    /// Axes are flattened into the lanes until this share of each vector is used.
    double good_occupancy = 0.85;
    /// Up to this many micro-tiles side by side, left is best read in place and kept in L1; and up
    /// to this many above each other, tiles follow out along the columns.
    std::int64_t few_column_tiles = 4, few_row_tiles = 2;

    /// The price of reading in place is this much less along K, and for what is read only once.
    double along_k_share = 0.25, read_once_share = 0.47;
    std::int64_t conflict_stride_bytes = 1024;  ///< its multiples fall in only a few cache sets
    std::int64_t bridged_gap_bytes = 256;       ///< the hardware prefetches across such a gap

    /// KC: a micro-panel of right takes this much, if it is broadcast and if it is vectors. A K up
    /// to `whole_k_slack` times longer is taken whole, which spares a pass over out.
    double l1_broadcast_panel = 0.25, l1_vector_panel = 0.5, whole_k_slack = 1.5;
    double l2_dot_block = 0.25;
    double l2_amx_panel = 3.0 / 64;  ///< a KC of 512 with 2 MiB
    /// MC: a block that is read many times has L2 almost to itself. One that passes, since the
    /// other input's own extent is at most `little_reuse`, shares it with the next and its packed
    /// form.
    double l2_resident_block = 0.4, l2_passing_block = 0.25;
    std::int64_t little_reuse = 128;
    /// NC: the share of the threads that have one L3, and a bound for each.
    double l3_outer_blocks = 0.25, most_outer_bytes = 4 << 20;
    double most_split_bytes = 16 << 20;  ///< of all the partial results of split-K
    /// An innermost batch gets this many lines before other axes grow, and more if the lanes run
    /// along it. Any other batch joins small matrices, up to a share of a passing block.
    double batch_lines = 2, lane_batch_lines = 8, batch_share_of_block = 0.5;
    /// As much as so many elements: a scatter entry in room, and the start of a run in time.
    double entry_elements = 8, run_elements = 32;

    /// An operand beyond the first is prefetched, if its block is within the second, and there is
    /// more arithmetic than the third on each element to hide that behind.
    double l3_unprefetched = 0.2, l2_prefetched_block = 0.5, reuse_worth_prefetching = 4;
    std::int64_t shortest_non_temporal_bytes = 256;

    /// More tasks than threads even out their speeds, but each starts with nothing prefetched.
    std::int64_t tasks_per_thread = 8;
    /// Threads that get fewer blocks than this each must all get the same number.
    std::int64_t few_blocks = 16;
    /// What a cut between threads costs. Split-K passes over out this many times more, and makes
    /// the threads meet once more, which is worth some bytes. A cut across sequences of memory
    /// starts each anew. And a share of time spent idle weighs more than such a share of bytes.
    double split_k_passes = 4, meeting_bytes = 8192, sequence_start_bytes = 1024, idle_weight = 4;

    /// Beyond this K, a micro-tile's reuse always outweighs what it costs to start and end.
    std::int64_t longest_outer_k = 12;
    /// The outer-product kernel's tables; how many inner entries an outer one, which starts a loop,
    /// weighs in them; and the vectors that the inner loop then covers at most.
    double l1_outer_tables = 1.5;
    std::int64_t outer_entry_weight = 4, most_inner_vectors = 256;

    /// GEMV: the least matrix whose order matters, out's block, and a row along K.
    double l2_gemv_matrix = 2, l2_gemv_out = 0.125, l1_gemv_row = 2;
    /// A run that is prefetched well whatever follows it, and one that pays for adding up lanes.
    std::int64_t gemv_sequence_bytes = 2048, gemv_summed_bytes = 256;
    double gemv_traffic_share = 0.7;  ///< several sequences are read faster than one
  } gett;

  struct Panel {
    /// How many ways to form teams autotuning tries, for each recipe and each choice of left.
    std::size_t tuned_contenders = 3;
    /// With a shorter M, N or K, or fewer multiply-adds in a matrix product, packing both inputs
    /// is never repaid.
    double least_extent = 32, least_multiply_adds = 500e3;
    /// A block of left, and how many times more steps than rows it has.
    double l2_block = 0.5, block_aspect = 5;
    double lookahead_blocks = 4;  ///< the most that one task fetches of what is packed next
    /// A team's panels; and the least that they take, however many teams share an L3.
    double l3_panels = 0.5, l2_least_panels = 1;
    /// Of what a block leaves of a thread's workspace, the share that its team may use.
    double own_share = 0.9;
    /// The micro-tiles across a chunk, and the fewest down a block if its columns can be shared.
    std::int64_t chunk_tiles = 16, least_block_tiles = 3;
    std::int64_t ample_entries = 8;  ///< of the batch, for each team
    int most_shrinking = 16;         ///< of all buffers, to meet a workspace limit
  } panel;

  struct Ttgt {
    double l3_buffer = 0.3;  ///< the input is passing through too
    /// Only a contraction of this many cycles repays the planning, and only if arithmetic is at
    /// most this share of them, since all that is saved is traffic.
    double least_cycles = 600e3, most_arithmetic_share = 0.7;
    /// The buffer keeps this many of the input's elements together before the other's modes.
    std::int64_t buffer_run = 96;
  } ttgt;

  struct Chain {
    std::size_t most_bytes_per_thread = 2 << 20;
    /// With this many parts of the output each, threads share them evenly, and need no copies.
    std::int64_t ample_outputs = 4;
    /// The intermediates of one step of the blocked engine. Its inputs are passing through too.
    double l2_blocked_part = 0.4;
    /// As `exposed_share`. Only the steps that read an input or write the output hide any traffic.
    double blocked_exposed_share = 0.65;

    /// The interleaved engine's arena is served by L1 up to the first, and is at most the second.
    double l1_arena = 0.5, l2_arena = 0.6;
    /// With the next part that is prefetched, it is served by L2 up to this.
    double l2_part = 0.4;
    /// The largest constant, and the largest operand that is not prefetched.
    double l2_constant = 0.5, l2_unprefetched = 0.25;
    double longest_sum = 2048;  ///< in one register, whose error grows with it
    /// Each of these is tried for the runs that carried labels may be left out of the batch to
    /// make. That is for short labels, and for operands that have some share of the largest's size.
    std::array<std::int64_t, 3> inner_bytes{0, 16, 128};
    std::int64_t longest_inner_label = 16;
    double negligible_share = 0.125;
    /// A part can leave this much of the output to be stored while the next one is read.
    double queued_bytes = 2048;
    /// The hardware follows so many runs that go on from one part into the next.
    double followed_runs = 8;
    double least_bytes_ahead = 12 << 10;  ///< of the part in hand, for the one that is prefetched
    double prefetch_haste = 1.15;         ///< so that the last lines of a part arrive in time
    double past_the_best = 1.05;  ///< parts stop growing once doubling has raised their price so
  } chain;

  struct Grouped {
    /// The joined engine's prices, in cycles. A kernel is called for a sum of terms, and runs its
    /// micro-tiles through each; or for a block, and moves its rectangles.
    double sum = 40, term = 12, tile = 12, tile_term = 5, block = 45, rectangle = 12;
    double copied_vector = 1.5, copied_row = 3, transposed_vector = 4, moved_element = 1.5;
    double listed_element = 1.2, listed_row = 5, converted_row = 60;
    /// Beyond L2, each run of a block that has gaps waits for memory. That is less for a lone
    /// element, whose line is met again.
    double memory_run = 90, lone_run = 2;
    /// A block of up to this size is prefetched whole, a few moves before its own.
    std::int64_t most_fetched_bytes = 2048;
    /// Adds to a product's arithmetic if left is read in place, where its vectors straddle lines.
    double straddling_share = 0.06;
    /// A micro-panel of right; a chunk of left; and a part's packed right, or its buffer.
    double l1_pass = 0.4, l2_chunk = 0.35, l2_part = 1.5;
    std::int64_t longest_pass = 192;
    /// The most that is fetched for the next chunk while this one is multiplied. That is done where
    /// arithmetic takes at least so many times as long as moving the blocks does.
    double l2_upcoming = 0.45, least_hiding_ratio = 1.5;
    /// More tasks even out the threads, but cutting a product repeats its packing.
    double tasks_per_thread = 12, parts_per_thread = 3;
    /// The pairwise engine is worth planning only where the joined one takes this many cycles for
    /// the average pair. That is far sooner if it has to go through a batch, entry by entry.
    double least_pair_cycles = 3e6, least_batched_pair_cycles = 500;
  } grouped;

  struct Map {
    /// A tile stays near the core if the data is in cache. If not, long runs matter most.
    double l1_cached_tile = 2, l2_tile = 0.375;
    /// D's rows grow first, up to this, and then take in no further mode.
    std::int64_t ample_row_bytes = 1024;
    /// An input has no say in the tile once its runs are this long, or if it repeats this often.
    std::int64_t ample_run_bytes = 2048, ample_repeats = 16;
    /// An input is read in place if its runs are longer than this, or the tile smaller than that.
    std::int64_t longest_staged_unit_bytes = 128, least_staged_elements = 128;
  } map;

  struct Transpose {
    /// Below this size, setting up costs more than it saves. Longer units are as fast as rows.
    std::int64_t least_bytes = 8 << 10, longest_unit_bytes = 1024;
    /// The runs that are wanted in A, and in D, whose first and last lines are slow to write.
    std::int64_t ample_run_bytes = 1024;
    /// Y is limited by its scratch memory in L2; with ordinary stores, by a line for each y in L1;
    /// and large units need no more than the last.
    std::int64_t most_scratch_bytes = 256 << 10, longest_cached_y = 256, ample_y_bytes = 16 << 10;
    std::int64_t tiles_per_thread = 32;
  } transpose;

  struct Reduce {
    /// A larger leaf amortises its call; a smaller one leaves more for the threads to share.
    std::int64_t leaf_bytes = 128 << 10;
    /// With this many blocks of D each, threads share them evenly, and need no partial results.
    std::int64_t ample_blocks_per_thread = 8;
  } reduce;
};

inline constexpr Tuning default_tuning;

}  // namespace einloom::detail::cpu
