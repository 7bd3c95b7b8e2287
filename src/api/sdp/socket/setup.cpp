// A socket's way from listen(), connect() or accept() to SDP.
#include <netinet/tcp.h>
#include <sys/epoll.h>

#include <cstring>

#include "api/common/provider.h"
#include "api/sdp/config/policy.h"
#include "api/sdp/socket/process.h"
#include "api/sdp/socket/socket.h"
#include "os/error.h"
#include "os/parse.h"

namespace weft::sdp {
namespace {

using namespace std::chrono_literals;

// How long a client's first bytes wait for SDP. A local server is known to listen for it, and
// cannot miss the bytes before it uses the connection, which is when it answers.
constexpr os::Duration kLocalHold = 2s;
constexpr os::Duration kRemoteHold = 40ms;
constexpr os::Duration kHandshakeLimit = 20s;
constexpr size_t kRememberedPeers = 4096;

// A handshake costs more than a brief connection can save. After a run of those to one server, the
// next starts on TCP, and says Hello only once it has outgrown them or has lasted a while.
constexpr uint64_t kBriefBytes = 16 << 10;
constexpr uint64_t kBriefWrites = 4;
constexpr int kBriefRun = 4;
constexpr os::Duration kBriefTime = 20ms;

std::map<Endpoint, int>& brief_runs() {
  static auto& runs = *new std::map<Endpoint, int>;
  return runs;
}

// Hosts, and servers on this one, that let a hold run out. We still ask them for SDP, but do not
// wait for the answer.
std::set<Endpoint>& slow_peers() {
  static auto& peers = *new std::set<Endpoint>;
  return peers;
}

Endpoint as_peer(const Endpoint& server, bool local) {
  return local ? server : Endpoint{server.address};
}

// weft's own device does not without --net, and would complain of each attempt.
bool reaches_other_hosts() {
  return !os::setting("WEFT_NET").empty() || api::provider().kind != api::ProviderKind::kSoft;
}

void load_libraries() {
  static constinit bool loaded = false;
  Reactor::get().cm_channel();
  if (!std::exchange(loaded, true)) Process::watch_forks();
}

Fallback attend(Door& door) {
  if (door.is_for_another_user()) return Fallback::kOtherUser;
  try {
    load_libraries();
  } catch (const os::Error&) {
    return Fallback::kNoResources;
  }
  return door.attend();
}

}  // namespace

int Socket::before_connect(const sockaddr* address, socklen_t size) {
  const socklen_t needed =
      address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  if (phase_ != Phase::kFresh || size < needed || !os::IpAddress::from_sockaddr(address)) return 0;
  std::memcpy(&server_, address, needed);
  Endpoint& peer = identity_.peer = endpoint_of(address);
  if (peer.address.is_any()) {
    peer.address =
        peer.address.is_v4() ? os::IpAddress::loopback_v4() : *os::IpAddress::parse("::1");
  }
  if (is_partition_address(peer.address)) {
    report(Severity::kError,
           os::format("cannot connect to {}: it is a partition's address, and this "
                      "program is in none (mend: --partition)",
                      to_string(peer)));
    return -ENETUNREACH;
  }
  identity_.role = Role::kClient;
  family_ = choose_family(Role::kClient, peer.address, peer.port);
  fallback_ = family_ == Family::kTcp ? Fallback::kRule : Fallback::kNone;
  if (Process::keeps_to_tcp()) fallback_ = Fallback::kUnsupported;
  server_is_local_ = peer.address.is_loopback();
  if (fallback_ != Fallback::kNone || !server_is_local_) return 0;
  if (!Door::exists(peer)) {
    fallback_ = Fallback::kNoListener;
    return 0;
  }
  try {
    load_libraries();  // Now, so that a server that speaks first is not kept waiting for it.
  } catch (const os::Error&) {
    fallback_ = Fallback::kNoResources;
  }
  return 0;
}

void Socket::after_connect(Guard& guard) {
  if (phase_ != Phase::kFresh || identity_.role != Role::kClient || fds().empty()) return;
  identity_.local = stand_in_ ? stand_in_->local() : name_by(getsockname, fd());
  if (!server_is_local_ && identity_.local.address == identity_.peer.address) {
    server_is_local_ = true;
    if (fallback_ == Fallback::kNone && !Door::exists(identity_.peer))
      fallback_ = Fallback::kNoListener;
  }
  if (fallback_ == Fallback::kNone && !server_is_local_ && !reaches_other_hosts())
    fallback_ = Fallback::kUnreachable;
  if (fd() <= STDERR_FILENO && !stand_in_) fallback_ = Fallback::kStdio;
  enter(Phase::kUnused);
  if (fallback_ != Fallback::kNone) {
    give_up(fallback_);
    return update();
  }
  record();
  set_attention(Attention::kActive);
  notify(EPOLLOUT);
  if (!observers_.empty()) use(guard);
}

// Under a `use sdp` rule, a blocking connect() fails if the server is quick to refuse SDP.
int Socket::confirm_connect(Guard& guard) {
  if (family_ != Family::kSdp) return 0;
  use(guard);
  Wait wait(guard, os::now() + kRemoteHold);
  while (!server_is_local_ && phase_ == Phase::kOffering &&
         wait.for_socket_undisturbed(*this) != Wait::Result::kTimedOut) {
  }
  return phase_ >= Phase::kDraining && !took_over_ ? -ECONNREFUSED : 0;
}

bool Socket::has_port() const { return name_by(getsockname, fd()).port != 0; }

void Socket::after_listen() {
  if (phase_ != Phase::kFresh) return;
  identity_ = {.local = stand_in() != nullptr ? stand_in_->local() : name_by(getsockname, fd())};
  enter(Phase::kListening);
  if (stand_in_) {
    family_ = Family::kSdp;
    StandIn::await_introductions(fd());
  } else if (Process::keeps_to_tcp() || in_partition()) {
    fallback_ = Fallback::kUnsupported;
  } else if (fallback_ == Fallback::kNone) {
    family_ = choose_family(Role::kServer, identity_.local.address, identity_.local.port);
    if (family_ == Family::kTcp) fallback_ = Fallback::kRule;
  }
  if (fallback_ != Fallback::kNone) return;
  int v6_only = 0;
  socklen_t size = sizeof v6_only;
  getsockopt(fd(), IPPROTO_IPV6, IPV6_V6ONLY, &v6_only, &size);
  door_ = Door::at(identity_.local, stand_in_ ? stand_in_->is_v6_only() : v6_only != 0);
  // The client's first bytes wait for accept(), so accept() must not wait for them.
  const int off = 0;
  if (!stand_in_) setsockopt(fd(), IPPROTO_TCP, TCP_DEFER_ACCEPT, &off, sizeof off);
  if (attend(*door_) == Fallback::kNone) record();
}

bool Socket::after_accept(int accepted) {
  const auto socket = std::make_shared<Socket>();
  if (stand_in_) {
    socket->stand_in_ = StandIn::of_accepted(accepted);
    if (!socket->stand_in_) return false;
    socket->identity_ = {.local = socket->stand_in_->local(), .peer = socket->stand_in_->peer()};
  } else {
    socket->identity_ = {.local = name_by(getsockname, accepted),
                         .peer = name_by(getpeername, accepted)};
  }
  Table::add(accepted, socket);
  if (socket->fds().empty()) return !stand_in_;
  socket->door_ = door_;
  socket->family_ = family_;
  socket->enter(Phase::kUnused);
  if (door_ && (accepted > STDERR_FILENO || stand_in_)) {
    socket->record();
    socket->set_attention(Attention::kActive);
  } else {
    socket->give_up(door_ ? Fallback::kStdio : fallback_);
    socket->update();
  }
  return true;
}

void Socket::begin(Guard& guard) {
  if (phase_ == Phase::kListening && attention() == Attention::kActive) {
    set_attention(Attention::kFollowed);
    if (attend(*door_) == Fallback::kNone) record();
  }
  if (phase_ != Phase::kUnused) return;
  try {
    if (wanted_ || !claim()) return release(guard, wanted_ ? Fallback::kExec : Fallback::kFork);
    record();
    watch_kernel_socket();
    enter(Phase::kConnecting);
  } catch (const os::Error&) {
    give_up(Fallback::kNoResources);
  }
  update();
}

bool Socket::claim() {
  uint64_t nobody = Share::kNobody;
  const uint64_t token = Process::token();
  return !share_ || share_->owner.compare_exchange_strong(nobody, token);
}

void Socket::make_connection() {
  connection_ = std::make_unique<Connection>(queues_, record(), [this] { update(); });
}

void Socket::start_handshake() {
  holding_ = family_ == Family::kSdp;
  if (identity_.role == Role::kServer) {
    enter(Phase::kOffering);
    if (const Fallback obstacle = attend(*door_); obstacle != Fallback::kNone)
      return give_up(obstacle);
    expected_at_door_ = true;
    return door_->expect({identity_.peer, identity_.local.address},
                         [this](Request request) { welcome(std::move(request)); });
  }
  if (stand_in_) stand_in_->introduce(fd());
  const auto run = brief_runs().find(identity_.peer);
  hello_put_off_ = !holding_ && run != brief_runs().end() && run->second >= kBriefRun;
  enter(Phase::kOffering);
  hello_put_off_ ? schedule(hold_ends_, kBriefTime) : say_hello();
}

bool Socket::has_been_brief() const {
  const uint64_t bytes = queues_.outgoing.tail() + queues_.incoming.tail() + record_->received.tcp;
  return bytes <= kBriefBytes && writes_ <= kBriefWrites;
}

void Socket::remember_length() {
  if (identity_.role != Role::kClient) return;
  if (brief_runs().size() >= kRememberedPeers) brief_runs().clear();
  int& run = brief_runs()[identity_.peer];
  run = has_been_brief() ? std::min(run + 1, kBriefRun) : 0;
}

void Socket::say_hello() {
  hello_put_off_ = has_held_ = false;
  schedule(hold_ends_, {});
  if (phase_ends_ == os::kNever) schedule(phase_ends_, kHandshakeLimit);
  if (!holding_ && !slow_peers().contains(as_peer(identity_.peer, server_is_local_))) {
    holding_ = true;
    schedule(hold_ends_, server_is_local_ ? kLocalHold : kRemoteHold);
  }
  load_libraries();
  make_connection();
  connection_->connect(server_);
}

void Socket::welcome(Request request) {
  expected_at_door_ = false;
  try {
    make_connection();
    connection_->accept(std::move(request));
    enter(Phase::kAccepted, kHandshakeLimit);
    holding_ = true;
    schedule(hold_ends_, {});
  } catch (const std::exception& error) {
    report(Severity::kSummary, error.what());
    // The client may have closed, and then the kernel is about to say so.
    connection_.reset();
    stand_in_ ? enter(Phase::kAccepted, kHandshakeLimit) : give_up(Fallback::kNoResources);
  }
  update();
}

void Socket::advance_handshake() {
  if (phase_ == Phase::kConnecting) {
    const short ready = identity_.role == Role::kClient ? kernel_readiness() : short{POLLOUT};
    if ((ready & (POLLERR | POLLHUP)) != 0) return become_plain();
    if (releasing_) return give_up(fallback_);
    if ((ready & POLLOUT) == 0) return watch_for_room();
  }
  try {
    if (phase_ == Phase::kConnecting) start_handshake();
    if (hello_put_off_ && !closed_ && !write_shut_ && (has_held_ || !has_been_brief())) say_hello();
    if (stand_in_ && has_held_) say_hello();
  } catch (const os::Error& error) {
    report(Severity::kSummary, error.what());
    give_up(Fallback::kNoResources);
  }
  if (phase_ > Phase::kAccepted) return;

  // The client decides: a server that has answered must not give up until the client has.
  if (connection_) {
    const bool client = identity_.role == Role::kClient;
    const bool ended = connection_->state() > Connection::State::kOpen;
    if (client ? connection_->state() == Connection::State::kOpen && !releasing_
               : stream().peer_took_over_at().has_value()) {
      return take_over();
    }
    if (connection_->state() == Connection::State::kBroken) return reset(connection_->trouble());
    if (ended && !outlasts_refusal()) return give_up(connection_->why_not_open());
  }
  if (kernel_failed_ || (kernel_ended_ && (phase_ == Phase::kOffering || !connection_))) {
    return give_up(Fallback::kEndedEarly);
  }
  if (phase_ == Phase::kOffering && (releasing_ || (write_shut_ && !holding_))) {
    return give_up(releasing_ ? fallback_ : Fallback::kEndedEarly);
  }
  if (holding_) return;
  if (!queues_.outgoing.empty() && has_held_ && identity_.role == Role::kClient) {
    if (slow_peers().size() >= kRememberedPeers) slow_peers().clear();
    slow_peers().insert(as_peer(identity_.peer, server_is_local_));
  }
  // TCP drops an urgent byte from the stream, after which the two ends would count differently.
  if (queues_.outgoing.urgent()) return give_up(Fallback::kUnsupported);
  flush_to_kernel();
}

void Socket::take_over() {
  enter(Phase::kSdp);
  took_over_ = true;
  holding_ = false;
  schedule(hold_ends_, {});
  door_.reset();
  slow_peers().erase(as_peer(identity_.peer, server_is_local_));
  Process::publisher().count_connection();
  stream().take_over(record().sent.tcp);
  if (would_report(Severity::kSummary)) {
    report(Severity::kSummary, os::format("{} with {} uses SDP", to_string(identity_.local),
                                          to_string(identity_.peer)));
  }
}

void Socket::give_up(Fallback reason) {
  decline();
  connection_.reset();
  enter(Phase::kDraining);
  fallback_ = reason;
  if (stand_in_) {
    fallback_ = Fallback::kNone;
    if (reason != Fallback::kEndedEarly) reset(std::string(explain(reason)));
    return;
  }
  const bool forbidden = family_ == Family::kSdp && !releasing_ && reason != Fallback::kStdio;
  if (forbidden) reset(os::format("the rules forbid TCP, and {}", explain(reason)));
}

void Socket::decline() {
  if (door_ && phase_ >= Phase::kUnused && phase_ <= Phase::kOffering) {
    door_->decline({identity_.peer, identity_.local.address});
  }
  expected_at_door_ = false;
  door_.reset();
}

}  // namespace weft::sdp
