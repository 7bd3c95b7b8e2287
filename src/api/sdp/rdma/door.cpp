#include "api/sdp/rdma/door.h"

#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "api/sdp/config/policy.h"
#include "api/sdp/rdma/local_name.h"
#include "fabric/topology.h"
#include "os/error.h"
#include "os/unix_socket.h"

namespace weft::sdp {
namespace {

using namespace std::chrono_literals;

constexpr os::Duration kWaitingLimit = 10s;
constexpr size_t kMaxWaiting = 16384;
constexpr int kListenAttempts = 8;
constexpr int kKeeperPatienceMilliseconds = 100;

std::map<Endpoint, std::weak_ptr<Door>>& doors() {
  static auto& all = *new std::map<Endpoint, std::weak_ptr<Door>>;
  return all;
}

std::string door_name(const Endpoint& address) {
  return os::format("{:016x}/{}",
                    fabric_scope() ^ std::hash<std::string>()(fabric::own_partition()),
                    to_string(address));
}

bool is_own_user(int socket) { return os::peer_of(socket).uid == geteuid(); }

}  // namespace

Door::Door(const Endpoint& address, bool v6_only)
    : address_(address), v6_only_(v6_only), name_(door_name(address)), user_(geteuid()) {}

Door::~Door() {
  for (const auto& [caller, waiting] : waiting_) {
    if (waiting.request) Rejection().send(waiting.request->id.get());
  }
  waiting_.clear();
  sign_.reset();
  listener_.reset();  // Before the guests learn that the place is free.
  doors().erase(address_);
}

std::shared_ptr<Door> Door::at(const Endpoint& address, bool v6_only) {
  std::shared_ptr<Door> door = doors()[address].lock();
  if (!door) doors()[address] = door = std::shared_ptr<Door>(new Door(address, v6_only));
  return door;
}

bool Door::exists(const Endpoint& address) {
  const auto has_sign = [&](const os::IpAddress& host, const char* suffix) {
    return static_cast<bool>(
        connect_local_name(SOCK_DGRAM, door_name({host, address.port}) + suffix));
  };
  const bool v4 = address.address.is_v4();
  return has_sign(address.address, "") || has_sign({}, "") ||
         (v4 ? has_sign(os::IpAddress::from_v4({}), "") : has_sign({}, "/6"));
}

void Door::after_fork() {
  for (const auto& [address, weak] : doors()) {
    const std::shared_ptr<Door> door = weak.lock();
    if (!door) continue;
    // The ids are the parent's. NOLINTBEGIN(bugprone-unused-return-value)
    door->listener_.release();
    door->side_listener_.release();
    for (auto& [caller, waiting] : door->waiting_) {
      if (waiting.request) waiting.request->id.release();
    }
    // NOLINTEND(bugprone-unused-return-value)
    door->waiting_.clear();
    door->expected_.clear();
    door->guests_.clear();
    door->meeting_point_ = {};
    door->sign_ = {};
    door->keeper_ = {};
    door->listen_failures_ = 0;
    door->sweep_due_ = false;
  }
}

Fallback Door::attend() {
  if (keeper_ || listener_) return Fallback::kNone;
  if (is_keeper()) return Fallback::kNoResources;
  try {
    Reactor& reactor = Reactor::get();
    if (os::Fd point = bind_local_name(SOCK_SEQPACKET, name_)) {
      os::check(listen(point.get(), SOMAXCONN), "listen for other processes");
      reactor.watch(point.get(), *this, EPOLLIN | EPOLLET);
      meeting_point_ = std::move(point);
      open_to_clients();
      return listener_ ? Fallback::kNone : Fallback::kNoResources;
    }
    os::Fd keeper = connect_local_name(SOCK_SEQPACKET, name_);
    if (!keeper) os::fail_with_errno("reach the process that listens there");
    if (!is_own_user(keeper.get())) return Fallback::kOtherUser;
    if (!side_listener_) side_listener_ = listen_at(0);
    reactor.watch(keeper.get(), *this, EPOLLRDHUP);
    keeper_ = std::move(keeper);
    for (const auto& [caller, welcome] : expected_) {
      tell_keeper({caller, ntohs(rdma_get_src_port(side_listener_.get()))});
    }
    return Fallback::kNone;
  } catch (const std::exception& error) {
    report(Severity::kSummary, os::format("{}: {}", to_string(address_), error.what()));
    return Fallback::kNoResources;
  }
}

api::CmId Door::listen_at(uint16_t port) {
  api::CmId id = Reactor::get().create_id(*this);
  if (!address_.address.is_v4()) {
    int only = v6_only_ ? 1 : 0;
    rdma_set_option(id.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &only, sizeof only);
  }
  sockaddr_storage address = address_.address.to_sockaddr(port);
  os::check(rdma_bind_addr(id.get(), reinterpret_cast<sockaddr*>(&address)), "bind for SDP");
  os::check(rdma_listen(id.get(), kMaxWaiting), "listen for SDP");
  return id;
}

void Door::open_to_clients() {
  try {
    listener_ = listen_at(address_.port);
    sign_ =
        bind_local_name(SOCK_DGRAM, name_ + (v6_only_ && address_.address.is_any() ? "/6" : ""));
    shutdown(sign_.get(), SHUT_RD);
  } catch (const os::Error& error) {
    // The port of a keeper that has just died takes a moment to come free.
    if (error.code() == EADDRINUSE && ++listen_failures_ < kListenAttempts) {
      return Reactor::get().call_at(os::now() + 1ms * (1 << listen_failures_), *this);
    }
    listen_failures_ = kListenAttempts;
    report(Severity::kSummary,
           os::format("{} takes only TCP: {}", to_string(address_), error.what()));
  }
}

void Door::expect(const Caller& caller, Welcome welcome) {
  auto waiting = waiting_.extract(caller);
  if (waiting && waiting.mapped().request) return welcome(std::move(*waiting.mapped().request));
  expected_[caller] = std::move(welcome);
  if (keeper_) tell_keeper({caller, ntohs(rdma_get_src_port(side_listener_.get()))});
}

void Door::decline(const Caller& caller) {
  expected_.erase(caller);
  is_keeper() ? answer({caller}) : tell_keeper({caller});
}

void Door::tell_keeper(const Note& note) {
  const os::Fd once = keeper_ ? os::Fd() : connect_local_name(SOCK_SEQPACKET, name_);
  pollfd keeper{keeper_ ? keeper_.get() : once.get(), POLLOUT};
  // A note that is lost leaves one connection on TCP.
  if (send(keeper.fd, &note, sizeof note, MSG_NOSIGNAL) < 0 && errno == EAGAIN &&
      poll(&keeper, 1, kKeeperPatienceMilliseconds) > 0) {
    send(keeper.fd, &note, sizeof note, MSG_NOSIGNAL);
  }
}

void Door::answer(const Note& note) {
  auto waiting = waiting_.extract(note.caller);
  if (waiting && waiting.mapped().request) {
    Rejection{note.port}.send(waiting.mapped().request->id.get());
  } else {
    keep_waiting(note.caller, {.port = note.port});
  }
}

void Door::keep_waiting(const Caller& caller, Waiting waiting) {
  if (waiting_.size() >= kMaxWaiting) return;
  // A decline must not last until the client's port is used again.
  waiting.expires = os::now() + (waiting.request || waiting.port != 0 ? kWaitingLimit : 100ms);
  waiting_[caller] = std::move(waiting);
  if (!std::exchange(sweep_due_, true)) Reactor::get().call_at(os::now() + 1s, *this);
}

void Door::on_deadline() {
  if (!listener_ && listen_failures_ < kListenAttempts) open_to_clients();
  const os::Time now = os::now();
  std::erase_if(waiting_, [&](const auto& entry) {
    const Waiting& waiting = entry.second;
    if (waiting.expires <= now && waiting.request) Rejection().send(waiting.request->id.get());
    return waiting.expires <= now;
  });
  sweep_due_ = !waiting_.empty();
  if (sweep_due_) Reactor::get().call_at(now + 1s, *this);
}

void Door::on_cm_event(api::CmEvent& event) {
  if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) {
    try {
      return handle_request(event);
    } catch (const std::exception& error) {
      return report(Severity::kSummary, os::format("a Hello was refused: {}", error.what()));
    }
  }
  std::erase_if(waiting_, [&](const auto& entry) {
    return entry.second.request && entry.second.request->id.get() == event.id;
  });
}

