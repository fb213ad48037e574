#include "cpu/runtime/openblas.hpp"

#include <bit>

namespace einloom::detail::cpu {
namespace {

/// The least that OPENBLAS_THREAD_TIMEOUT can ask for.
constexpr unsigned shortest_spin = 1U << 4;

unsigned* find_spin_cycles(const Library& library) {
  if (library.function<void()>("blas_thread_init") == nullptr) return nullptr;
  auto* const found =
      static_cast<unsigned*>(library.private_variable("thread_timeout", sizeof(unsigned)));
  return found != nullptr && std::has_single_bit(std::atomic_ref(*found).load()) ? found : nullptr;
}

}  // namespace

void OpenBlasWorkers::survey() {
  // Distributions also install it under the names of the interfaces.
  static constexpr std::array<std::string_view, 4> names{"openblas", "libblas", "libcblas",
                                                         "liblapack"};
  const Libraries libraries = find_libraries(names);
  for (std::size_t i = 0; i < libraries.size() && libraries[i]; ++i) {
    if (copies_[i].library == libraries[i]) continue;
    copies_[i].library = libraries[i];
    copies_[i].spin_cycles = find_spin_cycles(libraries[i]);
  }
}

void OpenBlasWorkers::hush() {
  for (Copy& copy : copies_) {
    if (copy.spin_cycles == nullptr) continue;
    const std::atomic_ref cycles(*copy.spin_cycles);
    // If another copy of einloom has hushed them, it is that one's to release them.
    if (const unsigned usual = cycles.load(); usual > shortest_spin) {
      copy.usual = usual;
      cycles = shortest_spin;
    }
  }
}

void OpenBlasWorkers::release() {
  for (Copy& copy : copies_) {
    if (copy.usual == 0) continue;
    std::atomic_ref(*copy.spin_cycles).store(copy.usual);
    copy.usual = 0;
  }
}

}  // namespace einloom::detail::cpu
