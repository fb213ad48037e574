#include "cpu/grouped/scheme.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/dtypes.hpp"
#include "core/interrupt.hpp"

namespace einloom::detail::cpu::grouped {
namespace {

constexpr int products_per_poll = 256;

const Kernels& kernels_for(DType dtype, const Machine& machine) {
  const GroupedKernels& all = *machine.kernels->grouped;
  switch (dtype) {
    case DType::f32: return all.f32;
    case DType::f64: return all.f64;
    case DType::c64: return all.c64;
    default: return all.c128;
  }
}

/// What one operand's blocks in a product come to. Both arrays are by the index along the lanes.
struct Survey {
  bool is_matrix;
  std::array<bool, 2> is_contiguous;
  std::array<double, 2> move_cycles{};
  double gap_cycles = 0;
};

Survey survey(const Schemes& schemes, Role role, std::size_t first, std::size_t end) {
  const Group& group = *schemes.group;
  const Group::Operand& operand = group.operands[role];
  const bool is_plain = !operand.has_factors && operand.dtype == group.operands[D].dtype;
  Survey all{is_plain, {is_plain, is_plain}};
  for (std::size_t cell = first; cell < end; ++cell) {
    const Form& form = schemes.forms.of(role, group.products.cells[cell]);
    all.gap_cycles += form.gap_cycles;
    all.is_matrix &= form.is_matrix;
    for (int i = 0; i < 2; ++i) {
      all.is_contiguous[i] &= form.is_contiguous[i];
      all.move_cycles[i] += form.move_cycles[i];
    }
  }
  return all;
}

/// An index as rows and as columns of micro-tiles, when it is cut into so many pieces.
struct Tiling {
  double pieces = 0, vectors = 0, row_tiles = 0, column_tiles = 0;

  void add(double extent, const Kernels& kernels) {
    const auto parts = [extent](int size) { return std::int64_t((extent + size - 1) / size); };
    pieces += 1;
    vectors += parts(kernels.vector_rows);
    row_tiles += parts(kernels.tile_rows);
    column_tiles += parts(kernels.tile_columns);
  }
};

/// Band by band, and joined.
std::array<Tiling, 2> tilings_of(Edges edges, const Kernels& kernels) {
  std::array<Tiling, 2> tilings;
  for (std::size_t band = 1; band < edges.size(); ++band)
    tilings[0].add(edges[band] - edges[band - 1], kernels);
  tilings[1].add(edges.back(), kernels);
  return tilings;
}

/// What a product's schemes are priced from. Arrays are by A and B.
struct Facts {
  const BlockProduct& product;
  std::array<double, 2> extents;
  double depth, passes;
  std::array<std::array<Tiling, 2>, 2> tilings;
  std::array<Survey, 2> inputs;
  Survey output;

