// A record of what a process moved, for when it is no longer there for `weft ls` to see.
#pragma once

namespace weft::runtime {

// Logs this process's totals so far, at the debug level. It also runs at exit.
void log_traffic() noexcept;

}  // namespace weft::runtime
