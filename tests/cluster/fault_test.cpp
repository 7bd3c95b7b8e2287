// `weft fault`, as programs see it.
#include "cluster/cluster.h"

namespace weft::test {

class Faults : public Cluster {
 protected:
  void open(const QpOptions& options = {}, const LinkOptions& link = {}) {
    a = Side::open(spawn_in("a"), options);
    b = Side::open(spawn_in("b"), options);
    connect(a, b, link);
  }
  Request write() const { return op::write(a.memory.first(64), b.memory); }
  static ibv_port_state port_state(const Side& side) {
    return side.run([](const Side& own) { return port_of(own.context).state; });
  }

  Side a, b;
};

TEST_F(Faults, ACutLinkTimesOutBothWaysAndSparesTheOthers) {
  open({}, kImpatient);
  const Side c = Side::open(spawn_in("c")), also_a = a.sibling();
  connect(also_a, c);
  ASSERT_EQ(weft("fault cut b a"), 0);
  a.perform(write(), IBV_WC_RETRY_EXC_ERR);
  b.perform(op::read(b.memory.first(64), a.memory), IBV_WC_RETRY_EXC_ERR);
  expect_delivery(also_a, c);
}

TEST_F(Faults, ALinkThatHealsInTimeLosesNothing) {
  open({}, {.timeout = 19});
  expect_delivery(a, b);
  ASSERT_EQ(weft("fault cut a b"), 0);
  const Ticket waiting = a.post(write());
  a.expect_no_completion();
  b.memory.first(64).expect_unchanged();
  ASSERT_EQ(weft("fault heal a b"), 0);
  a.expect(waiting);
  b.memory.first(64).expect_copy_of(a.memory);
}

TEST_F(Faults, ACutEndsAWaitForAReceive) {
  open({}, {.timeout = 14});
  const Ticket waiting = a.post(op::send(a.memory.first(8)));
  ASSERT_EQ(weft("fault cut a b"), 0);
  a.expect(waiting, IBV_WC_RETRY_EXC_ERR);
}

TEST_F(Faults, UnreliableMessagesVanishOnACutLink) {
  for (const ibv_qp_type type : {IBV_QPT_UC, IBV_QPT_UD}) {
    open({.type = type});
    const Bytes inbox = b.memory.first(128);
    inbox.allow_changes();
    const Ticket arrival = b.receive(inbox);
    const Request send = op::send(a.memory.first(8));
    const Request message = type == IBV_QPT_UD ? send.to(a.address_of(b)) : send;
    ASSERT_EQ(weft("fault cut a b"), 0);
    a.perform(message);
    b.expect_no_completion();
    ASSERT_EQ(weft("fault heal a b"), 0);
    a.perform(message);
    b.expect(arrival);
  }
}

TEST_F(Faults, ARequestToConnectWaitsOutACut) {
  const CmId listener = CmId::create(spawn_in("b"));
  CmId client = CmId::create(spawn_in("a"));
  client.resolve(listener.listen(Address::parse("10.9.0.2")));
  client.create_qp();
  ASSERT_EQ(weft("fault cut a b"), 0);
  must(client.try_connect());
  listener.expect_no_event();
  ASSERT_EQ(weft("fault heal a b"), 0);
  listener.take_request();
}

TEST_F(Faults, APortGoesDownAndUp) {
  open({}, kImpatient);
  ASSERT_EQ(weft("fault down b"), 0);
  expect_device_event(b, IBV_EVENT_PORT_ERR);
  EXPECT_EQ(port_state(b), IBV_PORT_DOWN);
  EXPECT_EQ(port_state(Side::open(spawn_in("b"))), IBV_PORT_DOWN);
  EXPECT_EQ(port_state(a), IBV_PORT_ACTIVE);
  a.perform(write(), IBV_WC_RETRY_EXC_ERR);

  ASSERT_EQ(weft("fault up b"), 0);
  expect_device_event(b, IBV_EVENT_PORT_ACTIVE);
  const Side one = a.sibling(), other = b.sibling();
  connect(one, other);
  expect_delivery(one, other);
}

TEST_F(Faults, TheHostsOwnPortGoesDownToo) {
  a = Side::open(Process::spawn());
  b = Side::open(Process::spawn());
  connect(a, b, kImpatient);
  ASSERT_EQ(weft("fault down host"), 0);
  expect_device_event(a, IBV_EVENT_PORT_ERR);
  a.perform(write(), IBV_WC_RETRY_EXC_ERR);
}

TEST_F(Faults, AQpIsPutInError) {
  open({}, kImpatient);
  const Ticket receive = b.receive(b.memory);
  ASSERT_EQ(weft("fault qp " + std::to_string(b.qpn)), 0);
  b.expect_event(IBV_EVENT_QP_FATAL, b.qp);
  b.expect(receive, IBV_WC_WR_FLUSH_ERR);
  a.perform(write(), IBV_WC_RETRY_EXC_ERR);
}

TEST_F(Faults, ARemovedDeviceFailsItsVerbsUntilItIsOpenedAgain) {
  open({.with_channel = true}, kImpatient);
  const Ticket receive = b.receive(b.memory);
  b.start([](const Side& own) {
    ibv_cq* cq = nullptr;
    void* unused = nullptr;
    EXPECT_EQ(error_of(ibv_get_cq_event(own.channel, &cq, &unused)), EIO);
  });
  ASSERT_EQ(weft("fault remove b"), 0);
  b.process.finish();
  expect_device_event(b, IBV_EVENT_DEVICE_FATAL);
  b.expect(receive, IBV_WC_WR_FLUSH_ERR);
  a.perform(write(), IBV_WC_RETRY_EXC_ERR);
  b.run([](const Side& own) {
    ibv_async_event event{};
    EXPECT_EQ(error_of(ibv_get_async_event(own.context, &event)), EIO);
    EXPECT_EQ(error_of(ibv_alloc_pd(own.context)), EIO);
    EXPECT_EQ(error_of(ibv_open_device(own.context->device)), ENODEV);
    int count = -1;
    ibv_free_device_list(ibv_get_device_list(&count));
    EXPECT_EQ(count, 0);
    unsetenv("RDMAV_ALLOW_DISASSOC_DESTROY");
    EXPECT_EQ(ibv_destroy_qp(own.qp), EIO);
    setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);
  });

  ASSERT_EQ(weft("fault restore b"), 0);
  EXPECT_EQ(b.run([](const Side& own) { return error_of(ibv_alloc_pd(own.context)); }), EIO);
  const Side one = a.sibling(), other = Side::open(b.process);
  connect(one, other);
  expect_delivery(one, other);
}

TEST_F(Faults, RemovalEndsTheIdsOnTheDeviceAndSparesAWildcardListener) {
  const CmId listener = CmId::create(spawn_in("b"));
  const uint16_t port = listener.listen(Address::parse("0.0.0.0")).port();
  const Address address = Address::parse("10.9.0.2").with_port(port);
  const Process caller = spawn_in("a");
  const Connection first = establish(caller, listener, address);

  ASSERT_EQ(weft("fault remove b"), 0);
  first.server.expect(RDMA_CM_EVENT_DEVICE_REMOVAL);
  first.client.expect(RDMA_CM_EVENT_DISCONNECTED);
  EXPECT_EQ(first.server.try_disconnect(), EINVAL);

  ASSERT_EQ(weft("fault restore b"), 0);
  const Connection second = establish(caller, listener, address);
  expect_delivery(second.client.side, second.server.side);
}

}  // namespace weft::test
