#pragma once

// A scheme of the interleaved engine as the tables that its kernels follow.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "cpu/chain/scheme.hpp"

namespace einloom::detail::cpu::interleaved {

template <class Entry>
Table<Entry> table_of(const std::vector<Entry>& entries) {
  return {entries.data(), std::ssize(entries)};
}

/// The tables of a `Move`, for an input or the output.
struct MoveTables {
  int operand = 0;  ///< the output is the one after the last input
  Slot origin = 0;
  Move::Lanes kind{};
  std::vector<std::int64_t> lanes, squares, windows, words;
  std::vector<Slot> slots;
  Pace pace{};

  Move view(Slot group_pitch) const;
};

struct ProductTables {
  Multiply multiply = nullptr;
  bool has_constant = false;
  std::vector<Spot> entries, rows, columns, terms;
  std::int64_t subtracted = 0;
  Pace pace{};

  Product view() const;
};

/// How a constant is packed. A complex one becomes the real matrix that acts on both parts, with
/// the signs of any conjugation in it.
struct Packing {
  struct Word {
    std::int64_t offset;
    int part;  ///< 1 for the imaginary part of the result, or of left
  };
  int input = 0;
  std::size_t origin = 0;  ///< in the shared memory
  std::vector<Word> entries, columns, terms;
  int tile_columns = 1;
  /// By the part of left, and that of the constant.
  int signs[2][2]{};

  template <class T>
  void pack(const char* from, T* to) const {
    for (const Word& entry : entries) {
      for (std::size_t first = 0; first < columns.size(); first += tile_columns) {
        for (const Word& term : terms) {
          for (const Word& column : std::span(columns).subspan(first, tile_columns)) {
            const auto* words =
                reinterpret_cast<const T*>(from + entry.offset + term.offset + column.offset);
            const int part = term.part ^ column.part;
            *to++ = words[part] * static_cast<T>(signs[entry.part | term.part][part]);
          }
        }
      }
    }
  }
};

/// What the parts prefetch of one operand.
struct Stream {
  int operand = 0;
  std::vector<std::int64_t> runs;
  std::int64_t run_bytes = 0;
};

struct Program {
  /// Its inputs are loaded just before a step, so that they are still in L1.
  struct Stage {
    std::vector<MoveTables> loads;
    std::vector<ProductTables> products;  ///< two for a complex result of vectors alone
  };

  std::vector<Packing> packings;
  std::vector<Stage> stages;
  MoveTables store;
  std::vector<Slot> elements;   ///< of the result, from its origin
  std::vector<Spot> reflected;  ///< those on one side of a symmetric result, and their images
  std::vector<Stream> streams;  ///< the output's is last
  int parts_ahead = 1;          ///< of the one in hand, for the one that is prefetched
  /// Whether the output outgrows the caches, and is written in whole lines if it begins with one.
  bool is_non_temporal = false;
};

Program make_program(const Chain& chain, const Scheme& scheme, const Machine& machine);

}  // namespace einloom::detail::cpu::interleaved
