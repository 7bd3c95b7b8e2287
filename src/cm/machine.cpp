#include "cm/machine.h"

#include <utility>

#include "cm/timing.h"

namespace weft::cm {
namespace {

bool awaits_answer(State state) {
  return state == State::kRequestSent || state == State::kReplySent ||
         state == State::kDisconnectSent;
}

// How long the peer may take to answer.
os::Duration response_time(const Record& end) {
  if (end.is_lookup()) return duration_of(kResponseTime);
  const wire::CmMessage& request = end.request;
  return duration_within(end.active ? request.receiver_response_time : request.sender_response_time,
                         kResponseTime);
}

os::Duration timewait_of(const Record& end) {
  return duration_within(std::max<uint8_t>(end.request.ack_timeout, kPacketLifetime + 1),
                         kResponseTime);
}

template <class Item>
std::optional<Item> take_first(std::deque<Item>& queue) {
  if (queue.empty()) return std::nullopt;
  std::optional<Item> first = queue.front();
  queue.pop_front();
  return first;
}

}  // namespace

std::optional<Datagram> Machine::poll_datagram() { return take_first(datagrams_); }

std::optional<Event> Machine::poll_event() { return take_first(events_); }

const Record* Machine::find(CommId id) const {
  const auto entry = ends_.find(id);
  return entry != ends_.end() ? &entry->second : nullptr;
}

Machine::End* Machine::find_end(CommId id) {
  const auto entry = ends_.find(id);
  return entry != ends_.end() ? &entry->second : nullptr;
}

Machine::End* Machine::find_in(const PeerIndex& index, const Path& path, uint32_t key) {
  const auto entry = index.find({path, key});
  return entry != index.end() ? find_end(entry->second) : nullptr;
}

Machine::End& Machine::insert(Record record) {
  while (record.id == 0 || ends_.contains(record.id)) record.id = random_();
  End& end = ends_[record.id];
  static_cast<Record&>(end) = record;
  index_peer(end);
  return end;
}

void Machine::index_peer(const End& end) {
  if (!end.active) by_peer_id_.insert({{end.path, end.peer_id()}, end.id});
  if (end.peer_qpn() != 0 && !end.is_lookup() && end.state <= State::kEstablished) {
    by_peer_qpn_.insert({{end.path, end.peer_qpn()}, end.id});
  }
}

void Machine::unindex(PeerIndex& index, const End& end, uint32_t key) {
  const auto entry = index.find({end.path, key});
  if (entry != index.end() && entry->second == end.id) index.erase(entry);
}

void Machine::erase(End& end) {
  set_deadline(end, os::kNever);
  unindex(by_peer_id_, end, end.peer_id());
  unindex(by_peer_qpn_, end, end.peer_qpn());
  half_open_ -= end.half_open ? 1 : 0;
  ends_.erase(CommId{end.id});
}

void Machine::enter(os::Time now, End& end, State state) {
  const bool was_over = end.state >= State::kTimewait;
  end.state = state;
  if (state >= State::kEstablished && std::exchange(end.half_open, false)) --half_open_;
  if (state > State::kEstablished) unindex(by_peer_qpn_, end, end.peer_qpn());

  if (awaits_answer(state)) {
    await_answer(now, end);
  } else if (state == State::kRequestReceived && end.path.crosses_network) {
    set_deadline(end,
                 now + duration_of(kServiceTime) * (kMaxRetries + 1));  // The peer is long gone.
  } else if (state == State::kTimewait ||
             (state == State::kClosed && !was_over && end.path.crosses_network)) {
    set_deadline(end, now + timewait_of(end));  // It stays to answer repeated messages.
  } else {
    set_deadline(end, os::kNever);
  }
  if (end.released && state >= State::kTimewait && !was_over) {
    events_.push_back({end.id, EventKind::kFinished});
  }
}

void Machine::report(os::Time now, End& end, EventKind kind,
                     const std::optional<wire::CmMessage>& message) {
  if (!end.released) events_.push_back({end.id, kind, message});
  enter(now, end, state_after(kind));
}

void Machine::set_deadline(End& end, os::Time deadline) {
  if (end.deadline != os::kNever) deadlines_.erase({end.deadline, end.id});
  end.deadline = deadline;
  if (deadline != os::kNever) deadlines_.insert({deadline, end.id});
}

void Machine::await_answer(os::Time now, End& end) {
  const int retries = end.is_lookup() ? kMaxRetries : end.request.max_cm_retries;
  end.give_up_at = now + response_time(end) * (retries + 1);
  end.resend_after = end.path.crosses_network ? kFirstResend : response_time(end);
  end.peer_asked_for_time = false;
  set_deadline(end, std::min(now + end.resend_after, end.give_up_at));
}

os::Time Machine::next_deadline() const {
  return deadlines_.empty() ? os::kNever : deadlines_.begin()->first;
}

void Machine::handle_deadline(os::Time now) {
  while (next_deadline() <= now) {
    End& end = ends_.at(deadlines_.begin()->second);
    if (end.state == State::kRequestReceived) {
      report(now, end, EventKind::kTimedOut);
    } else if (!awaits_answer(end.state)) {
      set_deadline(end, os::kNever);
      if (end.state == State::kTimewait) report(now, end, EventKind::kTimewaitOver);
      if (end.released) erase(end);
    } else if (now >= end.give_up_at) {
      give_up(now, end);
    } else {
      resend(end);
      end.resend_after = std::min(end.resend_after * 2, response_time(end));
      set_deadline(end, std::min(now + end.resend_after, end.give_up_at));
    }
  }
}

void Machine::give_up(os::Time now, End& end) {
  if (end.state == State::kDisconnectSent) {
    report(now, end, EventKind::kDisconnectTimedOut);
    return;
  }
  if (!end.is_lookup()) send(end, compose_rejection(end, {.reason = wire::cm_reason::kTimeout}));
  report(now, end, EventKind::kTimedOut);
}

void Machine::end_orphans(os::Time now) {
  expects_survivors_ = false;
  for (auto& entry : ends_) {
    End& end = entry.second;
    if (end.path.crosses_network || end.peer_id() == 0 || ends_.contains(end.peer_id())) continue;
    if (end.state == State::kEstablished) {
      report(now, end, EventKind::kDisconnectRequested);
    } else if (end.is_handshaking() && !end.is_lookup()) {
      report(now, end, EventKind::kRejected,
             wire::CmMessage{.type = wire::CmType::kRej, .reason = wire::cm_reason::kTimeout});
    }
  }
}

}  // namespace weft::cm
