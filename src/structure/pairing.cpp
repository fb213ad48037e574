// Seen as matrices of blocks, A has *lines* that are the result's rows, and B lines that are its
// columns. Lines that have blocks at the same steps of the sum form a *class*. A class of A and one
// of B then make a product with no block missing and none wasted. A conservation law leaves about a
// class for each charge, and at worst every line is a class of its own.
//
// The classes are found by refining a partition, and they are paired as in Gustavson, "Two Fast
// Algorithms for Sparse Matrices" (ACM TOMS 4, 1978).

#include "structure/pairing.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include <einloom/block_sparse.hpp>

#include "core/interrupt.hpp"
#include "core/message.hpp"

namespace einloom::detail {
namespace {

using Numbers = std::span<const std::int32_t>;

constexpr int products_per_poll = 256;

/// Among items in the order of their `keys`, where the one with this key is. -1 if none has it.
std::int32_t place_in(Numbers items, Numbers keys, std::int32_t key) {
  const auto found =
      std::ranges::lower_bound(items, key, {}, [&](auto item) { return keys[item]; });
  return found != items.end() && keys[*found] == key ? found - items.begin() : -1;
}

/// Items start in class 0. In each round, those that are marked leave their class together.
class Refinement {
 public:
  explicit Refinement(std::int32_t items) : class_of_(items), splits_(1) {}

  void next_round() { ++round_; }
  void mark(std::int32_t item) {
    std::int32_t& own = class_of_[item];
    if (splits_[own].round != round_) {
      splits_[own] = {round_, static_cast<std::int32_t>(splits_.size())};
      splits_.emplace_back();
    }
    own = splits_[own].successor;
  }
  bool was_marked(std::int32_t item) const { return class_of_[item] != 0; }

  /// The items of each class, but for those that were never marked.
  Buckets classes() && {
    std::vector<std::int32_t> numbers(splits_.size(), -1);
    std::int32_t count = 0;
    for (std::int32_t& own : class_of_) {
      if (own != 0 && numbers[own] < 0) numbers[own] = count++;
      own = numbers[own];
    }
    return {class_of_, count};
  }

 private:
  struct Split {
    std::int64_t round = 0;
    std::int32_t successor = 0;
  };

  std::vector<std::int32_t> class_of_;
  std::vector<Split> splits_;
  std::int64_t round_ = 1;
};

/// The output's blocks that no product has are still to be scaled.
void cover_output(const Pattern& output, BlockProducts& products) {
  std::vector<bool> is_covered(output.blocks);
  for (const BlockProduct& product : products.list) {
    for (std::size_t cell = product.output_cell(0, 0); cell < product.end(); ++cell)
      is_covered[products.cells[cell]] = true;
  }
  for (std::int32_t block = 0; block < output.blocks; ++block) {
    if (!is_covered[block]) products.cells[products.add({}).first] = block;
  }
}

Pairing pair_one(const Sections& sections, const Pattern& a, const LabelIds& labels,
                 const Pattern* output) {
  const Numbering places({&a, output}, labels, sections);
  const Buckets terms(places.of(0), places.count());
  Pairing pairing{.result = {labels}};
  std::vector<int> axes;
  for (const LabelId label : labels) axes.push_back(a.axis_of(label));
  for (std::int32_t block = 0; block < (output != nullptr ? output->blocks : places.count());
       ++block) {
    const Numbers own = terms[output != nullptr ? places.of(1)[block] : block];
    const BlockProduct& product =
        pairing.products.add({.depth = static_cast<std::int32_t>(own.size())});
    std::ranges::copy(own, &pairing.products.cells[product.first]);
    pairing.products.cells.back() = block;
    if (output != nullptr) continue;
    for (const int axis : axes) pairing.result.coordinates.push_back(a.of(own[0])[axis]);
    ++pairing.result.blocks;
  }
  return pairing;
}

class Pairer {
 public:
  Pairer(const Sections& sections, const Pattern& a, const Pattern& b, const LabelIds& labels,
         const Pattern* output)
      : inputs_{&a, &b},
        output_(output),
        steps_({&a, &b}, labels_in(b, a.labels), sections),
        at_step_{Buckets(steps_.of(A), steps_.count()), Buckets(steps_.of(B), steps_.count())},
        lines_{Numbering({&a, output}, labels_in(a, labels), sections),
               Numbering({&b, output}, labels_in(b, labels), sections)},
        pairing_{.result = {labels}} {
    for (const LabelId label : labels) {
      const Role role = a.axis_of(label) >= 0 ? A : B;
      sources_.emplace_back(role, inputs_[role]->axis_of(label));
    }
  }

  Pairing run() && {
    std::array<Refinement, 2> alike{refine_by_steps(A), refine_by_steps(B)};
    if (output_ != nullptr) refine_by_output(alike);
    const std::array sides{side(A, std::move(alike[A])), side(B, std::move(alike[B]))};

    const std::int64_t all = pairs_of_inputs(), wanted = pairs_for_output(sides);
    if (std::min(all, wanted) > max_block_pairs) {
      fail("einsum: a step would multiply ", std::min(all, wanted),
           " pairs of blocks, above the limit of ", max_block_pairs,
           ": use fewer and larger sections");
    }
    wanted < all ? pair_for_output(sides) : pair_inputs(sides);
    if (output_ != nullptr) cover_output(*output_, pairing_.products);
    return std::move(pairing_);
  }

