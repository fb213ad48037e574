#include "support/network_case.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/reach.hpp"
#include "support/oracle.hpp"
#include "support/tangles.hpp"

namespace einloom::test {
namespace {

using Labels = std::vector<std::int64_t>;

template <class Integer>
std::vector<Integer> shuffled_indices(std::size_t count, Random& random) {
  std::vector<Integer> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  random.shuffle(indices);
  return indices;
}

std::size_t row_major_position(const Labels& labels, const Shape& shape, const Labels& index) {
  std::size_t position = 0;
  for (std::size_t axis = 0; axis < labels.size(); ++axis) {
    position = position * shape[axis] + (shape[axis] == 1 ? 0 : index[labels[axis]]);
  }
  return position;
}

}  // namespace

Shape NetworkCase::output_shape() const {
  Shape shape;
  for (const std::int64_t label : *labels.output) shape.push_back(extents[label]);
  return shape;
}

void NetworkCase::add_operand(Labels operand) {
  Shape& shape = shapes.emplace_back();
  for (const std::int64_t label : operand) shape.push_back(extents[label]);
  labels.inputs.push_back(std::move(operand));
}

std::string to_string(const NetworkCase& network) {
  const auto spell = [](const Labels& labels) {
    std::string text;
    for (const std::int64_t label : labels) text += std::to_string(label) + ' ';
    return text;
  };
  std::string text;
  for (std::size_t i = 0; i < network.shapes.size(); ++i) {
    text += spell(network.labels.inputs[i]) + '[' + to_string(network.shapes[i]) + "], ";
  }
  return text + "-> " + spell(*network.labels.output);
}

NetworkCase random_network(Random& random, int most_operands) {
  constexpr std::int64_t most_terms = 3000;
  Labels candidates;
  for (std::int64_t terms = 1; candidates.size() < 8 && terms * 2 <= most_terms;) {
    const auto extent = random.pick<std::int64_t>({1, 2, 2, 3, 3, 4, 5, 7, 16, 19});
    if (terms * extent > most_terms) break;
    terms *= extent;
    candidates.push_back(random.chance(0.005) ? 0 : extent);
  }

  NetworkCase network;
  Labels number(candidates.size(), -1);
  for (auto operands = random.integer(1, most_operands); operands > 0; --operands) {
    Labels labels;
    const auto known = std::ssize(network.extents);
    for (auto rank = random.pick({0, 1, 2, 2, 3, 3, 4}); rank > 0; --rank) {
      const std::int64_t candidate = random.integer(0, std::ssize(candidates) - 1);
      if (number[candidate] < 0) {
        number[candidate] = std::ssize(network.extents);
        network.extents.push_back(candidates[candidate]);
      }
      labels.push_back(number[candidate]);
    }
    network.add_operand(labels);
    for (std::size_t axis = 0; axis < labels.size(); ++axis) {
      const bool may_broadcast =
          labels[axis] < known && std::ranges::count(labels, labels[axis]) == 1;
      if (may_broadcast && random.chance(0.1)) network.shapes.back()[axis] = 1;
    }
  }
  network.labels.output = shuffled_indices<std::int64_t>(network.extents.size(), random);
  network.labels.output->resize(
      std::min<std::size_t>(network.extents.size(), random.integer(0, 3)));
  return network;
}

NetworkCase random_chain(Random& random, std::int64_t terms) {
  const auto operands = static_cast<std::size_t>(random.pick({2, 3, 3, 3, 4, 5}));
  std::vector<Labels> places(operands + 1);
  NetworkCase network;
  const auto add_label = [&](std::int64_t extent, auto is_in) {
    for (std::size_t i = 0; i <= operands; ++i) {
      if (is_in(i)) places[i].push_back(std::ssize(network.extents));
    }
    network.extents.push_back(extent);
    terms /= extent;
  };
  constexpr std::int64_t least_batch = 24;
  for (auto labels = random.integer(1, 6); labels > 0; --labels) {
    const auto extent = random.pick<std::int64_t>({2, 2, 3, 3, 4, 5, 8, 17});
    const auto order = shuffled_indices<std::size_t>(operands + 1, random);
    const bool is_thrice = random.chance(0.2);
    if (terms / extent < least_batch) continue;
    add_label(extent, [&](std::size_t i) {
      return i == order[0] || i == order[1] || (is_thrice && i == order[2]);
    });
  }
  const std::size_t inner = network.extents.size();
  for (auto labels = random.integer(1, 2); labels > 0; --labels) {
    const bool is_summed = random.chance(0.3);
    add_label(labels == 1 ? terms + random.integer(0, 1) : random.pick({2, 3, 4, 8}),
              [&](std::size_t i) {
                if (i == operands) return !is_summed;
                return i == 0 || (is_summed && i + 1 == operands) || random.chance(0.4);
              });
  }
  for (Labels& labels : places) {
    random.shuffle(labels);
    const auto is_batch = [&](std::int64_t label) { return std::cmp_greater_equal(label, inner); };
    if (random.chance(0.6)) std::ranges::partition(labels, is_batch);
  }
  network.labels.output = places.back();
  for (std::size_t i = 0; i < operands; ++i) network.add_operand(places[i]);
  return network;
}

NetworkCase circuit(int qubits, const std::vector<std::vector<int>>& gates) {
  NetworkCase network{.extents = Labels(qubits, 2)};
  Labels wires(qubits);
  std::iota(wires.begin(), wires.end(), 0);
  network.add_operand(wires);
  for (const std::vector<int>& gate : gates) {
    Labels labels(2 * gate.size());
    for (std::size_t i = 0; i < gate.size(); ++i) {
      labels[gate.size() + i] = std::exchange(wires[gate[i]], std::ssize(network.extents));
      labels[i] = wires[gate[i]];
      network.extents.push_back(2);
    }
    network.add_operand(labels);
  }
  network.labels.output = wires;
  return network;
}

NetworkCase regular_network(Random& random, int tensors, int degree, std::int64_t largest_extent) {
  NetworkCase network{.labels = {.output = Labels()}};
  std::vector<Labels> operands(tensors);
  const auto ends = shuffled_indices<int>(static_cast<std::size_t>(tensors) * degree, random);
  for (std::size_t i = 0; i + 1 < ends.size(); i += 2) {
    if (ends[i] % tensors == ends[i + 1] % tensors) continue;
    for (const int end : {ends[i], ends[i + 1]}) {
      operands[end % tensors].push_back(std::ssize(network.extents));
    }
    network.extents.push_back(random.integer(2, largest_extent));
  }
  for (Labels& operand : operands) network.add_operand(std::move(operand));
  return network;
}

NetworkCase matrix_chain(const std::vector<std::int64_t>& sides) {
  NetworkCase network{.labels = {.output = Labels{0, std::ssize(sides) - 1}}, .extents = sides};
  for (std::int64_t i = 1; i < std::ssize(sides); ++i) network.add_operand({i - 1, i});
  return network;
}

Path random_path(Random& random, int operands, int largest_step) {
  Path path;
  while (operands > 1) {
    const int least = largest_step > 2 ? 1 : 2;
    const auto count = static_cast<int>(random.integer(least, std::min(operands, largest_step)));
    path.push_back(shuffled_indices<int>(operands, random));
    path.back().resize(count);
    operands -= count - 1;
  }
  return path;
}

Array::Array(DType dtype, const Shape& shape, Random& random, bool is_odd, bool may_overlap)
    : dtype_(dtype), layout_(shape) {
  std::int64_t elements = layout_.size();
  if (is_odd && elements > 0) {
    Strides strides = shape;
    std::int64_t offset = 0;
    elements = 1;
    for (const int axis : shuffled_indices<int>(shape.size(), random)) {
      const bool is_reversed = random.chance(0.2);
      strides[axis] = is_reversed ? -elements : elements;
      if (is_reversed) offset += (shape[axis] - 1) * elements;
      elements *= shape[axis] + (random.chance(0.2) ? 1 : 0);
    }
    layout_ = Layout(shape, strides, offset);
    if (may_overlap && random.chance(0.3)) {
      layout_ = tangled(layout_, random);
      elements = detail::reach(layout_).end;
    }
  }
  storage_.resize(elements);
  const auto draw = [&] {
    return static_cast<double>(random.integer(holds_negatives(dtype) ? -1 : 0, 1));
  };
  for (std::int64_t i = 0; i < elements; ++i) {
    store(dtype, storage_.data(), i, {draw(), holds_complex(dtype) ? draw() : 0});
  }
}

std::vector<Complex> Array::values() {
  std::vector<Complex> result;
  for (const std::int64_t i : positions(layout_))
    result.push_back(load(dtype_, storage_.data(), i));
  return result;
}

std::vector<Complex> Array::gaps() {
  std::vector<bool> is_element(storage_.size());
  for (const std::int64_t i : positions(layout_)) is_element[i] = true;
  std::vector<Complex> result;
  for (std::int64_t i = 0; i < std::ssize(storage_); ++i) {
    if (!is_element[i]) result.push_back(load(dtype_, storage_.data(), i));
  }
  return result;
}

std::vector<Complex> naive_einsum(const NetworkCase& network,
                                  const std::vector<std::vector<Complex>>& operands) {
  const Shape output_shape = network.output_shape();
  std::vector<Complex> output(Layout(output_shape).size());
  Labels index(network.extents.size());
  for (std::int64_t terms = Layout(network.extents).size(); terms > 0; --terms) {
    Complex product = 1;
    for (std::size_t i = 0; i < operands.size() && product != 0.0; ++i) {
      product *=
          operands[i][row_major_position(network.labels.inputs[i], network.shapes[i], index)];
    }
    output[row_major_position(*network.labels.output, output_shape, index)] += product;
    for (std::size_t label = 0; label < index.size(); ++label) {
      if (++index[label] < network.extents[label]) break;
      index[label] = 0;
    }
  }
  return output;
}

}  // namespace einloom::test
