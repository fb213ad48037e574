#pragma once

// Random networks, and their naive meaning: a loop over every value of every label.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <einloom/path.hpp>
#include <einloom/tensor_ref.hpp>

#include "support/elements.hpp"
#include "support/random.hpp"

namespace einloom::test {

/// Labels count from 0.
struct NetworkCase {
  Sublists labels;
  std::vector<std::int64_t> extents;
  std::vector<Shape> shapes;

  Shape output_shape() const;
  /// Appends an operand whose axes have their labels' full extents.
  void add_operand(std::vector<std::int64_t> operand);
};

std::string to_string(const NetworkCase& network);

/// Small enough for `naive_einsum`, with scalars, diagonals, broadcasts, labels that one operand
/// has or many, disconnected parts, and now and then an extent of 0.
NetworkCase random_network(Random& random, int most_operands);

/// Two to five operands along a batch of one or two labels, which some lack and the output may. The
/// other labels are short, and each is in two places or more. It has about `terms` terms.
NetworkCase random_chain(Random& random, std::int64_t terms);

/// A state of `qubits` axes, and a gate on each list of them. The output has the state's order.
NetworkCase circuit(int qubits, const std::vector<std::vector<int>>& gates);

/// A closed network in which each label joins two tensors and each tensor has about `degree`.
NetworkCase regular_network(Random& random, int tensors, int degree, std::int64_t largest_extent);

/// "ab,bc,...->az" with the given sides.
NetworkCase matrix_chain(const std::vector<std::int64_t>& sides);

Path random_path(Random& random, int operands, int largest_step);

/// An array with memory of its own, gaps included. It starts full of -1, 0 and 1, or what its type
/// can hold of them, so that sums of products are exact.
class Array {
 public:
  /// With `is_odd`, the strides are permuted, and some are negative or leave gaps. With
  /// `may_overlap` too, they are sometimes tangled.
  Array(DType dtype, const Shape& shape, Random& random, bool is_odd = false,
        bool may_overlap = false);

  TensorRef ref() { return {storage_.data(), dtype_, layout_}; }
  /// In row-major order.
  std::vector<Complex> values();
  std::vector<Complex> gaps();

 private:
  DType dtype_;
  Layout layout_;
  std::vector<Complex> storage_;  // as wide as any type
};

/// The output in row-major order, from each operand's `values`.
std::vector<Complex> naive_einsum(const NetworkCase& network,
                                  const std::vector<std::vector<Complex>>& operands);

}  // namespace einloom::test
