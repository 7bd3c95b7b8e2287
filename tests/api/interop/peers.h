// One end of a connection in each of the APIs, behind one face.
#pragma once

#include <memory>

#include "api/support/fixture.h"

namespace weft::test {

// Memory that a peer may reach, as the wire has it.
struct Exposure {
  uint64_t address;
  uint32_t key;  // In network order.
};

class Peer {
 public:
  static constexpr size_t kMessage = 16;

  virtual ~Peer() = default;

  // The handshake, in the order of its steps. Those that return text return the peer's data.
  virtual SocketAddress listen() = 0;
  virtual void request(const SocketAddress& server, const char* data) = 0;
  virtual std::string reply(const char* data) = 0;
  virtual std::string confirm() = 0;
  virtual void await_confirmation() = 0;

  // Each moves the first kMessage bytes of memory(), and says whether that worked.
  virtual char* memory() = 0;
  virtual void post_receive() = 0;
  virtual bool await_receive() = 0;
  virtual bool send() = 0;
  virtual Exposure expose() = 0;
  virtual bool write(const Exposure& target) = 0;
  virtual bool read(const Exposure& source) = 0;

  virtual void start_disconnect() = 0;
  virtual void answer_disconnect() = 0;
  virtual void await_disconnect() = 0;
};

inline constexpr std::string_view kApis[] = {"Nd1", "Nd2", "WinVerbs", "RdmaCm"};

// `api` is one of kApis.
std::unique_ptr<Peer> make_peer(std::string_view api, int family = AF_INET);

void shake_hands(Peer& client, Peer& server);

}  // namespace weft::test
