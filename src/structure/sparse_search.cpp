// The pattern of an intermediate depends only on which operands it is made from, and a step's cost
// can be counted from its two patterns without pairing them. Making a pattern is the dear part, so
// none is made until a tree that may still be the best has need of it.
//
// Two trees come first: a greedy one, and the one that would be best for dense tensors. Then sets
// of operands are visited from the cheapest to make, as in Dijkstra's algorithm, while the effort
// lasts.

#include "structure/sparse_search.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <numeric>
#include <optional>
#include <queue>
#include <unordered_map>
#include <utility>

#include <einloom/block_sparse.hpp>

#include "backend/backend.hpp"
#include "core/random.hpp"
#include "einsum/optimal.hpp"
#include "einsum/path.hpp"
#include "structure/pairing.hpp"

namespace einloom::detail {
namespace {

// In multiply-adds: a block that is read or written, and a pair, most of which will be joined.
constexpr double block_cost = 300, pair_cost = 20;
// Looking at a block once during the search.
constexpr double visit_cost = 400;
// The search may take as long as the best tree so far would to run, or this many multiply-adds.
constexpr double least_effort = 4e6;
// The greedy search is cubic in the operands.
constexpr int most_greedy_operands = 128;
// While the first two trees race, each round lets them cost this many times more.
constexpr double bound_growth = 16;

/// The tensors that sets of operands contract to.
class Intermediates {
 public:
  /// Tells a set of operands from the others: the sum of a random number for each.
  using Key = std::uint64_t;
  struct Node {
    Key key;
    const Pattern* pattern;
    std::map<LabelId, int> holders;  ///< how many of its operands have each of its labels
    double traffic;                  ///< the cost of reading it, and of having written it
  };

  Intermediates(const Network& network, const Sections& sections,
                std::span<const Pattern* const> inputs, const Rates& rates, Monitor& monitor)
      : sections_(sections), rates_(rates), monitor_(monitor), holders_(sections.size()) {
    Random random(0);
    for (const LabelId label : network.output) ++holders_[label];
    for (const Pattern* input : inputs) {
      Node leaf{random.bits(), input, {}, traffic_of(*input)};
      for (const LabelId label : input->labels) holders_[label] += leaf.holders[label] = 1;
      leaves.push_back(&(nodes_[leaf.key] = std::move(leaf)));
    }
  }

  /// Infinite beyond the limit on pairs.
  double cost(const Node& a, const Node& b) {
    const auto [known, is_new] = costs_.try_emplace(std::minmax(a.key, b.key));
    if (!is_new) return known->second;
    visit(a.pattern->blocks + b.pattern->blocks);
    const auto [pairs, multiply_adds] = count_pairs(sections_, *a.pattern, *b.pattern);
    return known->second = pairs > max_block_pairs
                               ? HUGE_VAL
                               : multiply_adds + pair_cost * pairs + a.traffic + b.traffic;
  }

  const Node& merge(const Node& a, const Node& b) {
    if (const auto known = nodes_.find(a.key + b.key); known != nodes_.end()) return known->second;
    Node node{a.key + b.key, nullptr, a.holders};
    for (const auto& [label, count] : b.holders) node.holders[label] += count;
    std::erase_if(node.holders,
                  [&](const auto& each) { return each.second == holders_[each.first]; });
    LabelIds labels;
    for (const auto& [label, count] : node.holders) labels.push_back(label);
    node.pattern =
        &patterns_.emplace_back(pair_blocks(sections_, *a.pattern, b.pattern, labels).result);
    node.traffic = 2 * traffic_of(*node.pattern);
    visit(2.0 * a.pattern->blocks + 2.0 * b.pattern->blocks + node.pattern->blocks);
    return nodes_[node.key] = std::move(node);
  }

  static bool are_linked(const Node& a, const Node& b) {
    return std::ranges::any_of(a.pattern->labels,
                               [&](auto label) { return b.holders.contains(label); });
  }

  std::vector<const Node*> leaves;
  double effort = 0;  ///< so far, in multiply-adds

