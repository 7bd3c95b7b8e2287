#include "broker/client/member.h"

#include <cerrno>
#include <thread>

#include "broker/client/launch.h"
#include "fabric/topology.h"
#include "os/log.h"
#include "os/random.h"
#include "os/thread.h"
#include "os/unix_socket.h"

namespace weft::broker {
namespace {

constexpr auto kBriefPatience = std::chrono::milliseconds(20);
// Longer than an idle broker stays.
constexpr auto kPatienceWithOtherVersion = std::chrono::seconds(2);
constexpr auto kDialInterval = std::chrono::milliseconds(2);

}  // namespace

Member::Member(Hooks hooks)
    : hooks_(std::move(hooks)),
      home_(fabric::Home::from_environment()),
      id_(static_cast<ClientId>(os::unpredictable_number() % kClientIds)) {}

void Member::with_link(const std::function<void(Link&)>& exchange) {
  const os::NoCancellation no_cancellation;
  const os::Time start = os::now();
  for (;;) {
    try {
      if (!link_) join(start + kPatience);
      exchange(link_);
      return;
    } catch (const os::Error& error) {
      const bool other_version = error.code() == EPROTONOSUPPORT && !link_;
      if (error.code() != ECONNRESET && !other_version) throw;
      close_link();
      if (os::now() - start > (other_version ? kPatienceWithOtherVersion : kPatience)) throw;
      std::this_thread::sleep_for(kDialInterval);
    }
  }
}

void Member::with_link_briefly(const std::function<void(Link&)>& exchange) {
  if (!link_) os::fail(ENOTCONN, "there is no broker just now");
  const os::NoCancellation no_cancellation;
  link_.set_patience(kBriefPatience);
  try {
    exchange(link_);
  } catch (const std::exception&) {
    link_.set_patience(kPatience);
    throw;
  }
  link_.set_patience(kPatience);
}

bool Member::revive() {
  if (link_ && !os::peer_has_closed(link_.socket())) return true;
  try {
    close_link();
    with_link([](Link&) {});
    return true;
  } catch (const std::exception& error) {
    os::log(os::LogLevel::kError, "the broker died, and cannot be replaced: {}", error.what());
    return false;
  }
}

const NetworkSeat& Member::join_network(const net::Settings& settings, bool wants_slot) {
  if (seat_) return *seat_;
  network_request_ = {settings.encode(), wants_slot};
  with_link([&](Link& link) {
    const uint32_t slot = link.call(network_request_);
    seat_ = {net::Pool(std::move(link.take_fds().at(0))), slot};
    network_request_.former_slot = slot;
  });
  return *seat_;
}

// If the interface has gone meanwhile, the rest of the fabric must still work.
void Member::rejoin_network() {
  try {
    link_.call(network_request_, std::array{seat_->pool.handle().get()});
    link_.take_fds();
  } catch (const os::Error& error) {
    if (error.code() == ECONNRESET) throw;
    os::log(os::LogLevel::kError, "the new broker cannot use the network: {}", error.what());
  }
}

void Member::close_link() {
  if (link_) hooks_.forget(link_);
  link_ = {};
}

void Member::join(os::Time deadline) {
  const os::Fd directory = home_.open_or_create();
  while (!(link_ = Link::dial(home_, directory))) {
    if (os::now() > deadline) {
      os::fail(ETIMEDOUT, "no broker came to listen on {}/{}", home_.directory(),
               home_.socket_name());
    }
    if (Roll(home_, directory).has_broker()) {
      std::this_thread::sleep_for(kDialInterval);  // It is starting, or leaving.
    } else {
      launch_broker(home_, deadline);
    }
  }
  try {
    link_.call(Hello{id_, program_invocation_short_name, fabric::own_partition()});
    // Only now is the lock file sure to stay.
    Roll roll(home_, directory);
    roll.sign(id_);
    if (seat_) rejoin_network();
    hooks_.restore(link_, roll);
    roll_ = std::move(roll);
    link_.post(Restored{});
  } catch (const std::exception&) {
    close_link();
    throw;
  }
}

}  // namespace weft::broker
