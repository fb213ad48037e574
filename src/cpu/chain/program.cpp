#include "cpu/chain/program.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace einloom::detail::cpu::interleaved {
namespace {

/// Gives a table one more index, which varies slowest. `moved(entry, i)` is an entry at index i.
template <class Entry>
void extend_by(std::vector<Entry>& table, std::int64_t extent, auto moved) {
  const std::size_t before = table.size();
  table.resize(before * extent);
  for (std::int64_t i = 1; i < extent; ++i) {
    for (std::size_t j = 0; j < before; ++j) table[i * before + j] = moved(table[j], i);
  }
}

void extend(std::vector<std::int64_t>& offsets, std::int64_t extent, std::int64_t stride) {
  extend_by(offsets, extent,
            [=](std::int64_t offset, std::int64_t i) { return offset + i * stride; });
}

Spot operator+(Spot x, Spot y) { return {x.left + y.left, x.right + y.right, x.out + y.out}; }

void extend(std::vector<Spot>& spots, std::int64_t extent, Spot step) {
  extend_by(spots, extent, [=](Spot spot, std::int64_t index) {
    const auto i = static_cast<Slot>(index);
    return spot + Spot{i * step.left, i * step.right, i * step.out};
  });
}

template <class Entry>
void fill_last_tile(std::vector<Entry>& table, int side) {
  table.resize(round_up<std::size_t>(table.size(), side), Entry(table.back()));
}

class Compiler {
 public:
  Compiler(const Chain& chain, const Scheme& scheme, const Machine& machine)
      : chain_(chain),
        scheme_(scheme),
        body_(*scheme.body),
        vectors_(chain, machine),
        machine_(machine) {
    double bytes = 0;
    for (int tensor = 0; tensor <= chain.output_index(); ++tensor) {
      if (!is_streamed(scheme, chain, tensor, machine)) continue;
      const Runs runs = runs_of(scheme, chain, tensor);
      Stream& stream = program_.streams.emplace_back(
          Stream{std::min(tensor, chain.inputs()), {runs.first}, runs.bytes});
      for (const auto [label, stride] : runs.across)
        extend(stream.runs, runs.extents[label], stride);
      bytes += runs.count() * static_cast<double>(runs.bytes + line_bytes);
    }
    const Tuning::Chain& tuning = machine.tuning->chain;
    program_.parts_ahead =
        static_cast<int>(std::ceil(tuning.least_bytes_ahead / std::max<double>(bytes, line_bytes)));
    bytes_per_cycle_ = bytes * tuning.prefetch_haste /
                       (std::reduce(scheme.making.begin(), scheme.making.end()) +
                        std::reduce(scheme.moving.begin(), scheme.moving.end()));
  }

  Program compile() && {
    for (std::size_t i = 0; i < body_.steps.size(); ++i) {
      const Body::Step& step = body_.steps[i];
      Program::Stage& stage = program_.stages.emplace_back();
      for (const int tensor : {step.left, step.right}) {
        if (tensor < chain_.inputs() && !body_.tensors[tensor].is_constant)
          stage.loads.push_back(move_of(tensor));
      }
      const MicroTile tile = scheme_.tiles[i];
      if (tile.kind == Right::constant) {
        stage.products.push_back(by_constant(step, tile));
      } else {
        for (int part = 0; part < body_.tensors[step.result].words(); ++part)
          stage.products.push_back(by_vectors(step, tile, part));
      }
      for (ProductTables& product : stage.products) {
        fill_last_tile(product.rows, tile.rows);
        fill_last_tile(product.columns, tile.columns);
        product.multiply =
            vectors_.kernels
                ->multiply[static_cast<int>(tile.kind)][tile.rows - 1][tile.columns - 1];
        product.pace = pace(scheme_.making[step.result] / stage.products.size(),
                            product.entries.size() * product.rows.size() * product.columns.size() *
                                product.terms.size() / (tile.rows * tile.columns));
      }
    }
    program_.store = move_of(chain_.output_index());
    program_.is_non_temporal = output_outgrows_caches() && stores_whole_lines();
    std::vector<std::int64_t> elements{0};
    for (const auto [label, stride] : body_.tensors.back().axes)
      extend(elements, chain_.extents[label], slot(stride));
    program_.elements.assign(elements.begin(), elements.end());
    if (chain_.symmetry != Symmetry::none) program_.reflected = reflected();
    return std::move(program_);
  }

 private:
  Slot slot(std::int64_t vectors) const { return static_cast<Slot>(vectors * vectors_.bytes); }

  /// For a loop that takes so long. What rounding adds is taken from later loops.
  Pace pace(double cycles, std::size_t turns) {
    owed_bytes_ += bytes_per_cycle_ * cycles;
    const double each = owed_bytes_ / static_cast<double>(turns);
    if (each <= 0) return {};
    const double count = std::ceil(each / line_bytes), bytes = std::ceil(each / count);
    owed_bytes_ -= count * bytes * static_cast<double>(turns);
    return {static_cast<int>(count), static_cast<int>(bytes)};
  }

