#include "runtime/node.h"

#include <strings.h>

#include <cstdlib>

#include "os/log.h"

namespace weft::runtime {
namespace {

bool direct_access_wanted() {
  const char* transport = secure_getenv("WEFT_TRANSPORT");
  if (transport == nullptr || *transport == '\0' || strcasecmp(transport, "auto") == 0) return true;
  if (strcasecmp(transport, "ring") == 0) return false;
  os::fail(EINVAL, "WEFT_TRANSPORT takes auto or ring, not '{}'", transport);
}

// Work that is done for no caller in particular has nobody to throw to.
template <class Body>
void in_background(Body body) noexcept {
  try {
    body();
  } catch (const std::exception& error) {
    os::log_line(os::LogLevel::kError, error.what());
  }
}

}  // namespace

Node::Node()
    : publication_(direct_access_wanted()),
      directory_(publication_.id(), publication_.card_fds(), poller_, kBrokerTag),
      device_(*this, publication_.memory().tables, {.gids = os::host_addresses()}),
      shm_(publication_, device_, directory_, poller_, kShmTag),
      progress_(*this, poller_, publication_.memory().bell, publication_.wake()) {
  progress_.start_thread();
}

uint32_t Node::allocate_qpn_block() {
  return directory_.allocate_qpn_block() * broker::kQpnsPerBlock;
}

void Node::refresh_addresses() {
  engine::Port& port = device_.port();
  for (os::InterfaceAddress& entry : os::host_addresses()) {
    if (!port.is_local(entry.address)) port.gids.push_back(std::move(entry));
  }
}

void Node::check_route(const os::IpAddress& destination) {
  if (destination.is_multicast() || device_.port().is_local(destination)) return;
  refresh_addresses();
  if (device_.port().is_local(destination)) return;
  os::log(os::LogLevel::kError, "{} is not an address of this host", destination.to_string());
  os::fail(ENETUNREACH, "no transport reaches {}", destination.to_string());
}

std::unique_ptr<engine::Connection> Node::connect(engine::QueuePair& qp) {
  return shm_.connect(qp);
}

bool Node::send_datagram(const engine::Datagram& datagram) { return shm_.send_datagram(datagram); }

void Node::join_multicast(const os::IpAddress& group) { directory_.join_multicast(group); }

void Node::leave_multicast(const os::IpAddress& group) {
  // Should the broker not hear of it, we merely get messages that no QP is attached to.
  in_background([&] { directory_.leave_multicast(group); });
}

transport::Activity Node::pump() noexcept {
  transport::Activity activity;
  in_background([&] {
    activity = shm_.progress();
    shm_.settle();
  });
  return activity;
}

void Node::on_readable(uint64_t tag) noexcept {
  in_background([&] {
    if (tag == kBrokerTag) directory_.on_readable();
    if (tag == kShmTag) shm_.on_readable();
  });
}

}  // namespace weft::runtime
