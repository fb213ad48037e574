#include "support/oracle.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <sstream>

namespace einloom::test {
namespace {

// What a few unary operators, scalars and roundings may add up to, in units of epsilon.
constexpr double slack = 12;

// These let a switch over the operators of one arity name all the others, so that it needs no
// default, and one that it misses does not compile.
#define EINLOOM_CASE(name, ...) case Op::name:
#define EINLOOM_NO_CASE(...)
#define EINLOOM_UNARY_CASES EINLOOM_DETAIL_OPERATORS(EINLOOM_CASE, EINLOOM_NO_CASE)
#define EINLOOM_BINARY_CASES EINLOOM_DETAIL_OPERATORS(EINLOOM_NO_CASE, EINLOOM_CASE)

// For real and complex numbers, and through long double for integers.
template <class T>
T unary(Op op, T x) {
  using Real = decltype(std::real(x));
  constexpr Real zero = 0, one = 1;
  const Real real = std::real(x);  // for the operators that complex numbers lack
  switch (op) {
    case Op::identity: return x;
    case Op::conj:
      if constexpr (is_complex_v<T>) x = std::conj(x);
      return x;
    case Op::neg: return -x;
    case Op::abs: return std::abs(x);
    case Op::sqrt: return std::sqrt(x);
    case Op::rcp: return one / x;
    case Op::sigmoid: return one / (one + std::exp(-x));
    case Op::exp: return std::exp(x);
    case Op::log: return std::log(x);
    case Op::sin: return std::sin(x);
    case Op::cos: return std::cos(x);
    case Op::tan: return std::tan(x);
    case Op::sinh: return std::sinh(x);
    case Op::cosh: return std::cosh(x);
    case Op::tanh: return std::tanh(x);
    case Op::asin: return std::asin(x);
    case Op::acos: return std::acos(x);
    case Op::atan: return std::atan(x);
    case Op::asinh: return std::asinh(x);
    case Op::acosh: return std::acosh(x);
    case Op::atanh: return std::atanh(x);
    case Op::swish: return x / (one + std::exp(-x));
    case Op::softsign: return x / (one + std::abs(x));
    case Op::relu: return real < 0 ? zero : real;
    case Op::ceil: return std::ceil(real);
    case Op::floor: return std::floor(real);
    case Op::softplus: return std::max(real, zero) + std::log1p(std::exp(-std::abs(real)));
    case Op::mish: return real * std::tanh(unary(Op::softplus, real)); EINLOOM_BINARY_CASES break;
  }
  throw std::logic_error(to_string(op) + " is not unary");
}

// Floating values, each with the sum of the absolute terms that went into it.
template <class T>
struct Floats {
  struct Value {
    T value{};
    double size = 0;
  };

  static Value of(Complex z) {
    if constexpr (is_complex_v<T>) {
      return {z, std::abs(z)};
    } else {
      return {z.real(), std::abs(z.real())};
    }
  }
  static Value constant(const Scalar& scalar) { return of(scalar.as<Complex>()); }
  static Value read(const Operand& operand, const void* base, std::int64_t index) {
    return of(test::apply(operand.op, of(load(operand.dtype, base, index)).value));
  }
  static Value combine(Op op, Value x, Value y) {
    const double left = std::real(x.value);
    const double right = std::real(y.value);
    const auto pick = [&](bool takes_left) -> Value {
      return {takes_left || std::isnan(left) ? x.value : y.value, std::max(x.size, y.size)};
    };
    switch (op) {
      case Op::add: return {x.value + y.value, x.size + y.size};
      case Op::mul: return {x.value * y.value, x.size * y.size};
      case Op::max: return pick(left > right);
      case Op::min: return pick(left < right); EINLOOM_UNARY_CASES break;
    }
    throw std::logic_error(to_string(op) + " is not binary");
  }
};

// Integers of the smallest type that holds those of every operand, kept extended to 64 bits.
class Integers {
 public:
  using Value = std::uint64_t;

