// How IP addresses and ports ride in a REQ or a SIDR request: the port space and the destination
// port make the service id, and the rest is a header at the start of the private data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "os/address.h"
#include "wire/mad.h"

namespace weft::wire {

enum class PortSpace : uint16_t {
  kSdp = 0x0001,  // Has no header: SDP's Hello, which holds the same facts, needs all the room.
  kIpoib = 0x0002,
  kTcp = 0x0106,
  kUdp = 0x0111,
  kIb = 0x013f,
};

// Empty if there is no such space.
std::string_view name_of(PortSpace space);

struct RequestAddresses {
  PortSpace space{};
  os::IpAddress source;
  uint16_t source_port = 0;
  os::IpAddress destination;
  uint16_t destination_port = 0;
};

// How much of a request's private data is not the program's.
size_t address_header_size(PortSpace space);

void write_addresses(CmMessage& request, const RequestAddresses& addresses);
// Nothing if the request is for some other kind of service.
std::optional<RequestAddresses> read_addresses(const CmMessage& request);

}  // namespace weft::wire
