#pragma once

// A warp's share of a tile, summed on the tensor cores in blocks of 16 by 8. Inputs are read in
// fragments of 16 lines, as four registers a lane: see matrix_unit.cuh.

#include "cuda/kernels/gett/stage.cuh"
#include "cuda/kernels/matrix_unit.cuh"

namespace einloom::detail::cuda {

// Each way to multiply makes an `Operand` of a register, and has `multiply`.

template <DType Half>
struct Halves {
  using Operand = std::uint32_t;
  EINLOOM_DEVICE static Operand prepare(Role /*side*/, std::uint32_t pair) { return pair; }
  EINLOOM_DEVICE static void multiply(float (&sum)[4], const Operand (&a)[4],
                                      const Operand (&b)[2]) {
    multiply_halves<Half == DType::bf16>(sum, a, b);
  }
};

/// Cuts the other bits off, since rounding up could overflow. One stays if they are all that tells
/// a number from zero, or a NaN from an infinity.
EINLOOM_DEVICE std::uint32_t to_tf32(float x) {
  constexpr std::uint32_t last_bit = ~tf32_bits + 1;
  const float cut = __uint_as_float(__float_as_uint(x) & tf32_bits);
  return __float_as_uint(cut) | (cut + cut == cut && cut != x ? last_bit : 0);
}

struct Tf32 {
  using Operand = std::uint32_t;
  EINLOOM_DEVICE static Operand prepare(Role /*side*/, float x) { return to_tf32(x); }
  EINLOOM_DEVICE static void multiply(float (&sum)[4], const Operand (&a)[4],
                                      const Operand (&b)[2]) {
    multiply_tf32(sum, a, b);
  }
};

/// x y is high high + high low + low high, to about 20 bits. An infinity must not meet the other
/// side's low piece, which may be zero or of either sign, so the cross terms take 0 for it.
template <bool LeftHasLow, bool RightHasLow>
struct SplitTf32 {
  struct Operand {
    std::uint32_t high;
    std::uint32_t finite_high;
    std::uint32_t low;
  };

  EINLOOM_DEVICE static Operand prepare(Role side, float x) {
    const bool has_low = side == A ? LeftHasLow : RightHasLow;
    const std::uint32_t high = has_low ? to_tf32(x) : __float_as_uint(x);
    const float low = x - __uint_as_float(high);
    const bool is_finite = low == low;
    return {high, is_finite ? high : 0, is_finite ? __float_as_uint(low) & tf32_bits : 0};
  }

  EINLOOM_DEVICE static void multiply(float (&sum)[4], const Operand (&a)[4],
                                      const Operand (&b)[2]) {
    const auto add = [&](auto left, auto right) {
      multiply_tf32(sum, {a[0].*left, a[1].*left, a[2].*left, a[3].*left},
                    {b[0].*right, b[1].*right});
    };
    if constexpr (LeftHasLow) add(&Operand::low, &Operand::finite_high);
    if constexpr (RightHasLow) add(&Operand::finite_high, &Operand::low);
    add(&Operand::high, &Operand::high);
  }
};

struct Doubles {
  using Operand = double;
  EINLOOM_DEVICE static Operand prepare(Role /*side*/, double x) { return x; }
  EINLOOM_DEVICE static void multiply(double (&sum)[4], const Operand (&a)[4],
                                      const Operand (&b)[2]) {
    multiply_doubles(sum, a, b);
  }
};

template <GettShape Shape>
class MatrixSums : Tile<Shape> {
 public:
  EINLOOM_DEVICE explicit MatrixSums(const GettParameters& parameters) : p_(parameters) {}

  template <class Stage>
  EINLOOM_DEVICE static LineAndDepth own_place() {
    const int first = Base::first_line(Stage::side);
    if constexpr (loads_matrices<Stage>) {
      const int row = threadIdx.x % 8;
      const auto [line, k] = quarter(Stage::side, threadIdx.x % warp_size / 8);
      return {first + line + (Stage::by_depth ? row : 0), k + (Stage::by_depth ? 0 : row)};
    } else {
      return {first + Base::lane_along(A), Base::lane_along(B)};
    }
  }

  /// Adds the products of the stages' first `count` folded indices, or of zeros after them too.
  template <class Left, class Right>
  EINLOOM_DEVICE void add_product(const Left& a, const Right& b, int count) {
    if constexpr (Shape.unit == Unit::halves) {
      if (p_.array[A].dtype == DType::f16) return add_by<Halves<DType::f16>>(a, b, Shape.depth);
      add_by<Halves<DType::bf16>>(a, b, Shape.depth);
    } else if constexpr (Shape.unit == Unit::split_tf32) {
      if (p_.side[A].fits_tf32) return add_by<SplitTf32<false, true>>(a, b, count);
      if (p_.side[B].fits_tf32) return add_by<SplitTf32<true, false>>(a, b, count);
      add_by<SplitTf32<true, true>>(a, b, count);
    } else {
      add_by<std::conditional_t<Shape.unit == Unit::tf32, Tf32, Doubles>>(a, b, count);
    }
  }