  std::int64_t byte_stride(int tensor, LabelId label) const {
    const Chain::Tensor& whole = chain_.tensors[tensor];
    return stride_along(whole.axes, label) * static_cast<std::int64_t>(size_of(whole.dtype));
  }

  std::vector<Spot> reflected() const {
    const Axes& axes = body_.tensors.back().axes;
    std::vector<Spot> pairs{{}};
    for (const StridedLabel& axis : axes) {
      const auto twin = std::ranges::find_if(axes, [&](const StridedLabel& other) {
        const std::int8_t number = chain_.twins[axis.label];
        return number != 0 && other != axis && chain_.twins[other.label] == number;
      });
      extend(
          pairs, chain_.extents[axis.label],
          Spot{.left = slot(axis.stride), .out = slot((twin != axes.end() ? *twin : axis).stride)});
    }
    std::erase_if(pairs, [](const Spot& pair) { return pair.left > pair.out; });
    return pairs;
  }

  bool output_outgrows_caches() const {
    return !scheme_.sums_lanes && !scheme_.sharing.has_copies &&
           is_streamed(scheme_, chain_, chain_.output_index(), machine_) &&
           scheme_.work.working_set > machine_.tuning->l3_overflow * machine_.l3.bytes;
  }

  bool stores_whole_lines() const {
    const MoveTables& store = program_.store;
    const auto is_aligned = [](std::int64_t offset) { return offset % line_bytes == 0; };
    const bool is_apart = store.kind == Move::Lanes::apart;
    if (vectors_.bytes != line_bytes || scheme_.lanes % vectors_.lanes() != 0) return false;
    for (std::size_t lane = 0; lane < store.lanes.size(); lane += is_apart ? 1 : vectors_.lanes()) {
      if (!is_aligned(store.lanes[lane])) return false;
    }
    if (!is_apart) return std::ranges::all_of(store.words, is_aligned);
    return store.windows.empty() && store.words.empty() &&
           std::ranges::all_of(store.squares, is_aligned);
  }

  MoveTables move_of(int index) {
    const Body::Tensor& tensor = body_.tensors[index];
    const double words = tensor.words() * volume_of(tensor.axes, chain_.extents);
    const auto turns = scheme_.groups * ceil_div(static_cast<std::size_t>(words), vectors_.lanes());
    MoveTables move{.operand = std::min(index, chain_.inputs()),
                    .origin = slot(tensor.origin),
                    .kind = lanes_of(scheme_, chain_, index, vectors_),
                    .lanes = {0},
                    .pace = pace(scheme_.moving[index], turns)};
    if (index != chain_.output_index() || !scheme_.sums_lanes) {
      for (const Cut& cut : scheme_.box)
        extend(move.lanes, cut.width, byte_stride(index, cut.mode));
    }
    std::vector<std::int64_t> offsets{0}, slots{0};
    if (move.kind != Move::Lanes::pairs) extend(offsets, tensor.words(), vectors_.word_bytes);
    extend(slots, tensor.words(), slot(1));
    for (const auto [label, stride] : tensor.axes) {
      extend(offsets, chain_.extents[label], byte_stride(index, label));
      extend(slots, chain_.extents[label], slot(stride));
    }
    if (move.kind == Move::Lanes::apart) {
      split_runs(offsets, slots, move);
    } else {
      move.words = std::move(offsets);
      move.slots.assign(slots.begin(), slots.end());
    }
    return move;
  }

  /// Covers each run of words with squares, and then with windows, of which the last may step back.
  void split_runs(const std::vector<std::int64_t>& offsets, const std::vector<std::int64_t>& slots,
                  MoveTables& move) const {
    const std::int64_t side = vectors_.lanes(), window = window_bytes / vectors_.word_bytes;
    std::vector<Slot> of_windows, of_words;
    const auto take = [&](std::int64_t first, std::int64_t count, auto& places, auto& its_slots) {
      places.push_back(offsets[first]);
      its_slots.insert(its_slots.end(), slots.begin() + first, slots.begin() + first + count);
    };
    for (std::int64_t i = 0, end = 1; i < std::ssize(offsets); i = end++) {
      while (end < std::ssize(offsets) && offsets[end] == offsets[end - 1] + vectors_.word_bytes)
        ++end;
      if (end - i < window) {
        for (; i < end; ++i) take(i, 1, move.words, of_words);
      }
      for (; i + side <= end; i += side) take(i, side, move.squares, move.slots);
      for (; i < end; i += window)
        take(std::min(i, end - window), window, move.windows, of_windows);
    }
    move.slots.insert(move.slots.end(), of_windows.begin(), of_windows.end());
    move.slots.insert(move.slots.end(), of_words.begin(), of_words.end());
  }

  std::vector<Spot> spots(const Body::Step& step, const LabelIds& labels,
                          std::vector<Spot> table = {{}}) const {
    for (const LabelId label : labels) {
      const auto along = [&](int index) {
        const Body::Tensor& tensor = body_.tensors[index];
        return tensor.is_constant ? 0 : slot(stride_along(tensor.axes, label));
      };
      extend(table, chain_.extents[label],
             Spot{along(step.left), along(step.right), along(step.result)});
    }
    return table;
  }

