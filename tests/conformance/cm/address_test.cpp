// Binding, port spaces, resolution, and which listener a request reaches.
#include <netdb.h>

#include "conformance/cm/fixture.h"

namespace weft::test {

class CmAddress : public Listening {
 protected:
  static CmId fresh(rdma_port_space space = RDMA_PS_TCP) {
    return CmId::create(Process::self(), space);
  }
  void listen_on(const Address& local, const Address& reached_by) {
    listener = CmId::create(listener.process);
    address = reached_by.with_port(listener.listen(local).port());
  }
  // Returns the reason, which Linux gives as the consumer's if the port has another listener.
  static int expect_rejection_at(const Address& destination) {
    const CmId caller = client_for(destination);
    must(caller.try_connect());
    return caller.expect(RDMA_CM_EVENT_REJECTED).status;
  }
};

TEST_F(CmAddress, PortZeroAssignsAFreePort) {
  const CmId other = fresh();
  must(other.try_bind(address.with_port(0)));
  EXPECT_NE(other.local_address().port(), 0);
  EXPECT_NE(other.local_address().port(), address.port());
  EXPECT_EQ(ntohs(rdma_get_src_port(other.id)), other.local_address().port());
}

TEST_F(CmAddress, OnlyASpecificAddressSelectsTheDevice) {
  const CmId any = fresh();
  must(any.try_bind(Address::parse("0.0.0.0")));
  EXPECT_TRUE(any.id->verbs == nullptr);
  const CmId specific = fresh();
  must(specific.try_bind(address.with_port(0)));
  ASSERT_TRUE(specific.id->verbs != nullptr && specific.id->pd != nullptr);
  EXPECT_EQ(specific.id->port_num, kPort);
}

TEST_F(CmAddress, TakenPortIsRefusedUntilItsIdIsDestroyed) {
  const CmId second = fresh();
  EXPECT_EQ(second.try_bind(address), EADDRINUSE);
  EXPECT_EQ(second.try_bind(Address::parse("0.0.0.0").with_port(address.port())), EADDRNOTAVAIL);
  listener.close();
  EXPECT_EQ(second.try_bind(address), 0);
}

TEST_F(CmAddress, PortSpacesAreSeparate) { EXPECT_EQ(fresh(RDMA_PS_UDP).try_bind(address), 0); }

TEST_F(CmAddress, ReuseSharesAPortButNotWithAListener) {
  const CmId sharers[] = {fresh(), fresh()};
  Address shared = address.with_port(0);
  for (const CmId& sharer : sharers) {
    int on = 1;
    must(rdma_set_option(sharer.id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &on, sizeof on));
    must(sharer.try_bind(shared));
    shared = sharer.local_address();
  }
  EXPECT_EQ(error_of(rdma_listen(sharers[0].id, 1)), EADDRINUSE);
}

TEST_F(CmAddress, AddressOfAnotherHostCannotBeBound) {
  const CmId id = fresh();
  const int error = id.try_bind(Address::parse("198.51.100.1"));
  EXPECT_TRUE(error == EADDRNOTAVAIL || error == ENODEV) << error;
  EXPECT_EQ(id.try_bind(address.with_port(0)), 0);
}

TEST_F(CmAddress, CallsOutOfOrderAreRefusedAndChangeNothing) {
  client = fresh();
  EXPECT_NE(client.try_reject(), 0);
  must(client.try_bind(address.with_port(0)));
  EXPECT_EQ(client.try_bind(address.with_port(0)), EINVAL);
  EXPECT_EQ(client.try_disconnect(), EINVAL);
  client.resolve(address);
  EXPECT_EQ(error_of(rdma_listen(client.id, 1)), EINVAL);
  client.create_qp();
  must(client.try_connect());
  EXPECT_EQ(client.try_connect(), EINVAL);
  server = listener.take_request();
  accept();
}

TEST_F(CmAddress, RouteAndConnectionNeedAnAddress) {
  EXPECT_EQ(fresh().try_connect(), EINVAL);
  EXPECT_EQ(error_of(rdma_resolve_route(fresh().id, 1000)), EINVAL);
}

TEST_F(CmAddress, ResolutionGivesADeviceASourceAndAPath) {
  client = fresh();
  client.resolve(address);
  ASSERT_TRUE(client.id->verbs != nullptr && client.id->pd != nullptr);
  EXPECT_EQ(client.local_address().host(), address.host());
  EXPECT_NE(client.local_address().port(), 0);
  EXPECT_EQ(client.peer_address().text(), address.text());
  ASSERT_EQ(client.id->route.num_paths, 1);
  EXPECT_GE(client.id->route.path_rec->mtu, IBV_MTU_1024);
}

TEST_F(CmAddress, NobodyListensOnAPortThatIsOnlyBound) {
  const CmId bound = fresh();
  must(bound.try_bind(address.with_port(0)));
  EXPECT_EQ(expect_rejection_at(bound.local_address()), kRejectedNoListener);
}

TEST_F(CmAddress, WildcardListenerLearnsTheAddressThatWasCalled) {
  listen_on(Address::parse("0.0.0.0"), address);
  establish();
  EXPECT_EQ(server.local_address().text(), address.text());
}

TEST_F(CmAddress, ListeningWithoutBindingTakesAWildcardPort) {
  listener = fresh();
  must(rdma_listen(listener.id, 1));
  EXPECT_NE(listener.local_address().port(), 0);
  address = address.with_port(listener.local_address().port());
  establish();
}

TEST_F(CmAddress, AddressInfoDescribesBothEnds) {
  const std::string port = std::to_string(address.port());
  rdma_addrinfo hints{.ai_port_space = RDMA_PS_TCP};
  rdma_addrinfo* found = nullptr;
  must(rdma_getaddrinfo(address.host().c_str(), port.c_str(), &hints, &found));
  EXPECT_EQ(Address::of(found->ai_dst_addr).text(), address.text());
  EXPECT_EQ(found->ai_qp_type, IBV_QPT_RC);
  rdma_freeaddrinfo(found);
  hints = {.ai_flags = RAI_PASSIVE,
           .ai_family = AF_INET,
           .ai_qp_type = IBV_QPT_UD,
           .ai_port_space = RDMA_PS_UDP};
  must(rdma_getaddrinfo(nullptr, port.c_str(), &hints, &found));
  EXPECT_EQ(Address::of(found->ai_src_addr).text(), "0.0.0.0 port " + port);
  EXPECT_EQ(found->ai_dst_len, 0U);
  EXPECT_EQ(found->ai_port_space, RDMA_PS_UDP);
  rdma_freeaddrinfo(found);
  hints.ai_flags = RAI_NUMERICHOST;
  EXPECT_NE(rdma_getaddrinfo("not a number", port.c_str(), &hints, &found), 0);
}

class CmIpv6 : public CmAddress {
 protected:
  void arrange() override {
    CmAddress::arrange();
    ipv4 = address.with_port(0);
    ipv6 = Address::of_device(AF_INET6);
    if (ipv6.v6.sin6_family != AF_INET6) GTEST_SKIP() << "the device has no IPv6 address";
  }

  Address ipv4{};
  Address ipv6{};
};

TEST_F(CmIpv6, ConnectionCarriesData) {
  listen_on(ipv6, ipv6);
  establish();
  EXPECT_EQ(server.peer_address().text(), client.local_address().text());
  expect_delivery(client.side, server.side);
}

TEST_F(CmIpv6, ListenerOnOneAddressIgnoresAnother) {
  expect_rejection_at(ipv6.with_port(address.port()));
}

TEST_F(CmIpv6, WildcardTakesBothFamiliesUnlessToldOtherwise) {
  for (int only : {0, 1}) {
    listener = fresh();
    must(rdma_set_option(listener.id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &only, sizeof only));
    const uint16_t port = listener.listen(Address::parse("::")).port();
    address = ipv6.with_port(port);
    establish();
    address = ipv4.with_port(port);
    if (only == 1) {
      expect_rejection_at(address);
    } else {
      establish();
    }
  }
}

}  // namespace weft::test
