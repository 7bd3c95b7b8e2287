#define FMT_HEADER_ONLY
#include "os/text.h"

#include <fmt/format.h>

namespace weft::os {

std::string format_erased(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string printable(std::string_view text) {
  std::string safe;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const auto next = i + 1 < text.size() ? static_cast<unsigned char>(text[i + 1]) : 0;
    if (byte < 0x20 || byte == 0x7f) {
      safe += format("\\x{:02x}", byte);
    } else if (byte == 0xc2 && next >= 0x80 && next < 0xa0) {  // The C1 controls, in UTF-8.
      safe += format("\\x{:02x}", next);
      ++i;
    } else {
      safe += text[i];
    }
  }
  return safe;
}

std::string rounded(double number) {
  if (number < 999.5) return format("{:.0f}", number);
  const char* prefix = "kMGTPE";
  for (number /= 1000; number >= 999.5 && prefix[1] != '\0'; ++prefix) number /= 1000;
  return format("{:.3g}{}", number, *prefix);
}

}  // namespace weft::os