 private:
  double traffic_of(const Pattern& pattern) const {
    double elements = 0;
    for (std::int32_t block = 0; block < pattern.blocks; ++block)
      elements += pattern.elements(block, sections_);
    return rates_.traffic_weight * elements + block_cost * pattern.blocks;
  }

  void visit(double blocks) {
    constexpr double overhead_blocks = 50;
    effort += visit_cost * (blocks + overhead_blocks);
    monitor_.report(0);
  }

  const Sections& sections_;
  Rates rates_;
  Monitor& monitor_;
  std::vector<int> holders_;  // by label, with the output
  std::unordered_map<Key, Node> nodes_;
  std::deque<Pattern> patterns_;
  std::map<std::pair<Key, Key>, double> costs_;
};

using Node = Intermediates::Node;

/// A tree, or as much of one as is within a bound, with the cost of that and its next step.
struct Attempt {
  Tree tree;
  double cost = 0;
};

/// `next(nodes)` gives each merge. The nodes are numbered as in a tree, and null once they are
/// used.
Attempt attempt(Intermediates& known, double bound, const auto& next) {
  std::vector<const Node*> nodes = known.leaves;
  Attempt made;
  while (true) {
    const auto [left, right] = next(std::as_const(nodes));
    const Node &a = *std::exchange(nodes[left], nullptr),
               &b = *std::exchange(nodes[right], nullptr);
    made.cost += known.cost(a, b);
    if (made.cost > bound) return made;
    made.tree.push_back({left, right});
    if (made.tree.size() + 1 == known.leaves.size()) return made;
    nodes.push_back(&known.merge(a, b));
  }
}

/// The cheapest pair that shares a label, or else the cheapest of any.
Merge cheapest_pair(Intermediates& known, std::span<const Node* const> nodes) {
  std::optional<std::pair<double, Merge>> best;
  for (const bool must_be_linked : {true, false}) {
    for (int j = 0; j < std::ssize(nodes); ++j) {
      for (int i = 0; i < j && nodes[j] != nullptr; ++i) {
        if (nodes[i] == nullptr || (must_be_linked && !known.are_linked(*nodes[i], *nodes[j])))
          continue;
        const double cost = known.cost(*nodes[i], *nodes[j]);
        if (!best || cost < best->first) best = {cost, {i, j}};
      }
    }
    if (best) break;
  }
  return best->second;
}

/// Neither tree gets far beyond the other's whole cost. If both pass the limit on pairs, the dense
/// one is given, with an infinite cost.
Attempt race(Intermediates& known, const Tree& dense) {
  const std::size_t leaves = known.leaves.size();
  Attempt best{dense, HUGE_VAL};
  for (double bound = least_effort; best.cost == HUGE_VAL;) {
    double least_refused = HUGE_VAL;
    const auto consider = [&](const auto& next) {
      Attempt made = attempt(known, std::min(bound, best.cost), next);
      if (made.tree.size() + 1 != leaves) {
        least_refused = std::min(least_refused, made.cost);
      } else if (made.cost < best.cost) {
        best = std::move(made);
      }
    };
    consider([&](const auto& nodes) { return dense[nodes.size() - leaves]; });
    if (leaves <= most_greedy_operands)
      consider([&](const auto& nodes) { return cheapest_pair(known, nodes); });
    if (least_refused == HUGE_VAL) break;
    bound = std::max(bound * bound_growth, least_refused);
  }
  return best;
}

/// Replaces `best` by any cheaper tree that it finds before `is_spent()`.
void improve(Intermediates& known, Attempt& best, bool takes_outer_products, const auto& is_spent) {
  struct Way {
    double cost;
    std::uint64_t operands;
    int left, right;  // places in `made`
    const Node* node = nullptr;

    bool operator<(const Way& other) const { return cost > other.cost; }
  };
  const int leaves = static_cast<int>(known.leaves.size());
  const std::uint64_t all = ~std::uint64_t{0} >> (64 - leaves);
  std::vector<Way> made;
  std::unordered_map<std::uint64_t, double> cheapest;
  std::priority_queue<Way> queue;

  const auto append = [&](const auto& self, const Way& way, Tree& tree) -> int {
    if (way.right < 0) return way.left;
    const int left = self(self, made[way.left], tree), right = self(self, made[way.right], tree);
    tree.push_back({left, right});
    return leaves + static_cast<int>(tree.size()) - 1;
  };
  for (int leaf = 0; leaf < leaves; ++leaf) queue.push({0, std::uint64_t{1} << leaf, leaf, -1});
  for (; !queue.empty() && queue.top().cost < best.cost && !is_spent();) {
    Way way = queue.top();
    queue.pop();
    if (way.cost > cheapest[way.operands]) continue;
    way.node = way.right < 0 ? known.leaves[way.left]
                             : &known.merge(*made[way.left].node, *made[way.right].node);
    made.push_back(way);
    for (int i = 0; i + 1 < std::ssize(made); ++i) {
      const Way& other = made[i];
      Way joint{way.cost + other.cost, way.operands | other.operands, i,
                static_cast<int>(made.size()) - 1};
      if ((way.operands & other.operands) != 0 ||
          joint.cost + way.node->traffic + other.node->traffic >= best.cost ||
          !(takes_outer_products || known.are_linked(*way.node, *other.node)))
        continue;
      joint.cost += known.cost(*other.node, *way.node);
      if (joint.cost >= best.cost) continue;
      if (joint.operands == all) {
        best = {.cost = joint.cost};
        append(append, joint, best.tree);
      } else if (double& least = cheapest.try_emplace(joint.operands, HUGE_VAL).first->second;
                 joint.cost < least) {
        least = joint.cost;
        queue.push(joint);
      }
    }
  }
}

/// From left to right, but with this operand first.
Tree starting_from(int first, int operands) {
  Tree tree = left_to_right_tree(operands);
  if (first > 0) std::swap(tree[0].left, tree[first - 1].right);
  return tree;
}

/// A search sets its effort by the time that a tree would take, and blocks that are absent take
/// none.
Tree dense_tree(Graph graph, const Sections& sections, std::span<const Pattern* const> inputs,
                Optimize optimize, const SearchThreads& threads, Monitor& monitor) {
  double density = 1;
  for (const Pattern* input : inputs) density = std::min(density, input->density(sections));
  graph.rates.multiply_adds_per_second /= std::max(density * density, 1e-30);
  graph.rates.fused_elements = 0;
  return search_tree(graph, {.optimize = optimize}, Graph::huge, threads, monitor).tree;
}

}  // namespace

Tree find_sparse_tree(const Network& network, const Sections& sections,
                      std::span<const Pattern* const> inputs, const PathOptions& options,
                      const SearchThreads& threads, Monitor& monitor) {
  const Rates& rates = backend_of(DeviceType::cpu).rates;
  if (options.path) return follow_path(make_graph(network, rates), *options.path, monitor);
  const int operands = network.operands();
  if (operands <= 2 || options.optimize == Optimize::none) return left_to_right_tree(operands);
  if (const auto empty = std::ranges::find(inputs, 0, &Pattern::blocks); empty != inputs.end())
    return starting_from(static_cast<int>(empty - inputs.begin()), operands);

  Intermediates known(network, sections, inputs, rates, monitor);
  Attempt best = race(known, dense_tree(make_graph(network, rates), sections, inputs,
                                        options.optimize, threads, monitor));
  if (options.optimize == Optimize::greedy || operands > max_optimal_tensors) return best.tree;
  const bool is_exhaustive = options.optimize == Optimize::optimal;
  const Deadline deadline = options.search_seconds ? Deadline(*options.search_seconds) : Deadline();
  // With no tree yet there is no time to compare with, and the refusal has to be quick.
  const auto is_spent = [&] {
    if (options.search_seconds || is_exhaustive) return deadline.has_passed();
    return known.effort > (best.cost == HUGE_VAL ? visit_cost * max_block_pairs / 16
                                                 : std::max(least_effort, best.cost));
  };
  improve(known, best, is_exhaustive, is_spent);
  return best.tree;
}

}  // namespace einloom::detail