  Spot origins(const Body::Step& step) const {
    return {slot(body_.tensors[step.left].origin), slot(body_.tensors[step.right].origin),
            slot(body_.tensors[step.result].origin)};
  }

  /// Of the product of these parts of left and right, in the result.
  int sign(const Body::Step& step, int left_part, int right_part) const {
    const auto is_negated = [&](int tensor, int part) {
      return part == 1 && chain_.tensors[tensor].op == Op::conj;
    };
    const int flips = left_part * right_part + is_negated(step.left, left_part) +
                      is_negated(step.right, right_part);
    return flips % 2 == 0 ? 1 : -1;
  }

  ProductTables by_constant(const Body::Step& step, const MicroTile& tile);
  ProductTables by_vectors(const Body::Step& step, const MicroTile& tile, int part) const;

  const Chain& chain_;
  const Scheme& scheme_;
  const Body& body_;
  Vectors vectors_;
  const Machine& machine_;
  Program program_;
  double bytes_per_cycle_ = 0, owed_bytes_ = 0;
  std::size_t packed_bytes_ = 0;
};

// The parts of a complex left are two terms of a complex constant, and two entries of a real one.
ProductTables Compiler::by_constant(const Body::Step& step, const MicroTile& tile) {
  const int left_parts = body_.tensors[step.left].words(),
            parts = body_.tensors[step.right].words();
  const int term_parts = std::min(left_parts, parts), entry_parts = left_parts / term_parts;
  const auto both = [](int count, Spot next) {
    return count == 2 ? std::vector<Spot>{{}, next} : std::vector<Spot>{{}};
  };
  ProductTables product{
      .has_constant = true,
      .entries = spots(step, step.entries, both(entry_parts, {slot(1), 0, slot(1)})),
      .rows = spots(step, step.rows),
      .columns = spots(step, step.columns, both(parts, {0, 0, slot(1)})),
      .terms = spots(step, step.terms, both(term_parts, {slot(1), 0, 0}))};
  extend(product.rows, scheme_.groups, Spot{slot(body_.vectors), 0, slot(body_.vectors)});

  using Word = Packing::Word;
  const auto words = [&](const LabelIds& labels, int count) {
    std::vector<Word> table{{0, 0}, {0, 1}};
    table.resize(count);
    for (const LabelId label : labels) {
      const std::int64_t stride = byte_stride(step.right, label);
      extend_by(table, chain_.extents[label], [=](Word word, std::int64_t i) {
        return Word{word.offset + i * stride, word.part};
      });
    }
    return table;
  };
  Packing& packing = program_.packings.emplace_back(
      Packing{step.right, packed_bytes_, words(step.entries, entry_parts),
              words(step.columns, parts), words(step.terms, term_parts), tile.columns});
  fill_last_tile(packing.columns, tile.columns);
  for (const int left_part : {0, 1}) {
    for (const int right_part : {0, 1})
      packing.signs[left_part][right_part] = sign(step, left_part, right_part);
  }
  for (Spot& entry : product.entries) {
    entry = entry + origins(step);
    entry.right = static_cast<Slot>(packed_bytes_);
    packed_bytes_ += packing.columns.size() * packing.terms.size() * vectors_.word_bytes;
  }
  return product;
}

ProductTables Compiler::by_vectors(const Body::Step& step, const MicroTile& tile, int part) const {
  ProductTables product{
      .entries = spots(step, step.entries, {origins(step) + Spot{.out = slot(part)}}),
      .rows = spots(step, step.rows),
      .columns = spots(step, step.columns)};
  const Slot pitch = slot(body_.vectors);
  extend(product.entries, scheme_.groups, Spot{pitch, pitch, pitch});
  if (tile.kind == Right::paired) {
    product.rows = spots(step, step.columns, spots(step, step.rows, product.entries));
    product.entries = product.columns = {{}};
  }
  for (const int wanted : {-1, 1}) {
    product.subtracted = std::ssize(product.terms);
    for (int left_part = 0; left_part < body_.tensors[step.left].words(); ++left_part) {
      const int right_part = left_part ^ part;
      if (right_part >= body_.tensors[step.right].words() ||
          sign(step, left_part, right_part) != wanted)
        continue;
      const std::vector<Spot> terms =
          spots(step, step.terms, {{slot(left_part), slot(right_part)}});
      product.terms.insert(product.terms.end(), terms.begin(), terms.end());
    }
  }
  return product;
}

}  // namespace

Move MoveTables::view(Slot group_pitch) const {
  return {kind,
          table_of(lanes),
          group_pitch,
          table_of(squares),
          table_of(windows),
          table_of(words),
          slots.data(),
          pace};
}

Product ProductTables::view() const {
  return {table_of(entries), table_of(rows), table_of(columns), table_of(terms), subtracted, pace};
}

Program make_program(const Chain& chain, const Scheme& scheme, const Machine& machine) {
  return Compiler(chain, scheme, machine).compile();
}

}  // namespace einloom::detail::cpu::interleaved
