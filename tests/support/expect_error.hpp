#pragma once

#include <gtest/gtest.h>

#include <string>

namespace einloom::test {

/// The message of the `Error` that `action` throws. Any other exception passes through.
template <class Error, class Action>
std::string message_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

}  // namespace einloom::test

/// Expects the statement to throw `Error`, with `text` in its message.
#define EXPECT_ERROR(Error, text, ...)              \
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, text, \
                      ::einloom::test::message_of<Error>([&] { __VA_ARGS__; }))
