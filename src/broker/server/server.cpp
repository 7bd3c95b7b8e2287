#include "broker/server/server.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "os/log.h"
#include "os/unix_socket.h"

namespace weft::broker {
namespace {

constexpr auto kIdleLifetime = std::chrono::seconds(1);
// How long newcomers are kept waiting for a survivor that is silent, and so probably stopped.
constexpr auto kRecoveryPatience = std::chrono::milliseconds(700);
constexpr auto kRecoveryCheckInterval = std::chrono::milliseconds(10);
constexpr int kRequestsPerTurn = 32;
constexpr size_t kMaxProgramName = 64;
constexpr const char* kOutOfDescriptors = "the broker is out of file descriptors: raise ulimit -Hn";

os::Fd open_spare_fd() { return os::Fd(open("/", O_PATH | O_CLOEXEC)); }

os::Fd accept_from(int listener) {
  return os::Fd(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

void greet(const os::Fd& socket, int error, const std::string& reason) {
  os::send_message(socket.get(), encode(Greeting{kProtocolVersion, error, reason}), {},
                   os::Blocking::kNo);
}

int send_reply(const Client& client, ReplyHeader header, const Bytes& body,
               std::span<const int> fds) {
  Bytes message = encode(header);
  message.insert(message.end(), body.begin(), body.end());
  return os::send_message(client.socket.get(), message, fds, os::Blocking::kNo);
}

}  // namespace

Server::Server(const Office& office)
    : office_(office),
      spare_fd_(open_spare_fd()),
      nodes_(office.roll()),
      empty_since_(os::now()),
      awaited_(office.roll().signed_clients()),
      recovery_deadline_(awaited_.empty() ? os::kNever : os::now() + kRecoveryPatience) {
  poller_.add(office.listener(), office.listener());
}

void Server::run() {
  do {
    for (const epoll_event& event : poller_.wait(next_deadline())) {
      const auto socket = static_cast<int>(event.data.u64);
      if (socket == office_.listener()) {
        admit_clients();
      } else {
        serve(socket);
      }
    }
    if (is_recovering()) continue_recovery();
  } while (members_ > 0 || os::now() < empty_since_ + kIdleLifetime);
}

os::Time Server::next_deadline() const {
  if (is_recovering()) return os::now() + kRecoveryCheckInterval;
  return members_ == 0 ? empty_since_ + kIdleLifetime : os::kNever;
}

void Server::admit_clients() {
  for (int turn = 0; turn < kRequestsPerTurn; ++turn) {
    os::Fd socket = accept_from(office_.listener());
    if (!socket) {
      if (errno != EMFILE && errno != ENFILE) return;
      spare_fd_.reset();
      greet(accept_from(office_.listener()), EMFILE, kOutOfDescriptors);
      spare_fd_ = open_spare_fd();
      return;
    }
    ucred peer{};
    socklen_t size = sizeof peer;
    if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
        peer.uid != geteuid()) {
      greet(socket, EACCES, "this fabric belongs to another user");
      continue;
    }
    const int number = socket.get();
    try {
      poller_.add(number, number);
    } catch (const os::Error& error) {
      greet(socket, error.code(), error.what());
      continue;
    }
    greet(socket, 0, "");
    clients_[number] = {.socket = std::move(socket), .pid = peer.pid};
  }
}

void Server::serve(int socket) {
  const auto entry = clients_.find(socket);
  if (entry == clients_.end()) return;
  Client& client = entry->second;
  for (int turn = 0; turn < kRequestsPerTurn && !client.postponed_request; ++turn) {
    os::ReceivedMessage message = os::receive_message(socket, buffer_, os::Blocking::kNo);
    if (message.error == EAGAIN) return;
    const bool fds_were_lost = message.error == EMFILE;
    if ((message.error != 0 && !fds_were_lost) ||
        !serve_request(client, {buffer_.data(), message.size}, std::move(message.fds),
                       fds_were_lost)) {
      drop(client);
      return;
    }
  }
}

bool Server::serve_request(Client& client, std::span<const std::byte> request,
                           std::vector<os::Fd> fds, bool fds_were_lost) {
  Reader reader(request);
  RequestHeader header;
  try {
    reader(header);
    if (fds_were_lost) os::fail(EMFILE, "{}", kOutOfDescriptors);
    if (is_recovering() && !restores_state(header.type) &&
        !(client.id && awaited_.contains(*client.id))) {
      client.postponed_request.emplace(request.begin(), request.end());
      poller_.remove(client.socket.get());
      return true;
    }
    const Answer reply = answer(client, header.type, reader, std::move(fds));
    if (header.sequence == kNoReply) return true;
    const int error = send_reply(client, {header.sequence}, reply.body, reply.fds);
    if (error == ETOOMANYREFS) os::fail(EMFILE, "{}", kOutOfDescriptors);
    return error == 0;  // A client has one call under way, so only one that never reads is full.
  } catch (const os::Error& error) {
    os::log(os::LogLevel::kDebug, "broker: pid {}: {}", client.pid, error.what());
    if (error.code() == EPROTO) return false;
    return header.sequence == kNoReply || send_reply(client, {header.sequence, error.code()},
                                                     encode(std::string(error.what())), {}) == 0;
  }
}

Server::Answer Server::answer(Client& client, RequestType type, Reader& request,
                              std::vector<os::Fd> fds) {
  switch (type) {
    case RequestType::kHello: welcome(client, request.read<Hello>()); return {};
    case RequestType::kFindNode: return describe_node(request.read<FindNode>());
    case RequestType::kListEndpoints: return {encode(EndpointPage{})};
    default: break;
  }
  if (!client.id) os::fail(EPROTO, "only members may ask that");
  switch (type) {
    case RequestType::kRestored: awaited_.erase(*client.id); return {};
    case RequestType::kRegisterNode:
      nodes_.add(client, request.read<RegisterNode>(), std::move(fds));
      return {};
    case RequestType::kAllocateQpnBlock: return {encode(nodes_.allocate_qpn_block(client))};
    case RequestType::kChangeMembership:
      nodes_.change_membership(client, request.read<ChangeMembership>());
      return {};
    case RequestType::kListMembers:
      return {encode(nodes_.members(request.read<ListMembers>().group))};
    default: os::fail(EPROTO, "unknown request {}", static_cast<int>(type));
  }
}

void Server::welcome(Client& client, const Hello& hello) {
  if (client.id || static_cast<uint64_t>(hello.client) >= kClientIds) os::fail(EPROTO, "bad hello");
  // A client that gave up on a connection may be back before we have seen that one close.
  const auto former = std::find_if(clients_.begin(), clients_.end(), [&](const auto& entry) {
    return entry.second.id == hello.client;
  });
  if (former != clients_.end()) drop(former->second);
  client.id = hello.client;
  client.program = hello.program.substr(0, kMaxProgramName);
  ++members_;
}

Server::Answer Server::describe_node(const FindNode& query) const {
  const NodeTable::Node* node = nodes_.find(query);
  if (node == nullptr) return {encode(FoundNode{})};
  Answer reply{encode(FoundNode{true, node->id, node->client->pid, node->client->program})};
  for (const os::Fd& fd : node->fds) reply.fds.push_back(fd.get());
  return reply;
}

void Server::drop(Client& client) {
  nodes_.remove(client);
  if (client.id && --members_ == 0) empty_since_ = os::now();
  clients_.erase(client.socket.get());
}

void Server::continue_recovery() {
  std::erase_if(awaited_, [&](ClientId client) { return !office_.roll().has_signed(client); });
  if (!awaited_.empty() && os::now() < recovery_deadline_) return;
  recovery_deadline_ = os::kNever;

  std::vector<int> waiting;
  for (const auto& entry : clients_) {
    if (entry.second.postponed_request) waiting.push_back(entry.first);
  }
  for (const int socket : waiting) {
    Client& client = clients_.at(socket);
    const Bytes request = *std::exchange(client.postponed_request, std::nullopt);
    poller_.add(socket, socket);
    if (!serve_request(client, request, {}, false)) drop(client);
  }
}

}  // namespace weft::broker
