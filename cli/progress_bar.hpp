#pragma once

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>

#include <einloom/path.hpp>

namespace einloom::cli {

/// Draws on standard error if that is a terminal and the job is slow, and erases itself after.
class ProgressBar {
 public:
  explicit ProgressBar(const char* activity) : activity_(activity) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (is_drawn_) std::fputs("\r\033[K", stderr);
  }

  Progress listener() {
    return [this](double fraction) { draw(std::clamp(fraction, 0.0, 1.0)); };
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr int width = 30;
  /// A bar for anything quicker would only flicker.
  static constexpr std::chrono::milliseconds patience{300};

  void draw(double fraction) {
    if (Clock::now() - start_ < patience || isatty(STDERR_FILENO) == 0) return;
    const std::string done(static_cast<std::size_t>(fraction * width), '#');
    std::fprintf(stderr, "\r%s [%-*s] %3.0f%%", activity_, width, done.c_str(), 100 * fraction);
    is_drawn_ = true;
  }

  const char* activity_;
  Clock::time_point start_ = Clock::now();
  bool is_drawn_ = false;
};

}  // namespace einloom::cli
