#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <einloom/einsum.hpp>

#include "io/tensor_file.hpp"

namespace einloom::cli {

/// The operands that are in files. A container is opened once, however many of them it holds.
class FileOperands {
 public:
  /// Reads the headers of the operands, each as `parse_tensor_path` takes it.
  explicit FileOperands(std::span<const std::string> operands);

  const std::vector<EinsumOperand>& described() const { return described_; }

  /// Reads each tensor once, however often it is named, and keeps its layout on the way to a GPU.
  std::vector<ConstTensorRef> load_onto(Device device) &&;

 private:
  struct File {
    std::string path;
    /// The positions of the operands that name each member.
    std::map<std::optional<std::string>, std::vector<std::size_t>> members;
    std::optional<detail::TensorFile> opened;
  };

  std::vector<File> files_;
  std::vector<EinsumOperand> described_;
};

}  // namespace einloom::cli