  /// Gives each sum with its row and column, counted from the thread's first.
  template <class Visitor>
  EINLOOM_DEVICE void for_each(Visitor visitor) const {
#pragma unroll
    for (int block = 0; block < blocks_down * blocks_across; ++block) {
      const int i = block / blocks_across;
      const int j = block % blocks_across;
#pragma unroll
      for (int n = 0; n < 4; ++n) {
        visitor(16 * i + 8 * (n / 2), 8 * j + n % 2, as_number(sums_[i][j], n));
      }
    }
  }

 private:
  using Base = Tile<Shape>;
  using typename Base::Number;
  using typename Base::Word;
  using Register = std::conditional_t<Shape.unit == Unit::halves, std::uint32_t, Word>;

  static constexpr int blocks_down = Shape.part_rows / 16;
  static constexpr int blocks_across = Shape.part_columns / 8;
  static constexpr int parts = is_complex_value<Word> ? 2 : 1;
  using Block = std::conditional_t<Shape.unit == Unit::doubles, double, float>[parts][4];

  /// That instruction moves 32 bits to a lane, and can transpose only halves of them.
  template <class Stage>
  static constexpr bool loads_matrices =
      sizeof(Word) == 2 || (sizeof(Word) == 4 && Stage::by_depth);

  /// The quarter of a fragment that each register is from. B's fragment serves two blocks.
  EINLOOM_DEVICE static LineAndDepth quarter(Role side, int number) {
    constexpr int half = Base::depth_unit / 2;
    return side == A ? LineAndDepth{number % 2 * 8, number / 2 * half}
                     : LineAndDepth{number / 2 * 8, number % 2 * half};
  }

  template <class By, class Stage>
  EINLOOM_DEVICE void read(const Stage& stage, int line,
                           typename By::Operand (&fragment)[parts][4]) const {
    Register registers[4];
    if constexpr (loads_matrices<Stage>) {
      load_matrices<!Stage::by_depth>(registers, stage.at(line, 0));
    } else {
#pragma unroll
      for (int n = 0; n < 4; ++n) {
        const LineAndDepth within = quarter(Stage::side, n);
        registers[n] = read_memory(stage.at(line + within.line, within.k));
      }
    }
#pragma unroll
    for (int n = 0; n < 4; ++n) {
      if constexpr (parts == 1) {
        fragment[0][n] = By::prepare(Stage::side, registers[n]);
      } else {
        const Word z = conjugated_if(p_.side[Stage::side].conjugates, registers[n]);
        fragment[0][n] = By::prepare(Stage::side, z.real);
        fragment[1][n] = By::prepare(Stage::side, z.imag);
      }
    }
  }

  template <class By, class Left, class Right>
  EINLOOM_DEVICE void add_by(const Left& a, const Right& b, int count) {
    using Fragment = typename By::Operand[parts][4];
    // The slower units hide their loads without help, and have no registers to spare.
#pragma unroll(Shape.unit == Unit::halves ? Shape.depth : 1)
    for (int k = 0; k < count; k += Base::depth_unit) {
      Fragment right[blocks_across / 2];
#pragma unroll
      for (int j = 0; j < blocks_across / 2; ++j) read<By>(b.from(k), 16 * j, right[j]);
#pragma unroll
      for (int i = 0; i < blocks_down; ++i) {
        Fragment left;
        read<By>(a.from(k), 16 * i, left);
#pragma unroll
        for (int j = 0; j < blocks_across; ++j) {
          multiply<By>(sums_[i][j], left, right[j / 2], j % 2 * 2);
        }
      }
    }
  }

  /// By the two registers of `b` from `n` on. A complex product is four real ones.
  template <class By, class Operand>
  EINLOOM_DEVICE static void multiply(Block& sum, const Operand (&a)[parts][4],
                                      const Operand (&b)[parts][4], int n) {
    By::multiply(sum[0], a[0], {b[0][n], b[0][n + 1]});
    if constexpr (parts == 2) {
      By::multiply(sum[1], a[0], {b[1][n], b[1][n + 1]});
      By::multiply(sum[0], a[1], {-b[1][n], -b[1][n + 1]});
      By::multiply(sum[1], a[1], {b[0][n], b[0][n + 1]});
    }
  }

  EINLOOM_DEVICE static Number as_number(const Block& block, int n) {
    if constexpr (parts == 1) {
      return static_cast<Number>(block[0][n]);
    } else {
      return convert<Number>(Complex<double>{block[0][n], block[1][n]});
    }
  }

  const GettParameters& p_;
  Block sums_[blocks_down][blocks_across] = {};
};

}  // namespace einloom::detail::cuda
