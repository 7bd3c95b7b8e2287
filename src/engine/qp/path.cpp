#include "engine/qp/path.h"

#include <netinet/ip.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "engine/names.h"
#include "fabric/findings.h"

namespace weft::engine {
namespace {

constexpr size_t kIpv4HeaderOffset = sizeof(RouteHeader) - sizeof(iphdr);
constexpr uint8_t kDefaultHopLimit = 64;

// Zero for a header whose checksum field is right.
uint16_t ipv4_checksum(const iphdr& header) {
  uint32_t sum = 0;
  for (const uint16_t word : std::bit_cast<std::array<uint16_t, sizeof(iphdr) / 2>>(header))
    sum += word;
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return static_cast<uint16_t>(~sum);
}

}  // namespace

Path parse_route_header(const RouteHeader& header) {
  iphdr v4{};
  std::memcpy(&v4, &header[kIpv4HeaderOffset], sizeof v4);
  if (v4.version == 4 && v4.ihl == sizeof(iphdr) / 4 && ipv4_checksum(v4) == 0) {
    return {os::IpAddress::from_v4({v4.saddr}), os::IpAddress::from_v4({v4.daddr}), 0, v4.tos,
            v4.ttl};
  }
  const auto v6 = std::bit_cast<ibv_grh>(header);
  const uint32_t first_word = ntohl(v6.version_tclass_flow);
  if (first_word >> 28 != 6) os::fail(EINVAL, "the GRH holds neither an IPv4 nor an IPv6 header");
  return {os::IpAddress::from_bytes(&v6.sgid), os::IpAddress::from_bytes(&v6.dgid),
          first_word & IB_GRH_FLOWLABEL_MASK, static_cast<uint8_t>(first_word >> 20), v6.hop_limit};
}

Path resolve_path(Device& device, const ibv_ah_attr& attributes) {
  check_port_number(attributes.port_num);
  const ibv_global_route& route = attributes.grh;
  const auto destination = os::IpAddress::from_bytes(&route.dgid);
  if (device.auditor != nullptr && (attributes.is_global == 0 || destination.is_any())) {
    fabric::report_finding(
        "no-gid", os::format("{} gives an address with no GID, which RoCE adapters refuse; set "
                             "ah_attr.is_global, and put the peer's GID in grh.dgid",
                             this_process()));
  }
  const os::InterfaceAddress* gid =
      device.port().gid_at(attributes.is_global != 0 ? route.sgid_index : 0);
  const os::IpAddress own = gid != nullptr ? gid->address : os::IpAddress::loopback_v4();
  Path path{own, own, 0, 0, kDefaultHopLimit, attributes.sl};
  if (attributes.is_global == 0) return path;

  if (gid == nullptr) {
    os::fail(EINVAL, "sgid_index is {}, and that GID is empty; ibv_devinfo -v lists the others",
             route.sgid_index);
  }
  path.destination = destination.is_any() ? path.source : destination;
  path.flow_label = route.flow_label & IB_GRH_FLOWLABEL_MASK;
  path.traffic_class = route.traffic_class;
  path.hop_limit = route.hop_limit;
  device.host().check_route(path.destination);
  return path;
}

AddressHandle::AddressHandle(Context& owner, ProtectionDomain& domain,
                             const ibv_ah_attr& attributes)
    : ibv_ah{&owner.context, &domain, owner.device().new_handle()},
      share_(owner.device().quotas.address_handles),
      domain_(&domain),
      path_(resolve_path(owner.device(), attributes)) {
  if (attributes.is_global == 0 && attributes.dlid == 0) {
    os::fail(EINVAL, "an address handle needs a GID (is_global), or the port's LID for this host");
  }
}

RouteHeader make_route_header(const Path& path, size_t udp_bytes) {
  if (path.source.is_v4() && path.destination.is_v4()) {
    iphdr v4{};
    v4.version = 4;
    v4.ihl = sizeof(iphdr) / 4;
    v4.tos = path.traffic_class;
    v4.tot_len = htons(static_cast<uint16_t>(sizeof v4 + udp_bytes));
    v4.frag_off = htons(IP_DF);
    v4.ttl = path.hop_limit;
    v4.protocol = IPPROTO_UDP;
    v4.saddr = path.source.v4().s_addr;
    v4.daddr = path.destination.v4().s_addr;
    v4.check = ipv4_checksum(v4);
    RouteHeader header{};
    std::memcpy(&header[kIpv4HeaderOffset], &v4, sizeof v4);
    return header;
  }
  return std::bit_cast<RouteHeader>(
      ibv_grh{.version_tclass_flow = htonl(6U << 28 | path.traffic_class << 20 | path.flow_label),
              .paylen = htons(static_cast<uint16_t>(udp_bytes)),
              .next_hdr = IPPROTO_UDP,
              .hop_limit = path.hop_limit,
              .sgid = std::bit_cast<ibv_gid>(path.source),
              .dgid = std::bit_cast<ibv_gid>(path.destination)});
}

size_t udp_bytes_of_datagram(size_t payload_bytes, bool has_immediate) {
  // UDP, BTH, DETH, any immediate data, the padded payload, ICRC.
  return 8 + 12 + 8 + (has_immediate ? 4 : 0) + (payload_bytes + 3) / 4 * 4 + 4;
}

ibv_ah_attr reverse_route(const Port& port, const RouteHeader& header) {
  const Path path = parse_route_header(header);
  std::optional<uint8_t> index = port.index_of(path.destination);
  if (!index && (path.destination.is_multicast() || path.destination.is_loopback())) index = 0;
  if (!index) os::fail(ENOENT, "{} is not in the GID table", path.destination.to_string());
  return {.grh = {.dgid = std::bit_cast<ibv_gid>(path.source),
                  .flow_label = path.flow_label,
                  .sgid_index = *index,
                  .hop_limit = UINT8_MAX,
                  .traffic_class = path.traffic_class},
          .is_global = 1,
          .port_num = kPortNumber};
}

}  // namespace weft::engine
