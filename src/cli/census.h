// Who is in the fabric, and what each has.
#pragma once

#include <string>
#include <vector>

#include "broker/protocol/messages.h"

namespace weft::cli {

struct ProcessReport {
  int32_t pid = 0;  // Zero if it is in a pid namespace that the broker cannot see.
  std::string program;
  std::vector<broker::EndpointSummary> listeners;
  std::vector<broker::EndpointSummary> connections;
};

struct Census {
  std::string fabric;
  std::vector<ProcessReport> processes;  // In order of pid.
};

// Neither starts a broker nor keeps one alive.
Census take_census();

std::string to_json(const Census& census);

}  // namespace weft::cli
