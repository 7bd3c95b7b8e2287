// The checks that every arriving packet must pass before any state machine sees it.
#pragma once

#include <optional>

#include "net/link.h"
#include "wire/icrc.h"
#include "wire/packet.h"

namespace weft::net {

enum class Verdict { kGood, kMalformed, kBadIcrc };

// Checks the packets of one train, in order.
class Inspector {
 public:
  explicit Inspector(const Train& train) : train_(train) {}

  // Parses the packet at `index` into `packet`.
  Verdict inspect(size_t index, wire::Packet& packet);

  // The IPv4 identification of the last good packet.
  uint16_t ip_id() const { return ip_id_; }

 private:
  const Train& train_;
  std::optional<wire::Icrc> icrc_;
  uint16_t ip_id_ = 0xffff;  // So that the first guess is 0.
};

}  // namespace weft::net
