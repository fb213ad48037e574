#pragma once

// Einstein summation over any number of operands.

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <future>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <einloom/detail/promotion.hpp>
#include <einloom/export.hpp>
#include <einloom/op.hpp>
#include <einloom/operation.hpp>
#include <einloom/path.hpp>
#include <einloom/symmetric.hpp>
#include <einloom/tensor.hpp>

namespace einloom {
namespace detail {
class EinsumState;
}

/// An equation, as an argument. It refers to its text or sublists, and lasts only for the call.
///
/// Text follows NumPy's grammar, with implicit output, "..." and spaces. A label is an ASCII letter
/// or digit, or any other character above ASCII, in UTF-8.
class Subscripts {
 public:
  Subscripts(std::string_view text) noexcept : text_(text) {}
  Subscripts(const char* text) noexcept : text_(text != nullptr ? text : "") {}
  Subscripts(const std::string& text) noexcept : text_(text) {}
  Subscripts(const Sublists& sublists) noexcept : sublists_(&sublists) {}

  std::string_view text() const noexcept { return text_; }
  /// Null for text.
  const Sublists* sublists() const noexcept { return sublists_; }

 private:
  std::string_view text_;
  const Sublists* sublists_ = nullptr;
};

/// An `Operand` whose labels are in the equation. It holds no pointer to the data.
struct EinsumOperand {
  /// From a `Tensor` or ref: `a`, or `{a, Op::conj}`.
  template <class Source>
    requires requires(const Source& source) { source.dtype(), source.layout(), source.device(); }
  EinsumOperand(const Source& tensor, Op unary = Op::identity)
      : dtype(tensor.dtype()), layout(tensor.layout()), op(unary), device(tensor.device()) {}

  /// From a description alone: `{DType::f32, Layout({2, 3})}`.
  EinsumOperand(DType type, Layout memory, Op unary = Op::identity)
      : dtype(type), layout(std::move(memory)), op(unary) {}

  DType dtype;
  Layout layout;
  Op op;                         ///< applied to each element as it is read; an output has none
  std::optional<Device> device;  ///< known when it was described by a tensor
};

/// A list as an argument: braces, or a container of anything that converts to `T`, such as a vector
/// of tensors. It lasts only for the call.
template <class T>
class ListOf {
 public:
  ListOf(std::initializer_list<T> items) noexcept : items_(items.begin(), items.size()) {}

  template <class Container>
    requires std::constructible_from<T, const typename Container::value_type&>
  ListOf(const Container& items) : converted_(items.begin(), items.end()), items_(converted_) {}

  ListOf(const ListOf&) = delete;
  ListOf& operator=(const ListOf&) = delete;

  std::span<const T> items() const noexcept { return items_; }

 private:
  std::vector<T> converted_;
  std::span<const T> items_;
};

/// The slices `begin`, `begin + step` and so on, below `end`.
struct SliceRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::int64_t step = 1;
};

namespace detail {

/// `output` may be null.
EINLOOM_API std::shared_ptr<const EinsumState> plan_symmetric_einsum(
    Subscripts equation, std::span<const Symmetric> inputs, const EinsumOperand* output,
    const PathOptions& search, const PlanOptions& options);

}  // namespace detail

/// out = alpha einsum(inputs) + beta out, planned once and run many times.
///
///     Einsum plan("ij,jk,kl->il", {a, b, c}, d, {.memory_limit = 1 << 30});
///     plan.execute({a, b, c}, d);
///
/// Labels mean what they do in NumPy. Arithmetic and intermediates are in the promoted type of the
/// inputs and the output, at least f32 for floats. The contract of `Operation` holds, with its
/// errors and its thread safety. Planning also throws `InvalidArgument` for a malformed equation,
/// an invalid path and a memory limit that cannot be met. A plan that needs more memory than its
/// device has can be made and inspected, but running it throws `OutOfMemory` before any work.
class EINLOOM_API Einsum {
 public:
  /// Finds a path, slices it to fit the memory limit, and plans each step for these layouts.
  Einsum(Subscripts equation, const ListOf<EinsumOperand>& inputs, const EinsumOperand& output,
         const PathOptions& search = {}, const PlanOptions& options = {});
  /// For a row-major output of the inputs' promoted type, which `output()` gives. Types are
  /// promoted from left to right: see `einsum`.
  Einsum(Subscripts equation, const ListOf<EinsumOperand>& inputs, const PathOptions& search = {},
         const PlanOptions& options = {});

  /// The same two, where some of the inputs are `Symmetric`. Their promises then have to hold for
  /// the tensors of every execution.
  template <class = void>  // so that a list of plain tensors prefers those above
  Einsum(Subscripts equation, const ListOf<Symmetric>& inputs, const EinsumOperand& output,
         const PathOptions& search = {}, const PlanOptions& options = {})
      : Einsum(detail::plan_symmetric_einsum(equation, inputs.items(), &output, search, options),
               options) {}
  template <class = void>
  Einsum(Subscripts equation, const ListOf<Symmetric>& inputs, const PathOptions& search = {},
         const PlanOptions& options = {})
      : Einsum(detail::plan_symmetric_einsum(equation, inputs.items(), nullptr, search, options),
               options) {}

  // With no move, there is no empty state either.
  Einsum(const Einsum&) = default;
  Einsum& operator=(const Einsum&) = default;
  ~Einsum() = default;

