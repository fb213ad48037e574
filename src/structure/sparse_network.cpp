#include "structure/sparse_network.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <utility>

#include "core/message.hpp"
#include "structure/pairing.hpp"

namespace einloom::detail {
namespace {

constexpr std::size_t most_shown_sections = 12;

std::string show(std::span<const std::int64_t> sections) {
  if (sections.size() <= most_shown_sections) return format_list(sections);
  return concat('(', join(sections.first(most_shown_sections)), " and ",
                sections.size() - most_shown_sections, " more)");
}

/// Once each, and without those that the tensor is broadcast along.
LabelIds labels_of(const SparseTensor& tensor, const LabelIds& modes, const Network& network) {
  const Shape shape = tensor.structure->shape();
  LabelIds labels;
  for (std::size_t mode = 0; mode < modes.size(); ++mode) {
    if (shape[mode] == network.extents[modes[mode]] && std::ranges::count(labels, modes[mode]) == 0)
      labels.push_back(modes[mode]);
  }
  return labels;
}

void select_blocks(const BlockStructure& structure, std::span<const int> axis_of,
                   LabelledBlocks& blocks) {
  Pattern& pattern = blocks.pattern;
  std::vector<std::int32_t> stored, place(pattern.labels.size());
  std::vector<BlockAxis> axes(place.size());
  std::array<std::int64_t, max_rank> extents, strides;
  stored.reserve(structure.blocks);
  pattern.coordinates.reserve(structure.blocks * place.size());
  for (std::int32_t block = 0; block < structure.blocks; ++block) {
    structure.get_layout(block, extents.data(), strides.data());
    bool is_kept = !std::ranges::binary_search(structure.muted, block);
    for (int mode = 0, seen = 0; mode < std::ssize(axis_of); ++mode) {
      const std::int32_t section = structure.coordinates[block * axis_of.size() + mode];
      const int axis = axis_of[mode];
      if (axis == seen) {
        place[seen] = section;
        axes[seen++] = {extents[mode], strides[mode]};
      } else if (extents[mode] > 1) {
        axes[axis].stride += strides[mode];
      }
      is_kept &= extents[mode] != 0 && place[axis] == section;
    }
    if (!is_kept) continue;
    pattern.coordinates.insert(pattern.coordinates.end(), place.begin(), place.end());
    blocks.layouts.add(axes);
    stored.push_back(block);
  }
  pattern.blocks = blocks.layouts.blocks();
  if (pattern.blocks != structure.blocks) blocks.map.stored = std::move(stored);
}

/// The distinct sections that a pattern's blocks have of some of its labels.
Pattern project(const Pattern& pattern, const LabelIds& labels, const Sections& sections) {
  return pair_blocks(sections, pattern, nullptr, labels).result;
}

Pattern every_section(LabelId label, const Sections& sections) {
  Pattern all{{label}};
  for (std::int32_t section = 0; section < std::ssize(sections[label]); ++section) {
    if (sections[label][section] != 0) all.coordinates.push_back(section);
  }
  all.blocks = static_cast<std::int32_t>(all.coordinates.size());
  return all;
}

/// Of the projections of `others` on some of the labels, the one that rules out the most.
Pattern tightest(const LabelIds& labels, std::span<const Pattern* const> others,
                 const Sections& sections) {
  Pattern best = every_section(labels[0], sections);
  for (const Pattern* other : others) {
    const LabelIds shared = labels_in(*other, labels);
    if (shared.empty()) continue;
    if (Pattern own = project(*other, shared, sections);
        own.density(sections) < best.density(sections))
      best = std::move(own);
  }
  return best;
}

}  // namespace

Sections sections_of(const Network& network, std::span<const SparseTensor* const> tensors) {
  Sections sections(network.extents.size());
  std::vector<int> giver(sections.size(), -1);
  const auto name = [&](int i) { return i < network.operands() ? concat("operand ", i) : "out"; };
  for (int i = 0; i < std::ssize(tensors); ++i) {
    if (tensors[i]->is_dense) continue;
    auto own = tensors[i]->structure->sections.begin();
    for (const LabelId label : i < network.operands() ? network.inputs[i] : network.output) {
      if (giver[label] < 0) {
        giver[label] = i;
        sections[label] = *own;
      } else if (sections[label] != *own) {
        const auto place = std::ranges::mismatch(sections[label], *own).in2 - own->begin();
        fail("einsum: label ", quote(network.name(label)), " has the sections ",
             show(sections[label]), " in ", name(giver[label]), " but ", show(*own), " in ",
             name(i), ": they differ from section ", place, " on");
      }
      ++own;
    }
  }
  for (LabelId label = 0; label < std::ssize(sections); ++label) {
    if (giver[label] < 0) sections[label] = {network.extents[label]};
    if (std::reduce(sections[label].begin(), sections[label].end()) == network.extents[label])
      continue;
    fail("einsum: label ", quote(network.name(label)), " has the sections ", show(sections[label]),
         " in ", name(giver[label]), ", which cannot be broadcast to ", network.extents[label]);
  }
  return sections;
}

LabelledBlocks label_blocks(const SparseTensor& tensor, const LabelIds& modes,
                            const Network& network) {
  LabelledBlocks blocks{{labels_of(tensor, modes, network)}};
  blocks.layouts = BlockLayouts(blocks.pattern.labels.size());
  std::vector<int> axis_of;
  for (const LabelId label : modes) axis_of.push_back(blocks.pattern.axis_of(label));
  select_blocks(*tensor.structure, axis_of, blocks);
  return blocks;
}

LabelledBlocks cut_operand(const SparseTensor& dense, const LabelIds& modes, const Network& network,
                           const Sections& sections, std::span<const Pattern* const> others) {
  const LabelIds labels = labels_of(dense, modes, network);
  Pattern pattern{.blocks = 1};
  for (LabelIds rest = labels; !rest.empty(); rest = labels_in(pattern, rest, false)) {
    const Pattern more = tightest(rest, others, sections);
    LabelIds covered = labels;
    std::erase_if(covered,
                  [&](LabelId l) { return pattern.axis_of(l) < 0 && more.axis_of(l) < 0; });
    pattern = pair_blocks(sections, pattern, &more, covered).result;
  }
  return cut_out(dense, modes, sections, std::move(pattern));
}

LabelledBlocks cut_out(const SparseTensor& dense, const LabelIds& modes, const Sections& sections,
                       Pattern pattern) {
  const Layout layout = dense.structure->layout(0);
  const std::size_t rank = pattern.labels.size();
  std::vector<std::int64_t> strides(rank);
  for (std::size_t mode = 0; mode < modes.size(); ++mode) {
    if (layout.shape()[mode] > 1) strides[pattern.axis_of(modes[mode])] += layout.strides()[mode];
  }
  Sections starts;
  for (const LabelId label : pattern.labels) starts.push_back(starts_of(sections[label]));

  LabelledBlocks blocks{.layouts = BlockLayouts(rank)};
  std::vector<BlockAxis> axes(rank);
  for (std::int32_t block = 0; block < pattern.blocks; ++block) {
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const std::int32_t section = pattern.of(block)[axis];
      axes[axis] = {sections[pattern.labels[axis]][section], strides[axis]};
      offset += starts[axis][section] * strides[axis];
    }
    blocks.layouts.add(axes);
    blocks.map.parts.push_back(offset * static_cast<std::int64_t>(size_of(dense.dtype)));
  }
  blocks.pattern = std::move(pattern);
  return blocks;
}

BlockLayouts layouts_of(const Pattern& pattern, const Sections& sections) {
  BlockLayouts layouts(pattern.labels.size());
  std::vector<BlockAxis> axes(pattern.labels.size());
  for (std::int32_t block = 0; block < pattern.blocks; ++block) {
    const std::span place = pattern.of(block);
    std::int64_t size = 1;
    for (std::size_t axis = axes.size(); axis-- > 0; size *= axes[axis].extent)
      axes[axis] = {sections[pattern.labels[axis]][place[axis]], size};
    layouts.add(axes);
  }
  return layouts;
}

}  // namespace einloom::detail
