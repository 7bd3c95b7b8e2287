// What the cases of connection management start from.
#pragma once

#include "conformance/fixture.h"
#include "support/cm_id.h"

namespace weft::test {

// Reasons of InfiniBand's REJ message, which a REJECTED event has as its status.
inline constexpr int kRejectedNoListener = 8;
inline constexpr int kRejectedByConsumer = 28;

// `listener`, and later `server`, are in another process; `client` is in the test's own.
class Listening : public Conformance {
 protected:
  void arrange() override {
    listener = CmId::create(Process::spawn());
    address = listener.listen(Address::of_device());
  }

  static CmId client_for(const Address& destination, Process process = Process::self(),
                         rdma_port_space space = RDMA_PS_TCP) {
    CmId made = CmId::create(process, space);
    made.resolve(destination);
    made.create_qp();
    return made;
  }
  CmEvent request(const Offer& offer = {}, Process process = Process::self()) {
    client = client_for(address, process);
    must(client.try_connect(offer));
    CmEvent event{};
    server = listener.take_request(&event);
    return event;
  }
  CmEvent accept(const Offer& offer = {}) {
    server.create_qp();
    must(server.try_accept(offer));
    const CmEvent established = client.expect(RDMA_CM_EVENT_ESTABLISHED);
    server.expect(RDMA_CM_EVENT_ESTABLISHED);
    return established;
  }
  void establish() {
    request();
    accept();
  }
  // Linux says nothing about a request until it is accepted.
  void expect_acceptance_to_fail() {
    server.expect_no_event();
    if (server.try_accept() == 0) server.expect(RDMA_CM_EVENT_REJECTED);
  }

  Address address{};
  CmId listener;
  CmId server;
  CmId client;
};

}  // namespace weft::test
