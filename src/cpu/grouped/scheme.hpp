#pragma once

// How the joined engine runs each product of a group, and the parts into which it cuts them.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "cpu/common/cursor.hpp"
#include "cpu/grouped/forms.hpp"

namespace einloom::detail::cpu::grouped {

/// Where each band of a product begins in its flat index, and where the last one ends.
using Edges = std::span<const std::int64_t>;

/// The passes that are summed in the buffer before they go to D, so that errors grow slowly.
inline constexpr std::int64_t passes_per_round = 64;

/// An operand that is packed, or a D that is buffered, has its blocks joined in one matrix. The
/// bands of an index are taken together only if both operands that have it are joined.
struct Scheme {
  Role left;  ///< the input that is loaded as vectors. Its bands are the rows.
  bool packs_left, packs_right, buffers;
  bool hides_fetches;  ///< whether its arithmetic is long enough to prefetch the next blocks in
  std::uint8_t right_lanes;  ///< the index along which a packed right is contiguous
  std::int64_t pass;         ///< steps of the sum
  std::int64_t entries;      ///< of the batch
  std::size_t first_edge;

  /// For one entry of the batch: of the sums, and of reading each input once.
  double cycles, left_cycles, right_cycles;

  double total() const { return cycles + left_cycles + right_cycles; }
  Role right() const { return left == A ? B : A; }
  bool joins_rows() const { return packs_left && buffers; }
  bool joins_columns() const { return packs_right && buffers; }
  bool joins_depth() const { return packs_left && packs_right; }
};

/// Some of one product's output, which one thread takes through the whole sum.
struct Part {
  std::size_t product;
  Range rows, columns, entries;
};

/// The buffers of one thread, in bytes. Each is whole cache lines.
struct Buffers {
  std::size_t left = 0, right = 0, out = 0, terms = 0, lines = 0;

  std::size_t total() const { return left + right + out + terms + lines; }
};

/// A group, with a scheme for each product.
class Schemes {
 public:
  Schemes(GroupPtr whole, const Machine& host);

  Edges edges(std::size_t product, Role input) const;
  Edges depth_edges(std::size_t product) const;

  /// Of a matrix with so many elements along its lanes. Its steps fall in all the cache's sets.
  std::int64_t pitch(std::int64_t lanes) const;
  /// The most rows that are multiplied at once.
  std::int64_t chunk(const Part& part) const;
  /// In the buffer for D: all of the part's if there are several passes, and otherwise a chunk.
  std::int64_t buffered_rows(const Part& part) const;
  Buffers buffers(const Part& part) const;
  double cycles(const Part& part) const;

  /// Appends parts that cover a product, fit the caches, and take at most `most_cycles` if they
  /// can.
  void cut(std::size_t product, double most_cycles, std::vector<Part>& parts) const;
  Part whole(std::size_t product) const;

  std::size_t table_bytes() const;

  const GroupPtr group;
  const Machine machine;
  const Kernels& kernels;
  const std::int64_t element_bytes;
  const Forms forms;
  std::vector<Scheme> list;

 private:
  Scheme choose(const BlockProduct& product);
  void halve(const Part& part, double most_cycles, std::vector<Part>& parts) const;

  std::vector<std::int64_t> edges_;
};

/// Where to cut a range at about `wanted`, which is inside it. A piece should have whole bands
/// unless they are `joined`, and whole micro-tiles of `unit`. It is not empty, and not longer.
std::int64_t cut_point(Edges edges, bool joined, std::int64_t begin, std::int64_t wanted,
                       std::int64_t unit);

}  // namespace einloom::detail::cpu::grouped
