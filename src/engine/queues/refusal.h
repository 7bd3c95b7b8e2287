// Refusing a work request. Full queues are routine, so the data path does not throw.
#pragma once

#include "os/log.h"

namespace weft::engine {

// Returns `code`, having told the user why if they asked for that.
template <class... Args>
[[gnu::cold, gnu::noinline]] int refuse(int code, fmt::format_string<const Args&...> reason,
                                        Args... arguments) {
  if (os::log_enabled(os::LogLevel::kInfo)) {
    os::log(os::LogLevel::kInfo, "a work request was refused: {}",
            os::format_erased(reason, fmt::make_format_args(arguments...)));
  }
  return code;
}

}  // namespace weft::engine
