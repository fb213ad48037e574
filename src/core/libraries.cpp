#include "core/libraries.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <mutex>

namespace einloom::detail {
namespace {

// A child would inherit the loader's lock held, so a fork waits for a walk to end.
constinit std::mutex walking;
void end_walk() { walking.unlock(); }
[[maybe_unused]] const int fork_handlers =
    pthread_atfork([] { walking.lock(); }, end_walk, end_walk);

/// Calls `visit` for each loaded object, until it returns true. It may not call the loader.
template <class Visit>
void walk(Visit visit) {
  const std::lock_guard lock(walking);
  const auto step = [](dl_phdr_info* object, std::size_t, void* visitor) {
    return (*static_cast<Visit*>(visitor))(*object) ? 1 : 0;
  };
  dl_iterate_phdr(step, &visit);
}

class MappedFile {
 public:
  explicit MappedFile(const char* path) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    const auto size = static_cast<std::size_t>(lseek(file, 0, SEEK_END));
    if (void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0); data != MAP_FAILED)
      bytes_ = {static_cast<std::byte*>(data), size};
    close(file);
  }
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() { munmap(bytes_.data(), bytes_.size()); }

  /// Empty if that is not within the file.
  template <class T>
  std::span<const T> at(std::size_t offset, std::size_t bytes) const {
    if (offset > bytes_.size() || bytes > bytes_.size() - offset || offset % alignof(T) != 0)
      return {};
    return {reinterpret_cast<const T*>(bytes_.data() + offset), bytes / sizeof(T)};
  }

 private:
  std::span<std::byte> bytes_;
};

/// A package may have been upgraded under a running program. Then its notes, which hold the build
/// ID, or its segments differ.
bool is_image_of(const MappedFile& file, const Elf64_Ehdr& header, const link_map& library) {
  const auto segments = file.at<Elf64_Phdr>(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
  const auto is_loaded = [&](const Elf64_Phdr& segment) {
    if (segment.p_type != PT_NOTE) return true;
    const auto notes = file.at<char>(segment.p_offset, segment.p_filesz);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers
    const auto* loaded = reinterpret_cast<const char*>(library.l_addr + segment.p_vaddr);
    return std::ranges::equal(notes, std::span(loaded, segment.p_filesz));
  };
  bool has_same_segments = false;
  walk([&](const dl_phdr_info& object) {
    if (object.dlpi_addr != library.l_addr) return false;
    has_same_segments = !segments.empty() && object.dlpi_phnum == segments.size() &&
                        std::memcmp(object.dlpi_phdr, segments.data(), segments.size_bytes()) == 0;
    return true;
  });
  return has_same_segments && std::ranges::all_of(segments, is_loaded);
}

}  // namespace

void* Library::exported(const char* name) const { return dlsym(handle_, name); }

void* Library::private_variable(std::string_view name, std::size_t bytes) const {
  link_map* library = nullptr;
  if (dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&library)) != 0) return nullptr;
  const MappedFile file(library->l_name);
  const auto header = file.at<Elf64_Ehdr>(0, sizeof(Elf64_Ehdr));
  if (header.empty() || !is_image_of(file, header[0], *library)) return nullptr;

  const auto sections =
      file.at<Elf64_Shdr>(header[0].e_shoff, header[0].e_shnum * sizeof(Elf64_Shdr));
  const auto table = std::ranges::find(sections, SHT_SYMTAB, &Elf64_Shdr::sh_type);
  if (table == sections.end() || table->sh_link >= sections.size()) return nullptr;
  const auto names =
      file.at<char>(sections[table->sh_link].sh_offset, sections[table->sh_link].sh_size);
  const auto is_wanted = [&](const Elf64_Sym& symbol) {
    return ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_size == bytes &&
           symbol.st_shndx < sections.size() &&
           (sections[symbol.st_shndx].sh_flags & SHF_WRITE) != 0 &&
           symbol.st_name + name.size() < names.size() &&
           names[symbol.st_name + name.size()] == '\0' &&
           std::string_view(&names[symbol.st_name], name.size()) == name;
  };
  const auto symbols = file.at<Elf64_Sym>(table->sh_offset, table->sh_size);
  if (std::ranges::count_if(symbols, is_wanted) != 1) return nullptr;
  const Elf64_Addr address = library->l_addr + std::ranges::find_if(symbols, is_wanted)->st_value;
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

Libraries find_libraries(std::span<const std::string_view> names) {
  std::array<const char*, max_libraries_of_a_kind> paths{};
  std::size_t count = 0;
  walk([&](const dl_phdr_info& object) {
    const std::string_view path = object.dlpi_name;
    const std::string_view file = path.substr(path.rfind('/') + 1);
    if (std::ranges::any_of(names, [&](auto name) { return file.find(name) != file.npos; }))
      paths[count++] = object.dlpi_name;
    return count == paths.size();
  });
  Libraries libraries;
  Library* next = libraries.data();
  for (const char* path : std::span(paths).first(count)) {
    if (void* const handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD)) *next++ = Library(handle);
  }
  return libraries;
}

std::uint64_t library_loads() {
  std::uint64_t loads = 0;
  walk([&](const dl_phdr_info& object) {
    loads = object.dlpi_adds;
    return true;
  });
  return loads;
}

}  // namespace einloom::detail