 private:
  struct Side {
    Buckets blocks;   ///< of each line, in the order of the sum
    Buckets classes;  ///< their lines

    Numbers leader(std::int32_t each) const { return blocks[classes[each][0]]; }
  };
  /// Where a step of the sum comes in the lines of a class of A, and of one of B.
  using Places = std::array<std::int32_t, 2>;

  std::int64_t pairs_of_inputs() const {
    std::int64_t pairs = 0;
    for (std::int32_t step = 0; step < steps_.count(); ++step)
      pairs += std::ssize(at_step_[A][step]) * std::ssize(at_step_[B][step]);
    return pairs;
  }

  /// The most that the output's blocks could take.
  std::int64_t pairs_for_output(const std::array<Side, 2>& sides) const {
    if (output_ == nullptr) return INT64_MAX;
    std::int64_t pairs = 0;
    for (std::int32_t block = 0; block < output_->blocks; ++block) {
      pairs += std::min(std::ssize(sides[A].blocks[lines_[A].of(1)[block]]),
                        std::ssize(sides[B].blocks[lines_[B].of(1)[block]]));
    }
    return pairs;
  }

  // Each class of B is found at a step through a block of its first line.
  void pair_inputs(const std::array<Side, 2>& sides) {
    std::vector<std::int32_t> leaders, class_of(inputs_[B]->blocks), place_of(inputs_[B]->blocks);
    for (std::int32_t each = 0; each < sides[B].classes.count(); ++each) {
      std::int32_t place = 0;
      for (const std::int32_t block : sides[B].leader(each)) {
        leaders.push_back(block);
        class_of[block] = each;
        place_of[block] = place++;
      }
    }
    const Buckets leaders_at(leaders, steps_.of(B), steps_.count());

    std::vector<std::vector<Places>> shared(sides[B].classes.count());
    std::vector<std::int32_t> met;
    for (std::int32_t each = 0; each < sides[A].classes.count(); ++each) {
      std::int32_t place = 0;
      for (const std::int32_t block : sides[A].leader(each)) {
        for (const std::int32_t other : leaders_at[steps_.of(A)[block]]) {
          if (shared[class_of[other]].empty()) met.push_back(class_of[other]);
          shared[class_of[other]].push_back({place, place_of[other]});
        }
        ++place;
      }
      for (const std::int32_t other : met) {
        add_product(sides, {sides[A].classes[each], sides[B].classes[other]}, shared[other]);
        shared[other].clear();
      }
      met.clear();
    }
  }

  // For each block that the first lines of two classes make, the steps of the shorter line are
  // looked up in the longer.
  void pair_for_output(const std::array<Side, 2>& sides) {
    std::vector<std::int32_t> class_led_by(lines_[B].count(), -1);
    for (std::int32_t each = 0; each < sides[B].classes.count(); ++each)
      class_led_by[sides[B].classes[each][0]] = each;
    std::vector<Places> shared;
    for (std::int32_t each = 0; each < sides[A].classes.count(); ++each) {
      for (const std::int32_t block : (*output_rows_)[sides[A].classes[each][0]]) {
        const std::int32_t other = class_led_by[lines_[B].of(1)[block]];
        if (other < 0) continue;
        const std::array lines{sides[A].leader(each), sides[B].leader(other)};
        const Role few = lines[A].size() < lines[B].size() ? A : B, many = few == A ? B : A;
        shared.clear();
        for (Places places{}; places[few] < std::ssize(lines[few]); ++places[few]) {
          places[many] =
              place_in(lines[many], steps_.of(many), steps_.of(few)[lines[few][places[few]]]);
          if (places[many] >= 0) shared.push_back(places);
        }
        if (!shared.empty())
          add_product(sides, {sides[A].classes[each], sides[B].classes[other]}, shared);
      }
    }
  }

  bool is_paired(std::int32_t step) const {
    return !at_step_[A][step].empty() && !at_step_[B][step].empty();
  }

  Refinement refine_by_steps(Role role) const {
    Refinement alike(lines_[role].count());
    for (std::int32_t step = 0; step < steps_.count(); ++step, alike.next_round()) {
      if (!is_paired(step)) continue;
      for (const std::int32_t block : at_step_[role][step]) alike.mark(lines_[role].of(0)[block]);
    }
    return alike;
  }

  // Afterwards the output has all the blocks of a pair of classes, or none.
  void refine_by_output(std::array<Refinement, 2>& alike) {
    const std::array lines{lines_[A].of(1), lines_[B].of(1)};
    const Buckets by_column(lines[B], lines_[B].count());
    output_rows_.emplace(by_column.items(), lines[A], lines_[A].count());
    for (const Role role : {A, B}) {
      const Buckets& across = role == A ? by_column : *output_rows_;
      for (std::int32_t line = 0; line < across.count(); ++line, alike[role].next_round()) {
        for (const std::int32_t block : across[line]) {
          if (alike[A].was_marked(lines[A][block]) && alike[B].was_marked(lines[B][block]))
            alike[role].mark(lines[role][block]);
        }
      }
    }
  }

