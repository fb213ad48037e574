// The fast path of every function: a repeated call is one look-up, and then the planned work.

#include <nanobind/stl/pair.h>

#include <algorithm>
#include <chrono>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "gil.hpp"
#include "routine.hpp"
#include "signature.hpp"

namespace einloom::python {
namespace {

using namespace nb::literals;

/// All that decides what a call does, as bytes.
class Key {
 public:
  /// False if some part is of a kind that cannot be told by its value.
  bool describe(const Signature& arrays, const nb::tuple& scalars, const nb::tuple& settings) {
    const std::span words = arrays.words();
    bytes_.clear();
    append(words.size());
    bytes_.append(reinterpret_cast<const char*>(words.data()), words.size_bytes());
    for (const nb::handle scalar : scalars) {
      if (!append_scalar(scalar.ptr())) return false;
    }
    return append_setting(settings.ptr(), 0);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  /// A path within NumPy's `optimize`, within a dictionary, within the settings.
  static constexpr int deepest = 5;

  template <class Plain>
  void append(Plain value) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): a pointer stands for what it points at
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  /// Its type, and whether it is 0, 1, real or complex.
  bool append_scalar(PyObject* number) {
    if (!is_plain_number(number)) return false;
    const Py_complex value = PyComplex_AsCComplex(number);
    if (value.real == -1 && PyErr_Occurred() != nullptr) {
      PyErr_Clear();
      return false;
    }
    append(Py_TYPE(number));
    append(value.imag != 0 ? 'c' : value.real == 0 ? '0' : value.real == 1 ? '1' : 'r');
    return true;
  }

  bool append_setting(PyObject* value, int depth) {
    append(Py_TYPE(value));
    if (PyUnicode_CheckExact(value)) return append_text(value);
    if (PyTuple_CheckExact(value) || PyList_CheckExact(value)) {
      const std::span items(PySequence_Fast_ITEMS(value), PySequence_Fast_GET_SIZE(value));
      append(items.size());
      return depth < deepest &&
             std::ranges::all_of(
                 items, [&](PyObject* item) { return append_setting(item, depth + 1); });
    }
    if (value == Py_None || value == Py_Ellipsis) return true;
    if (PyDict_CheckExact(value)) {
      append(PyDict_Size(value));
      for (const auto [name, item] : nb::borrow<nb::dict>(value)) {
        if (depth == deepest || !append_setting(name.ptr(), depth + 1) ||
            !append_setting(item.ptr(), depth + 1))
          return false;
      }
      return true;
    }
    if (PyBool_Check(value) || is_lasting_type(value)) {
      append(value);
      return true;
    }
    return append_number(value);
  }

  bool append_text(PyObject* text) {
    Py_ssize_t size = 0;
    const char* const characters = PyUnicode_AsUTF8AndSize(text, &size);
    if (characters == nullptr) {
      PyErr_Clear();
      return false;
    }
    append(size);
    bytes_.append(characters, size);
    return true;
  }

  bool append_number(PyObject* number) {
    if (PyFloat_CheckExact(number)) {
      append(PyFloat_AS_DOUBLE(number));
      return true;
    }
    if (!is_plain_number(number) || PyIndex_Check(number) == 0) return false;
    int overflow = 0;
    append(PyLong_AsLongLongAndOverflow(number, &overflow));
    return overflow == 0;
  }

  std::string bytes_;
};

/// The calls of one kind, and their time.
struct Tally {
  std::int64_t calls = 0;
  double seconds = 0;

  void add(double more_seconds) {
    ++calls;
    seconds += more_seconds;
  }
};

/// Counts how often recent keys have come, roughly, without keeping them.
class Sightings {
 public:
  int add(std::size_t hash) {
    if (added_++ % (slots / 2) == 0) counts_.assign(slots, 0);
    std::uint8_t& count = counts_[hash % slots];
    return count += count < UINT8_MAX ? 1 : 0;
  }

 private:
  static constexpr std::size_t slots = 1 << 18;
  std::vector<std::uint8_t> counts_;
  std::size_t added_ = 0;
};

/// See the stub in _einloom.pyi. The GIL guards it.
class FastPath {
 public:
  FastPath(nb::object learn, nb::object otherwise, nb::object newcomer, std::size_t calls)
      : learn_(std::move(learn)),
        otherwise_(std::move(otherwise)),
        newcomer_(std::move(newcomer)),
        generation_(calls * usual_operands) {}

