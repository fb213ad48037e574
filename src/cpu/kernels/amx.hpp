#pragma once

// The few AMX instructions that the matrix-unit kernel needs, with eight tiles of 16 rows of 64
// bytes. The emulation rounds and flushes as Intel's manual says the hardware does.

#if defined(__linux__)
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include "cpu/kernels/vec.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE {

inline constexpr int tile_rows = 16;
inline constexpr int tile_row_bytes = 64;
inline constexpr int tile_bytes = tile_rows * tile_row_bytes;
/// One piece of a panel, for `panel_size` steps of the sum.
inline constexpr int piece_bytes = 2 * tile_bytes;

/// For an exponent that a normal f32 can have.
EINLOOM_HOT float power_of_two(int exponent) { return bits_as<float>((exponent + 127) << 23); }

#if !defined(EINLOOM_EMULATED)

/// Holds the thread's tile registers while it lives. This is assembly because GCC 12's intrinsics
/// do not tell the compiler which memory they touch.
class Tiles {
 public:
  /// Linux keeps the registers from a process until it asks. From then on every signal frame has
  /// room for them, and a small `sigaltstack` is refused, so this is not called without need.
  static bool request() {
#if defined(__linux__)
    constexpr long request_permission = 0x1023, tile_data = 18;
    return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
#else
    return false;
#endif
  }

  EINLOOM_HOT Tiles() {
    struct alignas(64) Configuration {
      std::uint8_t palette = 1, start_row = 0, reserved[14]{};
      std::uint16_t row_bytes[16]{};
      std::uint8_t rows[16]{};
    } configuration;
    for (int i = 0; i < 8; ++i) {
      configuration.row_bytes[i] = tile_row_bytes;
      configuration.rows[i] = tile_rows;
    }
    asm volatile("ldtilecfg %0" : : "m"(configuration));
  }
  EINLOOM_HOT ~Tiles() { asm volatile("tilerelease"); }
  Tiles(const Tiles&) = delete;
  Tiles& operator=(const Tiles&) = delete;

  template <int To>
  EINLOOM_HOT void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(To));
  }

  /// `Passing` keeps the data from pushing other things out of L1.
  template <int To, bool Passing>
  EINLOOM_HOT void load(const void* from) {
    constexpr std::int64_t stride = tile_row_bytes;
    if constexpr (Passing) {
      asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2"
                   :
                   : "r"(from), "r"(stride), "i"(To)
                   : "memory");
    } else {
      asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(To) : "memory");
    }
  }

  template <int From>
  EINLOOM_HOT void store(void* to, std::int64_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(From) : "memory");
  }

  /// Sum[m][n] += First[m][k] . Second[k][n], where each entry of a factor is a pair of bf16.
  template <int Sum, int First, int Second>
  EINLOOM_HOT void multiply() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sum), "i"(First), "i"(Second));
  }
};

#else

class Tiles {
 public:
  static bool request() { return true; }

  template <int To>
  void zero() {
    for (Words& row : tile_[To]) row = Words{};
  }

  template <int To, bool Passing>
  void load(const void* from) {
    __builtin_memcpy(tile_[To], from, tile_bytes);
  }

  template <int From>
  void store(void* to, std::int64_t stride) {
    for (int m = 0; m < tile_rows; ++m) {
      __builtin_memcpy(static_cast<char*>(to) + m * stride, &tile_[From][m], tile_row_bytes);
    }
  }

  // The two halves of the pairs are summed apart, from zero, and only then added to the tile.
  template <int Sum, int First, int Second>
  void multiply() {
    for (int m = 0; m < tile_rows; ++m) {
      Floats low{}, high{};
      for (int k = 0; k < tile_rows; ++k) {
        const Words x = Words{} + tile_[First][m][k], y = tile_[Second][k];
        low = flushed(low + flushed(x << 16) * flushed(y << 16));
        high = flushed(high + flushed(x & 0xFFFF0000U) * flushed(y & 0xFFFF0000U));
      }
      tile_[Sum][m] = bits_as<Words>(flushed(flushed(tile_[Sum][m]) + flushed(low + high)));
    }
  }

 private:
  using Words = Vec<std::uint32_t, 16>;
  using Floats = Vec<float, 16>;

  Words tile_[8][tile_rows];
};

#endif

}  // namespace einloom::detail::cpu::EINLOOM_TABLE
