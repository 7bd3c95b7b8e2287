#include "net/gateway.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <cerrno>

#include "net/inspect.h"
#include "net/udp_link.h"
#include "os/error.h"
#include "os/log.h"

namespace weft::net {

// What the members of one network have in common.
class SharedPort {
 public:
  SharedPort(Pool opened, const Network& network, os::Poller& poller, uint64_t tag)
      : pool(std::move(opened)), link(pool.socket(kBrokerSlot), network), poller_(poller) {
    link.never_wait();  // The broker serves others too, and the CM sends again what is lost.
    poller_.add(link.fd(), tag);
    taken_slots.set(kBrokerSlot);
  }
  SharedPort(const SharedPort&) = delete;
  SharedPort& operator=(const SharedPort&) = delete;
  ~SharedPort() { poller_.remove(link.fd()); }

  Pool pool;
  UdpLink link;
  std::bitset<kPoolSlots> taken_slots;
  uint32_t last_slot = kBrokerSlot;
  wire::Psn next_psn{0};

 private:
  os::Poller& poller_;
};

Membership::Membership(Settings settings, Network network, std::shared_ptr<SharedPort> port)
    : settings_(std::move(settings)),
      network_(std::move(network)),
      port_(std::move(port)),
      links_(port_->link, settings_) {}

Membership::~Membership() {
  if (slot_) port_->taken_slots.reset(*slot_);
}

const Pool& Membership::pool() const { return port_->pool; }

uint32_t Membership::claim_slot(std::optional<uint32_t> wanted) {
  if (slot_) return *slot_;
  for (uint32_t step = 1; step <= kPoolSlots; ++step) {
    const uint32_t slot = wanted.value_or(port_->last_slot + step) % kPoolSlots;
    if (port_->taken_slots.test(slot)) continue;
    port_->taken_slots.set(slot);
    slot_ = port_->last_slot = slot;
    return slot;
  }
  os::fail(EUSERS, "at most {} processes of a fabric can use RoCE on {} at once", kPoolSlots - 1,
           network_.interface());
}

bool Membership::send_mad(const os::IpAddress& local, const os::IpAddress& remote,
                          std::span<const uint8_t> mad, os::Time now) {
  auto envelope = network_.route(local, remote);
  if (!envelope || mad.size() != kMadBytes) return false;
  envelope->source_port = envelope->destination_port = port_->link.port();

  const wire::Packet packet = wire::management_packet(port_->next_psn += 1, mad);
  std::array<uint8_t, wire::kMaxPacketBytes> bytes;
  const size_t length = wire::encode(packet, bytes.data());
  const Train train{*envelope, std::span(bytes).first(length), length};
  link().send({&train, 1}, now);
  return true;
}

std::vector<std::shared_ptr<Membership>> Gateway::members() const {
  std::vector<std::shared_ptr<Membership>> living;
  for (const std::weak_ptr<Membership>& entry : members_) {
    if (auto member = entry.lock()) living.push_back(std::move(member));
  }
  return living;
}

std::shared_ptr<Membership> Gateway::join(const Settings& settings, os::Fd surviving_pool) {
  const uint64_t here = current_network_namespace();
  if (here != 0 && settings.network_namespace != 0 && here != settings.network_namespace) {
    os::fail(EXDEV,
             "this fabric is in use in another network namespace: give each namespace its own, "
             "with WEFT_FABRIC=NAME");
  }
  Network network(settings);
  std::shared_ptr<SharedPort> port;
  for (const auto& member : members()) {
    if (member->settings_.interface == settings.interface) port = member->port_;
  }
  if (!port) {
    port = std::make_shared<SharedPort>(
        surviving_pool ? Pool(std::move(surviving_pool)) : Pool(network), network, poller_, tag_);
  }
  std::shared_ptr<Membership> member(new Membership(settings, std::move(network), std::move(port)));
  std::erase_if(members_, [](const std::weak_ptr<Membership>& entry) { return entry.expired(); });
  members_.push_back(member);
  return member;
}

void Gateway::receive(const std::function<void(const IncomingMad&)>& handle) {
  const auto everyone = members();
  std::vector<SharedPort*> ports;
  for (const auto& member : everyone) {
    SharedPort* port = member->port_.get();
    if (std::find(ports.begin(), ports.end(), port) == ports.end()) ports.push_back(port);
  }
  for (SharedPort* port : ports) {
    const std::span<const Train> trains = port->link.receive();
    // Whom a datagram is for is not known here, so each capture of the network gets it, once.
    std::vector<std::string_view> recorded;
    for (const auto& member : everyone) {
      const std::string& path = member->settings_.capture_file;
      if (member->port_.get() != port || path.empty()) continue;
      if (std::find(recorded.begin(), recorded.end(), path) != recorded.end()) continue;
      member->links_.record_incoming(trains);
      recorded.push_back(path);
    }
    for (const Train& train : trains) deliver(*port, train, handle);
  }
}

void Gateway::deliver(const SharedPort& port, const Train& train,
                      const std::function<void(const IncomingMad&)>& handle) {
  const wire::Envelope& envelope = train.envelope;
  std::shared_ptr<Membership> via;
  for (const auto& member : members()) {
    if (member->port_.get() == &port && member->network_.permits(envelope.source)) via = member;
  }
  if (train.bytes.empty()) drop(envelope.source, "it is empty");
  Inspector inspector(train);
  for (size_t index = 0; index < train.size(); ++index) {
    wire::Packet packet;
    if (via && inspector.inspect(index, packet) == Verdict::kGood &&
        packet.service == wire::Service::kUd && packet.destination_qpn == wire::kManagementQpn &&
        packet.qkey == wire::kManagementQkey && packet.payload.size() == kMadBytes) {
      handle({envelope.destination, envelope.source, packet.payload, *via});
    } else {
      drop(envelope.source, via ? "it is no intact management datagram" : "--allow leaves it out");
    }
  }
}

void Gateway::drop(const os::IpAddress& sender, std::string_view reason) {
  ++dropped_;
  os::log(os::LogLevel::kDebug, "QP 1 dropped a packet from {}: {}", sender.to_string(), reason);
}

os::Time Gateway::deadline() const {
  os::Time first = os::kNever;
  for (const auto& member : members()) first = std::min(first, member->link().deadline());
  return first;
}

void Gateway::on_deadline(os::Time now) {
  for (const auto& member : members()) {
    if (member->link().deadline() <= now) member->link().send({}, now);
  }
}

}  // namespace weft::net
