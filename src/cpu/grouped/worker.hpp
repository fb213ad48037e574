#pragma once

// One thread's loops over parts of a group's products.

#include <complex>
#include <cstdint>
#include <span>

#include "core/interrupt.hpp"
#include "cpu/grouped/turn.hpp"

namespace einloom::detail::cpu::grouped {

class Worker {
 public:
  /// `memory` holds the `buffers`, which suit every part.
  Worker(const Schemes& schemes, const GroupArguments& arguments, Interrupt* interrupt,
         const Buffers& buffers, char* memory);

  /// There is at least one.
  void run(std::span<const Part> parts);

 private:
  struct Matrix {
    char* data = nullptr;
    std::int64_t pitch = 0;
  };
  struct Cell {
    char* data;
    const Form& form;
    std::int32_t block;
  };

  void take(const Turn& turn);
  void look_ahead(const Turn& turn, const Turn& next);
  void pack(const Turn& turn, Role role, int lanes, Matrix to) const;
  void multiply(const Turn& turn, Matrix out);
  Term term(const Turn& turn, const Piece& row, const Piece& column, const Piece& steps) const;
  void unpack(const Turn& turn, Matrix from, std::complex<double> alpha,
              std::complex<double> beta) const;

  /// Each calls `f(move, cell)` for the blocks of a turn. The move lacks only its factors.
  void for_each_input(const Turn& turn, Role role, int lanes, Matrix matrix, const auto& f) const;
  void for_each_output(const Turn& turn, Matrix matrix, const auto& f) const;
  Cell cell(const Turn& turn, Role role, std::size_t index) const;

  const Schemes& schemes_;
  const Group& group_;
  const GroupArguments& arguments_;
  Checkpoint checkpoint_;
  Matrix left_, right_, out_;
  Term* terms_;
  std::span<const char*> lines_;
  Upcoming upcoming_{};
};

}  // namespace einloom::detail::cpu::grouped