  bool allow(const Scheme& scheme) const {
    const bool may_write = depth > 0 && product.images == 1 && passes <= passes_per_round;
    return (scheme.packs_left || inputs[scheme.left].is_contiguous[own_index]) &&
           (scheme.packs_right || inputs[scheme.right()].is_matrix) &&
           (scheme.buffers || (may_write && output.is_contiguous[scheme.left]));
  }
};

void set_price(Scheme& scheme, const Facts& facts, const Schemes& all) {
  const Tuning& tuning = *all.machine.tuning;
  const Tuning::Grouped& prices = tuning.grouped;
  const Survey &left = facts.inputs[scheme.left], &right = facts.inputs[scheme.right()];
  const Tiling& rows = facts.tilings[scheme.left][scheme.joins_rows()];
  const Tiling& columns = facts.tilings[scheme.right()][scheme.joins_columns()];
  const double m = facts.extents[scheme.left], n = facts.extents[scheme.right()], k = facts.depth;
  const double words = is_complex(all.group->operands[D].dtype) ? 2 : 1;
  const double per_element = tuning.prices[event::l3_byte] * all.element_bytes;

  // A narrow micro-tile waits for its own sums, unless they are so short that the next overlaps it.
  const double tiles = rows.row_tiles * columns.column_tiles;
  double step = std::max(rows.vectors * n * words / tuning.multiplies_per_cycle,
                         tiles * std::min(tuning.multiply_latency, 1 + k / 4));
  const bool is_dot = m == 1 && (scheme.packs_left || left.is_contiguous[summed_index]) &&
                      (scheme.packs_right || right.is_contiguous[summed_index]);
  if (is_dot) step = std::min(step, n * tuning.multiply_latency / all.kernels.vector_rows);
  const double arithmetic = k * step * (scheme.packs_left ? 1 : 1 + prices.straddling_share);

  const double passes = facts.passes;
  const double terms = passes - 1 + (scheme.joins_depth() ? 1 : facts.product.depth);
  const double overhead =
      tiles * (passes * prices.tile + terms * prices.tile_term) +
      rows.pieces * columns.pieces * (passes * prices.sum + terms * prices.term) +
      rows.vectors * n * passes * words;
  const auto touch = [&](const Survey& operand, double elements, bool is_moved, int lanes) {
    return elements * per_element + operand.gap_cycles +
           (is_moved ? operand.move_cycles[lanes] : 0);
  };
  scheme.cycles = arithmetic + overhead +
                  touch(facts.output, m * n * facts.product.images, scheme.buffers, scheme.left);
  scheme.left_cycles = touch(left, m * k, scheme.packs_left, own_index);
  scheme.right_cycles = touch(right, n * k, scheme.packs_right, scheme.right_lanes);
  scheme.hides_fetches = arithmetic >= prices.least_hiding_ratio * (scheme.total() - arithmetic);
}

}  // namespace

Schemes::Schemes(GroupPtr whole, const Machine& host)
    : group(std::move(whole)),
      machine(host),
      kernels(kernels_for(group->operands[D].dtype, host)),
      element_bytes(static_cast<std::int64_t>(size_of(group->operands[D].dtype))),
      forms(*group, kernels, host) {
  std::size_t edges = 0;
  for (const BlockProduct& product : group->products.list)
    edges += product.bands[A] + product.bands[B] + product.depth + 3;
  edges_.reserve(edges);
  list.reserve(group->products.list.size());
  Checkpoint checkpoint(Interrupt::current(), products_per_poll);
  for (const BlockProduct& product : group->products.list) {
    checkpoint.pass();
    list.push_back(choose(product));
  }
}

Scheme Schemes::choose(const BlockProduct& product) {
  const Tuning::Grouped& prices = machine.tuning->grouped;
  const auto form = [&](Role role, std::size_t cell) -> const Form& {
    return forms.of(role, group->products.cells[cell]);
  };
  const auto add_edges = [&](std::int32_t bands, const auto& runs_of) {
    edges_.push_back(0);
    for (std::int32_t band = 0; band < bands; ++band)
      edges_.push_back(edges_.back() + runs_of(band).extent);
    return Edges(edges_).last(bands + 1);
  };
  Scheme best{.entries = form(D, product.output_cell(0, 0)).index[batch_index].extent,
              .first_edge = edges_.size()};
  const std::array edges{
      add_edges(product.bands[A],
                [&](int i) { return form(D, product.output_cell(i, 0)).index[A]; }),
      add_edges(product.bands[B],
                [&](int j) { return form(D, product.output_cell(0, j)).index[B]; })};
  const std::int64_t depth = add_edges(product.depth, [&](int k) {
                               return form(A, product.input_cell(A, 0, k)).index[summed_index];
                             }).back();

  const auto longest = std::clamp<std::int64_t>(
      prices.l1_pass * machine.l1.bytes / (kernels.tile_columns * element_bytes), 1,
      prices.longest_pass);
  const std::int64_t passes = depth <= longest ? 1 : ceil_div(depth, longest);
  best.pass = passes == 1 ? std::max<std::int64_t>(depth, 1) : ceil_div(depth, passes);

  const std::size_t first_b = product.input_cell(B, 0, 0), first_d = product.output_cell(0, 0);
  const Facts facts{
      .product = product,
      .extents = {1.0 * edges[A].back(), 1.0 * edges[B].back()},
      .depth = 1.0 * depth,
      .passes = 1.0 * passes,
      .tilings = {tilings_of(edges[A], kernels), tilings_of(edges[B], kernels)},
      .inputs = {survey(*this, A, product.first, first_b), survey(*this, B, first_b, first_d)},
      .output = survey(*this, D, first_d, product.end())};

  Scheme scheme = best;
  best.cycles = HUGE_VAL;
  for (const Role left : {A, B}) {
    scheme.left = left;
    const auto [along_own, along_sum] = facts.inputs[scheme.right()].move_cycles;
    scheme.right_lanes =
        facts.extents[left] == 1 || along_sum <= along_own ? summed_index : own_index;
    for (int choice = 0; choice < 8; ++choice) {
      scheme.packs_left = (choice & 1) != 0;
      scheme.packs_right = (choice & 2) != 0;
      scheme.buffers = (choice & 4) != 0;
      if (!facts.allow(scheme)) continue;
      set_price(scheme, facts, *this);
      if (scheme.total() < best.total()) best = scheme;
    }
  }
  return best;
}

Edges Schemes::edges(std::size_t product, Role input) const {
  const auto& bands = group->products.list[product].bands;
  return Edges(edges_).subspan(list[product].first_edge + (input == B ? bands[A] + 1 : 0),
                               bands[input] + 1);
}

Edges Schemes::depth_edges(std::size_t product) const {
  const Edges before = edges(product, B);
  return {before.data() + before.size(), group->products.list[product].depth + std::size_t{1}};
}

std::int64_t Schemes::pitch(std::int64_t lanes) const {
  const std::int64_t bytes = lanes * element_bytes;
  return bytes <= line_bytes ? bytes : (ceil_div<std::int64_t>(bytes, line_bytes) | 1) * line_bytes;
}

// A short sum leaves room for many rows, and then it is the buffer for D that has to fit.
std::int64_t Schemes::chunk(const Part& part) const {
  const Scheme& scheme = list[part.product];
  const std::int64_t width = scheme.pass + (scheme.buffers ? part.columns.size() / 2 : 0);
  const double room = machine.tuning->grouped.l2_chunk * machine.l2.bytes;
  if (1.0 * part.rows.size() * width * element_bytes <= room) return part.rows.size();
  const auto tiles = static_cast<std::int64_t>(room / (width * element_bytes * kernels.tile_rows));
  return std::min(part.rows.size(), std::max<std::int64_t>(tiles, 1) * kernels.tile_rows);
}

std::int64_t Schemes::buffered_rows(const Part& part) const {
  return depth_edges(part.product).back() > list[part.product].pass ? part.rows.size()
                                                                    : chunk(part);
}

Buffers Schemes::buffers(const Part& part) const {
  const Scheme& scheme = list[part.product];
  const std::int64_t columns = part.columns.size();
  const auto lines = [](std::int64_t bytes) { return round_up<std::size_t>(bytes, line_bytes); };
  Buffers bytes{
      .terms = lines(std::min<std::int64_t>(scheme.pass, group->products.list[part.product].depth) *
                     sizeof(Term))};
  if (scheme.packs_left) bytes.left = lines(pitch(chunk(part)) * scheme.pass);
  if (scheme.packs_right) {
    bytes.right = lines(scheme.right_lanes == own_index ? pitch(columns) * scheme.pass
                                                        : pitch(scheme.pass) * columns);
  }
  if (scheme.buffers) bytes.out = lines(pitch(buffered_rows(part)) * columns);
  if (scheme.hides_fetches) {
    bytes.lines = lines(machine.tuning->grouped.l2_upcoming * machine.l2.bytes / upcoming_bytes *
                        sizeof(char*));
  }
  return bytes;
}

double Schemes::cycles(const Part& part) const {
  const Scheme& scheme = list[part.product];
  const double rows = 1.0 * part.rows.size() / edges(part.product, scheme.left).back();
  const double columns = 1.0 * part.columns.size() / edges(part.product, scheme.right()).back();
  return part.entries.size() * (rows * columns * scheme.cycles + rows * scheme.left_cycles +
                                columns * scheme.right_cycles);
}

Part Schemes::whole(std::size_t product) const {
  const Scheme& scheme = list[product];
  return {product,
          {0, edges(product, scheme.left).back()},
          {0, edges(product, scheme.right()).back()},
          {0, scheme.entries}};
}

void Schemes::cut(std::size_t product, double most_cycles, std::vector<Part>& parts) const {
  halve(whole(product), most_cycles, parts);
}

// Cutting the rows means reading right again, and cutting the columns left.
void Schemes::halve(const Part& part, double most_cycles, std::vector<Part>& parts) const {
  const Scheme& scheme = list[part.product];
  const Buffers bytes = buffers(part);
  const double room = machine.tuning->grouped.l2_part * machine.l2.bytes;
  const bool is_too_large = bytes.right + bytes.out > room;
  if (!is_too_large && cycles(part) <= most_cycles) return parts.push_back(part);

  const Part all = whole(part.product);
  const bool rows_matter =
      !is_too_large || (bytes.right <= bytes.out && chunk(part) < buffered_rows(part));
  const bool may_cut_rows = part.rows.size() >= 2 * kernels.tile_rows && rows_matter;
  const bool may_cut_columns = part.columns.size() >= 2 * kernels.tile_columns;
  const bool rows_are_cheaper = scheme.right_cycles * part.columns.size() / all.columns.size() <
                                scheme.left_cycles * part.rows.size() / all.rows.size();
  Part first = part, second = part;
  const auto split = [&](Range Part::* range, Edges bands, bool joined, std::int64_t unit) {
    const auto [begin, end] = part.*range;
    (first.*range).end = (second.*range).begin =
        cut_point(bands, joined, begin, begin + (end - begin + unit / 2) / 2, unit);
  };
  if (!is_too_large && part.entries.size() > 1) {
    split(&Part::entries, {}, true, 1);
  } else if (may_cut_rows && (rows_are_cheaper || !may_cut_columns)) {
    split(&Part::rows, edges(part.product, scheme.left), scheme.joins_rows(), kernels.tile_rows);
  } else if (may_cut_columns) {
    split(&Part::columns, edges(part.product, scheme.right()), scheme.joins_columns(),
          kernels.tile_columns);
  } else {
    return parts.push_back(part);
  }
  halve(first, most_cycles, parts);
  halve(second, most_cycles, parts);
}

std::size_t Schemes::table_bytes() const {
  return group->table_bytes() + forms.table_bytes() + bytes_of(list) + bytes_of(edges_);
}

std::int64_t cut_point(Edges edges, bool joined, std::int64_t begin, std::int64_t wanted,
                       std::int64_t unit) {
  std::int64_t origin = begin;
  if (!joined) {
    origin = std::max(begin, *std::prev(std::ranges::upper_bound(edges, wanted)));
    if (origin - begin >= 2 * (wanted - origin)) return origin;
  }
  const std::int64_t point = origin + (wanted - origin) / unit * unit;
  return point > begin ? point : wanted;
}

}  // namespace einloom::detail::cpu::grouped
