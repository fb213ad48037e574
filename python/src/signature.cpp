// A signature holds the number of threads, then for each array a Heading, extents and strides.

#include "signature.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <cstring>
#include <functional>
#include <numeric>
#include <utility>

#include <einloom/runtime.hpp>

#include "einsum/equation.hpp"

namespace einloom::python {
namespace {

using namespace nb::literals;

struct Heading {
  std::uint8_t dtype;
  std::uint8_t rank;
  bool is_conjugate;
  std::uint8_t device_type;
  bool is_output;
  detail::Encoding encoding;
  std::uint16_t device_index;
};

/// Calls `visit(heading, extents)` for each array. Its strides follow its extents.
template <class Visit>
void for_each_array(std::span<const std::int64_t> words, Visit visit) {
  for (std::size_t at = 1; at < words.size();) {
    const auto heading = std::bit_cast<Heading>(words[at]);
    visit(heading, words.data() + at + 1);
    at += 1 + std::size_t{2} * heading.rank;
  }
}

std::optional<nb::bytes> signature(const nb::tuple& operands, nb::handle out) {
  static Signature made;  // the GIL guards it
  return made.describe(operands, out) ? std::optional(made.bytes()) : std::nullopt;
}

std::pair<std::vector<Spec>, std::optional<Spec>> read_signature(const nb::bytes& bytes) {
  std::vector<std::int64_t> words(bytes.size() / sizeof(std::int64_t));
  std::memcpy(words.data(), bytes.data(), words.size() * sizeof(std::int64_t));
  std::vector<Spec> inputs;
  std::optional<Spec> output;
  for_each_array(words, [&](const Heading& heading, const std::int64_t* extents) {
    Spec spec{{DType{heading.dtype}, Layout(extents, extents + heading.rank, heading.rank),
               heading.is_conjugate ? Op::conj : Op::identity},
              heading.encoding};
    spec.device = Device{DeviceType{heading.device_type}, heading.device_index};
    if (heading.is_output) {
      output = std::move(spec);
    } else {
      inputs.push_back(std::move(spec));
    }
  });
  return {std::move(inputs), std::move(output)};
}

}  // namespace

bool Signature::describe(const nb::tuple& operands, nb::handle out) {
  detail::check_operand_count(operands.size());
  words_.assign(1, get_num_threads());
  for (const nb::handle operand : operands) {
    if (!append(operand, false)) return false;
  }
  return out.is_none() || append(out, true);
}

bool Signature::append(nb::handle array, bool is_output) {
  const auto heading = [&](DType dtype, std::size_t rank, Op op, Device device,
                           detail::Encoding encoding) {
    words_.push_back(std::bit_cast<std::int64_t>(
        Heading{static_cast<std::uint8_t>(dtype), static_cast<std::uint8_t>(rank), op == Op::conj,
                static_cast<std::uint8_t>(device.type), is_output, encoding,
                static_cast<std::uint16_t>(device.index)}));
  };
  if (const std::optional<Ndarray> found = inspect_ndarray(array)) {
    if (!is_plain_ndarray(array) || (is_output && !found->is_writable)) return false;
    heading(found->dtype, found->rank, Op::identity, Device::cpu(), found->encoding);
    for (int axis = 0; axis < found->rank; ++axis) words_.push_back(found->shape[axis]);
    for (int axis = 0; axis < found->rank; ++axis) words_.push_back(found->stride(axis));
    return true;
  }
  if (!nb::isinstance<Spec>(array)) return false;
  const auto& spec = nb::cast<const Spec&>(array);
  heading(spec.dtype, spec.layout.rank(), spec.op, *spec.device, spec.encoding);
  for (const std::int64_t extent : spec.layout.shape()) words_.push_back(extent);
  for (const std::int64_t stride : spec.layout.strides()) words_.push_back(stride);
  return true;
}

double Signature::elements() const {
  double sum = 0;
  for_each_array(words_, [&](const Heading& heading, const std::int64_t* extents) {
    sum += std::accumulate(extents, extents + heading.rank, 1.0, std::multiplies<double>());
  });
  return sum;
}

void bind_signatures(nb::module_& module) {
  module.def("signature", signature, "operands"_a, "out"_a.none());
  module.def("read_signature", read_signature);
}

}  // namespace einloom::python
