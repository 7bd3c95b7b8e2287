// String formatting, and making other people's text safe to print.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace weft::os {

std::string format_erased(fmt::string_view pattern, fmt::format_args arguments);

// fmt::format, compiled once and with no run-time dependency on libfmt.
template <class... Args>
[[gnu::cold, gnu::noinline]] std::string format(fmt::format_string<const Args&...> pattern,
                                                const Args&... arguments) {
  return format_erased(pattern, fmt::make_format_args(arguments...));
}

// `text` with control characters written as \xNN, so that it cannot drive a terminal.
std::string printable(std::string_view text);

// At most three digits and a prefix, such as 1.66M.
std::string rounded(double number);

}  // namespace weft::os
