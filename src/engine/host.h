// What the engine needs from its surroundings. The engine holds objects and RDMA's rules; it moves
// no bytes between processes, starts no thread and takes no lock. Whoever calls it serialises:
// see lane.h.
#pragma once

#include <cstdint>
#include <memory>

#include "os/address.h"

namespace weft::engine {

class QueuePair;
struct Datagram;
struct IncomingDatagram;

// A transport's state for one connected QP, from RTR until the QP is reset or destroyed. It
// outlives a move to the error state, after which the requester has nothing more to offer it.
class Connection {
 public:
  virtual ~Connection() = default;

  // The requester may have something new to send: see Requester::next(). The QP's attributes may
  // have changed too, as they do between RTR and RTS.
  virtual void transmit() = 0;

  // The QP is now in another lane.
  virtual void on_move() {}
};

// What a transport has done to let peers reach a region's pages by themselves.
struct ExposedPages {
  std::shared_ptr<void> lease;  // The region keeps this while it lasts.
  uint32_t shared_file = 0;     // For its Grant.
};

// Holds requests back, to keep to a transmit cap.
class Pacing {
 public:
  virtual ~Pacing() = default;

  // The QP has requests that wait for Requester::release_one().
  virtual void admit(QueuePair& qp) = 0;
};

class Host {
 public:
  virtual ~Host() = default;

  // The first of kQpnsPerBlock QP numbers that nobody else has. It is a multiple of that count.
  virtual uint32_t allocate_qpn_block() = 0;

  // Throws if no transport reaches `destination`.
  virtual void check_route(const os::IpAddress& destination) = 0;

  // Chooses a transport for a QP that is entering RTR, whose attributes are already set. May throw.
  virtual std::unique_ptr<Connection> connect(QueuePair& qp) = 0;

  // Sends or drops one UD message. Returns false if it has to wait, and then calls
  // QueuePair::transmit() on the sender when it is worth trying again.
  virtual bool send_datagram(const Datagram& datagram) = 0;

  // Whether a UD message that has arrived may be delivered. It may correct the route header.
  virtual bool screen(IncomingDatagram& /*datagram*/, const os::IpAddress& /*destination*/) {
    return true;
  }

  virtual void join_multicast(const os::IpAddress& group) = 0;
  virtual void leave_multicast(const os::IpAddress& group) = 0;

  // A region that peers may use is being registered.
  virtual ExposedPages expose_pages(uint64_t /*address*/, uint64_t /*length*/) { return {}; }

  // Peers may use the published tables by themselves. These return once none is still acting on a
  // key, or through a QP, that has just been withdrawn from them.
  virtual void await_key_users(uint32_t key) = 0;
  virtual void await_qp_users(uint32_t qpn) = 0;
};

}  // namespace weft::engine
