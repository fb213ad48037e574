#include <einloom/arithmetic.hpp>

#include <cmath>
#include <complex>

#include <einloom/operations.hpp>

#include "core/dtypes.hpp"
#include "core/views.hpp"
#include "memory/streams.hpp"
#include "ops/staging.hpp"

namespace einloom {
namespace detail {
namespace {

ConstTensorRef stretched(const ConstTensorRef& tensor, const Shape& shape,
                         std::string_view operation) {
  return with_layout(tensor, broadcast(tensor.layout(), shape, operation));
}

/// A tensor of rank 0 that holds `number`.
ConstTensorRef constant(const Scalar& number, DType dtype, Device device, const Stream& stream,
                        std::string_view operation) {
  const bool is_whole = std::trunc(number.real()) == number.real() && number.real() >= -0x1p63 &&
                        (number.is_integer() || number.real() < 0x1p64);
  if ((number.imag() != 0 && !is_complex(dtype)) || (!is_whole && !is_floating(dtype))) {
    fail<TypeError>(operation, ": ", dtype, " cannot hold ", number);
  }
  TensorRef on_host = temporary(dtype, {});
  visit_dtype(dtype, [&]<class T>(std::type_identity<T>) {
    *static_cast<T*>(on_host.data()) = number.as<T>();
  });
  if (device.is_cpu()) return on_host;
  TensorRef on_device = temporary(dtype, {}, device, stream);
  copy(on_host, on_device, stream);
  return on_device;
}

template <class T>
void divide_run(void* numerators, const ConstTensorRef& denominators, std::int64_t first) {
  T* run = static_cast<T*>(numerators) + first;
  const T* by = static_cast<const T*>(denominators.data());
  const std::int64_t count = denominators.size();
  for (std::int64_t i = 0; i < count; ++i) run[i] /= by[i];
}

/// Both operands of one operator, checked, and stretched to the shape of its result.
class Calculation {
 public:
  Calculation(Arithmetic operation, const Term& left, const Term& right)
      : operation_(operation), name_(concat("operator", static_cast<char>(operation))) {
    const ConstTensorRef& like = left.tensor != nullptr ? *left.tensor : *right.tensor;
    dtype_ = like.dtype();
    if (operation == Arithmetic::divide && !is_floating(dtype_)) {
      fail<TypeError>(name_, ": ", dtype_, " tensors do not divide; cast them to a floating type");
    }
    if (operation == Arithmetic::subtract && dtype_ == DType::boolean) {
      fail<TypeError>(name_, ": boolean tensors do not subtract");
    }
    const auto tensor_of = [&](const Term& term) {
      return term.tensor != nullptr
                 ? *term.tensor
                 : constant(term.number, compute_type(dtype_), like.device(), {}, name_);
    };
    const ConstTensorRef a = tensor_of(left);
    const ConstTensorRef b = tensor_of(right);
    if (a.device() != b.device())
      fail(name_, ": the tensors are on ", a.device(), " and ", b.device());
    const Shape common = common_shape(a.shape(), b.shape(), name_);
    left_ = stretched(a, common, name_);
    right_ = stretched(b, common, name_);
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return left_.shape(); }

  void update(const TensorRef& target) const {
    if (target.shape() != shape()) {
      fail(name_, "=: the result has shape ", shape(), " but the target ", target.shape());
    }
    write(target, false);
  }

  void write(const TensorRef& result, bool is_new) const {
    if (operation_ == Arithmetic::divide && result.device().is_cpu()) return divide(result, is_new);
    const bool is_sum = operation_ == Arithmetic::add || operation_ == Arithmetic::subtract;
    const Op inverse = is_sum ? Op::neg : Op::rcp;
    const bool inverts = operation_ == Arithmetic::subtract || operation_ == Arithmetic::divide;
    ElementwiseBinary(numbered(left_), numbered(right_, inverts ? inverse : Op::identity),
                      numbered(result), is_sum ? Op::add : Op::mul)
        .execute(left_, right_, result);
  }

 private:
  /// The engines have only a reciprocal, by which 49 / 49 is not 1. So they gather and convert, and
  /// the division itself is done here.
  void divide(const TensorRef& result, bool is_new) const {
    const DType compute = compute_type(dtype_);
    const bool is_direct = is_new && compute == dtype_;
    const TensorRef quotient = is_direct ? result : temporary(compute, shape());
    const auto kernel = compute == DType::f32   ? divide_run<float>
                        : compute == DType::f64 ? divide_run<double>
                        : compute == DType::c64 ? divide_run<std::complex<float>>
                                                : divide_run<std::complex<double>>;
    copy(left_, quotient);
    for_each_piece(shape(), [&](const Piece& piece) {
      kernel(quotient.data(),
             dense_on_host(with_layout(right_, piece.of(right_.layout())), compute), piece.first);
    });
    if (!is_direct) copy(quotient, result);
  }

  Arithmetic operation_;
  std::string name_;
  DType dtype_;
  ConstTensorRef left_;
  ConstTensorRef right_;
};

template <class T>
bool runs_are_close(const ConstTensorRef& a, const ConstTensorRef& b, double relative,
                    double absolute) {
  const ConstTensorRef dense_a = dense_on_host(a, dtype_of<T>);
  const ConstTensorRef dense_b = dense_on_host(b, dtype_of<T>);
  const T* x = static_cast<const T*>(dense_a.data());
  const T* y = static_cast<const T*>(dense_b.data());
  for (std::int64_t i = 0; i < a.size(); ++i) {
    if (x[i] == y[i]) continue;
    const double distance = std::abs(x[i] - y[i]);
    if (!std::isfinite(distance) || !(distance <= absolute + relative * std::abs(y[i])))
      return false;
  }
  return true;
}

}  // namespace

TensorCore calculate(Arithmetic operation, const Term& left, const Term& right,
                     MemoryResource& memory) {
  const Calculation calculation(operation, left, right);
  TensorCore result = TensorCore::for_result(memory, calculation.dtype(), calculation.shape());
  calculation.write(result.ref("result"), true);
  return result;
}

void calculate_in_place(Arithmetic operation, const TensorRef& left, const Term& right) {
  Calculation(operation, {.tensor = &left}, right).update(left);
}

}  // namespace detail

void fill(const TensorRef& tensor, const Scalar& value, const Stream& stream) {
  detail::require_stream_of("fill", stream, tensor.device());
  const ConstTensorRef one =
      detail::constant(value, tensor.dtype(), tensor.device(), stream, "fill");
  copy(detail::stretched(one, tensor.shape(), "fill"), tensor, stream);
}

bool allclose(const ConstTensorRef& a, const ConstTensorRef& b, double relative, double absolute) {
  using namespace detail;
  const Shape shape = common_shape(a.shape(), b.shape(), "allclose");
  const Layout whole_a = broadcast(a.layout(), shape, "allclose");
  const Layout whole_b = broadcast(b.layout(), shape, "allclose");
  const auto are_close = is_complex(a.dtype()) || is_complex(b.dtype())
                             ? runs_are_close<std::complex<double>>
                             : runs_are_close<double>;
  bool close = true;
  for_each_piece(shape, [&](const Piece& piece) {
    close = close && are_close(with_layout(a, piece.of(whole_a)), with_layout(b, piece.of(whole_b)),
                               relative, absolute);
  });
  return close;
}

}  // namespace einloom
