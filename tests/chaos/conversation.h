// One connection's checked traffic, from a talker to a server, over verbs or over sockets.
#pragma once

#include <atomic>
#include <cstdint>

#include "support/cm_id.h"

namespace weft::test {

// It lies in memory that all the processes share, and so outlives the one that is killed.
struct Ledger {
  // The director's.
  uint32_t seed = 0;
  bool impatient = false;  // The QPs are to give up on a silent peer sooner than a stop ends.
  std::atomic<bool> enough = false;
  std::atomic<bool> one_end_is_killed = false;
  std::atomic<bool> death_may_go_unannounced = false;

  // The ends'. The counts are of messages over verbs, and of bytes over sockets.
  std::atomic<uint64_t> acknowledged = 0;
  std::atomic<uint64_t> delivered = 0;
  std::atomic<uint64_t> proofs_of_rdma =
      0;  // Grows while the traffic flows, unless that is by TCP.
  Bytes source, target, counter;
};

struct Listener {
  Address address;
  CmId id;
  int socket = -1;
};

// serve() and talk() return when the director has had enough, or the other end has been killed.
// They throw if a guarantee is broken.
struct Medium {
  Listener (*listen)();
  void (*serve)(const Listener&, Ledger&);
  void (*talk)(const Address&, Ledger&);
};

extern const Medium kVerbs;
extern const Medium kSockets;

inline void require(bool holds, const std::string& otherwise, Here here = {}) {
  if (!holds) abandon(otherwise, here);
}

// Whether a connection has come to the listener's descriptor, rather than its talker to an end.
inline bool await_caller(int descriptor, const Ledger& ledger) {
  require(eventually([&] { return becomes_readable(descriptor, 1ms) || ledger.one_end_is_killed; }),
          "nobody called");
  return becomes_readable(descriptor, 0ms);
}

}  // namespace weft::test
