// The device's one port: its addresses and its MTU.
#pragma once

#include <infiniband/verbs.h>

#include <optional>
#include <vector>

#include "os/interfaces.h"

namespace weft::engine {

constexpr uint32_t mtu_bytes(ibv_mtu mtu) { return 128U << mtu; }

struct Port {
  std::vector<os::InterfaceAddress> gids;  // The filled entries of the GID table, from index 0.
  ibv_mtu active_mtu = IBV_MTU_4096;
  uint32_t qkey_violations = 0;

  std::optional<uint8_t> index_of(const os::IpAddress& address) const;
  // Whether `address` belongs to this host.
  bool is_local(const os::IpAddress& address) const;
};

// Throws unless `number` is the port's.
void check_port_number(uint32_t number);

}  // namespace weft::engine
