#include "cuda/runtime/cublas.hpp"

#include <cublas_v2.h>
#include <dlfcn.h>

#include <atomic>
#include <complex>
#include <mutex>
#include <vector>

#include "core/message.hpp"
#include "cuda/runtime/cublas_location.hpp"
#include "cuda/runtime/runtime.hpp"
#include "cuda/runtime/status.hpp"

namespace einloom::detail::cuda {
namespace {

template <class Signature>
struct Function {
  const char* name;
  Signature* address = nullptr;
};

// The header overloads these two for C++, so their types are written out, and checked against it.
using GemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                              const void*, const void*, cudaDataType, int, const void*,
                              cudaDataType, int, const void*, void*, cudaDataType, int,
                              cublasComputeType_t, cublasGemmAlgo_t);
using GemmStridedBatchedEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t,
                                            int, int, int, const void*, const void*, cudaDataType,
                                            int, long long, const void*, cudaDataType, int,
                                            long long, const void*, void*, cudaDataType, int,
                                            long long, int, cublasComputeType_t, cublasGemmAlgo_t);
static_assert(requires {
  static_cast<GemmEx*>(cublasGemmEx);
  static_cast<GemmStridedBatchedEx*>(cublasGemmStridedBatchedEx);
});

constexpr const char* not_found = "neither libcublas.so.13 nor libcublas.so.12 was found";

class Library {
 public:
  /// Never closed, nor are its handles destroyed: at exit the driver may already have gone.
  static const Library& get() {
    static const Library& library = *new Library;
    return library;
  }

  /// Null until `get` has been called.
  static const Library* if_tried() { return tried_; }

  /// A failure becomes an exception that names the function.
  template <class Signature, class... Values>
  void call(const Function<Signature>& function, Values... values) const {
    check(function.address(values...), function.name);
  }

  /// The same, but false where cuBLAS only declines.
  template <class Signature, class... Values>
  bool attempt(const Function<Signature>& function, Values... values) const {
    const cublasStatus_t status = function.address(values...);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
    check(status, function.name);
    return true;
  }

  std::string why_not;
  Function<decltype(cublasCreate_v2)> create{"cublasCreate_v2"};
  Function<decltype(cublasSetMathMode)> set_math_mode{"cublasSetMathMode"};
  Function<decltype(cublasSetStream_v2)> set_stream{"cublasSetStream_v2"};
  Function<decltype(cublasSetWorkspace_v2)> set_workspace{"cublasSetWorkspace_v2"};
  Function<GemmEx> gemm{"cublasGemmEx"};
  Function<GemmStridedBatchedEx> batched_gemm{"cublasGemmStridedBatchedEx"};

 private:
  Library() {
    open(locate_cublas());
    tried_ = this;
  }

  void open(const std::string& name) {
    void* library = name.empty() ? nullptr : dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
      why_not = name.empty() ? not_found : concat("cuBLAS could not be opened (", dlerror(), ')');
      return;
    }
    const auto find = [&]<class Signature>(Function<Signature>& function) {
      function.address = reinterpret_cast<Signature*>(dlsym(library, function.name));
      if (function.address == nullptr) why_not = concat(name, " has no ", function.name);
    };
    find(create);
    find(set_math_mode);
    find(set_stream);
    find(set_workspace);
    find(gemm);
    find(batched_gemm);
    find(status_name_);
  }

  void check(cublasStatus_t status, const char* function) const {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    const std::string text = concat(function, " failed with ", status_name_.address(status));
    if (status == CUBLAS_STATUS_ALLOC_FAILED) fail<OutOfMemory>(text);
    fail<DeviceError>(text);
  }

  static inline std::atomic<const Library*> tried_ = nullptr;
  Function<decltype(cublasGetStatusName)> status_name_{"cublasGetStatusName"};
};

/// A handle holds its stream and workspace, so a call has it to itself from setting them on.
struct Handle {
  std::mutex mutex;
  cublasHandle_t native = nullptr;
};

Handle& handle_of(int index) {
  static auto& handles = *new std::vector<Handle>(runtime.availability().device_count);
  return handles[index];
}