  /// Plans on a new thread. The arguments are copied, so they need not outlive the call.
  static std::future<Einsum> plan_async(Subscripts equation, const ListOf<EinsumOperand>& inputs,
                                        const EinsumOperand& output, const PathOptions& search = {},
                                        const PlanOptions& options = {},
                                        const std::stop_token& stop = {});

  /// Runs every slice. The scalars are `alpha` and `beta`, which is 0 by default.
  void execute(const ListOf<Input>& inputs, Output output,
               const ExecuteOptions& options = {}) const;
  /// Queues the work. A stop also ends work that has begun, which leaves the values of the output
  /// unspecified. On a GPU that can happen only while the work is being queued, and `Cancelled`
  /// then comes from this call.
  Event execute_async(const ListOf<Input>& inputs, Output output,
                      const ExecuteOptions& options = {}, const std::stop_token& stop = {}) const;

  /// As `execute`, with the sum of only some slices. All of the output is written, so the results
  /// of ranges that cover each slice once add up to the whole. Throws `OutOfRange` for a slice
  /// beyond `num_slices()`, `InvalidArgument` for a step below 1, and `Cancelled` on a stop.
  void execute_slices(const ListOf<Input>& inputs, Output output, SliceRange slices,
                      const ExecuteOptions& options = {}, const Progress& progress = {},
                      const std::stop_token& stop = {}) const;

  // What these give by reference lasts as long as any copy of the plan.

  /// The order of the steps: pairs, or `{{0}}` for one operand.
  const Path& path() const;
  /// Twice the multiply-adds, over all slices. At most the largest double.
  double flops() const;
  /// All that one execution takes beyond its inputs and output. At most SIZE_MAX.
  std::size_t peak_bytes() const;
  /// 1 unless the memory limit called for more.
  std::int64_t num_slices() const;
  /// The type and layout that the output must have.
  const EinsumOperand& output() const;

  /// How much a caller's workspace must hold: `peak_bytes()`, and room to align it.
  std::size_t workspace_bytes() const;
  /// For people: the flops, the peak memory, the slices, and each step with its engine.
  std::string describe() const;
  Device device() const;
  /// `Stream::synchronize` on the plan's own stream.
  void synchronize(const std::stop_token& stop = {}) const;

 private:
  Einsum(std::shared_ptr<const detail::EinsumState> state, const PlanOptions& options);

  std::shared_ptr<const detail::EinsumState> state_;
  Stream stream_;
  bool blocking_;
};

/// Plans and executes an `Einsum`, and throws as that does. The most recently used plans are
/// remembered for all threads, so a repeated call only executes.
EINLOOM_API void einsum(Subscripts equation, const ListOf<ConstTensorRef>& inputs,
                        const TensorRef& output, const ExecuteOptions& execution = {},
                        const PathOptions& search = {}, const PlanOptions& options = {});

namespace detail {

EINLOOM_API void symmetric_einsum(Subscripts equation, std::span<const Symmetric> inputs,
                                  const TensorRef& output, const ExecuteOptions& execution,
                                  const PathOptions& search, const PlanOptions& options);

EINLOOM_API TensorCore einsum_result(Subscripts equation,
                                     std::span<const ConstTensorRef* const> inputs,
                                     MemoryResource& memory);

}  // namespace detail

/// The same, where some of the inputs are `Symmetric`. It also throws `InvalidArgument` for a
/// symmetry that is no permutation, or that exchanges unequal extents.
template <class = void>  // so that a list of plain tensors prefers the function above
void einsum(Subscripts equation, const ListOf<Symmetric>& inputs, const TensorRef& output,
            const ExecuteOptions& execution = {}, const PathOptions& search = {},
            const PlanOptions& options = {}) {
  detail::symmetric_einsum(equation, inputs.items(), output, execution, search, options);
}

/// The same, into a new row-major tensor in the built-in memory of the first operand's kind.
///
/// Its type is promoted two operands at a time, from left to right. That is wider than NumPy's if
/// a signed and an unsigned integer both come before the first float: i8, u8 and f16 give f32 and
/// not f16. Put the float first, or pass an output, to get NumPy's.
template <class T, class Resource, class... Ts, class... Resources>
auto einsum(Subscripts equation, const Tensor<T, Resource>& first,
            const Tensor<Ts, Resources>&... rest) {
  const ConstTensorRef* const inputs[] = {&first.operator const ConstTensorRef&(),
                                          &rest.operator const ConstTensorRef&()...};
  return Tensor<detail::promoted_t<T, Ts...>, Resource>(
      detail::einsum_result(equation, inputs, Resource::memory(first.device())));
}

/// The same, for operands whose number is known only at run time.
template <class T, class Resource>
auto einsum(Subscripts equation, const std::vector<Tensor<T, Resource>>& operands) {
  std::vector<const ConstTensorRef*> inputs;
  inputs.reserve(operands.size());
  for (const auto& operand : operands) inputs.push_back(&operand.operator const ConstTensorRef&());
  const Device device = operands.empty() ? Resource::default_device : operands.front().device();
  return Tensor<std::remove_const_t<T>, Resource>(
      detail::einsum_result(equation, inputs, Resource::memory(device)));
}

}  // namespace einloom
