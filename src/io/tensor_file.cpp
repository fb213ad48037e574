#include "io/tensor_file.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/dtypes.hpp"

namespace einloom::detail {
namespace {

/// Enough to find a misspelling in, few enough for one line.
constexpr std::size_t most_names_listed = 20;
/// Enough to tell the formats apart, and to recognise a web page or a Git LFS pointer by eye.
constexpr std::uint64_t opening_bytes = 24;

std::unique_ptr<Container> open_container(const std::string& path) {
  auto file = std::make_unique<InputFile>(path);
  const std::string start = file->read_text(std::min(file->size(), opening_bytes), "the header");
  file->seek(0);
  if (start.empty()) fail<FileError>("it is empty");
  if (start.starts_with(npy_magic) || npy_magic.starts_with(start))
    return open_npy(std::move(file));
  // Safetensors has no magic string, only the length of its header, which may spell another's.
  const bool has_length = start.size() < 8 || start[7] == '\0';
  if (has_length && start.size() > 8 && start[8] == '{') return open_safetensors(std::move(file));
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6"))
    return open_npz(path, file->size());
  if (has_length && format_of_name(path) == Format::safetensors)
    return open_safetensors(std::move(file));
  if (start.starts_with('\x80')) fail<FileError>("it is a Python pickle, which is never read");
  fail<FileError>("it is not an .npy, .npz or safetensors file: it opens with ", quote(start));
}

std::string listing(const std::vector<std::string>& names) {
  if (names.empty()) return "it holds no named tensors";
  std::vector<std::string> shown;
  for (const std::string& name : names) {
    if (shown.size() < most_names_listed) shown.push_back(quote(name));
  }
  const std::size_t rest = names.size() - shown.size();
  return concat("it holds ", join(shown), rest != 0 ? concat(" and ", rest, " more") : "");
}

template <class Word>
void swap_words(void* data, std::size_t bytes) {
  for (Word& word : std::span(static_cast<Word*>(data), bytes / sizeof(Word)))
    word = swap_bytes(word);
}

TensorCore read_tensor(Container& container, const Header& header) {
  const auto& [dtype, layout] = header.tensor;
  TensorCore tensor(Host::memory(), dtype, layout, Contents::uninitialized);
  void* data = tensor.ref("load").data();
  const std::size_t bytes = header.data_bytes();
  container.read_data(data, bytes);
  const std::size_t word = header.is_big_endian ? size_of(real_type(dtype)) : 1;
  if (word == 2) swap_words<std::uint16_t>(data, bytes);
  if (word == 4) swap_words<std::uint32_t>(data, bytes);
  if (word == 8) swap_words<std::uint64_t>(data, bytes);
  if (dtype == DType::boolean) {
    // NumPy takes any other byte for true; in C++ it is undefined behaviour.
    for (std::uint8_t& byte : std::span(static_cast<std::uint8_t*>(data), bytes))
      byte = byte != 0 ? 1 : 0;
  }
  return tensor;
}

}  // namespace

TensorFile::TensorFile(std::string path, Member member)
    : path_(std::move(path)),
      container_(naming_file("load", path_, member, [&] { return open_container(path_); })) {}

StoredTensor TensorFile::inspect(Member member) {
  return naming_file("load", path_, member, [&] { return open(member).tensor; });
}

TensorCore TensorFile::load(Member member) {
  return naming_file("load", path_, member, [&] { return read_tensor(*container_, open(member)); });
}

Header TensorFile::open(Member member) {
  if (!member) {
    if (container_->size() != 1) fail<FileError>("a member must be named; ", listing(names()));
    return container_->open(0);
  }
  const auto name_of = [this](std::size_t index) -> std::string_view { return names()[index]; };
  if (by_name_.size() != names().size()) {
    by_name_.resize(names().size());
    std::iota(by_name_.begin(), by_name_.end(), 0);
    std::ranges::sort(by_name_, {}, name_of);
  }
  auto matches = std::ranges::equal_range(by_name_, *member, {}, name_of);
  if (const std::string_view suffix = container_->suffix();
      matches.empty() && member->ends_with(suffix)) {
    const std::string_view bare = member->substr(0, member->size() - suffix.size());
    matches = std::ranges::equal_range(by_name_, bare, {}, name_of);
  }
  if (matches.empty()) fail<FileError>("there is no such member; ", listing(names()));
  if (matches.size() > 1) fail<FileError>(matches.size(), " members have that name");
  return container_->open(matches.front());
}

}  // namespace einloom::detail
