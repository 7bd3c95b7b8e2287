#include "wire/mad_addressing.h"

#include "wire/big_endian.h"

namespace weft::wire {
namespace {

constexpr size_t kAddressHeaderBytes = 36;
constexpr uint8_t kAddressHeaderVersion = 0;
constexpr size_t kSdpHelloPortOffset = 28;

// In the header, an IPv4 address is the last four bytes, and the rest are zero.
os::IpAddress to_header_form(os::IpAddress address) {
  if (address.is_v4()) address.bytes[10] = address.bytes[11] = 0;
  return address;
}

os::IpAddress read_header_form(FieldReader& header, unsigned ip_version) {
  const os::IpAddress address{header.raw<std::array<uint8_t, 16>>()};
  return ip_version == 4 ? os::IpAddress::from_v4(address.v4()) : address;
}

}  // namespace

std::string_view name_of(PortSpace space) {
  switch (space) {
    case PortSpace::kSdp: return "sdp";
    case PortSpace::kIpoib: return "ipoib";
    case PortSpace::kTcp: return "tcp";
    case PortSpace::kUdp: return "udp";
    case PortSpace::kIb: return "ib";
  }
  return {};
}

size_t address_header_size(PortSpace space) {
  return space == PortSpace::kSdp ? 0 : kAddressHeaderBytes;
}

void write_addresses(CmMessage& request, const RequestAddresses& addresses) {
  request.service_id = static_cast<uint64_t>(addresses.space) << 16 | addresses.destination_port;
  request.sender_gid = addresses.source;
  request.receiver_gid = addresses.destination;
  if (addresses.space == PortSpace::kSdp) return;

  FieldWriter header(request.private_data.data());
  header.u8(kAddressHeaderVersion);
  header.u8(addresses.destination.is_v4() ? 4 << 4 : 6 << 4);
  header.u16(addresses.source_port);
  header.raw(to_header_form(addresses.source));
  header.raw(to_header_form(addresses.destination));
}

std::optional<RequestAddresses> read_addresses(const CmMessage& request) {
  RequestAddresses addresses{.space = static_cast<PortSpace>(request.service_id >> 16 & 0xffff),
                             .source = request.sender_gid,
                             .destination = request.receiver_gid,
                             .destination_port = static_cast<uint16_t>(request.service_id)};
  if (request.service_id >> 32 != 0 || name_of(addresses.space).empty()) return std::nullopt;
  if (addresses.space == PortSpace::kSdp) {
    addresses.source_port = FieldReader(&request.private_data[kSdpHelloPortOffset]).u16();
    return addresses;
  }

  FieldReader header(request.private_data.data());
  if (header.u8() != kAddressHeaderVersion) return std::nullopt;
  const unsigned ip_version = header.u8() >> 4;
  if (ip_version != 4 && ip_version != 6) return std::nullopt;
  addresses.source_port = header.u16();
  if (request.type == CmType::kSidrReq) {  // It has no GIDs.
    addresses.source = read_header_form(header, ip_version);
    addresses.destination = read_header_form(header, ip_version);
  }
  return addresses;
}

}  // namespace weft::wire
