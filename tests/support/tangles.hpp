#pragma once

// Layouts that slicing and permuting a dense array never give: their axes do not nest. Sliding
// windows, Hankel and Toeplitz matrices and `as_strided` do give them.

#include <einloom/layout.hpp>

#include "support/random.hpp"

namespace einloom::test {

/// One axis takes the stride of another, as the two axes of a sliding window have.
Layout tied(const Layout& layout, std::size_t axis, std::size_t like);

/// Row-major, but the steps of the last two axes alternate in memory. No two elements meet, so it
/// suits an output too.
Layout interleaved(const Layout& layout);

/// For an input: tied, interleaved, or overlapping in some other way.
Layout tangled(const Layout& layout, Random& random);

}  // namespace einloom::test
