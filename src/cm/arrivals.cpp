// What an end does with its peer's messages, any of which may be late, repeated or forged.

#include <utility>

#include "cm/machine.h"
#include "cm/timing.h"

namespace weft::cm {

using wire::CmMessage;
using wire::CmType;
namespace reasons = wire::cm_reason;

void Machine::handle_message(os::Time now, const Path& path, const CmMessage& message) {
  if (message.type == CmType::kReq || message.type == CmType::kSidrReq) {
    on_request(now, path, message);
    return;
  }
  End* end = addressee(path, message);
  if (end == nullptr) {
    on_stray(path, message);
    return;
  }
  const State state = end->state;
  switch (message.type) {
    case CmType::kRep: on_reply(now, *end, message); break;
    case CmType::kMra: on_receipt(now, *end, message); break;
    case CmType::kDreq: on_disconnect_request(now, *end, message); break;
    case CmType::kRtu:
      if (state == State::kReplySent) establish(now, *end);
      break;
    case CmType::kRej:
      // An active end is established by its own RTU, which a peer that has given up never sees.
      if (state <= State::kEstablished) report(now, *end, EventKind::kRejected, message);
      if (state == State::kDisconnectSent) report(now, *end, EventKind::kDisconnected);
      break;
    case CmType::kDrep:
      if (state == State::kDisconnectSent) report(now, *end, EventKind::kDisconnected, message);
      break;
    case CmType::kSidrRep:
      if (state == State::kRequestSent) report(now, *end, EventKind::kLookupAnswered, message);
      break;
    default: break;
  }
}

Machine::End* Machine::addressee(const Path& path, const CmMessage& message) {
  // A requester that gives up may never have learnt our id.
  End* end = message.type == CmType::kRej && message.receiver_id == 0
                 ? find_in(by_peer_id_, path, message.sender_id)
                 : find_end(message.receiver_id);
  if (end == nullptr || end->path != path) return nullptr;
  if (end->is_lookup() != (message.type == CmType::kSidrRep)) return nullptr;
  const bool peer_is_known = !end->active || end->reply;
  return !peer_is_known || end->peer_id() == message.sender_id ? end : nullptr;
}

void Machine::on_request(os::Time now, const Path& path, const CmMessage& request) {
  if (End* known = find_in(by_peer_id_, path, request.sender_id)) {
    on_repeated_request(*known);
    return;
  }
  if (path.crosses_network && half_open_ >= kMaxHalfOpen) return;
  const bool stale =
      request.type == CmType::kReq && replaces_stale_connection(now, path, request.qpn);

  End& end = insert({.state = State::kRequestReceived, .path = path, .request = request});
  if (stale) {
    refuse(now, end.id, reasons::kStaleConnection);
    return;
  }
  end.half_open = path.crosses_network;
  half_open_ += end.half_open ? 1 : 0;
  report(now, end, EventKind::kRequest, request);
}

void Machine::on_repeated_request(End& end) {
  if (end.state == State::kRequestReceived) {
    if (!end.is_lookup()) ask_for_time(end, wire::CmSubject::kReq);
  } else if (end.state == State::kReplySent ||
             (end.state == State::kClosed && end.last_sent &&
              (end.is_lookup() || end.last_sent->type == CmType::kRej))) {
    resend(end);
  }
}

// A peer that offers a QP which we think is connected has forgotten that connection. The new one is
// refused and the old one ended, so that a second try succeeds.
bool Machine::replaces_stale_connection(os::Time now, const Path& path, uint32_t peer_qpn) {
  End* old = find_in(by_peer_qpn_, path, peer_qpn);
  if (old == nullptr) return false;
  if (old->state == State::kEstablished) start_disconnecting(now, *old);
  return true;
}

void Machine::on_reply(os::Time now, End& end, const CmMessage& reply) {
  if (!end.active) return;
  switch (end.state) {
    case State::kRequestSent:
      end.reply = reply;
      end.state = State::kReplyReceived;
      if (replaces_stale_connection(now, end.path, end.peer_qpn())) {
        send(end, compose_rejection(end, {.reason = reasons::kStaleConnection}));
        report(now, end, EventKind::kRejected, end.last_sent);
      } else {
        index_peer(end);
        report(now, end, EventKind::kReply, reply);
      }
      break;
    case State::kReplyReceived: ask_for_time(end, wire::CmSubject::kRep); break;
    case State::kEstablished: resend(end); break;
    case State::kDisconnectSent: break;
    default:
      if (end.last_sent && end.last_sent->type == CmType::kRej) {
        resend(end);
      } else {
        on_stray(end.path, reply);
      }
  }
}

void Machine::ask_for_time(const End& end, wire::CmSubject subject) {
  datagrams_.push_back(
      {end.id, end.path,
       compose(end, CmType::kMra, {.service_time = kServiceTime, .subject = subject})});
}

void Machine::on_receipt(os::Time now, End& end, const CmMessage& receipt) {
  const bool awaited =
      (end.state == State::kRequestSent && receipt.subject == wire::CmSubject::kReq) ||
      (end.state == State::kReplySent && receipt.subject == wire::CmSubject::kRep);
  if (!awaited || std::exchange(end.peer_asked_for_time, true)) return;
  const os::Duration asked = duration_within(receipt.service_time, kServiceTime);
  end.give_up_at =
      std::max(end.give_up_at, now + asked * std::max<int>(end.request.max_cm_retries, 1));
}

void Machine::on_disconnect_request(os::Time now, End& end, const CmMessage& request) {
  if (request.qpn != end.local_qpn() || !end.reply) return;
  end.disconnect_transaction = request.transaction;
  switch (end.state) {
    case State::kReplySent:
    case State::kEstablished:
      if (!end.disconnect_wanted) return report(now, end, EventKind::kDisconnectRequested, request);
      [[fallthrough]];
    case State::kDisconnectSent:  // The two crossed, so our owner has already agreed.
      answer_disconnect(end);
      report(now, end, EventKind::kDisconnected, request);
      break;
    case State::kTimewait:
    case State::kClosed: on_stray(end.path, request); break;
    default: break;
  }
}

// Tells a peer that is still waiting that there is no such connection.
void Machine::on_stray(const Path& path, const CmMessage& message) {
  CmMessage answer{.transaction = message.transaction,
                   .sender_id = message.receiver_id,
                   .receiver_id = message.sender_id};
  if (message.type == CmType::kDreq) {
    answer.type = CmType::kDrep;
  } else if (message.type == CmType::kRep && !expects_survivors_) {
    answer.type = CmType::kRej;
    answer.subject = wire::CmSubject::kRep;
    answer.reason = reasons::kInvalidCommId;
  } else {
    return;
  }
  datagrams_.push_back({0, path, answer});
}

}  // namespace weft::cm
