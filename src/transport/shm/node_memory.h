// What each process shows to the others, and the descriptors by which they get at it.
#pragma once

#include <cstdint>

#include "broker/client/directory.h"
#include "engine/tables.h"
#include "transport/roce/counters.h"
#include "transport/shm/doorbell.h"

namespace weft::shm {

struct NodeMemory {
  alignas(128) Bell bell;

  alignas(128) broker::NodeId id;
  int32_t pid;  // In the owner's pid namespace.
  // Of a private copy of `id`. Reading it back proves that `pid` means the owner to us too.
  uint64_t id_address;

  alignas(128) roce::Counters roce;
  engine::Tables tables;
};

// The order of the descriptors in a broker::NodeCard.
enum CardFd : size_t {
  kCardMemory,        // The NodeMemory.
  kCardWake,          // The progress thread's eventfd.
  kCardInbox,         // A socket that takes offers of links.
  kCardAddressSpace,  // The owner's /proc/self/mem. It may be missing.
};

}  // namespace weft::shm
