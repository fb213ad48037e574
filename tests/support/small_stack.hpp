#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace einloom::test {

/// Runs `work` on a new thread, and gives the most stack that it used.
std::size_t stack_used_by(const std::function<void()>& work);

/// Why that figure says nothing of a release, for this kernel table. Null if it does.
const char* why_no_stack_measure(std::string_view table);

}  // namespace einloom::test
