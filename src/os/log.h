// Messages for the user. WEFT_LOG=LEVEL[:FILE] chooses which ones are written, and where.
#pragma once

#include <string_view>

#include "os/text.h"

namespace weft::os {

enum class LogLevel {
  kOff,
  kError,  // Something failed, and the standard error code cannot say why. The default.
  kInfo,   // A call was refused. Programs probe for capabilities, so this is often harmless.
  kDebug,
};

bool log_enabled(LogLevel level);

// Writes "weft: <message>" as one line, at a bounded rate, and leaves errno alone.
void log_line(LogLevel level, std::string_view message);

template <class... Args>
void log(LogLevel level, fmt::format_string<const Args&...> message, const Args&... arguments) {
  if (!log_enabled(level)) return;
  log_line(level, format_erased(message, fmt::make_format_args(arguments...)));
}

}  // namespace weft::os
