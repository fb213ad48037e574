#include "problem/sequence.hpp"

#include <algorithm>
#include <utility>

#include "core/message.hpp"

namespace einloom::detail {
namespace {

class Sequence final : public Launch {
 public:
  Sequence(const Program& program, std::vector<LaunchPtr> launches)
      : scratch_bytes_(program.scratch_bytes), workspace_bytes_(scratch_bytes_) {
    items_.reserve(launches.size());
    for (std::size_t i = 0; i < launches.size(); ++i) {
      workspace_bytes_ =
          std::max(workspace_bytes_, scratch_bytes_ + launches[i]->workspace_bytes());
      items_.push_back({std::move(launches[i]), program.steps[i].place, program.steps[i].scaling});
    }
  }

  void run(const Arguments& arguments) const override {
    const std::array<const void*, 5> buffers{arguments.a, arguments.b, arguments.c, arguments.d,
                                             arguments.workspace};
    // An operand that is not read may be null, and then stays so.
    const auto locate = [&buffers](Place place) -> void* {
      auto* base = static_cast<std::byte*>(const_cast<void*>(buffers[place.buffer]));
      return base != nullptr ? base + place.offset : nullptr;
    };
    for (const Item& item : items_) {
      item.launch->run(
          {.a = locate(item.place[A]),
           .b = locate(item.place[B]),
           .c = locate(item.place[C]),
           .d = locate(item.place[D]),
           .scalars = scalars_for(item.scaling, arguments.scalars),
           .workspace = locate({Place::scratch, static_cast<std::int64_t>(scratch_bytes_)}),
           .stream = arguments.stream});
    }
  }

  std::size_t workspace_bytes() const override { return workspace_bytes_; }

  double estimated_seconds() const override {
    double seconds = 0;
    for (const Item& item : items_) seconds += item.launch->estimated_seconds();
    return seconds;
  }

  std::string describe() const override {
    std::vector<std::string> lines;
    lines.reserve(items_.size());
    for (const Item& item : items_) lines.push_back(item.launch->describe());
    return lines.empty() ? "nothing: the output is empty" : join(lines, "; then ");
  }

 private:
  struct Item {
    LaunchPtr launch;
    std::array<Place, 4> place;
    Scaling scaling;
  };

  static Scalars scalars_for(Scaling scaling, const Scalars& callers) {
    if (scaling == Scaling::callers) return callers;
    return scaling == Scaling::none ? Scalars{} : Scalars{.a = 0, .c = callers.c};
  }

  std::vector<Item> items_;
  std::size_t scratch_bytes_;
  std::size_t workspace_bytes_;
};

bool takes_callers_arguments(const Step& step) {
  return step.scaling == Scaling::callers &&
         std::ranges::all_of(std::array{A, B, C, D}, [&step](Role role) {
           return step.place[role].buffer == role && step.place[role].offset == 0;
         });
}

}  // namespace

LaunchPtr sequence(const Program& program, std::vector<LaunchPtr> launches) {
  if (launches.size() == 1 && takes_callers_arguments(program.steps[0])) {
    return std::move(launches[0]);
  }
  return std::make_shared<Sequence>(program, std::move(launches));
}

}  // namespace einloom::detail
