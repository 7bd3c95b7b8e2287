// A client's place in a fabric: its link to the broker, replaced when the broker dies.
#pragma once

#include <functional>
#include <optional>

#include "broker/client/directory.h"
#include "broker/client/link.h"
#include "broker/protocol/roll.h"

namespace weft::broker {

// It outlives any one broker. Not thread-safe.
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
