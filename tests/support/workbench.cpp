#include "support/workbench.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>

#include "support/random.hpp"

namespace einloom::test {
namespace {

constexpr int role_b = 1;
constexpr int role_c = 2;
constexpr int role_d = 3;

// A value inside the operator's domain, and away from its poles and branch cuts.
Complex draw(Random& random, const Case& problem, const Operand& operand) {
  const bool positive = operand.op == Op::sqrt || operand.op == Op::log ||
                        operand.op == Op::acosh || !holds_negatives(operand.dtype) ||
                        !holds_negatives(problem.d.dtype);
  const auto sign = [&] { return positive || random.chance(0.5) ? 1.0 : -1.0; };
  if (problem.fold == Op::mul && &operand == &problem.a) {
    // Long products must neither overflow nor vanish.
    const double spread = 1 / std::sqrt(static_cast<double>(operand.layout.size()) + 4);
    if (holds_integers(operand.dtype) || size_of(operand.dtype) == 1) return sign();
    return sign() * std::exp(Complex(random.real(-spread, spread), random.real(0, spread)));
  }
  if (holds_integers(operand.dtype) || holds_integers(problem.d.dtype)) {
    return sign() * static_cast<double>(random.integer(0, 40)) / 4;
  }
  const double real = sign() * random.real(0.125, 0.875) + (operand.op == Op::acosh ? 1.5 : 0);
  if (!holds_complex(operand.dtype)) return real;
  return {real, sign() * random.real(0.125, 0.875)};
}

void fill(Random& random, const Case& problem, const Operand& operand, void* storage) {
  const std::vector<std::int64_t> where = positions(operand.layout);
  if (!is_exact(problem)) {
    for (const std::int64_t i : where)
      store(operand.dtype, storage, i, draw(random, problem, operand));
    if (problem.special_values) {
      // Padding and repeated lanes are at the ends.
      const double infinity = std::numeric_limits<double>::infinity();
      store(operand.dtype, storage, random.pick(where), std::nan(""));
      for (const std::int64_t i : {where.front(), random.pick(where), where.back()})
        store(operand.dtype, storage, i, random.pick({infinity, -infinity}));
    }
    return;
  }
  // Long folds must not settle on one answer: products at 0, or booleans at either value.
  const double terms = static_cast<double>(problem.a.layout.size()) /
                       static_cast<double>(std::max<std::int64_t>(1, problem.d.layout.size()));
  const double rare =
      problem.fold ? std::min(0.5, 1 / (problem.b ? std::sqrt(terms) : terms)) : 0.5;
  const bool needs_all = problem.fold == Op::mul || problem.fold == Op::min;
  for (const std::int64_t i : where) {
    const std::uint64_t bits = operand.dtype == DType::boolean
                                   ? random.chance(rare) != needs_all
                                   : random.bits() | (problem.fold == Op::mul);
    store_bits(operand.dtype, storage, i, bits);
  }
}

// D must stay as it is, or be conjugated, when A's labels and B's change places.
bool keeps_symmetry(const Case& problem, const void* output) {
  const Operand &a = problem.a, &d = problem.d;
  const bool is_hermitian = a.op != problem.b->op;
  if (!problem.scale_c.is_zero() || (is_hermitian && problem.scale_s.imag() != 0)) return true;
  Strides strides = d.layout.strides();
  std::map<std::int64_t, std::size_t> axes;  // of D, by label
  for (std::size_t i = 0; i < d.labels.size(); ++i) {
    if (d.layout.shape()[i] > 1) axes[d.labels[i]] = i;
  }
  for (std::size_t i = 0; i < a.labels.size(); ++i) {
    if (!axes.contains(a.labels[i])) continue;
    const std::size_t x = axes[a.labels[i]], y = axes.at(problem.b->labels[i]);
    strides[x] = d.layout.strides()[y];
    strides[y] = d.layout.strides()[x];
  }
  const std::vector<std::int64_t> own = positions(d.layout),
                                  opposite = positions(
                                      Layout(d.layout.shape(), strides, d.layout.offset()));
  return own == opposite || std::ranges::equal(own, opposite, [&](std::int64_t i, std::int64_t j) {
           const Complex image = load(d.dtype, output, j);
           return load(d.dtype, output, i) == (is_hermitian ? std::conj(image) : image);
         });
}

}  // namespace

Workbench::Workbench(const Case& problem) : case_(problem) {
  using enum GuardedBuffer::Flush;
  using enum GuardedBuffer::Access;
  Random random(~problem.seed);
  for (int role = role_d; role >= 0; --role) {
    const Operand* operand = case_.operand(role);
    if (operand == nullptr || (role == role_b && case_.is_square)) continue;
    const bool is_input = role != role_d && !(role == role_c && case_.in_place);
    if (is_input || role == role_d) {
      buffers_[role].emplace(storage_bytes(*operand), random.chance(0.25) ? with_start : with_end);
    }
    if (is_read(role)) fill(random, case_, *operand, storage(role).data());
    if (is_input) buffers_[role]->allow(is_read(role) ? read : none);
  }
  initial_output_.assign(storage(role_d).begin(), storage(role_d).end());
  expected_.emplace(case_, std::array<const void*, 3>{storage(0).data(), storage(1).data(),
                                                      storage(role_c).data()});
}

std::span<std::byte> Workbench::storage(int role) const {
  if (role == role_b && case_.is_square) role = 0;
  const auto& buffer = buffers_.at(role == role_c && case_.in_place ? role_d : role);
  return buffer ? buffer->bytes() : std::span<std::byte>();
}

void* Workbench::origin(int role) const {
  const Operand* operand = case_.operand(role);
  if (storage(role).empty()) return storage(role).data();
  return storage(role).data() + operand->layout.offset() * size_of(operand->dtype);
}

std::array<void*, 4> Workbench::origins() const {
  return {origin(0), origin(1), origin(role_c), origin(role_d)};
}

void Workbench::change_ends() {
  for (auto& buffer : buffers_) {
    if (buffer) buffer->change_ends();
  }
}

bool Workbench::is_read(int role) const {
  if (role == role_d || case_.operand(role) == nullptr) return false;
  if (role == role_c) return !case_.scale_c.is_zero();
  return !case_.scale_s.is_zero() && !(role == 0 ? case_.scale_a : case_.scale_b).is_zero();
}

std::string Workbench::verify() {
  const std::span<std::byte> output = storage(role_d);
  std::string fault = expected_->compare(output.data());
  if (case_.is_square && !keeps_symmetry(case_, output.data()))
    fault += " D is not exactly symmetric.";

  const std::size_t size = size_of(case_.d.dtype);
  for (const std::int64_t i : positions(case_.d.layout)) {
    std::memcpy(&output[i * size], &initial_output_[i * size], size);
  }
  const auto changed = std::ranges::mismatch(output, initial_output_).in1;
  if (changed != output.end()) {
    fault += " A gap in D was written, at byte " + std::to_string(changed - output.begin());
    std::ranges::copy(initial_output_, output.begin());
  }
  return fault.empty() ? fault : fault + '\n' + to_string(case_);
}

}  // namespace einloom::test
