// The labels come in four *kinds*: the batch, A's own, B's own, and the sum. A symmetry never mixes
// them. Of each orbit of a kind's indices, the lexicographically least stands for the rest. Those
// are listed as *bands*, in which the innermost label that is exchanged has a range, the other
// exchanged ones have one value, and the rest are whole. So a < b is a band for each a.
//
// Bands are sorted by their stabiliser: the subgroup that leaves them in place. That is the
// symmetry which is left for the next kind. When the output's kinds are done, its cosets give the
// images.

#include "structure/orbits.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <numeric>
#include <set>
#include <utility>

namespace einloom::detail {
namespace {

using Permutation = SymmetryGroup::Permutation;
using Element = SymmetryGroup::Elements::value_type;
/// Numbers of elements, rising.
using Subgroup = std::vector<int>;

// Trying one element on one index takes about this share of the time that a block does to plan.
constexpr double trial_share = 0.03;

/// By the place of a label in the group, as are strides here. Only its kind's places mean anything.
struct Band {
  std::vector<std::int64_t> first, extent;
};
using Bands = std::vector<Band>;
using BandsByStabiliser = std::map<Subgroup, Bands>;

struct TooMany {};

class Cutter {
 public:
  Cutter(const SymmetryGroup& symmetry, const std::array<Factor, 4>& operands,
         std::span<const std::int64_t> extents, double most_blocks)
      : elements_(symmetry.elements().begin(), symmetry.elements().end()), room_(most_blocks) {
    const LabelIds& labels = symmetry.labels();
    for (const LabelId label : labels) whole_.extent.push_back(extents[label]);
    whole_.first.resize(labels.size());
    roles_.resize(labels.size());
    std::array<double, 4> sizes{};
    for (const Role role : {A, B, D}) {
      const Axes& axes = *operands[role].axes;
      Group::Operand& operand = group_.operands[role];
      operand = {.dtype = operands[role].dtype,
                 .conjugates = operands[role].op == Op::conj,
                 .layouts = BlockLayouts(axes.size())};
      strides_[role].resize(labels.size());
      for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
        const auto place =
            static_cast<int>(std::ranges::find(labels, axis->label) - labels.begin());
        operand.labels.push_back(place);
        strides_[role][place] = axis->stride;
        roles_[place] |= bit(role);
      }
      sizes[role] = volume_of(axes, extents);
    }
    for (const Roles roles : {batch, own(A), own(B), summed}) {
      const auto size = [&](Role role) { return (roles & bit(role)) != 0 ? sizes[role] : 0; };
      guides_[roles] = std::ranges::max({D, A, B}, {}, size);
    }
    weighted_ = sizes[A] < sizes[B] ? A : B;
    // The kind that D is contiguous along comes last, so that its bands stay long.
    const LabelIds& output = group_.operands[D].labels;
    const bool a_is_inner = !output.empty() && roles_[output.back()] == own(A);
    kinds_ = {batch, own(a_is_inner ? B : A), own(a_is_inner ? A : B)};
  }

  DistinctBlocks run() && {
    Subgroup all(elements_.size());
    std::iota(all.begin(), all.end(), 0);
    descend(0, all);
    for (const Role role : {A, B, D}) {
      auto& factors = blocks_.factors[role];
      if (std::ranges::count(factors, 1.0) == std::ssize(factors)) factors = {};
      group_.operands[role].has_factors = !factors.empty();
    }
    blocks_.group = std::make_shared<const Group>(std::move(group_));
    return std::move(blocks_);
  }

 private:
  static constexpr Roles batch = bit(A) | bit(B) | bit(D), summed = bit(A) | bit(B);
  static constexpr Roles own(Role role) { return bit(role) | bit(D); }

  void spend(double blocks) {
    room_ -= blocks;
    if (room_ < 0) throw TooMany{};
  }

