#include "api/common/endpoints/addresses.h"

#include <algorithm>

#include "api/common/com/status.h"
#include "api/common/endpoints/cm_events.h"
#include "api/common/provider.h"
#include "api/common/queues/device.h"
#include "os/error.h"
#include "os/fd.h"
#include "os/interfaces.h"

namespace weft::api {

std::optional<SocketAddress> SocketAddress::from(const sockaddr* address, size_t size) {
  if (!address || size < sizeof address->sa_family) return std::nullopt;
  SocketAddress copy;
  copy.bytes_.sin6_family = address->sa_family;
  if (copy.size() == 0 || size < copy.size()) return std::nullopt;
  memcpy(&copy.bytes_, address, copy.size());
  return copy;
}

SocketAddress SocketAddress::checked(const sockaddr* address, size_t size) {
  const auto copy = from(address, size);
  require(copy.has_value(), STATUS_INVALID_ADDRESS, "that is not a whole IPv4 or IPv6 address");
  return *copy;
}

size_t SocketAddress::size() const {
  if (family() == AF_INET) return sizeof(sockaddr_in);
  return family() == AF_INET6 ? sizeof(sockaddr_in6) : 0;
}

SocketAddress SocketAddress::with_port(__be16 port) const {
  SocketAddress copy = *this;
  copy.bytes_.sin6_port = port;
  return copy;
}

std::optional<DevicePort> locate(const SocketAddress& local) {
  if (!provider().libraries || local.ip().is_any() || local.ip().is_multicast()) {
    return std::nullopt;
  }
  const CmId id = open_cm_id(nullptr, RDMA_PS_TCP);
  if (rdma_bind_addr(id.get(), local.with_port(0).get()) != 0) return std::nullopt;
  if (id->verbs && !is_supported(*id->verbs->device)) return std::nullopt;
  if (id->verbs) return device_port_of(*id);
  // rdma_cm binds a loopback address to no device. Only weft's own can carry its traffic.
  if (provider().kind != ProviderKind::kSoft || !local.ip().is_loopback()) return std::nullopt;
  const std::vector<__be64> guids = Device::guids();
  if (guids.empty()) return std::nullopt;
  return DevicePort{guids.front(), 1, 0xffff};
}

std::vector<ServedAddress> served_addresses() {
  std::vector<ServedAddress> served;
  for (const os::InterfaceAddress& candidate : os::host_addresses()) {
    sockaddr_storage storage = candidate.address.to_sockaddr(0);
    if (storage.ss_family == AF_INET6 && candidate.address.is_link_local()) {
      reinterpret_cast<sockaddr_in6&>(storage).sin6_scope_id = candidate.interface_index;
    }
    const auto address = SocketAddress::checked(reinterpret_cast<sockaddr*>(&storage));
    if (const auto device = locate(address)) served.push_back({address, *device});
  }
  // Programs take the first address, and offer it to peers on other hosts.
  std::stable_partition(served.begin(), served.end(), [](const ServedAddress& entry) {
    return !entry.address.ip().is_loopback() && !entry.address.ip().is_link_local();
  });
  return served;
}

// Connecting a datagram socket sends nothing.
SocketAddress route_source(const SocketAddress& remote) {
  // weft's device has 127.0.0.1 even where the loopback interface is down.
  if (remote.ip() == os::IpAddress::loopback_v4()) return remote.with_port(0);
  const os::Fd probe(
      os::check(socket(remote.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0), "create a socket"));
  constexpr uint16_t kAnyPort = 9;
  require(connect(probe.get(), remote.with_port(htons(kAnyPort)).get(),
                  static_cast<socklen_t>(remote.size())) == 0,
          STATUS_NETWORK_UNREACHABLE, "the host has no route to that address");
  sockaddr_storage local{};
  socklen_t size = sizeof local;
  os::check(getsockname(probe.get(), reinterpret_cast<sockaddr*>(&local), &size),
            "read a socket's address");
  return SocketAddress::checked(reinterpret_cast<sockaddr*>(&local), size).with_port(0);
}

}  // namespace weft::api
