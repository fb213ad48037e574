#pragma once

// A file of any format, opened once for any number of its tensors.

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include <einloom/io.hpp>

#include "io/formats.hpp"

namespace einloom::detail {

/// Each function throws as the public one of its name does, with the file's name on the error.
class TensorFile {
 public:
  /// `member` is only for the error, if the file cannot be opened.
  explicit TensorFile(std::string path, Member member = {});

  const std::vector<std::string>& names() const { return container_->names(); }
  /// How many tensors it holds. That of an .npy has no name.
  std::size_t size() const { return container_->size(); }
  StoredTensor inspect(Member member);
  /// In the order in which it is stored.
  TensorCore load(Member member);

 private:
  Header open(Member member);

  std::string path_;
  std::unique_ptr<Container> container_;
  std::vector<std::size_t> by_name_;  // indices into `names()`; sorted on the first look-up
};

}  // namespace einloom::detail
