// The management datagrams of the InfiniBand connection manager, which travel between QPs 1.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "os/address.h"

namespace weft::wire {

using Mad = std::array<uint8_t, 256>;

// The values are the attribute ids.
enum class CmType : uint16_t {
  kReq = 0x10,      // Request for a connection.
  kMra = 0x11,      // Received; the answer will take a while.
  kRej = 0x12,      // Rejection.
  kRep = 0x13,      // Reply, which accepts.
  kRtu = 0x14,      // Ready to use.
  kDreq = 0x15,     // Request to disconnect,
  kDrep = 0x16,     // and its reply.
  kSidrReq = 0x17,  // Request for the UD QP behind a service id,
  kSidrRep = 0x18,  // and its reply.
};

// Which message an MRA or a REJ answers.
enum class CmSubject : uint8_t { kReq, kRep, kOther };

// XRC is "extended", with extension 1. No message names kUd: it stands for a SIDR request.
enum class CmTransport : uint8_t { kRc, kUc, kUd, kXrc };

// The reason in a REJ, or the status in a SIDR reply. Programs see these numbers.
namespace cm_reason {
inline constexpr uint16_t kTimeout = 4;
inline constexpr uint16_t kInvalidCommId = 6;
inline constexpr uint16_t kInvalidServiceId = 8;
inline constexpr uint16_t kInvalidTransport = 9;
inline constexpr uint16_t kStaleConnection = 10;
inline constexpr uint16_t kInvalidGid = 12;
inline constexpr uint16_t kInvalidMtu = 26;
inline constexpr uint16_t kConsumer = 28;
inline constexpr uint16_t kVendorOptionUnsupported = 35;

inline constexpr uint16_t kSidrSuccess = 0;
inline constexpr uint16_t kSidrUnsupported = 1;
inline constexpr uint16_t kSidrRejected = 2;
}  // namespace cm_reason

// Any of them. "Sender" and "receiver" are those of this message. Times are exponents: a value of n
// means 4.096 us * 2^n.
struct CmMessage {
  CmType type = CmType::kReq;
  uint64_t transaction = 0;
  uint32_t sender_id = 0;
  uint32_t receiver_id = 0;
  uint64_t service_id = 0;
  uint64_t guid = 0;  // The sender's adapter.

  uint32_t qpn = 0;      // The sender's, but in a DREQ the receiver's.
  uint32_t xrc_qpn = 0;  // Where a REP names an XRC target instead.
  uint32_t qkey = 0;
  uint32_t starting_psn = 0;  // The first that the sender expects to receive.
  CmTransport transport = CmTransport::kRc;
  uint8_t transport_extension = 0;
  uint8_t responder_resources = 0;
  uint8_t initiator_depth = 0;
  uint8_t retry_count = 0;
  uint8_t rnr_retry_count = 0;
  bool flow_control = false;
  bool has_srq = false;

  uint8_t receiver_response_time = 0;
  uint8_t sender_response_time = 0;
  uint8_t service_time = 0;  // What an MRA asks for.
  uint8_t ack_timeout = 0;
  uint8_t target_ack_delay = 0;
  uint8_t max_cm_retries = 0;

  os::IpAddress sender_gid;
  os::IpAddress receiver_gid;
  uint16_t sender_lid = 0;
  uint16_t receiver_lid = 0;
  uint16_t pkey = 0;
  uint32_t flow_label = 0;
  uint8_t path_mtu = 0;  // As enum ibv_mtu.
  uint8_t packet_rate = 0;
  uint8_t traffic_class = 0;
  uint8_t hop_limit = 0;
  uint8_t service_level = 0;
  bool subnet_local = false;

  CmSubject subject = CmSubject::kReq;
  uint16_t reason = 0;
  uint8_t reject_info_length = 0;  // 8 if a REJ carries `guid`, as that of a timeout does.

  uint32_t vendor_id = 0;  // Enhanced connection establishment.
  uint32_t vendor_options = 0;

  std::array<uint8_t, 224> private_data{};  // Only private_data_size() bytes are carried.
};

size_t private_data_size(CmType type);

Mad encode_mad(const CmMessage& message);
// Nothing, unless it is one of the messages above.
std::optional<CmMessage> decode_mad(std::span<const uint8_t> bytes);

}  // namespace weft::wire