  explicit Integers(const Case& problem) {
    int signed_bits = 0;
    int unsigned_bits = 0;
    for (int role = 0; role < 4; ++role) {
      const Operand* operand = problem.operand(role);
      if (operand == nullptr || operand->dtype == DType::boolean) continue;
      int& bits = holds_negatives(operand->dtype) ? signed_bits : unsigned_bits;
      bits = std::max(bits, 8 * static_cast<int>(size_of(operand->dtype)));
    }
    is_signed_ = signed_bits != 0;
    bits_ = is_signed_ ? std::min(64, std::max(signed_bits, 2 * unsigned_bits)) : unsigned_bits;
  }

  Value constant(const Scalar& scalar) const { return wrap(scalar.as<Value>()); }
  Value read(const Operand& operand, const void* base, std::int64_t index) const {
    const Value x = load_bits(operand.dtype, base, index);
    if (operand.op == Op::identity) return x;
    static_assert(std::numeric_limits<long double>::digits >= 64);
    const long double y = unary(operand.op, less(x, 0) ? -static_cast<long double>(0 - x) : x);
    if (std::abs(y) >= 0x1p64L)
      throw std::logic_error("the oracle cannot wrap " + to_string(operand.op) + " exactly");
    return wrap(y < 0 ? 0 - static_cast<Value>(-y) : static_cast<Value>(y));
  }
  Value combine(Op op, Value x, Value y) const {
    switch (op) {
      case Op::add: return wrap(x + y);
      case Op::mul: return wrap(x * y);
      case Op::max: return less(x, y) ? y : x;
      case Op::min: return less(x, y) ? x : y; EINLOOM_UNARY_CASES break;
    }
    throw std::logic_error(to_string(op) + " is not binary");
  }

 private:
  bool less(Value x, Value y) const {
    return is_signed_ ? static_cast<std::int64_t>(x) < static_cast<std::int64_t>(y) : x < y;
  }
  Value wrap(Value x) const {
    if (bits_ == 0) return x != 0 ? 1 : 0;
    const int spare = 64 - bits_;
    return is_signed_ ? static_cast<std::int64_t>(x << spare) >> spare : (x << spare) >> spare;
  }

