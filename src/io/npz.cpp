// An .npz file is a ZIP archive of .npy files, each named after its tensor.

#include <zip.h>

#include <algorithm>
#include <array>
#include <list>

#include "core/checked.hpp"
#include "io/formats.hpp"

namespace einloom::detail {
namespace {

constexpr std::string_view entry_suffix = ".npy";
/// The most that deflate can expand its input, by the construction of the format.
constexpr std::uint64_t deflate_ratio = 1032;
/// zlib counts in 32 bits, so no single read may be much longer.
constexpr std::size_t longest_read = std::size_t{1} << 28;

struct Close {
  void operator()(zip_t* archive) const { zip_discard(archive); }
  void operator()(zip_file_t* file) const { zip_fclose(file); }
};
using Archive = std::unique_ptr<zip_t, Close>;

Archive open_archive(const std::string& path, int flags) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), flags, &code));
  if (archive != nullptr) return archive;
  if (code == ZIP_ER_NOZIP)
    fail<FileError>("it is truncated or damaged: its ZIP directory is missing");
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  fail<FileError>("cannot open it as a ZIP archive: ", cause);
}

class Entry final : public Source {
 public:
  Entry(zip_t* archive, std::size_t index, std::uint64_t archive_bytes) {
    zip_stat_t status;
    if (zip_stat_index(archive, index, 0, &status) != 0) fail<FileError>(zip_strerror(archive));
    if (status.comp_method != ZIP_CM_STORE && status.comp_method != ZIP_CM_DEFLATE) {
      fail<FileError>("its ZIP compression method ", status.comp_method,
                      " is not one that NumPy writes");
    }
    const std::uint64_t packed = std::min<std::uint64_t>(status.comp_size, archive_bytes);
    if (status.size >
        saturating_mul(packed, status.comp_method == ZIP_CM_STORE ? 1 : deflate_ratio)) {
      fail<FileError>("its ZIP directory claims ", status.size, " bytes, which ", packed,
                      " cannot hold");
    }
    remaining_ = status.size;
    file_.reset(zip_fopen_index(archive, index, 0));
    if (file_ == nullptr) fail<FileError>(zip_strerror(archive));
  }

  std::uint64_t remaining() const override { return remaining_; }

  /// libzip compares the checksum only when a read finds the end.
  void verify() {
    std::array<char, 4096> rest{};
    while (remaining_ != 0)
      read_some(rest.data(), std::min<std::uint64_t>(rest.size(), remaining_));
    if (read_raw(rest.data(), 1) != 0) fail<FileError>("it is longer than its ZIP directory says");
  }

 private:
  std::size_t read_raw(void* into, std::size_t bytes) {
    const zip_int64_t count = zip_fread(file_.get(), into, std::min(bytes, longest_read));
    if (count < 0) fail<FileError>("it is damaged: ", zip_file_strerror(file_.get()));
    return static_cast<std::size_t>(count);
  }

  std::size_t read_some(void* into, std::size_t bytes) override {
    const std::size_t count = read_raw(into, bytes);
    if (count == 0) fail<FileError>("it is truncated: ", remaining_, " bytes are missing");
    remaining_ -= count;
    return count;
  }

  std::unique_ptr<zip_file_t, Close> file_;
  std::uint64_t remaining_ = 0;
};

class Npz final : public Container {
 public:
  Npz(const std::string& path, std::uint64_t file_bytes)
      : archive_(open_archive(path, ZIP_RDONLY)), file_bytes_(file_bytes) {
    const zip_int64_t count = zip_get_num_entries(archive_.get(), 0);
    for (zip_int64_t index = 0; index < count; ++index) {
      const char* stored =
          zip_get_name(archive_.get(), static_cast<zip_uint64_t>(index), ZIP_FL_ENC_RAW);
      std::string_view name = stored != nullptr ? stored : "";
      if (name.ends_with(entry_suffix)) name.remove_suffix(entry_suffix.size());
      names_.emplace_back(name);
    }
  }

  const std::vector<std::string>& names() const override { return names_; }
  std::string_view suffix() const override { return entry_suffix; }

  Header open(std::size_t member) override {
    return read_npy_header(entry_.emplace(archive_.get(), member, file_bytes_));
  }

  void read_data(void* into, std::size_t bytes) override {
    entry_->read(into, bytes, "the data");
    entry_->verify();
  }

 private:
  Archive archive_;
  std::uint64_t file_bytes_;
  std::vector<std::string> names_;
  std::optional<Entry> entry_;
};

zip_buffer_fragment_t fragment(std::string_view bytes) {
  return {reinterpret_cast<zip_uint8_t*>(const_cast<char*>(bytes.data())), bytes.size()};
}

}  // namespace

std::unique_ptr<Container> open_npz(const std::string& path, std::uint64_t file_bytes) {
  return std::make_unique<Npz>(path, file_bytes);
}

void write_npz(AtomicFile& file, std::span<const NamedTensor> tensors) {
  if (tensors.empty()) {
    // libzip writes no empty archive. One is a bare end-of-directory record.
    return file.write(concat("PK\5\6", std::string(18, '\0')));
  }
  std::list<std::pair<std::string, DenseBytes>> contents;  // libzip reads them when it closes
  Archive archive = open_archive(file.draft_path(), ZIP_CREATE | ZIP_TRUNCATE);
  const auto check = [&archive](bool succeeded) {
    if (!succeeded) fail<FileError>("cannot write it: ", zip_strerror(archive.get()));
  };
  for (const auto& [name, tensor] : tensors) {
    const auto& [header, data] =
        contents.emplace_back(make_npy_header(tensor.dtype(), tensor.shape()), DenseBytes(tensor));
    std::array fragments{fragment(header), fragment(data.bytes())};
    zip_source_t* source =
        zip_source_buffer_fragment(archive.get(), fragments.data(), tensor.empty() ? 1 : 2, 0);
    check(source != nullptr);
    const zip_int64_t index =
        zip_file_add(archive.get(), concat(name, entry_suffix).c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) zip_source_free(source);
    check(index >= 0 && zip_set_file_compression(archive.get(), static_cast<zip_uint64_t>(index),
                                                 ZIP_CM_STORE, 0) == 0);
  }
  check(zip_close(archive.get()) == 0);
  [[maybe_unused]] const zip_t* freed_by_closing = archive.release();
}

}  // namespace einloom::detail
