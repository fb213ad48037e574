#pragma once

#include <string>

#include <einloom/errors.hpp>

namespace einloom::test {

/// The message of the `Error` that `call` throws.
template <class Error = InvalidArgument, class Call>
std::string refusal(const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

}  // namespace einloom::test
