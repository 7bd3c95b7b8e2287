// A link carries the requests of one process's lane to another's, and the responses back. A pair
// has one for each direction, made on first use, so that idle QPs cost nothing.
#pragma once

#include <atomic>
#include <optional>

#include "os/fd.h"
#include "os/shared_memory.h"
#include "transport/shm/ring.h"

namespace weft::shm {

struct LinkMemory {
  // Set by the target once it watches `hazard`, if it lets the initiator use its memory directly.
  alignas(2 * kCacheLine) std::atomic<bool> direct_allowed;
  // While the initiator does so: the key in the upper half, the target's QP number in the lower.
  std::atomic<uint64_t> hazard;
  std::atomic<bool> accepted;
  bool offered_wide;

  Ring<RequestHeader> requests;
  Ring<ResponseHeader> responses;
};

struct Link {
  os::Shared<LinkMemory> memory;
  // Carries nothing. It closes when the peer dies, whether or not the broker is alive.
  os::Fd lifeline;
};

struct LanePair {
  uint8_t from;
  uint8_t to;
};

// A link as its target gets it, with the initiator's descriptors.
struct Offer {
  LanePair lanes;
  os::Fd node_memory;
  os::Fd wake;
  Link link;
};

// Makes a link and posts it to the target's `inbox`. Returns nothing if the target is dead.
std::optional<Link> offer_link(const os::Fd& inbox, LanePair lanes, int node_memory, int wake,
                               bool wide);

// Takes the next offer from our `inbox`, if there is one.
std::optional<Offer> accept_link(const os::Fd& inbox);

}  // namespace weft::shm
