// What the owner of an end asks of it.

#include "cm/machine.h"

namespace weft::cm {

using wire::CmMessage;
using wire::CmType;
namespace reasons = wire::cm_reason;

CmMessage Machine::compose(const End& end, CmType type, CmMessage message) {
  const bool disconnecting = type == CmType::kDreq || type == CmType::kDrep;
  message.type = type;
  message.transaction = disconnecting ? end.disconnect_transaction : end.request.transaction;
  message.sender_id = end.id;
  message.receiver_id = end.peer_id();
  message.service_id = end.request.service_id;
  return message;
}

CmMessage Machine::compose_rejection(const End& end, CmMessage message) {
  if (end.is_lookup()) {
    message.reason = message.reason == reasons::kInvalidServiceId ? reasons::kSidrUnsupported
                                                                  : reasons::kSidrRejected;
    return compose(end, CmType::kSidrRep, message);
  }
  message.subject = end.state == State::kRequestReceived ? wire::CmSubject::kReq
                    : end.state == State::kReplyReceived ? wire::CmSubject::kRep
                                                         : wire::CmSubject::kOther;
  if (message.reason == reasons::kTimeout) {
    // We may not know the peer's id, so it finds the connection by our adapter and id.
    message.guid = end.active || !end.reply ? end.request.guid : end.reply->guid;
    message.reject_info_length = sizeof message.guid;
  }
  return compose(end, CmType::kRej, message);
}

void Machine::send(End& end, const CmMessage& message) {
  end.last_sent = message;
  resend(end);
}

void Machine::resend(const End& end) {
  if (end.last_sent) datagrams_.push_back({end.id, end.path, *end.last_sent});
}

CommId Machine::open(os::Time now, Record record, bool paused) {
  if (!record.path.crosses_network) record.path = {};
  End& end = insert(record);
  if (end.active) end.request.transaction = end.request.sender_id = end.id;
  if (end.state == State::kRequestSent) {
    end.last_sent = end.request;
  } else if (end.state == State::kReplySent && end.reply) {
    end.last_sent = compose(end, CmType::kRep, *end.reply);
  } else if (end.state == State::kEstablished && end.active) {
    end.last_sent = compose(end, CmType::kRtu);
  }
  if (!paused) resume(now, end.id);
  return end.id;
}

void Machine::resume(os::Time now, CommId id) {
  End* end = find_end(id);
  if (end == nullptr) return;
  switch (end->state) {
    case State::kRequestSent:
    case State::kReplySent: resend(*end); [[fallthrough]];
    case State::kTimewait: enter(now, *end, end->state); break;
    case State::kDisconnectSent: start_disconnecting(now, *end); break;
    default: break;
  }
}

void Machine::accept(os::Time now, CommId id, const CmMessage& reply) {
  End* end = find_end(id);
  if (end == nullptr || end->state != State::kRequestReceived) return;
  end->reply = compose(*end, end->is_lookup() ? CmType::kSidrRep : CmType::kRep, reply);
  send(*end, *end->reply);
  enter(now, *end, end->is_lookup() ? State::kClosed : State::kReplySent);
}

void Machine::reject(os::Time now, CommId id, const CmMessage& reason_and_data) {
  End* end = find_end(id);
  if (end == nullptr || !end->is_handshaking()) return;
  if (!(end->is_lookup() && end->active)) send(*end, compose_rejection(*end, reason_and_data));
  enter(now, *end, State::kClosed);
}

void Machine::confirm(os::Time now, CommId id) {
  End* end = find_end(id);
  if (end == nullptr || end->state != State::kReplyReceived) return;
  send(*end, compose(*end, CmType::kRtu));
  enter(now, *end, State::kEstablished);
}

void Machine::assume_established(os::Time now, CommId id) {
  End* end = find_end(id);
  if (end != nullptr && end->state == State::kReplySent) establish(now, *end);
}

void Machine::establish(os::Time now, End& end) {
  report(now, end, EventKind::kEstablished);
  if (end.disconnect_wanted) start_disconnecting(now, end);
}

void Machine::disconnect(os::Time now, CommId id) {
  End* end = find_end(id);
  if (end == nullptr) return;
  if (end->state == State::kReplySent) {
    end->disconnect_wanted = true;
  } else if (end->state == State::kEstablished) {
    start_disconnecting(now, *end);
  } else if (end->state == State::kDisconnectReceived) {
    answer_disconnect(*end);
    enter(now, *end, State::kTimewait);
  }
}

void Machine::start_disconnecting(os::Time now, End& end) {
  end.disconnect_transaction = uint64_t{1} << 32 | end.id;
  send(end, compose(end, CmType::kDreq, {.qpn = end.peer_qpn()}));
  enter(now, end, State::kDisconnectSent);
}

void Machine::answer_disconnect(End& end) { send(end, compose(end, CmType::kDrep)); }

void Machine::release(os::Time now, CommId id) {
  End* end = find_end(id);
  if (end == nullptr || end->released) return;
  const bool unanswered = end->state == State::kRequestSent;
  reject(now, id, {.reason = unanswered ? reasons::kTimeout : reasons::kConsumer});
  disconnect(now, id);

  // Only a network can lose what was just sent, so only there does the end stay to repeat it.
  const bool stays = end->path.crosses_network && end->deadline != os::kNever;
  end->released = true;
  if (!stays || end->state >= State::kTimewait) events_.push_back({id, EventKind::kFinished});
  if (!stays) erase(*end);
}

void Machine::refuse(os::Time now, CommId id, uint16_t reason) {
  reject(now, id, {.reason = reason});
  ignore(id);
}

void Machine::ignore(CommId id) {
  if (End* end = find_end(id)) erase(*end);
}

}  // namespace weft::cm
