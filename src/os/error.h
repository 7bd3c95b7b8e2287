// The one exception that weft throws. It never crosses a C ABI: see abi/guard.h.
#pragma once

#include <stdexcept>
#include <string>

#include "os/text.h"

namespace weft::os {

// An errno value, with a sentence that tells the user why.
class Error : public std::runtime_error {
 public:
  Error(int code, const std::string& reason) : std::runtime_error(reason), code_(code) {}
  int code() const { return code_; }

 private:
  int code_;
};

// One that the user need not be told of: it has been explained already, or correct programs meet
// it.
class QuietError : public Error {
 public:
  using Error::Error;
};

template <class... Args>
[[noreturn]] void fail(int code, fmt::format_string<const Args&...> reason,
                       const Args&... arguments) {
  throw Error(code, format_erased(reason, fmt::make_format_args(arguments...)));
}

template <class... Args>
[[noreturn]] void fail_quietly(int code, fmt::format_string<const Args&...> reason,
                               const Args&... arguments) {
  throw QuietError(code, format_erased(reason, fmt::make_format_args(arguments...)));
}

// Throws the current errno, as "cannot <action>: <description>".
[[noreturn]] void fail_with_errno(std::string_view action);

// Passes on the result of a system call, or throws if it is negative.
template <class Result>
Result check(Result result, std::string_view action) {
  if (result < 0) fail_with_errno(action);
  return result;
}

std::string describe_errno(int code);
// Such as "EINVAL".
const char* name_of_errno(int code);

}  // namespace weft::os
