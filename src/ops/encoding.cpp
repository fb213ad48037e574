#include "ops/encoding.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>

#include "core/dtypes.hpp"

namespace einloom::detail {
namespace {

// A complex element is two words, each swapped by itself. Axes are innermost first.
template <class Word>
void copy_words(std::span<const CopyAxis> axes, int words, bool swaps, const std::byte* from,
                std::byte* to) {
  const CopyAxis axis = axes.back();
  for (std::int64_t i = 0; i < axis.extent; ++i) {
    const std::byte* const source = from + i * axis.from;
    std::byte* const target = to + i * axis.to;
    if (axes.size() > 1) {
      copy_words<Word>(axes.first(axes.size() - 1), words, swaps, source, target);
      continue;
    }
    for (int k = 0; k < words; ++k) {
      Word word;
      std::memcpy(&word, source + k * sizeof word, sizeof word);
      if (swaps) word = swap_bytes(word);
      std::memcpy(target + k * sizeof word, &word, sizeof word);
    }
  }
}

}  // namespace

void transcode(Encoding encoding, DType dtype, std::vector<CopyAxis> axes, const std::byte* from,
               std::byte* to) {
  std::ranges::sort(axes, {}, [](const CopyAxis& axis) { return std::abs(axis.to); });
  if (axes.empty()) axes.push_back({1, 0, 0});
  const std::size_t size = size_of(real_type(dtype));
  const auto copy = size == 8   ? copy_words<std::uint64_t>
                    : size == 4 ? copy_words<std::uint32_t>
                    : size == 2 ? copy_words<std::uint16_t>
                                : copy_words<std::uint8_t>;
  copy(axes, is_complex(dtype) ? 2 : 1, encoding == Encoding::swapped, from, to);
}

}  // namespace einloom::detail
