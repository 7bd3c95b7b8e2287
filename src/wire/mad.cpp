#include "wire/mad.h"

#include <algorithm>
#include <cstring>

namespace weft::wire {
namespace {

constexpr size_t kMadHeaderBytes = 24;
// Base version 1, the CM class, class version 2, the method Send.
constexpr std::array<uint8_t, 4> kMadPreamble{1, 7, 2, 3};

// A big-endian field of `width` bits that starts `bit` bits into the byte at `byte`.
struct MadField {
  size_t byte;
  unsigned width;
  unsigned bit = 0;

  size_t bytes() const { return (bit + width + 7) / 8; }
  unsigned shift() const { return static_cast<unsigned>(bytes() * 8) - bit - width; }
  uint64_t mask() const { return ~uint64_t{0} >> (64 - width); }
};

// These two walk the same layouts. `from_bit` picks a part of a value that is stored in pieces.
struct MadWriter {
  uint8_t* base;

  template <class Value>
  void operator()(const Value& value, MadField field, unsigned from_bit = 0) const {
    uint64_t bits = (static_cast<uint64_t>(value) >> from_bit & field.mask()) << field.shift();
    for (size_t i = field.bytes(); i-- > 0; bits >>= 8) {
      base[field.byte + i] |= static_cast<uint8_t>(bits);
    }
  }
  void operator()(const os::IpAddress& gid, size_t byte) const {
    std::memcpy(base + byte, gid.bytes.data(), gid.bytes.size());
  }
};

struct MadReader {
  const uint8_t* base;

  template <class Value>
  void operator()(Value& value, MadField field, unsigned from_bit = 0) const {
    uint64_t bits = 0;
    for (size_t i = 0; i < field.bytes(); ++i) bits = bits << 8 | base[field.byte + i];
    bits = (bits >> field.shift() & field.mask()) << from_bit;
    value = static_cast<Value>(from_bit == 0 ? bits : static_cast<uint64_t>(value) | bits);
  }
  void operator()(os::IpAddress& gid, size_t byte) const {
    gid = os::IpAddress::from_bytes(base + byte);
  }
};

void walk_mad_header(auto& m, const auto& field) {
  field(m.transaction, {8, 64});
  field(m.type, {16, 16});
  field(m.vendor_options, {20, 32});
}

void walk_req(auto& m, const auto& field) {
  field(m.sender_id, {0, 32});
  field(m.vendor_id, {5, 24});
  field(m.service_id, {8, 64});
  field(m.guid, {16, 64});
  field(m.qkey, {28, 32});
  field(m.qpn, {32, 24});
  field(m.responder_resources, {35, 8});
  field(m.initiator_depth, {39, 8});
  field(m.receiver_response_time, {43, 5});
  field(m.transport, {43, 2, 5});
  field(m.flow_control, {43, 1, 7});
  field(m.starting_psn, {44, 24});
  field(m.sender_response_time, {47, 5});
  field(m.retry_count, {47, 3, 5});
  field(m.pkey, {48, 16});
  field(m.path_mtu, {50, 4});
  field(m.rnr_retry_count, {50, 3, 5});
  field(m.max_cm_retries, {51, 4});
  field(m.has_srq, {51, 1, 4});
  field(m.transport_extension, {51, 3, 5});
  field(m.sender_lid, {52, 16});
  field(m.receiver_lid, {54, 16});
  field(m.sender_gid, size_t{56});
  field(m.receiver_gid, size_t{72});
  field(m.flow_label, {88, 20});
  field(m.packet_rate, {91, 6, 2});
  field(m.traffic_class, {92, 8});
  field(m.hop_limit, {93, 8});
  field(m.service_level, {94, 4});
  field(m.subnet_local, {94, 1, 4});
  field(m.ack_timeout, {95, 5});
}

void walk_rep(auto& m, const auto& field) {
  field(m.qkey, {8, 32});
  field(m.qpn, {12, 24});
  field(m.xrc_qpn, {16, 24});
  field(m.starting_psn, {20, 24});
  field(m.vendor_id, {23, 8});
  field(m.vendor_id, {19, 8}, 8);
  field(m.vendor_id, {15, 8}, 16);
  field(m.responder_resources, {24, 8});
  field(m.initiator_depth, {25, 8});
  field(m.target_ack_delay, {26, 5});
  field(m.flow_control, {26, 1, 7});
  field(m.rnr_retry_count, {27, 3});
  field(m.has_srq, {27, 1, 3});
  field(m.guid, {28, 64});
}

void walk_sidr_rep(auto& m, const auto& field) {
  field(m.receiver_id, {0, 32});
  field(m.reason, {4, 8});
  field(m.vendor_id, {11, 8});
  field(m.vendor_id, {6, 16}, 8);
  field(m.qpn, {8, 24});
  field(m.service_id, {12, 64});
  field(m.qkey, {20, 32});
}

void walk_mad_body(auto& m, const auto& field) {
  if (m.type > CmType::kReq && m.type <= CmType::kDrep) {
    field(m.sender_id, {0, 32});
    field(m.receiver_id, {4, 32});
  }
  switch (m.type) {
    case CmType::kReq: walk_req(m, field); break;
    case CmType::kRep: walk_rep(m, field); break;
    case CmType::kSidrRep: walk_sidr_rep(m, field); break;
    case CmType::kMra:
      field(m.subject, {8, 2});
      field(m.service_time, {9, 5});
      break;
    case CmType::kRej:
      field(m.subject, {8, 2});
      field(m.reject_info_length, {9, 7});
      field(m.reason, {10, 16});
      field(m.guid, {12, 64});
      break;
    case CmType::kDreq: field(m.qpn, {8, 24}); break;
    case CmType::kSidrReq:
      field(m.sender_id, {0, 32});
      field(m.pkey, {4, 16});
      field(m.service_id, {8, 64});
      break;
    case CmType::kRtu:
    case CmType::kDrep: break;
  }
}

}  // namespace

size_t private_data_size(CmType type) {
  switch (type) {
    case CmType::kReq: return 92;
    case CmType::kMra: return 222;
    case CmType::kRej: return 148;
    case CmType::kRep: return 196;
    case CmType::kRtu: return 224;
    case CmType::kDreq: return 220;
    case CmType::kDrep: return 224;
    case CmType::kSidrReq: return 216;
    case CmType::kSidrRep: return 136;
  }
  return 0;
}

// Private data always fills the end of the datagram.
Mad encode_mad(const CmMessage& message) {
  Mad mad{};
  std::copy(kMadPreamble.begin(), kMadPreamble.end(), mad.begin());
  walk_mad_header(message, MadWriter{mad.data()});
  walk_mad_body(message, MadWriter{mad.data() + kMadHeaderBytes});
  const size_t size = private_data_size(message.type);
  std::copy_n(message.private_data.begin(), size, mad.end() - size);
  return mad;
}

std::optional<CmMessage> decode_mad(std::span<const uint8_t> bytes) {
  if (bytes.size() != sizeof(Mad) ||
      !std::equal(kMadPreamble.begin(), kMadPreamble.end(), bytes.begin())) {
    return std::nullopt;
  }
  CmMessage message;
  walk_mad_header(message, MadReader{bytes.data()});
  const size_t size = private_data_size(message.type);
  if (size == 0) return std::nullopt;
  walk_mad_body(message, MadReader{bytes.data() + kMadHeaderBytes});
  std::copy_n(bytes.last(size).begin(), size, message.private_data.begin());
  if (message.type == CmType::kSidrReq) message.transport = CmTransport::kUd;
  return message;
}

}  // namespace weft::wire
