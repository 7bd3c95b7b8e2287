// What the command prints.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

#include "os/text.h"

namespace weft::cli {

template <class... Args>
void print(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  std::fputs(os::format_erased(pattern, fmt::make_format_args(arguments...)).c_str(), stdout);
}

inline std::string rounded(uint64_t number) { return os::rounded(static_cast<double>(number)); }

inline std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (const std::string& part : parts)
    joined.append(&part == parts.data() ? "" : separator).append(part);
  return joined;
}

inline void complain(std::string_view message) {
  std::fprintf(stderr, "weft: %s\n", os::printable(message).c_str());
}

}  // namespace weft::cli
