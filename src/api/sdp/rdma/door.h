// The SDP side of a listening address. It matches each Hello with the TCP connection that it names.
//
// Many processes may accept at one address, but only one, the keeper, can listen there for RDMA.
// The others tell the keeper which connections they serve, and it sends those clients on to them.
// When the keeper goes, one of the others takes its place.
#pragma once

#include <unistd.h>

#include <map>

#include "api/sdp/rdma/connection.h"

namespace weft::sdp {

class Door final : public Handler {
 public:
  // A TCP connection to this door.
  struct Caller {
    Endpoint client;
    os::IpAddress server;

    auto operator<=>(const Caller&) const = default;  // NOLINT(modernize-use-nullptr)
  };
  using Welcome = std::function<void(Request)>;

  // One for each address in a process.
  static std::shared_ptr<Door> at(const Endpoint& address, bool v6_only);
  // Whether a process on this host listens for SDP there. It does not need the RDMA libraries.
  static bool exists(const Endpoint& address);
  static void after_fork();
  ~Door() override;

  // Makes this process the keeper, or a guest of the keeper. Returns why not, if it cannot be.
  Fallback attend();
  // The process has changed its user since it listened, and with that its fabric.
  bool is_for_another_user() const { return !is_keeper() && !keeper_ && geteuid() != user_; }
  bool is_keeper() const { return static_cast<bool>(meeting_point_); }

  // Calls `welcome`, now or later, with the caller's Hello. The door must be attended.
  void expect(const Caller& caller, Welcome welcome);
  void forget(const Caller& caller) { expected_.erase(caller); }
  // Tells the client, if it asks, to stay on TCP.
  void decline(const Caller& caller);

 private:
  // From a guest to the keeper.
  struct Note {
    Caller caller;
    uint16_t port = 0;  // Where the guest listens, or 0 to decline.
  };
  // One side of a match, waiting for the other: a Hello, or the answer to give one.
  struct Waiting {
    std::optional<Request> request;
    uint16_t port = 0;
    os::Time expires;
  };

  Door(const Endpoint& address, bool v6_only);
  void on_fd(int fd, uint32_t events) override;
  void on_deadline() override;
  void on_cm_event(api::CmEvent& event) override;

  api::CmId listen_at(uint16_t port);
  void open_to_clients();
  void handle_request(api::CmEvent& event);
  void admit_guests();
  void read_notes(int guest);
  void answer(const Note& note);
  void tell_keeper(const Note& note);
  void keep_waiting(const Caller& caller, Waiting waiting);
  void close_watched(os::Fd& fd);

  Endpoint address_;
  bool v6_only_;
  std::string name_;
  uid_t user_;
  std::map<Caller, Welcome> expected_;

  os::Fd meeting_point_;
  os::Fd sign_;  // What exists() looks for.
  api::CmId listener_;
  int listen_failures_ = 0;
  std::map<int, os::Fd> guests_;
  std::map<Caller, Waiting> waiting_;
  bool sweep_due_ = false;

  os::Fd keeper_;
  api::CmId side_listener_;
};

}  // namespace weft::sdp
