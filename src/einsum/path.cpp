#include "einsum/path.hpp"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <numeric>
#include <vector>

#include "core/message.hpp"
#include "einsum/search.hpp"

namespace einloom::detail {
namespace {

/// A list that grows at its end and loses entries anywhere. Entries are numbered as they arrive,
/// and a Fenwick tree of those present turns numbers into positions and back in logarithmic time.
class ShrinkingList {
 public:
  ShrinkingList(int entries, std::size_t later_entries) : counts_(entries + later_entries + 1) {
    for (int i = 0; i < entries; ++i) push_back();
  }

  int size() const { return size_; }
  void push_back() { add(next_++, 1); }
  void erase(int entry) { add(entry, -1); }

  int position_of(int entry) const {
    int position = 0;
    for (int i = entry; i > 0; i &= i - 1) position += counts_[i];
    return position;
  }

  int entry_at(int position) const {
    std::size_t entry = 0;
    for (std::size_t span = std::bit_floor(counts_.size()); span > 0; span /= 2) {
      if (entry + span < counts_.size() && counts_[entry + span] <= position) {
        entry += span;
        position -= counts_[entry];
      }
    }
    return static_cast<int>(entry);
  }

 private:
  void add(int entry, int change) {
    size_ += change;
    for (int i = entry + 1; i < std::ssize(counts_); i += i & -i) counts_[i] += change;
  }

  std::vector<int> counts_;
  int size_ = 0;
  int next_ = 0;
};

void check_step(std::vector<int> positions, std::size_t step, int remaining) {
  if (positions.empty()) fail("einsum: step ", step, " of the path is empty");
  std::ranges::sort(positions);
  for (const int position : {positions.front(), positions.back()}) {
    if (position < 0 || position >= remaining) {
      fail("einsum: step ", step, " of the path names position ", position, ", but ", remaining,
           remaining == 1 ? " operand remains" : " operands remain");
    }
  }
  if (const auto twice = std::ranges::adjacent_find(positions); twice != positions.end()) {
    fail("einsum: step ", step, " of the path names position ", *twice, " twice");
  }
}

}  // namespace

Tree follow_path(const Graph& graph, const Path& path, Monitor& monitor) {
  Frontier frontier(graph);
  ShrinkingList list(graph.size(), path.size());
  std::vector<int> tensor_of_entry(graph.size());
  std::iota(tensor_of_entry.begin(), tensor_of_entry.end(), 0);

  std::vector<int> tensors;
  for (std::size_t step = 0; step < path.size(); ++step) {
    check_step(path[step], step, list.size());
    tensors.clear();
    for (const int position : path[step]) tensors.push_back(list.entry_at(position));
    for (int& entry : tensors) {
      list.erase(entry);
      entry = tensor_of_entry[entry];
    }
    const Tree pairs = tensors.size() > 2 ? quick_tree(frontier.subgraph(tensors), monitor)
                                          : left_to_right_tree(static_cast<int>(tensors.size()));
    tensor_of_entry.push_back(frontier.merge_all(tensors, pairs));
    list.push_back();
  }
  if (list.size() > 1) {
    fail("einsum: the path ends before step ", path.size(), ", when ", list.size(),
         " operands remain");
  }
  return frontier.tree();
}

Path to_path(const Tree& tree) {
  if (tree.empty()) return {{0}};
  ShrinkingList list(static_cast<int>(tree.size()) + 1, tree.size());
  Path path;
  path.reserve(tree.size());
  for (const auto [left, right] : tree) {
    path.push_back({list.position_of(left), list.position_of(right)});
    list.erase(left);
    list.erase(right);
    list.push_back();
  }
  return path;
}

}  // namespace einloom::detail
