#include "structure/sparse_network.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <utility>

#include <einloom/block_sparse.hpp>

#include "core/message.hpp"

namespace einloom::detail {
namespace {

constexpr std::size_t most_shown_sections = 12;

std::string show(std::span<const std::int64_t> sections) {
  if (sections.size() <= most_shown_sections) return format_list(sections);
  return concat('(', join(sections.first(most_shown_sections)), " and ",
                sections.size() - most_shown_sections, " more)");
}

/// Gives the pattern its labels. Returns the axis that each mode becomes, or -1 if it is broadcast.
std::vector<int> find_axes(const LabelIds& modes, const Shape& shape, const Network& network,
                           Pattern& pattern) {
  std::vector<int> axes(modes.size(), -1);
  for (std::size_t mode = 0; mode < modes.size(); ++mode) {
    if (shape[mode] != network.extents[modes[mode]]) continue;
    if (pattern.axis_of(modes[mode]) < 0) pattern.labels.push_back(modes[mode]);
    axes[mode] = pattern.axis_of(modes[mode]);
  }
  return axes;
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
    bool is_kept = true;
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

void cut_into_blocks(const SparseTensor& dense, std::span<const int> axis_of,
                     const Sections& sections, LabelledBlocks& blocks) {
  Pattern& pattern = blocks.pattern;
  const Layout layout = dense.structure->layout(0);
  const std::size_t rank = pattern.labels.size();
  std::vector<std::int64_t> strides(rank);
  for (std::size_t mode = 0; mode < axis_of.size(); ++mode) {
    if (layout.shape()[mode] > 1) strides[axis_of[mode]] += layout.strides()[mode];
  }
  double count = 1;
  for (const LabelId label : pattern.labels)
    count *= std::ssize(sections[label]) - std::ranges::count(sections[label], 0);
  if (count > max_block_pairs) {
    fail("einsum: the sections would cut a dense tensor of shape ", layout.shape(), " into over ",
         max_block_pairs, " blocks, which is the limit on pairs of blocks");
  }

  std::vector<std::int32_t> place(rank);
  std::vector<BlockAxis> axes(rank);
  const auto cut = [&](const auto& self, std::size_t axis, std::int64_t offset) -> void {
    if (axis == rank) {
      pattern.coordinates.insert(pattern.coordinates.end(), place.begin(), place.end());
      blocks.layouts.add(axes);
      return blocks.map.parts.push_back(offset * static_cast<std::int64_t>(size_of(dense.dtype)));
    }
    place[axis] = 0;
    for (const std::int64_t extent : sections[pattern.labels[axis]]) {
      axes[axis] = {extent, strides[axis]};
      if (extent != 0) self(self, axis + 1, offset);
      offset += extent * strides[axis];
      ++place[axis];
    }
  };
  if (count != 0) cut(cut, 0, 0);
  pattern.blocks = blocks.layouts.blocks();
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
                            const Network& network, const Sections& sections) {
  LabelledBlocks blocks;
  const std::vector<int> axis_of =
      find_axes(modes, tensor.structure->shape(), network, blocks.pattern);
  blocks.layouts = BlockLayouts(blocks.pattern.labels.size());
  tensor.is_dense ? cut_into_blocks(tensor, axis_of, sections, blocks)
                  : select_blocks(*tensor.structure, axis_of, blocks);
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
