#pragma once

// What one thread does for a task: it lists where a block lies, packs it, and calls the kernel.

#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/panel/lookahead.hpp"
#include "cpu/panel/matrices.hpp"
#include "cpu/panel/schedule.hpp"
#include "problem/backend.hpp"

namespace einloom::detail::cpu::panel {

class Worker {
 public:
  /// Of a worker's own memory, and of what a team shares. Both are whole lines.
  static std::size_t own_bytes(const Scheme& scheme);
  static std::size_t shared_bytes(const Scheme& scheme);

  /// `arguments.c` is null if it is not to be read.
  Worker(const Matrices& matrices, const Scheme& scheme, const Arguments& arguments,
         Interrupt* interrupt, char* memory);

  /// Takes a team's tasks until there are none left to claim.
  void work_for(Team& team, char* shared);

 private:
  void pack_right(const Task& task, char* panel);
  void multiply(const Task& task, const Team& team, char* panel, char* carry);
  Lookahead look_ahead(const Task& task, const Team& team) const;
  void list_lines(int side, const Task& task, Range lanes, Lookahead& lookahead) const;
  void pack(int side, const Task& task, Range lanes, Panels to);
  /// Without its tables.
  Destination destination(const Task& task, const Term& term) const;
  /// The offsets in out of a range of one part of an index.
  Table<Spot> list_out(const FlatIndex& index, Range values, int table) const;
  /// Which of its hand's blocks of rows a multiplying task has.
  std::int64_t block_of(const Task& task) const;
  const char* input_of(Role role, const Task& task) const;
  std::int64_t offset_of_entry(Role role, const Task& task) const;
  std::int64_t words_of(const Task& task) const;
  Spot* table(int index) const;

  const Matrices& matrices_;
  const Scheme& scheme_;
  const Kernels& kernels_;
  const Arguments& arguments_;
  Interrupt* interrupt_;
  char* memory_;
  Product product_;
};

}  // namespace einloom::detail::cpu::panel
