// How a finding of --strict gets to the user, and to the `weft run` that waits for the program.
#pragma once

#include <string_view>

namespace weft::fabric {

// Names the file that findings are added to, a line each.
inline constexpr const char* kFindingsVariable = "WEFT_STRICT_REPORT";

// Only the first finding of each `kind` is shown at the default level, and added to the file.
void report_finding(std::string_view kind, std::string_view message);

}  // namespace weft::fabric
