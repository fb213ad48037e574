// cuBLAS's two general products, by the rules of its manual, and with sums as coarse as its own.

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <optional>
#include <vector>

#include "cuda/emulator/emulator.hpp"
#include "cuda/emulator/tally.hpp"
#include "support/elements.hpp"

struct cublasContext {
  cudaStream_t stream = nullptr;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
  /// Absent while cuBLAS would allocate its own.
  std::optional<std::size_t> workspace_bytes;
  void* workspace = nullptr;
};

namespace einloom::emulator {
namespace {

using test::Complex;

cublasComputeType_t latest_compute_type = CUBLAS_COMPUTE_16F;

struct Matrix {
  const void* data;
  cudaDataType type;
  cublasOperation_t operation;
  std::int64_t leading;
  std::int64_t batch_stride;

  DType dtype() const { return static_cast<DType>(type); }

  bool can_hold(int rows, int columns) const {
    return leading >= std::max(1, operation == CUBLAS_OP_N ? rows : columns) && batch_stride >= 0 &&
           reinterpret_cast<std::uintptr_t>(data) % size_of(dtype()) == 0;
  }
  std::int64_t position(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    return batch * batch_stride +
           (operation == CUBLAS_OP_N ? row + column * leading : column + row * leading);
  }
  Complex at(int batch, int row, int column) const {
    const Complex value = test::load(dtype(), data, position(batch, row, column));
    return operation == CUBLAS_OP_C ? std::conj(value) : value;
  }
};

/// The type of alpha and beta, if the manual's table has this combination.
std::optional<DType> scale_type(cublasComputeType_t compute, DType input, DType output) {
  using enum DType;
  const bool is_single = input == output && (input == f32 || input == c64);
  const bool is_half = (input == f16 || input == bf16) && (output == input || output == f32);
  const bool is_double = input == output && (input == f64 || input == c128);
  switch (compute) {
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
      if (is_half) return f32;
      [[fallthrough]];
    case CUBLAS_COMPUTE_32F_FAST_TF32: return is_single ? std::optional(input) : std::nullopt;
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC: return is_double ? std::optional(input) : std::nullopt;
    default: return std::nullopt;
  }
}

using Line = std::vector<Complex>;

/// One running sum in the given precision.
template <class Real>
Complex sum_in_turn(const Line& left, const Line& right, bool is_complex) {
  std::complex<Real> sum = 0;
  for (std::size_t i = 0; i < left.size(); ++i) {
    const Complex term = is_complex ? left[i] * right[i] : left[i].real() * right[i].real();
    sum = std::complex<Real>(Complex(sum) + term);
  }
  return sum;
}

/// Drops all below the `bits` that follow the leading one of `largest`.
double truncated(double value, double largest, int bits) {
  if (largest == 0 || !std::isfinite(largest)) return value;
  const double unit = std::ldexp(1.0, std::ilogb(largest) - bits);
  return std::trunc(value / unit) * unit;
}

/// Hopper's tensor cores add 16 exact products to the sum at once. They align all to the largest,
/// with two bits to spare, and round towards zero throughout.
double sum_on_tensor_cores(const Line& left, const Line& right) {
  constexpr std::size_t block = 16;
  double sum = 0;
  for (std::size_t first = 0; first < left.size(); first += block) {
    const std::size_t end = std::min(left.size(), first + block);
    const auto term = [&](std::size_t i) { return left[i].real() * right[i].real(); };
    double largest = std::fabs(sum);
    for (std::size_t i = first; i < end; ++i) largest = std::fmax(largest, std::fabs(term(i)));
    sum = truncated(sum, largest, 25);
    for (std::size_t i = first; i < end; ++i) sum += truncated(term(i), largest, 25);
    sum = static_cast<float>(truncated(sum, std::fabs(sum), 23));
  }
  return sum;
}

Complex dot(const Line& left, const Line& right, DType input, cublasComputeType_t compute) {
  const bool is_complex = test::holds_complex(input);
  if (compute == CUBLAS_COMPUTE_64F || compute == CUBLAS_COMPUTE_64F_PEDANTIC)
    return sum_in_turn<double>(left, right, is_complex);
  if (size_of(input) == 2 && compute == CUBLAS_COMPUTE_32F) return sum_on_tensor_cores(left, right);
  return sum_in_turn<float>(left, right, is_complex);
}

/// As the product sees an element of an input.
Complex as_factor(Complex value, cublasComputeType_t compute) {
  if (compute != CUBLAS_COMPUTE_32F_FAST_TF32) return value;
  const auto to_tf32 = [](double part) { return truncated(part, std::fabs(part), 10); };
  return {to_tf32(value.real()), to_tf32(value.imag())};
}

/// Some kernels round the product to the output's type before they add to it, as an H100 shows.
Complex rounded(DType dtype, Complex value) {
  Complex element;
  test::store(dtype, &element, 0, value);
  return test::load(dtype, &element, 0);
}

/// A real scalar leaves an infinity alone, where a complex one would add a NaN to it.
Complex scaled(Complex scalar, Complex value, DType dtype) {
  return test::holds_complex(dtype) ? scalar * value : scalar.real() * value.real();
}

cublasStatus_t multiply(const cublasContext& handle, int m, int n, int k, int count,
                        const void* alpha, const Matrix& a, const Matrix& b, const void* beta,
                        const Matrix& c, cublasComputeType_t compute) {
  if (std::min({m, n, k, count}) < 0 || !a.can_hold(m, k) || !b.can_hold(k, n) ||
      !c.can_hold(m, n)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const std::optional<DType> scale = scale_type(compute, a.dtype(), c.dtype());
  // The real status is NOT_SUPPORTED, from which einloom would recover unnoticed.
  if (!scale || a.type != b.type) return CUBLAS_STATUS_INVALID_VALUE;
  // The real library would go on, but could allocate or add in half precision.
  if (!handle.workspace_bytes ||
      (handle.math & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == 0) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  // These two are what it may do, and has done in some versions.
  if (*handle.workspace_bytes < (16 << 10)) return CUBLAS_STATUS_ALLOC_FAILED;
  if (count > 65535) return CUBLAS_STATUS_EXECUTION_FAILED;
  latest_compute_type = compute;

  const Complex of_product = test::load(*scale, alpha, 0);
  const Complex of_output = test::load(*scale, beta, 0);
  const cudaError_t status = queue(handle.stream, [=] {
    if (is_tallying()) return;
    // The workspace is the library's to scribble on: here, at its two ends.
    static_cast<std::byte*>(handle.workspace)[0] = std::byte{0xFF};
    static_cast<std::byte*>(handle.workspace)[*handle.workspace_bytes - 1] = std::byte{0xFF};
    std::vector<Line> rows(m, Line(k));
    Line column(k);
    for (int batch = 0; batch < count; ++batch) {
      for (int i = 0; i < m; ++i) {
        for (int l = 0; l < k; ++l) rows[i][l] = as_factor(a.at(batch, i, l), compute);
      }
      for (int j = 0; j < n; ++j) {
        for (int l = 0; l < k; ++l) column[l] = as_factor(b.at(batch, l, j), compute);
        for (int i = 0; i < m; ++i) {
          Complex sum = scaled(of_product, dot(rows[i], column, a.dtype(), compute), *scale);
          if (of_output != 0.0) {
            sum = rounded(c.dtype(), sum) + scaled(of_output, c.at(batch, i, j), *scale);
          }
          test::store(c.dtype(), const_cast<void*>(c.data), c.position(batch, i, j), sum);
        }
      }
    }
  });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // namespace

cublasComputeType_t last_compute_type() { return latest_compute_type; }

}  // namespace einloom::emulator

using namespace einloom::emulator;

#define ENTER \
  if (const int status = enter(__func__)) return static_cast<cublasStatus_t>(status)

const char* cublasGetStatusName(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_INVALID_VALUE) return "CUBLAS_STATUS_INVALID_VALUE";
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return "CUBLAS_STATUS_NOT_SUPPORTED";
  if (status == CUBLAS_STATUS_ALLOC_FAILED) return "CUBLAS_STATUS_ALLOC_FAILED";
  return "CUBLAS_STATUS_EXECUTION_FAILED";
}

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  ENTER;
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  ENTER;
  handle->math = mode;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t streamId) {
  ENTER;
  handle->stream = streamId;
  handle->workspace_bytes.reset();
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace,
                                     size_t workspaceSizeInBytes) {
  ENTER;
  if (reinterpret_cast<std::uintptr_t>(workspace) % 256 != 0) return CUBLAS_STATUS_INVALID_VALUE;
  handle->workspace = workspace;
  handle->workspace_bytes = workspaceSizeInBytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void* alpha,
                            const void* A, cudaDataType Atype, int lda, const void* B,
                            cudaDataType Btype, int ldb, const void* beta, void* C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t /*algo*/) {
  ENTER;
  return multiply(*handle, m, n, k, 1, alpha, {A, Atype, transa, lda, 0},
                  {B, Btype, transb, ldb, 0}, beta, {C, Ctype, CUBLAS_OP_N, ldc, 0}, computeType);
}

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k,
    const void* alpha, const void* A, cudaDataType Atype, int lda, long long strideA, const void* B,
    cudaDataType Btype, int ldb, long long strideB, const void* beta, void* C, cudaDataType Ctype,
    int ldc, long long strideC, int batchCount, cublasComputeType_t computeType,
    cublasGemmAlgo_t /*algo*/) {
  ENTER;
  return multiply(*handle, m, n, k, batchCount, alpha, {A, Atype, transa, lda, strideA},
                  {B, Btype, transb, ldb, strideB}, beta, {C, Ctype, CUBLAS_OP_N, ldc, strideC},
                  computeType);
}
