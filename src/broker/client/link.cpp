#include "broker/client/link.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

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

[[noreturn]] void fail_on_link(int code) {
  if (code == EPIPE || code == ECONNRESET) os::fail(ECONNRESET, "the broker has gone");
  os::fail(code, "cannot talk to the broker: {}", os::describe_errno(code));
}

sockaddr_un broker_address(const fabric::Home& home, const os::Fd& directory) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::string path = home.directory() + "/" + home.socket_name();
  if (path.size() >= sizeof address.sun_path) {
    path = os::format("/proc/self/fd/{}/{}", directory.get(), home.socket_name());
  }
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

// Raw system calls, which the SDP preload does not see.
os::Fd connect_to_broker(const fabric::Home& home, const os::Fd& directory) {
  os::Fd socket(static_cast<int>(
      os::check(syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                "create a socket for the broker")));
  socket.close_on_fork();
  const sockaddr_un address = broker_address(home, directory);
  if (syscall(SYS_connect, socket.get(), &address, sizeof address) != 0) {
    if (errno == ENOENT || errno == ECONNREFUSED || errno == EAGAIN) return {};
    os::fail_with_errno(os::format("connect to {}/{}", home.directory(), home.socket_name()));
  }
  ucred peer{};
  socklen_t size = sizeof peer;
  os::check(syscall(SYS_getsockopt, socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size),
            "identify the broker");
  if (peer.uid != geteuid()) {
    os::fail(EACCES, "the broker in {} belongs to user {}", home.directory(), peer.uid);
  }
  return socket;
}

}  // namespace

Link Link::dial(const fabric::Home& home, const os::Fd& directory) {
  Link link;
  link.socket_ = connect_to_broker(home, directory);
  if (!link) return link;
  link.buffer_.resize(kMaxMessageSize);
  const auto greeting = link.receive(os::now() + kPatience).read<Greeting>();
  if (greeting.version != kProtocolVersion) {
    os::fail(EPROTONOSUPPORT,
             "fabric '{}' is in use by weft {}, and this is weft {}: end those programs, or choose "
             "another WEFT_FABRIC",
             home.fabric(), greeting.version, kProtocolVersion);
  }
  if (greeting.error != 0) os::fail(greeting.error, "{}", greeting.reason);
  return link;
}

void Link::send(const Bytes& message, std::span<const int> fds) {
  int error = 0;
  while ((error = os::send_message(socket(), message, fds, os::Blocking::kNo)) == EAGAIN) {
    await_broker(socket_, POLLOUT, os::now() + patience_);
  }
  if (error != 0) fail_on_link(error);
}

Reader Link::receive(os::Time deadline) {
  os::ReceivedMessage message;
  do {
    await_broker(socket_, POLLIN, deadline);
    message = os::receive_message(socket(), buffer_, os::Blocking::kNo);
  } while (message.error == EAGAIN);
  reply_lost_fds_ = message.error == EMFILE;
  if (message.error != 0 && !reply_lost_fds_) fail_on_link(message.error);
  reply_fds_ = std::move(message.fds);
  return Reader({buffer_.data(), message.size});
}

Reader Link::await_reply() {
  const os::Time deadline = os::now() + patience_;
  for (;;) {
    Reader reader = receive(deadline);
    const auto header = reader.read<ReplyHeader>();
    if (header.sequence != sequence_) continue;  // It answers a call that timed out.
    if (header.error != 0) os::fail(header.error, "{}", reader.read<std::string>());
    if (reply_lost_fds_) {
      reply_fds_.clear();
      os::fail(EMFILE, "this process is out of file descriptors: raise ulimit -n");
    }
    return reader;
  }
}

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
  if (!link_) fail_on_link(ECONNRESET);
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
