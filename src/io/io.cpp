// The public functions, and what may be saved in which format.

#include <einloom/io.hpp>

#include <bit>
#include <set>

#include "core/dtypes.hpp"
#include "core/utf8.hpp"
#include "io/formats.hpp"
#include "io/tensor_file.hpp"
#include "ops/staging.hpp"

static_assert(std::endian::native == std::endian::little, "elements are written as they lie");

namespace einloom {
namespace detail {
namespace {

/// A ZIP entry's name has a 16-bit length.
constexpr std::size_t longest_name = 65'000;

Format format_to_write(const std::string& path) {
  const std::optional<Format> format = format_of_name(path);
  if (!format) fail<FileError>("the name must end in .npy, .npz or .safetensors");
  return *format;
}

void require_type(Format format, DType dtype) {
  if (size_of(dtype) == 0) fail<TypeError>("there is no ", dtype);
  if (format == Format::safetensors && safetensors_type_name(dtype).empty()) {
    fail<FileError>("safetensors has no type for ", dtype, "; use .npy or .npz");
  }
  if (format != Format::safetensors && npy_type_name(dtype).empty()) {
    fail<FileError>("NumPy's formats have no type for ", dtype, "; use .safetensors");
  }
}

void require_name(Format format, std::string_view name) {
  if (format == Format::npy)
    fail<FileError>("an .npy file holds no names; use .npz or .safetensors");
  bool valid =
      name.size() <= longest_name && (format != Format::safetensors || name != metadata_key);
  for (std::string_view rest = name; valid && !rest.empty();) {
    const CodePoint character = decode_utf8(rest);
    valid = character.value != 0;
    rest.remove_prefix(character.length);
  }
  if (!valid)
    fail<FileError>("the name ", quote(name), " is reserved, too long, or not UTF-8 text");
}

}  // namespace

DenseBytes::DenseBytes(const ConstTensorRef& tensor)
    : dense_(dense_on_host(tensor, tensor.dtype())) {}

std::string_view DenseBytes::bytes() const {
  return {static_cast<const char*>(dense_.data()),
          static_cast<std::size_t>(dense_.size()) * dense_.element_size()};
}

void check_saveable(const std::string& path, DType dtype, Member member) {
  naming_file("save", path, {}, [&] {
    const Format format = format_to_write(path);
    require_type(format, dtype);
    if (member) require_name(format, *member);
    const AtomicFile trial(path);
  });
}

TensorCore load_as(DType dtype, const std::string& path, Member member) {
  TensorFile file(path, member);
  const StoredTensor stored = file.inspect(member);
  naming_file("load", path, member, [&] {
    if (stored.dtype != dtype) fail<TypeError>("it holds ", stored.dtype, ", not ", dtype);
  });
  TensorCore tensor = file.load(member);
  if (!stored.layout.is_contiguous()) {
    naming_file("load", path, member, [&] {
      TensorCore rows(Host::memory(), dtype, stored.layout.shape(), Contents::uninitialized);
      copy(tensor.ref("load"), rows.ref("load"));
      tensor = std::move(rows);
    });
  }
  tensor.set_name(std::string(member.value_or("")));
  return tensor;
}

}  // namespace detail

using namespace detail;

std::vector<std::string> list_members(const std::string& path) { return TensorFile(path).names(); }

StoredTensor inspect(const std::string& path, Member member) {
  return TensorFile(path, member).inspect(member);
}

TensorRef load_any(const std::string& path, Member member) {
  return TensorFile(path, member).load(member).ref("load");
}

void save(const std::string& path, const ConstTensorRef& tensor) {
  if (format_of_name(path) != Format::npy)
    return save(path, {{std::string(default_member), tensor}});
  naming_file("save", path, {}, [&] {
    require_type(Format::npy, tensor.dtype());
    AtomicFile file(path);
    write_npy(file, tensor);
    file.commit();
  });
}

void save(const std::string& path, std::span<const NamedTensor> tensors) {
  naming_file("save", path, {}, [&] {
    const Format format = format_to_write(path);
    if (format == Format::npy) require_name(format, {});
    std::set<std::string_view> seen;
    for (const auto& [name, tensor] : tensors) {
      require_name(format, name);
      require_type(format, tensor.dtype());
      if (!seen.insert(name).second) fail<FileError>("the name ", quote(name), " is given twice");
    }
    AtomicFile file(path);
    (format == Format::npz ? write_npz : write_safetensors)(file, tensors);
    file.commit();
  });
}

}  // namespace einloom
