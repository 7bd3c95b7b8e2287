// What the command prints.
#pragma once

#include <cstdio>
#include <string_view>

#include "os/text.h"

namespace weft::cli {

template <class... Args>
void print(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  std::fputs(os::format_erased(pattern, fmt::make_format_args(arguments...)).c_str(), stdout);
}

inline void complain(std::string_view message) {
  std::fprintf(stderr, "weft: %s\n", os::printable(message).c_str());
}

}  // namespace weft::cli