// Destroying a request's id rejects it.
void Door::handle_request(api::CmEvent& event) {
  Request request{api::CmId(event.id), {}, event.connection};
  request.hello = parse_hello(event.private_data, hello_form(event.id));
  Caller caller{request.hello.source, request.hello.destination};
  const os::IpAddress sender = endpoint_of(rdma_get_peer_addr(event.id)).address;
  const os::IpAddress own = endpoint_of(rdma_get_local_addr(event.id)).address;
  if (hello_form(event.id) == HelloForm::kShort) {
    caller = {{sender, caller.client.port}, own};
  } else if (sender != caller.client.address && sender != own && !sender.is_loopback()) {
    throw Violation("it names another host's connection");
  }

  if (auto expected = expected_.extract(caller)) return expected.mapped()(std::move(request));
  const auto waiting = waiting_.extract(caller);
  if (waiting && !waiting.mapped().request && waiting.mapped().expires > os::now()) {
    return Rejection{waiting.mapped().port}.send(event.id);
  }
  if (event.listener != listener_.get()) return Rejection().send(event.id);
  keep_waiting(caller, {std::move(request)});
}

void Door::on_fd(int fd, uint32_t /*events*/) {
  try {
    if (fd == meeting_point_.get()) return admit_guests();
    if (guests_.contains(fd)) return read_notes(fd);
    if (fd != keeper_.get()) return;
    close_watched(keeper_);
    attend();
  } catch (const std::exception& error) {
    report(Severity::kSummary, error.what());
  }
}

void Door::admit_guests() {
  while (
      os::Fd guest{accept4(meeting_point_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)}) {
    guest.close_on_fork();
    Reactor::get().watch(guest.get(), *this, EPOLLIN);
    const int fd = guest.get();
    guests_[fd] = std::move(guest);
  }
}

void Door::read_notes(int guest) {
  Note note;
  ssize_t size = 0;
  while ((size = recv(guest, &note, sizeof note, 0)) == sizeof note) {
    if (note.port != 0 && !is_own_user(guest)) note.port = 0;
    answer(note);
  }
  if (size < 0 && errno == EAGAIN) return;
  close_watched(guests_[guest]);
  guests_.erase(guest);
}

void Door::close_watched(os::Fd& fd) {
  Reactor::get().unwatch(fd.get());
  fd.reset();
}

}  // namespace weft::sdp
