// Looking at a fabric from outside, as `weft ls` does.
#pragma once

#include <optional>
#include <vector>

#include "broker/client/directory.h"
#include "broker/protocol/messages.h"
#include "fabric/home.h"

namespace weft::broker {

class Link;

struct Survey {
  bool broker_is_running = false;
  std::vector<NodeCard> nodes;             // Every process that has the device open.
  std::vector<EndpointSummary> endpoints;  // Listeners and connections.
  uint64_t management_packets_dropped = 0;
};

// Neither starts a broker nor keeps one alive. Throws os::Error.
Survey survey_fabric(const fabric::Home& home = fabric::Home::from_environment());

// Tells the broker, if there is one, and through it every user of rdma_cm.
void announce_new_topology(const fabric::Home& home);

std::optional<NodeCard> fetch_node_card(Link& link, const FindNode& query);

}  // namespace weft::broker
