#pragma once

// This table's panel kernels. See `panel::Kernels`.

#include "cpu/kernels/panels.hpp"
#include "cpu/kernels/vec.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE::panel {

using namespace cpu::panel;

/// What the words of a micro-panel stand for.
enum class Form : std::uint8_t {
  real,
  complex,  ///< two words to an element, as in the tensor
  parts,    ///< one word for a complex element
  pairs,    ///< one word for two steps of bf16
};

/// A micro-tile is so many vectors by so many broadcast words. It fills the registers, but for one
/// step's operands, and for a product where there is no fused multiply-add.
inline constexpr int tile_vectors = vector_registers == 16 && vector_bytes == 16 ? 2 : 3;
inline constexpr int tile_words = vector_registers / 4;

template <class T, Form F>
struct Shape {
  static constexpr int words = F == Form::complex ? 2 : 1;
  static constexpr int element_bytes = words * sizeof(T);
  static constexpr int vector_rows = lanes<T> / words;
  static constexpr int rows = tile_vectors * vector_rows, columns = tile_words / words;
};

/// Packs micro-panels of left, which is side 0, or of right.
template <class T, Form F, int Side>
void pack(const Source& from, Panels to);

extern const PanelKernels kernels;

}  // namespace einloom::detail::cpu::EINLOOM_TABLE::panel
