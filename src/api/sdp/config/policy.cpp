#include "api/sdp/config/policy.h"

#include <fcntl.h>
#include <syslog.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "fabric/topology.h"
#include "os/error.h"
#include "os/fd.h"
#include "os/log.h"
#include "os/parse.h"

namespace weft::sdp {
namespace {

Rules load_rules() {
  if (!os::setting("SIMPLE_LIBSDP").empty() || !os::setting("ALWAYS_USE_SDP").empty()) {
    return {.otherwise = Family::kSdp};
  }
  std::string path = os::setting("WEFT_SDP_CONFIG");
  if (path.empty()) path = os::setting("LIBSDP_CONFIG_FILE");
  try {
    return path.empty() ? Rules() : read_rules(path);
  } catch (const os::Error& error) {
    os::log(os::LogLevel::kError, "{}; every connection stays on TCP", error.what());
    return {.otherwise = Family::kTcp};
  }
}

const Rules& process_rules() {
  static const Rules& rules = *new Rules(load_rules());  // Sockets are used until the very end.
  return rules;
}

os::LogLevel level_of(Severity severity) {
  return severity == Severity::kError ? os::LogLevel::kError : os::LogLevel::kDebug;
}

}  // namespace

Family choose_family(Role role, const os::IpAddress& address, uint16_t port) {
  return process_rules().choose(role, program_invocation_short_name, address, port);
}

bool in_partition() {
  static const bool inside = [] {
    try {
      return fabric::own_partition() != fabric::kHost;
    } catch (const os::Error&) {  // Each bind() and connect() will say what is wrong.
      return true;
    }
  }();
  return inside;
}

bool would_report(Severity severity) {
  return os::log_enabled(level_of(severity)) ||
         static_cast<int>(severity) >= process_rules().log.min_level;
}

void report(Severity severity, const std::string& message) {
  const LogRule& rule = process_rules().log;
  const bool wanted = static_cast<int>(severity) >= rule.min_level;
  const bool to_stderr = rule.destination == LogRule::Destination::kStderr;
  os::log(wanted && to_stderr ? os::LogLevel::kError : level_of(severity), "sdp: {}", message);
  if (!wanted || to_stderr) return;

  const std::string line = os::printable(os::format("{}[{}] sdp: {}", program_invocation_short_name,
                                                    getpid(), message)) +
                           "\n";
  if (rule.destination == LogRule::Destination::kSyslog) {
    return syslog(severity == Severity::kError ? LOG_ERR : LOG_INFO, "%s", line.c_str());
  }
  const os::Fd file(
      open(rule.file.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!file || write(file.get(), line.data(), line.size()) < 0) {
    os::log(os::LogLevel::kError, "cannot write to {}: {}", rule.file, os::describe_errno(errno));
  }
}

}  // namespace weft::sdp
