#include "operands.hpp"

#include <utility>

#include "arguments.hpp"
#include "core/message.hpp"
#include "ops/staging.hpp"

namespace einloom::cli {
namespace {

using namespace detail;

/// A process may hold only so many files. Those beyond this are opened again for their data.
constexpr int most_open_containers = 128;

ConstTensorRef moved_to(Device device, const ConstTensorRef& tensor) {
  if (device.is_cpu()) return tensor;
  const TensorRef moved = temporary(tensor.dtype(), {tensor.size()}, device);
  copy(with_layout(tensor, moved.layout()), moved);
  return with_layout(moved, tensor.layout());
}

}  // namespace

FileOperands::FileOperands(std::span<const std::string> operands)
    : described_(operands.size(), EinsumOperand(DType{}, Layout())) {
  std::map<std::string, std::size_t> places;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    auto [path, member] = parse_tensor_path(operands[i]);
    const auto [place, is_new] = places.try_emplace(path, files_.size());
    if (is_new) files_.push_back({std::move(path)});
    files_[place->second].members[member].push_back(i);
  }
  int open_containers = 0;
  for (auto& [path, members, opened] : files_) {
    opened.emplace(path, members.begin()->first);
    for (const auto& [member, positions] : members) {
      const StoredTensor stored = opened->inspect(member);
      for (const std::size_t i : positions) described_[i] = {stored.dtype, stored.layout};
    }
    if (opened->names().empty() || ++open_containers > most_open_containers) opened.reset();
  }
}

std::vector<ConstTensorRef> FileOperands::load_onto(Device device) && {
  std::vector<ConstTensorRef> tensors(described_.size());
  for (auto& [path, members, opened] : files_) {
    if (!opened) opened.emplace(path, members.begin()->first);
    for (const auto& [member, positions] : members) {
      const ConstTensorRef tensor = moved_to(device, opened->load(member).ref("load"));
      const EinsumOperand& expected = described_[positions.front()];
      if (tensor.dtype() != expected.dtype || tensor.layout() != expected.layout)
        fail<FileError>("load: ", quote(path), ": it changed while it was being read");
      for (const std::size_t i : positions) tensors[i] = tensor;
    }
    opened.reset();
  }
  return tensors;
}

}  // namespace einloom::cli
