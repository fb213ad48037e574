#pragma once

// One thread's share of a contraction: the loops over blocks, and each operand's stages.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/interrupt.hpp"
#include "cpu/common/cursor.hpp"
#include "cpu/gett/block_tables.hpp"
#include "cpu/gett/piece_range.hpp"
#include "cpu/gett/scheme.hpp"

namespace einloom::detail::cpu::gett {

/// The operands and factors of one run.
struct Job {
  const char* left;
  const char* right;
  char* out;
  const char* addend;  ///< null if beta is 0
  Factor alpha, beta;
  char* partials = nullptr;  ///< with splits: a packed block of out for each split of each block
  Interrupt* interrupt = nullptr;
};

/// Where a worker keeps what, as offsets into its own memory.
struct Scratch {
  explicit Scratch(const Scheme& scheme);

  std::array<std::size_t, 2> tables{};  ///< for the whole block, and for the latest edge
  std::array<std::size_t, 3> dense{}, packed{};
  std::array<std::size_t, 2> split{};
  std::size_t parts = 0;  ///< buffers like the packed out's, for the parts of a long sum
  std::size_t table_bytes = 0;
  std::size_t out_block_bytes = 0;  ///< of one packed block of out
  std::size_t bytes = 0;
};

class Worker {
 public:
  /// `kept` has the tables of a whole block, or is null if the worker is to build those too.
  Worker(const Scheme& scheme, const Scratch& scratch, const BlockTables* kept, const Job& job,
         char* memory);

  /// Computes one split of the sum for some blocks of out, which are numbered with rows innermost.
  void compute(Range results, std::int64_t split);

  /// Adds up the splits of a block of out, and writes it out.
  void merge(std::int64_t result);

 private:
  using BlockIndex = std::array<std::int64_t, 4>;  // by Group

  /// Of one input. Blocks along a broadcast axis have the same.
  struct Part {
    std::int64_t offset;
    Edges edges;

    bool operator==(const Part&) const = default;
  };

  struct Split {
    Part part;
    SplitPanels panels;
    PieceRange range;
  };

  struct Position {
    BlockIndex index{-1, -1, -1, -1};
    Edges edges{};
    std::array<std::array<std::int64_t, 4>, 4> offset{};  // in bytes, by Group and Side
    std::int64_t result = 0, buffer = 0;

    std::int64_t offset_in(Side side) const;
    Part part_of(Side side) const;
  };

  void move_to(Position& at, std::int64_t result, std::int64_t step) const;
  const BlockTables& tables_for(const Edges& edges);
  void multiply(const Position& at, const Position* next, Range steps, std::int64_t split);
  void look_ahead(Block& call, const Position& at, const Position& next,
                  const BlockTables& tables) const;
  // Says whether the results have taken out's shortcut, and so are already in the tensor.
  bool call_kernel(Block& call, const Position& at, const BlockTables& tables, bool is_last);
  // Gives nothing if the matrix units would not be exact on these blocks.
  std::optional<SplitBlock> split_inputs(const Position& at, const BlockTables& tables);
  const char* fetch(Side side, const Position& at, const BlockTables& tables);
  // Unpacked, a block lies in its tensor; or in out's dense copy, which `finish_out` then writes.
  const char* unpacked_addend(const Position& at, const BlockTables& tables);
  char* unpacked_out(const Position& at) const;
  void finish_out(const Position& at, const BlockTables& tables);
  void store(const Position& at, const BlockTables& tables, const char* packed);
  char* partial(std::int64_t split, std::int64_t result) const;

  const Scheme& scheme_;
  const Scratch& scratch_;
  const Job& job_;
  char* memory_;
  Checkpoint checkpoint_;
  BlockIndex blocks_{};
  const BlockTables* whole_;  // null until it is needed
  std::optional<BlockTables> own_whole_, latest_edge_;
  Edges latest_edges_{};
  std::array<std::optional<Part>, 2> fetched_;
  std::array<std::optional<Split>, 2> split_;
};

}  // namespace einloom::detail::cpu::gett
