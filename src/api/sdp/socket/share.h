// What the processes that inherited one connection over fork() know of each other.
//
// A queue pair serves one process. The first to use the connection becomes its owner. If another
// wants it too, the owner moves it back to TCP, where the kernel shares it as usual.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "api/sdp/rdma/guard.h"

namespace weft::sdp {

struct Share {
  static constexpr uint64_t kNobody = 0;
  static constexpr uint64_t kKernel = 1;

  // `count` of them, in memory that children will share. Throws os::Error.
  static std::shared_ptr<Share[]> allocate(size_t count);

  // Asks the owner to give the connection to the kernel, and waits until it has, or has died.
  void recall(Guard& guard);

  std::atomic<uint64_t> owner;    // Or a process's token.
  std::atomic<uint32_t> holders;  // Too high after a holder was killed, which is the safe side.
  std::atomic<bool> wanted;
};

}  // namespace weft::sdp
