#pragma once

// The order in which a thread goes through one part of a product.

#include <algorithm>
#include <cstdint>

#include "cpu/grouped/scheme.hpp"

namespace einloom::detail::cpu::grouped {

/// The values of a flat index that one band has, or that several have if they are joined.
struct Piece {
  std::int64_t band;
  std::int64_t first;  ///< in the band
  std::int64_t place;  ///< among the turn's
  std::int64_t count;

  Values of(const Runs& runs) const { return {&runs, first, count}; }
};

/// What is multiplied at once: a chunk of a part's rows by all its columns, over one pass of the
/// sum. The chunks change fastest, then the passes, and then the entries of the batch.
class Turn {
 public:
  struct Stretch {
    Edges edges;
    Range values{};
    std::int64_t band = 0;  ///< the first that has any of them

    void move_to(Range range) {
      values = range;
      if (range.begin == 0) band = 0;
      while (range.size() != 0 && edges[band + 1] <= range.begin) ++band;
    }
    void for_each(bool joined, const auto& f) const {
      for (std::int64_t at = values.begin, i = band; at < values.end; ++i) {
        const std::int64_t end = joined ? values.end : std::min(edges[i + 1], values.end);
        f(Piece{i, at - edges[i], at - values.begin, end - at});
        at = end;
      }
    }
  };

  /// The first of a part. Unless it `has_sum`, D is only scaled.
  Turn(const Schemes& schemes, const Part& whole, bool has_sum)
      : part(&whole),
        product(&schemes.group->products.list[whole.product]),
        scheme(&schemes.list[whole.product]),
        rows{schemes.edges(whole.product, scheme->left)},
        columns{schemes.edges(whole.product, scheme->right())},
        steps{schemes.depth_edges(whole.product)},
        depth(has_sum ? steps.edges.back() : 0),
        chunk(schemes.chunk(whole)),
        entry(whole.entries.begin),
        tile_rows_(schemes.kernels.tile_rows) {
    columns.move_to(whole.columns);
    begin_pass(0);
  }

  /// False after the part's last.
  bool advance() {
    if (rows.values.end != part->rows.end) {
      begin_chunk(rows.values.end);
    } else if (steps.values.end != depth) {
      begin_pass(pass + 1);
    } else if (++entry != part->entries.end) {
      begin_pass(0);
    }
    return entry != part->entries.end;
  }

  bool begins_pass() const { return rows.values.begin == part->rows.begin; }
  std::size_t output_cell(const Piece& row, const Piece& column) const {
    return scheme->left == A ? product->output_cell(row.band, column.band)
                             : product->output_cell(column.band, row.band);
  }

  const Part* part;
  const BlockProduct* product;
  const Scheme* scheme;
  Stretch rows, columns, steps;
  std::int64_t depth, chunk, entry, pass = 0;

 private:
  void begin_pass(std::int64_t number) {
    pass = number;
    steps.move_to({pass * scheme->pass, std::min((pass + 1) * scheme->pass, depth)});
    rows.band = 0;
    begin_chunk(part->rows.begin);
  }

  void begin_chunk(std::int64_t first) {
    rows.move_to({first, first + chunk >= part->rows.end
                             ? part->rows.end
                             : cut_point(rows.edges, scheme->joins_rows(), first, first + chunk,
                                         tile_rows_)});
  }

  std::int64_t tile_rows_;
};

}  // namespace einloom::detail::cpu::grouped
