#include "einsum/graph.hpp"

#include <algorithm>
#include <utility>

#include "core/message.hpp"

namespace einloom::detail {
namespace {

/// A careless path over a large network has intermediates of enormous rank. This bounds the memory
/// that describing them may take; no path that could ever be run comes near it.
constexpr std::size_t max_stored_labels = std::size_t{1} << 27;

std::vector<int> count_holders(const Graph& graph) {
  std::vector<int> holders(graph.is_output.begin(), graph.is_output.end());
  for (const LabelIds& labels : graph.tensors) {
    for (const LabelId label : labels) ++holders[label];
  }
  return holders;
}

}  // namespace

double Graph::volume(std::span<const LabelId> labels) const {
  double product = 1;
  for (const LabelId label : labels) product *= extents[label];
  return std::min(product, huge);
}

Graph make_graph(const Network& network, const Rates& rates) {
  Graph graph{.rates = rates};
  graph.extents.reserve(network.extents.size());
  for (const std::int64_t extent : network.extents) {
    graph.extents.push_back(std::max(static_cast<double>(extent), 1.0));
  }
  graph.is_output.resize(network.extents.size());
  for (const LabelId label : network.output) graph.is_output[label] = true;
  graph.tensors.reserve(network.inputs.size());
  for (int i = 0; i < network.operands(); ++i) graph.tensors.push_back(network.varying_labels(i));

  const std::vector<int> holders = count_holders(graph);
  for (LabelIds& labels : graph.tensors) {
    std::erase_if(labels, [&](LabelId label) { return holders[label] == 1; });
  }
  return graph;
}

Frontier::Frontier(const Graph& graph) : graph_(graph), holders_(count_holders(graph)) {
  const std::size_t count = graph.tensors.size();
  labels_.reserve(2 * count);
  volumes_.reserve(2 * count);
  multiply_adds_.reserve(count);
  tree_.reserve(count);
  for (const LabelIds& labels : graph.tensors) {
    labels_.push_back(labels);
    volumes_.push_back(graph.volume(labels));
  }
}

int Frontier::merge(int left, int right) {
  const LabelIds& a = labels_[left];
  const LabelIds& b = labels_[right];
  LabelIds kept;
  kept.reserve(a.size() + b.size());
  double summed = 1;
  auto i = a.begin();
  auto j = b.begin();
  while (i != a.end() && j != b.end()) {
    if (*i != *j) {
      kept.push_back(*i < *j ? *i++ : *j++);
      continue;
    }
    if (--holders_[*i] > 1) {
      kept.push_back(*i);
    } else {
      summed *= graph_.extents[*i];
    }
    ++i;
    ++j;
  }
  kept.insert(kept.end(), i, a.end());
  kept.insert(kept.end(), j, b.end());

  stored_labels_ += kept.size();
  if (stored_labels_ > max_stored_labels) {
    fail("einsum: the intermediates reach rank ", kept.size(), " by step ", tree_.size(),
         ", and their ranks add up to more than the limit of ", max_stored_labels);
  }
  volumes_.push_back(graph_.volume(kept));
  multiply_adds_.push_back(std::min(volumes_.back() * summed, Graph::huge));
  labels_.push_back(std::move(kept));
  tree_.push_back({left, right});
  return static_cast<int>(labels_.size()) - 1;
}

int Frontier::merge_all(std::vector<int> leaves, const Tree& tree) {
  for (const auto [left, right] : tree) leaves.push_back(merge(leaves[left], leaves[right]));
  return leaves.back();
}

LabelIds Frontier::labels_of_subgraph(std::span<const int> tensors) const {
  LabelIds all;
  for (const int tensor : tensors) {
    all.insert(all.end(), labels_[tensor].begin(), labels_[tensor].end());
  }
  std::ranges::sort(all);
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

Graph Frontier::subgraph(std::span<const int> tensors) const {
  const LabelIds whole = labels_of_subgraph(tensors);
  Graph part{.rates = graph_.rates};
  std::vector<int> holders(whole.size());
  for (const int tensor : tensors) {
    for (LabelId& label : part.tensors.emplace_back(labels_[tensor])) {
      label = static_cast<LabelId>(std::ranges::lower_bound(whole, label) - whole.begin());
      ++holders[label];
    }
  }
  for (std::size_t label = 0; label < whole.size(); ++label) {
    part.extents.push_back(graph_.extents[whole[label]]);
    part.is_output.push_back(holders[label] < holders_[whole[label]]);
  }
  return part;
}

Cost cost_of(const Graph& graph, const Tree& tree) {
  Frontier frontier(graph);
  Cost cost;
  for (std::size_t i = 0; i < tree.size(); ++i) {
    const auto [left, right] = tree[i];
    const int result = frontier.merge(left, right);
    cost.multiply_adds += frontier.multiply_adds(i);
    cost.traffic += frontier.volume(left) + frontier.volume(right) + frontier.volume(result);
  }
  return cost;
}

Tree depth_first(const Tree& tree, const Tree& turned) {
  const int leaves = static_cast<int>(tree.size()) + 1, root = 2 * leaves - 2;
  // Depth first from the root, right before left, meets the merges in reverse.
  std::vector<int> number(root + 1);
  for (int leaf = 0; leaf < leaves; ++leaf) number[leaf] = leaf;
  int next = root;
  for (std::vector<int> stack{root}; !stack.empty();) {
    const int tensor = stack.back();
    stack.pop_back();
    if (tensor < leaves) continue;
    number[tensor] = next--;
    stack.push_back(turned[tensor - leaves].left);
    stack.push_back(turned[tensor - leaves].right);
  }
  Tree ordered(tree.size());
  for (int tensor = leaves; tensor <= root; ++tensor) {
    const auto [left, right] = tree[tensor - leaves];
    ordered[number[tensor] - leaves] = {number[left], number[right]};
  }
  return ordered;
}

Tree order_for_memory(const Graph& graph, const Tree& tree) {
  if (tree.size() < 3) return tree;
  const int root = graph.size() + static_cast<int>(tree.size()) - 1;

  // Of two subtrees, the first should be the one whose peak most exceeds what it leaves behind.
  Frontier frontier(graph);
  std::vector<double> held(root + 1);
  std::vector<double> peak(root + 1);
  Tree turned = tree;
  for (auto& [left, right] : turned) {
    const int result = frontier.merge(left, right);
    if (peak[left] - held[left] < peak[right] - held[right]) std::swap(left, right);
    held[result] = frontier.volume(result);
    peak[result] =
        std::max({peak[left], held[left] + peak[right], held[left] + held[right] + held[result]});
  }

  return depth_first(tree, turned);
}

}  // namespace einloom::detail
