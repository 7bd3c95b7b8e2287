// Management datagrams from other hosts, through the connection manager, among its owner's calls.

#include "cm/machine.h"
#include "fuzz/target.h"
#include "wire/mad_addressing.h"

namespace weft::fuzz::cm_messages {
namespace {

using cm::CommId;
using wire::CmMessage;
using wire::CmType;

// Ends are numbered from 1 as they are made, and a call's subject is one of those numbers.
enum class Action : uint8_t {
  kArrive,
  kConnect,
  kAccept,
  kReject,
  kConfirm,
  kAssumeEstablished,
  kDisconnect,
  kRelease,
  kWait,
  kCount
};

cm::Path path_to(uint8_t host) {
  return {true, os::IpAddress::from_v4({htonl(0x0a000001)}),
          os::IpAddress::from_v4({htonl(0x0a000002 + host % 2)})};
}

// The zeros that end a datagram are left out of the input.
std::optional<CmMessage> decode(Input data) {
  wire::Mad mad{};
  if (data.size() > mad.size()) return wire::decode_mad(data);
  std::copy(data.begin(), data.end(), mad.begin());
  return wire::decode_mad(mad);
}

Seed encode(const CmMessage& message) {
  const wire::Mad mad = wire::encode_mad(message);
  Seed bytes(mad.begin(), mad.end());
  while (bytes.back() == 0) bytes.pop_back();
  return bytes;
}

class World {
 public:
  void take(const Step& step) {
    const Action action = step.action<Action>();
    const std::optional<CmMessage> message = decode(step.data);
    if (action == Action::kWait) {
      machine_.handle_deadline(now_ += std::chrono::milliseconds(step.number()));
    } else if (action == Action::kArrive && message) {
      verify(encode(decode(encode(*message)).value()) == encode(*message),
             "a message survives being encoded");
      wire::read_addresses(*message);
      machine_.handle_message(now_, path_to(step.subject), *message);
    } else if (action == Action::kConnect && message &&
               (message->type == CmType::kReq || message->type == CmType::kSidrReq)) {
      owned_.insert(machine_.open(
          now_, {.active = true, .path = path_to(step.subject), .request = *message}));
    } else if (owned_.contains(step.subject)) {
      call(action, step.subject, message.value_or(CmMessage{}));
    }
    drain();
  }

  // The owner goes, and the peers fall silent.
  void finish() {
    while (!owned_.empty()) {
      call(Action::kRelease, *owned_.begin(), {});
      drain();
    }
    for (int turns = 0; machine_.next_deadline() != os::kNever; ++turns) {
      verify(turns < 100'000, "the machine comes to rest");
      machine_.handle_deadline(now_ = machine_.next_deadline());
      drain();
    }
    verify(machine_.size() == 0 && closing_.empty(), "nothing is kept of an end that was released");
  }

 private:
  void call(Action action, CommId id, const CmMessage& message) {
    switch (action) {
      case Action::kAccept: return machine_.accept(now_, id, message);
      case Action::kReject: return machine_.reject(now_, id, message);
      case Action::kConfirm: return machine_.confirm(now_, id);
      case Action::kAssumeEstablished: return machine_.assume_established(now_, id);
      case Action::kDisconnect: return machine_.disconnect(now_, id);
      case Action::kRelease: closing_.insert(owned_.extract(id)); return machine_.release(now_, id);
      default: return;
    }
  }

  void drain() {
    while (const auto datagram = machine_.poll_datagram()) {
      verify(decode(encode(datagram->message)).has_value(), "what is sent is well formed");
    }
    while (const auto event = machine_.poll_event()) {
      if (event->kind == cm::EventKind::kRequest) owned_.insert(event->id);
      if (event->kind == cm::EventKind::kFinished) {
        verify(closing_.erase(event->id) == 1, "an end finishes once, after its release");
      } else {
        verify(owned_.contains(event->id) && machine_.find(event->id) != nullptr,
               "an event is about an end that has an owner");
      }
    }
  }

  cm::Machine machine_{[last = CommId{0}]() mutable { return ++last; }};
  os::Time now_{};
  std::set<CommId> owned_;
  std::set<CommId> closing_;
};

void run(Input input) {
  World world;
  for (const Step& step : steps_of(input)) world.take(step);
  world.finish();
}

Seed from_peer(CmType type, uint32_t qpn = 7) {
  CmMessage message{
      .type = type, .sender_id = 9, .receiver_id = 1, .qpn = qpn, .max_cm_retries = 2};
  if (type == CmType::kReq || type == CmType::kSidrReq) {
    const cm::Path path = path_to(0);
    wire::write_addresses(message, {wire::PortSpace::kTcp, path.remote, 1, path.local, 2});
  }
  return encode(message);
}

std::vector<Seed> seeds() {
  using enum Action;
  using enum CmType;
  const Script accepted =
      Script().add(kArrive, 0, from_peer(kReq)).add(kAccept, 1, from_peer(kRep));
  const Script asked = Script().add(kConnect, 0, from_peer(kReq));
  return {
      Script(accepted).add(kArrive, 0, from_peer(kRtu)).add(kArrive, 0, from_peer(kDreq)),
      Script(accepted).add(kAssumeEstablished, 1).add(kRelease, 1).add(kWait, 0, 100),
      Script(asked)
          .add(kArrive, 0, from_peer(kMra))
          .add(kArrive, 0, from_peer(kRep, 8))
          .add(kConfirm, 1)
          .add(kDisconnect, 1)
          .add(kArrive, 0, from_peer(kDrep)),
      Script(asked).add(kWait, 0, 60).add(kArrive, 0, from_peer(kRej)),
      Script().add(kArrive, 0, from_peer(kSidrReq)).add(kReject, 1),
      Script().add(kConnect, 0, from_peer(kSidrReq)).add(kArrive, 0, from_peer(kSidrRep)),
  };
}

}  // namespace
}  // namespace weft::fuzz::cm_messages

const weft::fuzz::Target weft::fuzz::kCmMessages{"cm", cm_messages::run, cm_messages::seeds};