  /// Nothing if the index is not the least of its orbit.
  std::optional<Subgroup> stabiliser(const Subgroup& group, std::span<const int> places,
                                     std::span<const std::int64_t> index) const {
    Subgroup fixing;
    for (const int number : group) {
      const Permutation& to = elements_[number].first;
      const auto moved =
          std::ranges::find_if(places, [&](int i) { return index[to[i]] != index[i]; });
      if (moved == places.end()) {
        fixing.push_back(number);
      } else if (index[to[*moved]] < index[*moved]) {
        return std::nullopt;
      }
    }
    return fixing;
  }

  // All that matters of the last label's value is how it compares with the others'.
  void cut_last(const Subgroup& group, std::span<const int> places, Band band,
                BandsByStabiliser& bands) const {
    const int last = places.back();
    std::set<std::int64_t> ends{whole_.extent[last]};
    for (const int place : places.first(places.size() - 1)) {
      if (band.first[place] < whole_.extent[last])
        ends.insert({band.first[place], band.first[place] + 1});
    }
    ends.erase(0);
    Bands* previous = nullptr;
    for (const std::int64_t end : ends) {
      band.extent[last] = end - band.first[last];
      const std::optional<Subgroup> fixing = stabiliser(group, places, band.first);
      Bands* const alike = fixing ? &bands[*fixing] : nullptr;
      if (alike != nullptr && alike == previous) {
        alike->back().extent[last] += band.extent[last];
      } else if (alike != nullptr) {
        alike->push_back(band);
      }
      previous = alike;
      band.first[last] = end;
    }
  }

  const BandsByStabiliser& bands_of(Roles kind, const Subgroup& group) {
    const auto [known, is_new] = known_bands_.try_emplace({kind, group});
    BandsByStabiliser& bands = known->second;
    if (!is_new) return bands;
    std::vector<int> places;  // that are exchanged, from the outermost
    for (const int place : group_.operands[guides_[kind]].labels) {
      const auto moves = [&](int number) { return elements_[number].first[place] != place; };
      if (roles_[place] == kind && std::ranges::any_of(group, moves)) places.push_back(place);
    }
    if (places.empty()) return bands = {{group, {whole_}}};

    Band band = whole_;
    double count = 1;
    const std::span outer = std::span(places).first(places.size() - 1);
    for (const int place : outer) count *= std::exchange(band.extent[place], 1);
    spend(count * (1 + trial_share * places.size() * group.size()));
    for (bool goes_on = true; goes_on;) {
      cut_last(group, places, band, bands);
      goes_on = std::any_of(outer.rbegin(), outer.rend(), [&](int place) {
        return (band.first[place] = (band.first[place] + 1) % whole_.extent[place]) != 0;
      });
    }
    return bands;
  }

  void descend(std::size_t level, const Subgroup& group) {
    if (level == kinds_.size()) return add_products(group);
    for (const auto& [fixing, bands] : bands_of(kinds_[level], group)) {
      chosen_[kinds_[level]] = &bands;
      descend(level + 1, fixing);
    }
  }

  /// One element from each coset.
  std::vector<const Element*> images_of(const Subgroup& fixing) const {
    std::vector<const Element*> images;
    std::set<Permutation> covered;
    for (const Element& element : elements_) {
      if (covered.contains(element.first)) continue;
      images.push_back(&element);
      for (const int number : fixing)
        covered.insert(compose(elements_[number].first, element.first));
    }
    return images;
  }

  /// Each with the size of its orbits. A term that is its own negative is left out, and so are all
  /// if the result is.
  std::vector<std::pair<const Band*, double>> terms_of(const Subgroup& group) {
    std::vector<std::pair<const Band*, double>> terms;
    if (std::ranges::any_of(group, [&](int i) { return is_odd(elements_[i].second); }))
      return terms;
    for (const auto& [fixing, bands] : bands_of(summed, group)) {
      if (std::ranges::any_of(fixing, [&](int i) { return elements_[i].second != 0; })) continue;
      for (const Band& band : bands) terms.emplace_back(&band, 1.0 * group.size() / fixing.size());
    }
    return terms;
  }

