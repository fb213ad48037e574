#pragma once

#include <gmock/gmock.h>

#include <string>

namespace einloom::test {

/// The message of the `Error` that `action` throws.
template <class Error, class Action>
std::string message_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

}  // namespace einloom::test

/// Expects the statement to throw an `Error` whose message contains `text`.
#define EXPECT_REFUSED(Error, text, ...) \
  EXPECT_THAT(::einloom::test::message_of<Error>([&] { __VA_ARGS__; }), ::testing::HasSubstr(text))
