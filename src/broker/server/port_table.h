// Who has bound which port, under the rules of Linux's RDMA CM.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "broker/protocol/cm_messages.h"

namespace weft::broker {

class PortTable {
 public:
  using Owner = uint64_t;
  struct Holder {
    Owner owner = 0;
    Binding binding;
  };

  // Throws EADDRINUSE, or EADDRNOTAVAIL if either address is a wildcard.
  void check(Owner owner, const Binding& binding) const;
  // One that nobody holds. Throws EADDRNOTAVAIL.
  uint16_t choose_port(wire::PortSpace space);

  void add(Owner owner, const Binding& binding);
  void remove(Owner owner, const Binding& binding);

  std::vector<Holder> holders(wire::PortSpace space, uint16_t port) const;

 private:
  using Key = std::pair<wire::PortSpace, uint16_t>;
  std::multimap<Key, Holder> holders_;
  uint64_t next_choice_ = 0;
};

// Whether a listener so bound takes requests that are sent to `destination`.
bool covers(const Binding& binding, const os::IpAddress& destination);

}  // namespace weft::broker
