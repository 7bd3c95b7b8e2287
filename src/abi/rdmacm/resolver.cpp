#include "abi/rdmacm/resolver.h"

#include <cerrno>

#include "os/error.h"

namespace weft::rdmacm {
os::IpAddress loopback_like(const os::IpAddress& address) {
  return address.is_v4() ? os::IpAddress::loopback_v4()
                         : os::IpAddress::from_bytes(&in6addr_loopback);
}

Resolver::Resolver() : settings_(net::Settings::from_environment()), network_(settings_) {}

bool Resolver::is_own(const os::IpAddress& address) {
  if (network_.is_own(address)) return true;
  // The host may have gained the address since we last looked. If that could be all, look again.
  if (network_.is_private()) network_ = net::Network(settings_);
  return network_.is_own(address);
}

bool Resolver::belongs_to_device(const os::IpAddress& address) const {
  return !address.is_any() && (!address.is_loopback() || network_.is_private());
}

os::IpAddress Resolver::source_for(const os::IpAddress& bound, const os::IpAddress& destination) {
  const bool stays_on_host =
      destination.is_multicast() ? network_.is_private() : is_own(destination);
  if (stays_on_host) {
    if (!bound.is_any()) return bound;
    const bool can_be_source =
        !destination.is_any() && !destination.is_loopback() && !destination.is_multicast();
    return can_be_source ? destination : loopback_like(destination);
  }
  if (const auto obstacle = network_.obstacle_to(destination)) {
    os::fail(ENETUNREACH, "{}", *obstacle);
  }
  const os::IpAddress source = network_.route(bound, destination).value().source;
  if (!bound.is_any() && source != bound) {
    os::fail(ENETUNREACH, "{} cannot be reached from {}, which is not an address of {} (--net)",
             destination.to_string(), bound.to_string(), network_.interface());
  }
  return source;
}

cm::Path Resolver::path(const os::IpAddress& source, const os::IpAddress& destination) const {
  if (!settings_.force_roce && network_.is_own(destination)) return {};
  const auto envelope = network_.route(source, destination);
  if (!envelope) os::fail(ENETUNREACH, "there is no route to {}", destination.to_string());
  return {true, envelope->source, envelope->destination};
}

}  // namespace weft::rdmacm
