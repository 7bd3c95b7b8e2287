// An rdma_cm id, in this process or another. Its methods do their work in that process.
#pragma once

#include <netinet/in.h>
#include <rdma/rdma_cma.h>

#include <string>

#include "support/side.h"

namespace weft::test {

struct Address {
  static Address parse(const char* text);
  static Address of(const sockaddr* address);
  // An address of this host that the device answers to, with port 0.
  static Address of_device(int family = AF_INET);

  Address with_port(uint16_t number) const;
  uint16_t port() const { return ntohs(v6.sin6_port); }
  std::string host() const;
  std::string text() const { return host() + " port " + std::to_string(port()); }
  sockaddr* get() const { return reinterpret_cast<sockaddr*>(const_cast<sockaddr_in6*>(&v6)); }

  sockaddr_in6 v6;  // Or the shorter sockaddr_in, whose port is in the same place.
};

// What a side says when it connects, accepts or rejects. The private data is `size` bytes of 1,
// 2, 3...
struct Offer {
  uint8_t size = 0;
  uint8_t responder_resources = 4;
  uint8_t initiator_depth = 4;
  uint8_t retries = 7;
  uint8_t rnr_retries = kRetryForever;

  rdma_conn_param parameters(uint32_t qpn = 0) const;
};

// A copy of an event that has been acknowledged.
struct CmEvent : rdma_cm_event {
  // Whether the private data is that of an offer of `size` bytes, padded with zeros.
  bool carries(size_t size) const;

  uint8_t private_data[256];
};

struct CmId {
  // With a channel of its own.
  static CmId create(Process process, rdma_port_space space = RDMA_PS_TCP, Here here = {});

  template <class Step>
  auto run(const Step& step) const {
    return process.run([*this, step] { return step(id); });
  }

  int try_bind(const Address& address) const;
  // Returns the address, with its port.
  Address listen(const Address& address, int backlog = 16, Here here = {}) const;
  // The address, then the route.
  void resolve(const Address& destination, Here here = {}) const;
  // By rdma_create_qp_ex(), which leaves the QP's states to the connection manager.
  void create_qp(Here here = {});
  int try_connect(const Offer& offer = {}) const;
  int try_accept(const Offer& offer = {}) const;
  int try_reject(const Offer& offer = {}) const;
  int try_disconnect() const;
  void close(Here here = {}) const;

  // Waits for the next event of the channel. Only for an id of this process.
  CmEvent take_event() const;
  // The next event of the channel, which must be about this id.
  CmEvent expect(rdma_cm_event_type type, Here here = {}) const;
  void expect_no_event(Here here = {}) const;
  // The id of a listener's next request.
  CmId take_request(CmEvent* request = nullptr, Here here = {}) const;

  Address local_address() const;
  Address peer_address() const;

  Process process;
  rdma_event_channel* channel = nullptr;
  rdma_cm_id* id = nullptr;
  Side side;  // After create_qp().
};

}  // namespace weft::test
