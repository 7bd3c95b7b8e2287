#include "engine/port.h"

#include <algorithm>
#include <cerrno>

#include "engine/limits.h"
#include "os/error.h"

namespace weft::engine {

std::optional<uint8_t> Port::index_of(const os::IpAddress& address) const {
  for (size_t index = 0; index < gids.size() && index < kGidTableSize; ++index) {
    if (gids[index].address == address) return static_cast<uint8_t>(index);
  }
  return std::nullopt;
}

bool Port::is_local(const os::IpAddress& address) const {
  return address.is_loopback() || std::any_of(gids.begin(), gids.end(), [&](const auto& gid) {
           return gid.address == address;
         });
}

void check_port_number(uint32_t number) {
  if (number != kPortNumber) os::fail(EINVAL, "there is no port {}; the only one is 1", number);
}

}  // namespace weft::engine
