// What one process has sent and received over RoCE. All zeros is a valid state.
#pragma once

#include "os/counter.h"

namespace weft::roce {

struct Counters {
  // Bytes are those of payloads. Repeats count each time.
  os::Counter packets_sent, bytes_sent;
  os::Counter packets_received, bytes_received;
  os::Counter retransmitted;

  // Received packets that were of no use.
  os::Counter duplicates;
  os::Counter out_of_sequence;
  os::Counter malformed;
  os::Counter bad_icrc;
  os::Counter refused;  // From an address that is not allowed, or for no QP that expects it.
};

}  // namespace weft::roce
