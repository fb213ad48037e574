#pragma once

// One thread's loops over parts of a group's products.

#include <cstdint>

#include "core/interrupt.hpp"
#include "cpu/grouped/scheme.hpp"

namespace einloom::detail::cpu::grouped {

class Worker {
 public:
  /// `memory` holds the `buffers`, which suit every part.
  Worker(const Schemes& schemes, const GroupArguments& arguments, Interrupt* interrupt,
         const Buffers& buffers, char* memory);

  void run(const Part& part);

 private:
  /// Some values of a product's flat index, and the first band that has any of them.
  struct Stretch;
  /// Those of one band, or all of them if they are joined.
  struct Piece;
  struct Matrix {
    char* data = nullptr;
    std::int64_t pitch = 0;
  };
  struct Cell {
    char* data;
    const Form& form;
    std::int32_t block;
  };

  void run_entry(const Part& part);
  void pack(Role role, int lanes, const Stretch& own, const Stretch& steps, Matrix to) const;
  void multiply(const Stretch& rows, const Stretch& columns, const Stretch& steps, Matrix out,
                bool is_first) const;
  Term term(const Piece& row, const Piece& column, const Piece& steps) const;
  void unpack(const Stretch& rows, const Stretch& columns, Matrix from, std::complex<double> alpha,
              std::complex<double> beta) const;

  Cell cell(Role role, std::size_t index) const;
  std::size_t output_cell(const Piece& row, const Piece& column) const;

  const Schemes& schemes_;
  const Group& group_;
  const GroupArguments& arguments_;
  Checkpoint checkpoint_;
  Matrix left_, right_, out_;
  Term* terms_;

  const BlockProduct* product_ = nullptr;
  const Scheme* scheme_ = nullptr;
  std::int64_t entry_ = 0;
};

}  // namespace einloom::detail::cpu::grouped
