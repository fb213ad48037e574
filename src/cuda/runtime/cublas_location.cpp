#include "cuda/runtime/cublas_location.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <vector>

#include "core/message.hpp"
#include "cuda/runtime/runtime.hpp"

namespace einloom::detail::cuda {
namespace {

/// The functions that einloom calls are the same in both.
constexpr std::array names{"libcublas.so.13", "libcublas.so.12"};

struct Directories {
  std::mutex mutex;
  std::vector<std::string> paths;
};

Directories& suggested() {
  static Directories& directories = *new Directories;
  return directories;
}

bool is_loaded(const char* name) {
  void* library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  if (library != nullptr) dlclose(library);
  return library != nullptr;
}

/// The loader looks for the file even when it may not load it, and complains only if there is none.
bool loader_finds(const char* name) { return is_loaded(name) || dlerror() == nullptr; }

bool exists(const std::string& path) { return access(path.c_str(), R_OK) == 0; }

}  // namespace

void CudaRuntime::look_for_blas_in(std::string_view directory) const {
  const std::lock_guard lock(suggested().mutex);
  suggested().paths.emplace_back(directory);
}

std::string locate_cublas() {
  for (const char* name : names) {
    if (is_loaded(name)) return name;
  }
  const std::lock_guard lock(suggested().mutex);
  for (const std::string& directory : suggested().paths) {
    for (const char* name : names) {
      if (std::string path = concat(directory, '/', name); exists(path)) return path;
    }
  }
  for (const char* name : names) {
    if (loader_finds(name)) return name;
    if (std::string path = concat(EINLOOM_CUDA_LIBRARY_DIR, '/', name); exists(path)) return path;
  }
  return {};
}

}  // namespace einloom::detail::cuda
