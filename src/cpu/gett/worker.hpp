#pragma once

// One thread's share of a contraction: the loops over boxes, and each operand's route.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/interrupt.hpp"
#include "cpu/common/cursor.hpp"
#include "cpu/gett/box_tables.hpp"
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
  char* partials = nullptr;  ///< with splits: a packed box of out for each split and cell
  Interrupt* interrupt = nullptr;
};

/// Where a worker keeps what, as offsets into its own memory.
struct Scratch {
  explicit Scratch(const Scheme& scheme);

  std::array<std::size_t, 2> tables{};  ///< for the whole box, and for the latest edge
  std::array<std::size_t, 3> dense{}, packed{};
  std::array<std::size_t, 2> split{};
  std::size_t parts = 0;  ///< slots like the packed out's, for the parts of a long sum
  std::size_t table_bytes = 0;
  std::size_t slot_bytes = 0;  ///< of one packed box of out
  std::size_t bytes = 0;
};

struct Range {
  std::int64_t begin, end;

  /// The `part`-th of `parts` nearly equal ranges of [0, count).
  static Range share(std::int64_t count, std::int64_t parts, std::int64_t part) {
    return {share_begin(count, parts, part), share_begin(count, parts, part + 1)};
  }
};

class Worker {
 public:
  /// `kept` has the tables of a whole box, or is null if the worker is to build those too.
  Worker(const Scheme& scheme, const Scratch& scratch, const BoxTables* kept, const Job& job,
         char* memory);

  /// Computes one split of the sum for some cells: boxes of out, numbered with rows innermost.
  void compute(Range cells, std::int64_t split);

  /// Adds up the splits of a cell, and writes it out.
  void merge(std::int64_t cell);

 private:
  using BoxIndex = std::array<std::int64_t, 4>;  // by Group

  /// Of one input. Boxes along a broadcast axis have the same.
  struct Part {
    std::int64_t offset;
    Edges edges;

    bool operator==(const Part&) const = default;
  };

  struct Split {
    Part part;
    SplitBox box;
    PieceRange range;
  };

  struct Box {
    BoxIndex index{-1, -1, -1, -1};
    Edges edges{};
    std::array<std::array<std::int64_t, 4>, 4> offset{};  // in bytes, by Group and Side
    std::int64_t cell = 0, slot = 0;

    std::int64_t offset_in(Side side) const;
    Part part_of(Side side) const;
  };

  void move_to(Box& box, std::int64_t cell, std::int64_t step) const;
  const BoxTables& tables_for(const Edges& edges);
  void multiply(const Box& box, const Box* next, Range steps, std::int64_t split);
  void look_ahead(Block& block, const Box& box, const Box& next, const BoxTables& tables) const;
  // Says whether the results have taken out's shortcut, and so are already in the tensor.
  bool call_kernel(Block& block, const Box& box, const BoxTables& tables, bool is_last);
  // Gives nothing if the matrix units would not be exact on these boxes.
  std::optional<SplitBlock> split_inputs(const Box& box, const BoxTables& tables);
  const char* fetch(Side side, const Box& box, const BoxTables& tables);
  // Unpacked, a box lies in its tensor; or in out's dense copy, which `finish_out` then writes.
  const char* unpacked_addend(const Box& box, const BoxTables& tables);
  char* unpacked_out(const Box& box) const;
  void finish_out(const Box& box, const BoxTables& tables);
  void store(const Box& box, const BoxTables& tables, const char* packed);
  char* partial(std::int64_t split, std::int64_t cell) const;

  const Scheme& scheme_;
  const Scratch& scratch_;
  const Job& job_;
  char* memory_;
  Checkpoint checkpoint_;
  BoxIndex boxes_{};
  const BoxTables* whole_;  // null until it is needed
  std::optional<BoxTables> own_whole_, latest_edge_;
  Edges latest_edges_{};
  std::array<std::optional<Part>, 2> fetched_;
  std::array<std::optional<Split>, 2> split_;
};

}  // namespace einloom::detail::cpu::gett
