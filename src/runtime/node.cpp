#include "runtime/node.h"

#include <sched.h>
#include <strings.h>

#include <cstdlib>

#include "os/log.h"
#include "os/thread.h"

namespace weft::runtime {
namespace {

bool direct_access_wanted() {
  const char* transport = secure_getenv("WEFT_TRANSPORT");
  if (transport == nullptr || *transport == '\0' || strcasecmp(transport, "auto") == 0) return true;
  if (strcasecmp(transport, "ring") == 0 || strcasecmp(transport, "roce") == 0) return false;
  os::fail(EINVAL, "WEFT_TRANSPORT takes auto, ring or roce, not '{}'", transport);
}

bool adoption_wanted() {
  const char* variable = secure_getenv("WEFT_ADOPT_MEMORY");
  const std::string_view value = variable != nullptr ? variable : "";
  if (!value.empty() && value != "0" && value != "1")
    os::fail(EINVAL, "WEFT_ADOPT_MEMORY takes 0 or 1, not '{}'", value);
  return value == "1";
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
    : network_settings_(net::Settings::from_environment()),
      publication_(direct_access_wanted(), adoption_wanted()),
      directory_(publication_.id(), publication_.card_fds(), poller_, kBrokerTag),
      device_(*this, publication_.memory().tables, roce::describe_port(network_settings_)),
      shm_(publication_, device_, directory_, poller_, kShmTag),
      progress_(*this, poller_, publication_.memory().bell, publication_.wake()) {
  if (network_settings_.enabled()) {
    roce_.emplace(network_settings_, device_, directory_, publication_.memory().roce, poller_,
                  kRoceTag);
  } else if (network_settings_.faults.any() || !network_settings_.capture_file.empty()) {
    os::log(os::LogLevel::kError,
            "--pcap and --fault act on RoCE packets, and there are none without --net or "
            "--transport roce");
  }
  progress_.start_thread(publication_.memory().life);
}

void Node::catch_up() {
  progress_.catch_up();
  if (roce_) in_background([&] { roce_->catch_up(); });
}

void Node::prepare_for_fork() noexcept {
  const os::NoCancellation no_cancellation;
  in_background([&] { shm_.prepare_for_fork(); });
}

void Node::finish() {
  if (!roce_) return;
  // Not for ever: exit() may have been called by a signal handler that interrupted a verb.
  const os::Time limit = os::now() + std::chrono::milliseconds(200);
  std::unique_lock lock(progress_.lock(), std::defer_lock);
  while (!lock.try_lock()) {
    if (os::now() > limit) return;
    sched_yield();
  }
  in_background([&] { roce_->finish(); });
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
  if (roce_ && !roce_->network().obstacle_to(destination)) return;
  refresh_addresses();
  if (device_.port().is_local(destination)) return;
  const auto obstacle = net::Network(network_settings_).obstacle_to(destination);
  if (obstacle) os::log_line(os::LogLevel::kError, *obstacle);
  os::fail(ENETUNREACH, "no transport reaches {}", destination.to_string());
}

std::unique_ptr<engine::Connection> Node::connect(engine::QueuePair& qp) {
  return roce_ && roce_->carries(qp.path().destination) ? roce_->connect(qp) : shm_.connect(qp);
}

bool Node::send_datagram(const engine::Datagram& datagram) {
  if (!roce_) return shm_.send_datagram(datagram);
  const os::IpAddress& destination = datagram.target.path.destination;
  if (!roce_->replaces_shared_memory_for(destination) && !shm_.send_datagram(datagram))
    return false;
  if (roce_->carries(destination)) roce_->send_datagram(datagram);
  return true;
}

void Node::join_multicast(const os::IpAddress& group) {
  // Should the second step fail, the first only brings messages that no QP is attached to.
  directory_.join_multicast(group);
  if (roce_) roce_->join_multicast(group);
}

void Node::leave_multicast(const os::IpAddress& group) {
  if (roce_) roce_->leave_multicast(group);
  // Should the broker not hear of it, we merely get messages that no QP is attached to.
  in_background([&] { directory_.leave_multicast(group); });
}

transport::Activity Node::pump() noexcept {
  transport::Activity activity;
  in_background([&] {
    activity = shm_.progress();
    shm_.settle();
    if (roce_) activity |= roce_->progress();
  });
  return activity;
}

void Node::set_watched(bool watched) noexcept {
  if (roce_) in_background([&] { roce_->set_watched(watched); });
}

void Node::on_readable(uint64_t tag) noexcept {
  in_background([&] {
    if (tag == kBrokerTag) directory_.on_readable();
    if (tag == kShmTag) shm_.on_readable();
    if (tag == kRoceTag) roce_->on_readable();
  });
}

}  // namespace weft::runtime
