// A client's connection to the broker, and its replacement when the broker dies.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "broker/client/directory.h"
#include "broker/protocol/codec.h"
#include "broker/protocol/messages.h"
#include "broker/protocol/roll.h"
#include "fabric/home.h"
#include "os/clock.h"
#include "os/fd.h"

namespace weft::broker {

inline constexpr std::chrono::seconds kPatience{20};

// One connection to one broker. Calls throw os::Error: ECONNRESET if the broker has gone.
class Link {
 public:
  Link() = default;
  // Empty if no broker is listening.
  static Link dial(const fabric::Home& home, const os::Fd& directory);

  explicit operator bool() const { return static_cast<bool>(socket_); }
  int socket() const { return socket_.get(); }

  template <class Request>
  typename Request::Reply call(const Request& request, std::span<const int> fds = {}) {
    if (++sequence_ == kNoReply) ++sequence_;
    send(encode(RequestHeader{Request::kType, sequence_}, request), fds);
    return await_reply().read<typename Request::Reply>();
  }

  // Sends a request without waiting to hear how it went.
  template <class Request>
  void post(const Request& request) {
    send(encode(RequestHeader{Request::kType, kNoReply}, request), {});
  }

  // How long calls wait for a reply.
  void set_patience(os::Duration patience) { patience_ = patience; }

  // The descriptors that came with the last reply.
  std::vector<os::Fd> take_fds() { return std::move(reply_fds_); }

 private:
  void send(const Bytes& message, std::span<const int> fds);
  Reader receive(os::Time deadline);
  Reader await_reply();

  os::Fd socket_;
  uint32_t sequence_ = kNoReply;
  os::Duration patience_ = kPatience;
  Bytes buffer_;
  std::vector<os::Fd> reply_fds_;
  bool reply_lost_fds_ = false;
};

// A member of a fabric, which outlives any one broker. Not thread-safe.
class Member {
 public:
  struct Hooks {
    // Tells a broker, the first one too, all that this client holds.
    std::function<void(Link&, Roll&)> restore;
    // Runs before a link is closed.
    std::function<void(Link&)> forget;
  };

  explicit Member(Hooks hooks);
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;

  // Runs `exchange` on a live link: if the broker has died, again on a link to a new one.
  void with_link(const std::function<void(Link&)>& exchange);
  // For what the caller can do without: it fails unless the present broker answers at once.
  void with_link_briefly(const std::function<void(Link&)>& exchange);

  template <class Request>
  typename Request::Reply call(const Request& request) {
    typename Request::Reply reply{};
    with_link([&](Link& link) { reply = link.call(request); });
    return reply;
  }

  // Replaces the broker if it has died. Returns false, having logged why, if that failed.
  bool revive();

  // Opens the network that `settings` name, or shares it. The seat lasts as long as this object.
  const NetworkSeat& join_network(const net::Settings& settings, bool wants_slot);

  void close_link();
  Roll& roll() { return roll_; }

 private:
  void join(os::Time deadline);
  void rejoin_network();

  Hooks hooks_;
  fabric::Home home_;
  ClientId id_;
  Roll roll_;
  Link link_;
  JoinNetwork network_request_;
  std::optional<NetworkSeat> seat_;
};

}  // namespace weft::broker