  nb::object call(const nb::tuple& operands, nb::handle out, const nb::tuple& scalars,
                  const nb::tuple& settings) {
    if (!signature_.describe(operands, out) || !key_.describe(signature_, scalars, settings))
      return otherwise_;
    // A copy, since other threads may change the table while this one works.
    const auto found = young_.find(key_.bytes());
    const Entry entry = found != young_.end() ? found->second : miss(operands, scalars, settings);
    if (entry.routine == nullptr) return entry.answer;
    if (entry.tally == nullptr) return entry.routine->call(operands, out, scalars);
    const auto start = std::chrono::steady_clock::now();
    nb::object result = entry.routine->call(operands, out, scalars);
    entry.tally->add(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    return result;
  }

  void trust(std::size_t kinds) { trusted_ = kinds; }

 private:
  struct Entry {
    nb::object answer;  ///< it owns the other two
    const Routine* routine = nullptr;
    Tally* tally = nullptr;
  };
  using Table = std::unordered_map<std::string, Entry>;

  /// Planned work takes a few kilobytes for each operand, so a call on more counts as several.
  static constexpr std::size_t usual_operands = 4;
  /// Planning costs as much as several calls on this many elements.
  static constexpr double few_elements = 1 << 15;
  static constexpr int sightings_to_earn_a_plan = 8;

  Entry miss(const nb::tuple& operands, const nb::tuple& scalars, const nb::tuple& settings) {
    Entry entry;
    std::string key = key_.bytes();
    if (auto node = old_.extract(key)) {
      entry = std::move(node.mapped());
    } else if (has_yet_to_earn_a_plan(key)) {
      return {newcomer_};
    } else {
      entry = learn(scalars, settings);
    }
    // What has not been used for a whole generation is dropped.
    Table dropped;
    const std::size_t weight = std::max(operands.size(), usual_operands);
    young_weight_ += weight;
    if (young_weight_ > generation_) {
      dropped = std::exchange(old_, std::exchange(young_, {}));
      young_weight_ = weight;
    }
    young_.try_emplace(std::move(key), entry);
    return entry;
  }

  bool has_yet_to_earn_a_plan(const std::string& key) {
    if (newcomer_.is_none() || signature_.elements() >= few_elements) return false;
    if (trusted_ > 0) {
      --trusted_;
      return false;
    }
    return sightings_.add(std::hash<std::string>()(key)) < sightings_to_earn_a_plan;
  }

  Entry learn(const nb::tuple& scalars, const nb::tuple& settings) const {
    const nb::object arguments = nb::make_tuple(signature_.bytes(), scalars) + settings;
    Entry entry{checked(surviving_exit(PyObject_CallObject, learn_.ptr(), arguments.ptr()))};
    if (nb::isinstance<Routine>(entry.answer)) {
      entry.routine = nb::cast<const Routine*>(entry.answer);
    } else if (nb::isinstance<nb::tuple>(entry.answer)) {
      std::tie(entry.routine, entry.tally) =
          nb::cast<std::pair<const Routine*, Tally*>>(entry.answer);
    }
    return entry;
  }

  nb::object learn_;
  nb::object otherwise_;
  nb::object newcomer_;
  std::size_t generation_;
  // Of the call in hand. They are members to keep their memory.
  Signature signature_;
  Key key_;
  Table young_;
  Table old_;
  std::size_t young_weight_ = 0;
  std::size_t trusted_ = 0;
  Sightings sightings_;
};

}  // namespace

nb::object Routine::call(const nb::tuple& operands, nb::handle out,
                         const nb::tuple& scalars) const {
  if (!out.is_none()) {
    execute(operands, out, scalars);
    return nb::borrow(out);
  }
  require_memory_with_output();
  const bool is_numpy = is_plain_ndarray(operands[0]);
  nb::object result =
      is_numpy ? new_ndarray(output().dtype, output().layout) : nb::cast(rent({output()}, {}));
  execute(operands, result, scalars);
  return is_numpy ? as_numpy_result(std::move(result)) : result;
}

void bind_fast_path(nb::module_& module) {
  nb::class_<Routine>(module, "Routine")
      .def_prop_ro("output", [](const Routine& self) { return Spec{self.output()}; })
      .def("require_memory_with_output", &Routine::require_memory_with_output)
      .def("call", &Routine::call, "operands"_a, "out"_a.none(), "scalars"_a);
  nb::class_<Tally>(module, "Tally")
      .def(nb::init<>())
      .def_ro("calls", &Tally::calls)
      .def_ro("seconds", &Tally::seconds)
      .def("add", &Tally::add);
  nb::class_<FastPath>(module, "FastPath")
      .def(nb::init<nb::object, nb::object, nb::object, std::size_t>(), "learn"_a,
           "otherwise"_a = nb::none(), "newcomer"_a = nb::none(), "calls"_a = 1024)
      .def("trust", &FastPath::trust)
      .def("call", &FastPath::call, "operands"_a, "out"_a.none(), "scalars"_a, "settings"_a);
}

}  // namespace einloom::python
