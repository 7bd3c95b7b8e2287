#include "cli/command.h"

#include <cerrno>

#include "os/error.h"
#include "os/parse.h"

namespace weft::cli {

std::optional<size_t> Arguments::count(const std::string& flag) const {
  if (!has(flag)) return std::nullopt;
  const std::string& text = options.at(flag).back();
  size_t number = 0;
  if (!os::parse_number(text, number) || number == 0) {
    os::fail(EINVAL, "{} takes a whole number from 1 up, not '{}'", flag, text);
  }
  return number;
}

}  // namespace weft::cli