  int bits_;  // 0 for booleans
  bool is_signed_;
};

struct Loop {
  std::int64_t label;
  std::int64_t extent;
};

std::vector<Loop> kept_loops(const Case& problem) {
  std::vector<Loop> loops;
  loops.reserve(problem.d.labels.size());
  for (std::size_t axis = 0; axis < problem.d.labels.size(); ++axis) {
    loops.push_back({problem.d.labels[axis], problem.d.layout.shape()[axis]});
  }
  return loops;
}

std::vector<Loop> folded_loops(const Case& problem) {
  std::map<std::int64_t, std::int64_t> extents;
  for (const Operand* operand : {problem.operand(0), problem.operand(1)}) {
    for (std::size_t axis = 0; operand != nullptr && axis < operand->labels.size(); ++axis) {
      const std::int64_t extent = operand->layout.shape()[axis];
      if (extent != 1) extents[operand->labels[axis]] = extent;
    }
  }
  for (const Loop& loop : kept_loops(problem)) extents.erase(loop.label);
  std::vector<Loop> loops;
  loops.reserve(extents.size());
  for (const auto& [label, extent] : extents) loops.push_back({label, extent});
  return loops;
}

// For each trip through the loops, how far it takes an operand's elements in row-major order.
std::vector<std::int64_t> trips(const Operand* operand, const std::vector<Loop>& loops) {
  Shape shape;
  Strides strides;
  for (const Loop& loop : loops) {
    std::int64_t stride = 0;
    for (std::size_t axis = 0; operand != nullptr && axis < operand->labels.size(); ++axis) {
      const std::int64_t extent = operand->layout.shape()[axis];
      stride = stride * extent + (operand->labels[axis] == loop.label && extent != 1 ? 1 : 0);
    }
    shape.push_back(loop.extent);
    strides.push_back(stride);
  }
  return positions(Layout(shape, strides));
}

// By halves, so that the oracle's own rounding error stays small.
template <class Field, class Term>
typename Field::Value fold_range(const Field& field, Op op, const Term& term, std::size_t begin,
                                 std::size_t end) {
  constexpr std::size_t short_run = 16;
  if (end - begin > short_run) {
    const std::size_t middle = (begin + end) / 2;
    return field.combine(op, fold_range(field, op, term, begin, middle),
                         fold_range(field, op, term, middle, end));
  }
  typename Field::Value total = term(begin);
  while (++begin < end) total = field.combine(op, total, term(begin));
  return total;
}

template <class Field>
auto evaluate(const Field& field, const Case& problem, const std::array<const void*, 3>& inputs) {
  using Value = typename Field::Value;
  const auto scaled = [&](const Scalar& scalar, Value x) {
    return scalar.is_one() ? x : field.combine(Op::mul, field.constant(scalar), x);
  };
  const auto term = [&](int role, const Scalar& scalar) {
    std::vector<Value> values;
    const Operand* operand = problem.operand(role);
    if (operand == nullptr) return values;
    const bool is_read = !scalar.is_zero() && (role == 2 || !problem.scale_s.is_zero());
    for (const std::int64_t index : positions(operand->layout)) {
      values.push_back(is_read ? scaled(scalar, field.read(*operand, inputs[role], index))
                               : Value{});
    }
    return values;
  };
  const std::vector<Value> a = term(0, problem.scale_a);
  const std::vector<Value> b = term(1, problem.scale_b);
  const std::vector<Value> c = term(2, problem.scale_c);

  const std::vector<Loop> kept = kept_loops(problem);
  const std::vector<Loop> folded = folded_loops(problem);
  const auto outer_a = trips(problem.operand(0), kept);
  const auto outer_b = trips(problem.operand(1), kept);
  const auto outer_c = trips(problem.operand(2), kept);
  const auto inner_a = trips(problem.operand(0), folded);
  const auto inner_b = trips(problem.operand(1), folded);

  std::vector<Value> d(outer_a.size());
  for (std::size_t i = 0; i < d.size(); ++i) {
    const auto term_at = [&](std::size_t k) {
      const Value x = a[outer_a[i] + inner_a[k]];
      return problem.b ? field.combine(*problem.combine, x, b[outer_b[i] + inner_b[k]]) : x;
    };
    Value total = inner_a.empty() ? field.constant(problem.fold == Op::mul ? 1 : 0)
                                  : fold_range(field, problem.fold.value_or(Op::add), term_at, 0,
                                               inner_a.size());
    total = problem.scale_s.is_zero() ? Value{} : scaled(problem.scale_s, total);
    d[i] = problem.c ? field.combine(*problem.merge, total, c[outer_c[i]]) : total;
  }
  return d;
}

template <class Predicate>
bool any_dtype(const Case& problem, Predicate predicate) {
  return std::ranges::any_of(std::array{0, 1, 2, 3}, [&](int role) {
    return problem.operand(role) != nullptr && predicate(problem.operand(role)->dtype);
  });
}

double relative_tolerance(const Case& problem) {
  const bool is_double = any_dtype(problem, [](DType dtype) {
    return dtype == DType::f64 || dtype == DType::c128 ||
           (holds_integers(dtype) && size_of(dtype) >= 4);
  });
  double terms = 1;
  for (const Loop& loop : folded_loops(problem)) terms *= static_cast<double>(loop.extent);
  // Rounding errors mostly cancel. Those of a broadcast's equal terms pile up, as far as a block
  // goes.
  const auto broadcasts = [](const Operand* operand) {
    return operand != nullptr && std::ranges::count(operand->layout.strides(), 0) != 0;
  };
  const double piled = broadcasts(problem.operand(0)) || broadcasts(problem.operand(1))
                           ? std::min(terms, 512.0) / 4
                           : 0;
  const double growth = problem.fold == Op::mul ? 2 * terms : std::sqrt(terms) / 2 + piled;
  if (is_double) return (slack + growth) * 0x1p-52;
  const double dropped = problem.precision == Precision::low    ? 0x1p-6
                         : problem.precision == Precision::high ? 0x1p-14
                                                                : 0;
  return (slack + growth) * 0x1p-23 + dropped;
}

Complex rounded(DType dtype, Complex value) {
  Complex element;
  store(dtype, &element, 0, value);
  return load(dtype, &element, 0);
}

// A bound is NaN when the value is, or when it overflows a type that has no infinity.
bool is_between(double low, double x, double high) {
  if (std::isnan(x)) return std::isnan(low) || std::isnan(high);
  return !(std::isnan(low) && std::isnan(high)) && !(x < low) && !(x > high);
}

}  // namespace

std::vector<std::int64_t> positions(const Layout& layout) {
  std::vector<std::int64_t> result(layout.size(), layout.offset());
  if (result.empty()) return result;
  std::int64_t done = 1;
  for (std::size_t axis = layout.rank(); axis-- > 0;) {
    const std::int64_t count = done * layout.shape()[axis];
    for (std::int64_t i = done; i < count; ++i)
      result[i] = result[i - done] + layout.strides()[axis];
    done = count;
  }
  return result;
}

double apply(Op op, double x) { return unary(op, x); }
long double apply(Op op, long double x) { return unary(op, x); }
Complex apply(Op op, Complex z) { return unary(op, z); }

bool is_exact(const Case& problem) {
  return !any_dtype(problem, [](DType dtype) { return !holds_integers(dtype); });
}

Expected::Expected(const Case& problem, const std::array<const void*, 3>& inputs) : d_(problem.d) {
  // A float that goes into an integer is cut off, so the cases make sure that it is exact.
  const double tolerance = holds_integers(d_.dtype) ? 0 : relative_tolerance(problem);
  const auto keep = [&](const auto& results) {
    for (const auto& [value, size] : results) {
      values_.emplace_back(value);
      tolerances_.push_back(std::isfinite(size) ? tolerance * size : 0);
    }
    // Each element may then have the errors of the largest, several times over.
    if (problem.precision == Precision::normwise && !tolerances_.empty())
      std::ranges::fill(tolerances_, 4 * std::ranges::max(tolerances_));
  };
  if (is_exact(problem)) {
    integers_ = evaluate(Integers(problem), problem, inputs);
  } else if (any_dtype(problem, holds_complex)) {
    keep(evaluate(Floats<Complex>(), problem, inputs));
  } else {
    keep(evaluate(Floats<double>(), problem, inputs));
  }
}

void Expected::write(void* storage) const {
  const std::vector<std::int64_t> where = positions(d_.layout);
  for (std::size_t i = 0; i < integers_.size(); ++i)
    store_bits(d_.dtype, storage, where[i], integers_[i]);
  for (std::size_t i = 0; i < values_.size(); ++i) store(d_.dtype, storage, where[i], values_[i]);
}

std::string Expected::compare(const void* storage) const {
  const std::vector<std::int64_t> where = positions(d_.layout);
  std::ostringstream first;
  first.precision(std::numeric_limits<double>::digits10);
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < where.size(); ++i) {
    if (!integers_.empty()) {
      std::uint64_t element = 0;
      store_bits(d_.dtype, &element, 0, integers_[i]);
      const auto expected = static_cast<std::int64_t>(load_bits(d_.dtype, &element, 0));
      const auto actual = static_cast<std::int64_t>(load_bits(d_.dtype, storage, where[i]));
      if (actual != expected && wrong++ == 0)
        first << i << ", is " << actual << ", not " << expected;
      continue;
    }
    const Complex margin(tolerances_[i], tolerances_[i]);
    const Complex low = rounded(d_.dtype, values_[i] - margin);
    const Complex high = rounded(d_.dtype, values_[i] + margin);
    const Complex actual = load(d_.dtype, storage, where[i]);
    const bool right = is_between(low.real(), actual.real(), high.real()) &&
                       is_between(low.imag(), actual.imag(), high.imag());
    if (!right && wrong++ == 0) {
      first << i << ", is " << actual << ", not " << values_[i] << " +- " << tolerances_[i];
    }
  }
  if (wrong == 0) return {};
  return std::to_string(wrong) + " of " + std::to_string(where.size()) +
         " elements are wrong. The first, number " + first.str();
}

}  // namespace einloom::test
