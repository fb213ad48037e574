#pragma once

// A signature is all that planned work depends on in its arrays, as words that are quick to make,
// hash and compare. Python holds one as bytes.

#include <cstdint>
#include <span>
#include <vector>

#include "binding.hpp"

namespace einloom::python {

class Signature {
 public:
  /// Starts afresh. False unless each is a plain NumPy array or a `Spec`. `out` may be None.
  bool describe(const nb::tuple& operands, nb::handle out);

  std::span<const std::int64_t> words() const { return words_; }
  nb::bytes bytes() const { return nb::bytes(words_.data(), words().size_bytes()); }
  /// The elements of all the arrays.
  double elements() const;

 private:
  bool append(nb::handle array, bool is_output);

  std::vector<std::int64_t> words_;
};

}  // namespace einloom::python
