#include "output.hpp"

#include <array>
#include <csignal>
#include <filesystem>
#include <utility>

#include <einloom/io.hpp>

#include "core/message.hpp"
#include "io/formats.hpp"
#include "io/tensor_file.hpp"

namespace einloom::cli {
namespace {

using detail::quote;

/// Holds back the signals that ask a program to stop, and then treats them as they were before.
class Uninterrupted {
 public:
  Uninterrupted() {
    for (std::size_t i = 0; i < signals.size(); ++i) {
      before_[i] = std::signal(signals[i], [](int number) { deferred_ = number; });
      if (before_[i] == SIG_IGN) std::signal(signals[i], SIG_IGN);  // as under nohup
    }
  }
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
  ~Uninterrupted() {
    for (std::size_t i = 0; i < signals.size(); ++i) std::signal(signals[i], before_[i]);
    if (deferred_ != 0) std::raise(deferred_);
  }

 private:
  static constexpr std::array signals{SIGHUP, SIGINT, SIGTERM};
  static inline volatile std::sig_atomic_t deferred_ = 0;
  std::array<void (*)(int), signals.size()> before_{};
};

/// A container is replaced only if it is known to hold nothing but what takes its place.
void require_nothing_to_lose(const TensorPath& output) {
  std::error_code absent;
  const std::uintmax_t bytes = std::filesystem::file_size(output.file, absent);
  if (absent || bytes == 0 || detail::format_of_name(output.file) == detail::Format::npy) return;
  const auto refuse = [&](const auto&... cause) {
    detail::fail<FileError>("save: ", quote(output.file), ": writing it ", cause...,
                            "; choose another file");
  };
  std::optional<detail::TensorFile> file;
  try {
    file.emplace(output.file);
  } catch (const FileError& error) {
    refuse("could drop tensors, since it cannot be listed (", error.what(), ')');
  }
  if (file->size() > file->names().size()) refuse("would drop its unnamed tensor");
  bool is_replaced = false;
  for (const std::string& name : file->names()) {
    if (name != output.member.value_or(std::string(detail::default_member)) ||
        std::exchange(is_replaced, true)) {
      refuse("would drop its member ", quote(name));
    }
  }
}

}  // namespace

void check_output(const TensorPath& output, DType dtype) {
  const Uninterrupted uninterrupted;
  detail::check_saveable(output.file, dtype, output.member);
  require_nothing_to_lose(output);
}

void save_output(const TensorPath& output, const ConstTensorRef& result) {
  const Uninterrupted uninterrupted;
  require_nothing_to_lose(output);  // someone may have written it during the work
  if (output.member) {
    save(output.file, {{*output.member, result}});
  } else {
    save(output.file, result);
  }
}

}  // namespace einloom::cli
