#include "core/names.hpp"

#include <charconv>
#include <ostream>
#include <span>

#include <einloom/scalar.hpp>

#include "core/message.hpp"

namespace einloom {
namespace {

struct Name {
  template <class Enum>
  constexpr Name(Enum enumerator, std::string_view spelling)
      : value(static_cast<int>(enumerator)), text(spelling) {}

  int value;
  std::string_view text;
};

struct Vocabulary {
  std::string_view noun;
  std::span<const Name> names;

  std::string name_of(int value) const {
    for (const Name& name : names) {
      if (name.value == value) return std::string(name.text);
    }
    return detail::concat(noun, " number ", value);
  }

  int value_of(std::string_view text, std::string_view operation) const {
    for (const Name& name : names) {
      if (name.text == text) return name.value;
    }
    std::string known;
    for (const Name& name : names) known += detail::concat(known.empty() ? "" : ", ", name.text);
    detail::fail(operation, ": unknown ", noun, ' ', detail::quote(text), "; use one of ", known);
  }
};

#define NAME(enumerator) Name(enumerator, #enumerator)

Vocabulary vocabulary(DType /*tag*/) {
#define DTYPE_NAME(enumerator, Host) Name(DType::enumerator, #enumerator),
  static constexpr Name names[] = {EINLOOM_FOR_EACH_DTYPE(DTYPE_NAME)};
  return {"element type", names};
}

Vocabulary vocabulary(Op /*tag*/) {
#define OP_NAME(enumerator, ...) Name(Op::enumerator, #enumerator),
  static constexpr Name names[] = {EINLOOM_DETAIL_OPERATORS(OP_NAME, OP_NAME)};
  return {"operator", names};
}

Vocabulary vocabulary(Algorithm /*tag*/) {
  using enum Algorithm;
  static constexpr Name names[] = {NAME(automatic), NAME(ttgt), NAME(tgett), NAME(gett),
                                   NAME(patient)};
  return {"algorithm", names};
}

Vocabulary vocabulary(Workspace /*tag*/) {
  using enum Workspace;
  static constexpr Name names[] = {NAME(min), NAME(recommended), NAME(max)};
  return {"workspace preference", names};
}

Vocabulary vocabulary(Autotune /*tag*/) {
  using enum Autotune;
  static constexpr Name names[] = {NAME(none), NAME(automatic), NAME(benchmark)};
  return {"autotune mode", names};
}

Vocabulary vocabulary(Precision /*tag*/) {
  using enum Precision;
  static constexpr Name names[] = {NAME(standard), NAME(strict), NAME(high), NAME(low),
                                   NAME(normwise)};
  return {"precision", names};
}

template <class Enum>
std::string name_of(Enum value) {
  return vocabulary(value).name_of(static_cast<int>(value));
}

}  // namespace

std::string to_string(DType dtype) { return name_of(dtype); }
std::string to_string(Op op) { return name_of(op); }
std::string to_string(Algorithm algorithm) { return name_of(algorithm); }
std::string to_string(Workspace workspace) { return name_of(workspace); }
std::string to_string(Autotune autotune) { return name_of(autotune); }
std::string to_string(Precision precision) { return name_of(precision); }

std::string to_string(Device device) {
  if (device == Device::cpu()) return "cpu";
  switch (device.type) {
    case DeviceType::cpu: return detail::concat("cpu:", device.index);
    case DeviceType::cuda: return detail::concat("cuda:", device.index);
  }
  return detail::concat(device.index, " of type ", static_cast<int>(device.type));
}

std::string to_string(const Scalar& scalar) {
  if (scalar.is_integer()) {
    return scalar.real() < 0 ? std::to_string(scalar.as<std::int64_t>())
                             : std::to_string(scalar.as<std::uint64_t>());
  }
  if (!scalar.is_complex()) return detail::format_real(scalar.real());
  return detail::concat('(', scalar.real(), std::signbit(scalar.imag()) ? "" : "+", scalar.imag(),
                        "i)");
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }
std::ostream& operator<<(std::ostream& out, Op op) { return out << to_string(op); }
std::ostream& operator<<(std::ostream& out, Device device) { return out << to_string(device); }
std::ostream& operator<<(std::ostream& out, const Scalar& scalar) {
  return out << to_string(scalar);
}

namespace detail {

template <class Enum>
Enum parse_name(std::string_view name, std::string_view operation) {
  return static_cast<Enum>(vocabulary(Enum{}).value_of(name, operation));
}

template DType parse_name(std::string_view, std::string_view);
template Op parse_name(std::string_view, std::string_view);
template Algorithm parse_name(std::string_view, std::string_view);
template Workspace parse_name(std::string_view, std::string_view);
template Autotune parse_name(std::string_view, std::string_view);
template Precision parse_name(std::string_view, std::string_view);

Device parse_device(std::string_view name, std::string_view operation) {
  if (name == "cpu") return Device::cpu();
  if (name == "cuda") return Device::cuda();
  if (constexpr std::string_view prefix = "cuda:"; name.starts_with(prefix)) {
    const char* last = name.data() + name.size();
    int index = -1;
    if (std::from_chars(name.data() + prefix.size(), last, index).ptr == last && index >= 0) {
      return Device::cuda(index);
    }
  }
  fail(operation, ": unknown device ", quote(name), "; use cpu, cuda or cuda:N");
}

}  // namespace detail
}  // namespace einloom
