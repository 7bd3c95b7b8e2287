// Reads what the processes of this user and fabric show of their SDP sockets.
#pragma once

#include <vector>

#include "api/sdp/status/layout.h"

namespace weft::sdp {

struct ProcessStatus {
  int pid = 0;
  std::string program;
  StatusTotals totals;  // Of all its sockets, open or not.
  std::vector<SocketRecord> sockets;
  std::vector<SocketRecord> recent_fallbacks;  // Oldest first.
};

// In order of pid. It needs nothing of the processes, which may be stopped.
std::vector<ProcessStatus> survey_sockets();

}  // namespace weft::sdp
