#include "fabric/findings.h"

#include "os/file.h"
#include "os/log.h"
#include "os/parse.h"

namespace weft::fabric {

void report_finding(std::string_view kind, std::string_view message) {
  const os::LogLevel level = os::level_while_new(std::hash<std::string_view>{}(kind));
  const std::string line = os::format("[{}] {}", kind, message);
  os::log(level, "strict {}", line);
  const std::string report = os::setting(kFindingsVariable);
  if (level == os::LogLevel::kError && !report.empty()) {
    os::append_to_file(report.c_str(), os::printable(line) + "\n");
  }
}

}  // namespace weft::fabric
