// What each process shows to the others, and the descriptors by which they get at it.
#pragma once

#include <cstdint>

#include "broker/client/directory.h"
#include "engine/lane.h"
#include "engine/tables.h"
#include "os/life_sign.h"
#include "transport/roce/counters.h"
#include "transport/shm/adoption.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/shared_regions.h"

namespace weft::shm {

struct NodeMemory {
  alignas(128) broker::NodeId id;
  int32_t pid;  // In the owner's pid namespace.
  // Of a private copy of `id`. Reading it back proves that `pid` means the owner to us too.
  uint64_t id_address;
  bool adopts_memory;
  os::LifeSign life;  // The progress thread's. Adopted pages outlive their owner.

  std::array<Bell, engine::kMaxLanes> bells;

  alignas(128) roce::Counters roce;
  alignas(128) Extents adopted;
  alignas(128) SharedFiles shared_files;
  engine::Tables tables;
};

// The order of the descriptors in a broker::NodeCard.
enum CardFd : size_t {
  kCardMemory,        // The NodeMemory.
  kCardWake,          // The eventfd of the first lane's progress thread.
  kCardInbox,         // A socket that takes offers of links.
  kCardOrders,        // A socket that takes orders.
  kCardArena,         // Where its adopted pages are. It is empty if the owner adopts none.
  kCardAddressSpace,  // The owner's /proc/self/mem. It may be missing.
};

}  // namespace weft::shm