cublasOperation_t operation_of(const Matrices& matrices) {
  if (matrices.transposition == Transposition::none) return CUBLAS_OP_N;
  return matrices.transposition == Transposition::plain ? CUBLAS_OP_T : CUBLAS_OP_C;
}

cudaDataType type_of(const Matrices& matrices) { return static_cast<cudaDataType>(matrices.dtype); }

bool is_double(DType compute) { return compute == DType::f64 || compute == DType::c128; }

/// TF32 keeps 11 significant bits, which only `low` allows.
cublasComputeType_t compute_type_of(const Gemm& gemm) {
  const bool is_strict = gemm.precision == Precision::strict;
  if (is_double(gemm.compute)) return is_strict ? CUBLAS_COMPUTE_64F_PEDANTIC : CUBLAS_COMPUTE_64F;
  if (is_strict) return CUBLAS_COMPUTE_32F_PEDANTIC;
  const bool may_drop_bits = gemm.precision == Precision::low && gemm.left.dtype == gemm.compute;
  return may_drop_bits ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

/// A scalar in either precision. cuBLAS reads only the first part of it for a real product.
class alignas(16) Coefficient {
 public:
  explicit Coefficient(const Scalar& scalar)
      : in_double_(scalar.as<std::complex<double>>()),
        in_single_(scalar.as<std::complex<float>>()) {}

  const void* as(DType compute) const {
    if (is_double(compute)) return &in_double_;
    return &in_single_;
  }

 private:
  std::complex<double> in_double_;
  std::complex<float> in_single_;
};

}  // namespace

// A search that fails is made again, since a framework may have loaded its copy in between.
std::string CudaRuntime::why_no_blas() const {
  if (const Library* library = Library::if_tried()) return library->why_not;
  static std::atomic<bool> is_found = false;
  if (!is_found && !locate_cublas().empty()) is_found = true;
  return is_found ? "" : not_found;
}

void prepare_cublas(int index) {
  const Library& library = Library::get();
  if (!library.why_not.empty()) return;
  Handle& handle = handle_of(index);
  const std::lock_guard lock(handle.mutex);
  if (handle.native != nullptr) return;
  const OnDevice current(index);
  const OutsideCapture unrelated;
  cublasHandle_t made = nullptr;
  library.call(library.create, &made);
  // Else cuBLAS may add the split-K parts of a half-precision product in half precision.
  library.call(library.set_math_mode, made, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  handle.native = made;
}

bool queue_gemm(int index, const Gemm& gemm, const Arguments& arguments) {
  prepare_cublas(index);
  const Library& library = Library::get();
  if (!library.why_not.empty()) return false;
  const Coefficient alpha(arguments.scalars.s);
  const Coefficient beta(arguments.scalars.c);
  const Matrices& left = gemm.left;
  const Matrices& right = gemm.right;
  const Matrices& output = gemm.output;

  const OnDevice current(index);
  Handle& handle = handle_of(index);
  const std::lock_guard lock(handle.mutex);
  library.call(library.set_stream, handle.native, as_stream(arguments.stream));
  // After the stream, which resets it.
  library.call(library.set_workspace, handle.native, arguments.workspace, gemm.workspace_bytes);
  if (gemm.batch == 1) {
    return library.attempt(library.gemm, handle.native, operation_of(left), operation_of(right),
                           gemm.rows, gemm.columns, gemm.depth, alpha.as(gemm.compute), arguments.a,
                           type_of(left), left.leading, arguments.b, type_of(right), right.leading,
                           beta.as(gemm.compute), arguments.d, type_of(output), output.leading,
                           compute_type_of(gemm), CUBLAS_GEMM_DEFAULT);
  }
  return library.attempt(
      library.batched_gemm, handle.native, operation_of(left), operation_of(right), gemm.rows,
      gemm.columns, gemm.depth, alpha.as(gemm.compute), arguments.a, type_of(left), left.leading,
      left.batch_stride, arguments.b, type_of(right), right.leading, right.batch_stride,
      beta.as(gemm.compute), arguments.d, type_of(output), output.leading, output.batch_stride,
      gemm.batch, compute_type_of(gemm), CUBLAS_GEMM_DEFAULT);
}

}  // namespace einloom::detail::cuda
