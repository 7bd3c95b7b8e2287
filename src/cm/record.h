// One end of a connection, or of a SIDR lookup: all that is needed to carry on with it.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>

#include "os/address.h"
#include "wire/mad.h"

namespace weft::cm {

// Names one end. Never zero.
using CommId = uint32_t;

enum class State : uint8_t {
  kRequestSent,
  kRequestReceived,
  kReplySent,
  kReplyReceived,
  kEstablished,
  kDisconnectSent,
  kDisconnectReceived,
  kTimewait,  // Disconnected, but packets may still be on their way.
  kClosed,    // Out of timewait, or refused, or timed out, or a lookup that has had its answer.
};

// What happens to an end. Each comes with the message that caused it, if any did.
enum class EventKind : uint8_t {
  kRequest,
  kReply,
  kEstablished,
  kLookupAnswered,
  kRejected,
  kTimedOut,
  kDisconnectRequested,
  kDisconnected,
  kDisconnectTimedOut,
  kTimewaitOver,
  kFinished,  // An end that was released has nothing more to send unasked.
};

// The way that messages travel. Within a fabric none is lost, and addresses play no part.
struct Path {
  bool crosses_network = false;
  os::IpAddress local;
  os::IpAddress remote;

  auto operator<=>(const Path&) const = default;  // NOLINT(modernize-use-nullptr)
  void fields(auto& visit) { visit(crosses_network, local, remote); }
};

struct Record {
  CommId id = 0;
  bool active = false;  // This end sent the request.
  State state = State::kRequestSent;
  Path path;
  wire::CmMessage request;
  std::optional<wire::CmMessage> reply;
  bool disconnect_wanted = false;  // Its owner asked before the RTU came, as data can outrun that.

  bool is_lookup() const { return request.type == wire::CmType::kSidrReq; }
  bool is_handshaking() const { return state < State::kEstablished; }

  // These are zero until they are known.
  CommId peer_id() const { return active ? (reply ? reply->sender_id : 0) : request.sender_id; }
  uint32_t local_qpn() const { return active ? request.qpn : responder_qpn(); }
  uint32_t peer_qpn() const { return active ? responder_qpn() : request.qpn; }
  uint32_t responder_qpn() const {
    if (!reply) return 0;
    return request.transport == wire::CmTransport::kXrc ? reply->xrc_qpn : reply->qpn;
  }

  void fields(auto& visit) { visit(id, active, state, path, request, reply, disconnect_wanted); }
};

// The state in which an event leaves an end.
constexpr State state_after(EventKind kind) {
  switch (kind) {
    case EventKind::kRequest: return State::kRequestReceived;
    case EventKind::kReply: return State::kReplyReceived;
    case EventKind::kEstablished: return State::kEstablished;
    case EventKind::kDisconnectRequested: return State::kDisconnectReceived;
    case EventKind::kDisconnected:
    case EventKind::kDisconnectTimedOut: return State::kTimewait;
    default: return State::kClosed;
  }
}

}  // namespace weft::cm