  Side side(Role role, Refinement alike) const {
    std::vector<std::int32_t> paired;
    paired.reserve(inputs_[role]->blocks);
    for (const std::int32_t block : at_step_[role].items()) {
      if (is_paired(steps_.of(role)[block])) paired.push_back(block);
    }
    return {{paired, lines_[role].of(0), lines_[role].count()}, std::move(alike).classes()};
  }

  /// -1 if the output lacks it.
  std::int32_t find_in_output(std::int32_t row, std::int32_t column) const {
    const Numbers blocks = (*output_rows_)[row];
    const std::int32_t place = place_in(blocks, lines_[B].of(1), column);
    return place < 0 ? -1 : blocks[place];
  }

  std::int32_t add_to_result(std::int32_t a, std::int32_t b) {
    const std::array of{inputs_[A]->of(a), inputs_[B]->of(b)};
    for (const auto& [role, axis] : sources_) pairing_.result.coordinates.push_back(of[role][axis]);
    return pairing_.result.blocks++;
  }

  void add_product(const std::array<Side, 2>& sides, std::array<Numbers, 2> lines,
                   std::span<const Places> shared) {
    checkpoint_.pass();
    if (output_ != nullptr && find_in_output(lines[A][0], lines[B][0]) < 0) return;
    const auto count = [](const auto& list) { return static_cast<std::int32_t>(list.size()); };
    const BlockProduct& product =
        pairing_.products.add({{count(lines[A]), count(lines[B])}, count(shared)});
    std::int32_t* cell = &pairing_.products.cells[product.first];
    for (const Role role : {A, B}) {
      for (const std::int32_t line : lines[role]) {
        const Numbers blocks = sides[role].blocks[line];
        for (const Places& places : shared) *cell++ = blocks[places[role]];
      }
    }
    for (const std::int32_t row : lines[A]) {
      for (const std::int32_t column : lines[B]) {
        *cell++ = output_ != nullptr
                      ? find_in_output(row, column)
                      : add_to_result(sides[A].blocks[row][0], sides[B].blocks[column][0]);
      }
    }
  }

  // Arrays of two are by A and B. The numberings of lines are of that input, and then the output.
  std::array<const Pattern*, 2> inputs_;
  const Pattern* output_;
  Numbering steps_;
  std::array<Buckets, 2> at_step_;
  std::array<Numbering, 2> lines_;
  std::optional<Buckets> output_rows_;
  std::vector<std::pair<Role, int>> sources_;  // of each of the result's coordinates
  Pairing pairing_;
  Checkpoint checkpoint_{Interrupt::current(), products_per_poll};
};

}  // namespace

Pairing pair_blocks(const Sections& sections, const Pattern& a, const Pattern* b,
                    const LabelIds& labels, const Pattern* output) {
  if (b == nullptr) return pair_one(sections, a, labels, output);
  return Pairer(sections, a, *b, labels, output).run();
}

void sort_result(Pairing& pairing, const LabelIds& labels, const Sections& sections) {
  Pattern& result = pairing.result;
  const Numbering numbering({&result}, labels, sections);
  const Numbers places = numbering.of(0);
  std::vector<std::int32_t> sorted(result.coordinates.size());
  for (std::int32_t block = 0; block < result.blocks; ++block)
    std::ranges::copy(result.of(block), sorted.begin() + places[block] * labels.size());
  result.coordinates = std::move(sorted);
  for (const BlockProduct& product : pairing.products.list) {
    for (std::size_t cell = product.output_cell(0, 0); cell < product.end(); ++cell)
      pairing.products.cells[cell] = places[pairing.products.cells[cell]];
  }
}

PairCount count_pairs(const Sections& sections, const Pattern& a, const Pattern& b) {
  const LabelIds shared = labels_in(b, a.labels);
  const Numbering steps({&a, &b}, shared, sections);
  std::vector<PairCount> in_b(steps.count());  // its blocks, and their own elements, at each step
  std::vector<int> own_axes;
  for (const LabelId label : labels_in(a, b.labels, false)) own_axes.push_back(b.axis_of(label));
  for (std::int32_t block = 0; block < b.blocks; ++block) {
    double elements = 1;
    for (const int axis : own_axes) elements *= sections[b.labels[axis]][b.of(block)[axis]];
    PairCount& step = in_b[steps.of(B)[block]];
    step = {step.pairs + 1, step.multiply_adds + elements};
  }
  PairCount total;
  for (std::int32_t block = 0; block < a.blocks; ++block) {
    const PairCount& step = in_b[steps.of(A)[block]];
    total.pairs += step.pairs;
    total.multiply_adds += step.multiply_adds * a.elements(block, sections);
  }
  return total;
}

}  // namespace einloom::detail
