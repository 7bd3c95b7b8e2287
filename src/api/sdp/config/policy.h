// This process's rules, from WEFT_SDP_CONFIG or LIBSDP_CONFIG_FILE, and its log.
#pragma once

#include "api/sdp/config/rules.h"

namespace weft::sdp {

// A file that cannot be read is reported once, and leaves every connection on TCP.
Family choose_family(Role role, const os::IpAddress& address, uint16_t port);

// Whether the process is in a virtual partition, where the rules do not apply. Needs no lock.
bool in_partition();

// The levels of libsdp.conf's `log` rule.
enum class Severity { kSummary = 7, kError = 9 };

bool would_report(Severity severity);
// Writes to the destinations that the `log` rule and WEFT_LOG ask for.
void report(Severity severity, const std::string& message);

}  // namespace weft::sdp