  void add_products(const Subgroup& fixing) {
    spend(trial_share * 10 * elements_.size());
    const std::vector<const Element*> images = images_of(fixing);
    const auto terms = terms_of(fixing);
    const std::array sides{chosen_[own(A)], chosen_[own(B)]};
    const auto count = [](const auto& list) { return static_cast<std::int32_t>(list.size()); };
    const BlockProduct shape{{count(*sides[A]), count(*sides[B])}, count(terms), count(images)};
    spend(1.0 * chosen_[batch]->size() * shape.end());

    std::vector<std::vector<std::int64_t>> image_strides;
    for (const Element* image : images) {
      auto& strides = image_strides.emplace_back(roles_.size());
      for (std::size_t i = 0; i < roles_.size(); ++i) strides[image->first[i]] = strides_[D][i];
    }
    for (const Band& entry : *chosen_[batch]) {
      std::int32_t* cell = &group_.products.cells[group_.products.add(shape).first];
      at_[batch] = &entry;
      for (const Role role : {A, B}) {
        for (const Band& band : *sides[role]) {
          at_[own(role)] = &band;
          for (const auto& [term, weight] : terms) {
            at_[summed] = term;
            *cell++ = add_block(role, strides_[role], role == weighted_ ? weight : 1);
          }
        }
      }
      for (const Band& row : *sides[A]) {
        at_[own(A)] = &row;
        for (const Band& column : *sides[B]) {
          at_[own(B)] = &column;
          for (std::size_t i = 0; i < images.size(); ++i)
            *cell++ = add_block(D, image_strides[i], is_odd(images[i]->second) ? -1 : 1);
        }
      }
    }
  }

  std::int32_t add_block(Role role, std::span<const std::int64_t> strides, double factor) {
    Group::Operand& operand = group_.operands[role];
    std::int64_t offset = 0;
    axes_.clear();
    for (const int place : operand.labels) {
      const Band& band = *at_[roles_[place]];
      offset += band.first[place] * strides[place];
      axes_.push_back({band.extent[place], strides[place]});
    }
    operand.layouts.add(axes_);
    blocks_.offsets[role].push_back(offset * static_cast<std::int64_t>(size_of(operand.dtype)));
    blocks_.factors[role].emplace_back(factor);
    return operand.layouts.blocks() - 1;
  }

  /// Indexed by a kind: the operands that have its labels.
  template <class T>
  using PerKind = std::array<T, batch + 1>;

  std::vector<Element> elements_;
  double room_;
  Band whole_;
  std::vector<Roles> roles_;
  std::array<std::vector<std::int64_t>, 4> strides_;
  std::array<Roles, 3> kinds_{};  // of the output, in the order that they are cut
  PerKind<Role> guides_{};        // the largest operand that has it
  Role weighted_;

  std::map<std::pair<Roles, Subgroup>, BandsByStabiliser> known_bands_;
  PerKind<const Bands*> chosen_{};
  PerKind<const Band*> at_{};
  std::vector<BlockAxis> axes_;
  Group group_;
  DistinctBlocks blocks_;
};

}  // namespace

std::array<BlockData, 4> DistinctBlocks::locate(const void* a, const void* b, void* d) const {
  const auto data = [&](Role role, const void* origin) {
    return BlockData{reinterpret_cast<std::uintptr_t>(origin), offsets[role].data(),
                     factors[role].empty() ? nullptr : factors[role].data()};
  };
  return {data(A, a), data(B, b), {}, data(D, d)};
}

std::optional<DistinctBlocks> distinct_blocks(const SymmetryGroup& symmetry,
                                              const std::array<Factor, 4>& operands,
                                              std::span<const std::int64_t> extents,
                                              double most_blocks) {
  try {
    return Cutter(symmetry, operands, extents, most_blocks).run();
  } catch (const TooMany&) {
    return std::nullopt;
  }
}

}  // namespace einloom::detail
