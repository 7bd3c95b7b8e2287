// The life of a connection, to its orderly or sudden end.
#include "conformance/cm/fixture.h"
#include "support/blocked_call.h"

namespace weft::test {

using CmConnect = Listening;

TEST_F(CmConnect, GivesTwoWorkingQpsThatKnowEachOther) {
  const CmEvent asked = request();
  EXPECT_EQ(asked.param.conn.qp_num, client.side.qpn);
  const CmEvent answered = accept();
  EXPECT_EQ(answered.param.conn.qp_num, server.side.qpn);
  EXPECT_EQ(server.peer_address().text(), client.local_address().text());
  EXPECT_EQ(server.local_address().text(), address.text());
  expect_delivery(server.side, client.side);
  expect_delivery(client.side, server.side);
  client.side.perform(op::read(client.side.memory, server.side.memory));
  client.side.memory.expect_copy_of(server.side.memory);
}

TEST_F(CmConnect, WorksWithinOneProcessAndPassesOnTheListenersContext) {
  listener = CmId::create(Process::self());
  listener.id->context = this;
  address = listener.listen(address.with_port(0));
  establish();
  EXPECT_EQ(server.id->context, this);
  expect_delivery(client.side, server.side);
}

TEST_F(CmConnect, PrivateDataIsPaddedToItsField) {
  for (const auto& [asked, answered] : {std::pair<uint8_t, uint8_t>(56, 196), {5, 3}}) {
    const CmEvent question = request({.size = asked});
    EXPECT_EQ(question.param.conn.private_data_len, 56);
    EXPECT_TRUE(question.carries(asked));
    const CmEvent answer = accept({.size = answered});
    EXPECT_EQ(answer.param.conn.private_data_len, 196);
    EXPECT_TRUE(answer.carries(answered));
  }
}

TEST_F(CmConnect, TooMuchPrivateDataIsRefused) {
  EXPECT_EQ(client_for(address).try_connect({.size = 57}), EINVAL);
  listener.expect_no_event();
  request();
  EXPECT_EQ(server.try_reject({.size = 149}), EINVAL);
  server.create_qp();
  EXPECT_EQ(server.try_accept({.size = 197}), EINVAL);
}

TEST_F(CmConnect, ReadLimitsAreMirroredAndReachTheQps) {
  const CmEvent asked = request({.responder_resources = 2, .initiator_depth = 8});
  EXPECT_EQ(asked.param.conn.responder_resources, 8);
  EXPECT_EQ(asked.param.conn.initiator_depth, 2);
  accept({.responder_resources = 4, .initiator_depth = 1});
  EXPECT_EQ(client.side.query().max_rd_atomic, 4);
  EXPECT_EQ(server.side.query().max_dest_rd_atomic, 4);
  EXPECT_EQ(server.side.query().max_rd_atomic, 1);
}

TEST_F(CmConnect, EachSideSetsTheOthersRnrRetries) {
  request({.retries = 5, .rnr_retries = 3});
  accept({.rnr_retries = 2});
  EXPECT_EQ(server.side.query().rnr_retry, 3);
  EXPECT_EQ(client.side.query().rnr_retry, 2);
  EXPECT_EQ(server.side.query().retry_cnt, 5);
  EXPECT_EQ(client.side.query().retry_cnt, 5);
}

TEST_F(CmConnect, LargeCountsAreClamped) {
  const CmEvent asked = request({0, RDMA_MAX_RESP_RES, RDMA_MAX_INIT_DEPTH, 15, 10});
  EXPECT_EQ(asked.param.conn.retry_count, 7);
  EXPECT_EQ(asked.param.conn.rnr_retry_count, 7);
  EXPECT_EQ(asked.param.conn.responder_resources, limits_of(client.id->verbs).max_qp_init_rd_atom);
  accept({0, RDMA_MAX_RESP_RES, RDMA_MAX_INIT_DEPTH});
}

TEST_F(CmConnect, RejectionCarriesItsReasonAndData) {
  request();
  must(server.try_reject({.size = 148}));
  const CmEvent rejection = client.expect(RDMA_CM_EVENT_REJECTED);
  EXPECT_EQ(rejection.status, kRejectedByConsumer);
  EXPECT_TRUE(rejection.carries(148));
  server.expect_no_event();
  establish();
}

TEST_F(CmConnect, DestroyingARequestRejectsIt) {
  request();
  server.close();
  EXPECT_EQ(client.expect(RDMA_CM_EVENT_REJECTED).status, kRejectedByConsumer);
}

TEST_F(CmConnect, DestroyingAListenerRejectsWhatItHasNotReadAndKeepsItsConnections) {
  establish();
  const CmId late = client_for(address);
  must(late.try_connect());
  late.expect_no_event();
  listener.close();
  late.expect(RDMA_CM_EVENT_REJECTED);
  server.expect_no_event();
  expect_delivery(client.side, server.side);
}

TEST_F(CmConnect, RequestOfAClientThatGaveUpCannotBeAccepted) {
  request();
  server.create_qp();
  client.close();
  expect_acceptance_to_fail();
}

TEST_F(CmConnect, RequestsWaitInOrderUntilTheyAreAskedFor) {
  std::vector<CmId> clients;
  for (uint8_t i = 1; i <= 5; ++i) {
    clients.push_back(client_for(address));
    must(clients.back().try_connect({.size = i}));
  }
  clients[0].expect_no_event();
  std::vector<CmId> servers;
  for (size_t i = 1; i <= clients.size(); ++i) {
    CmEvent event{};
    servers.push_back(listener.take_request(&event));
    EXPECT_TRUE(event.carries(i));
  }
  while (!clients.empty()) {
    client = clients.back();
    server = servers.back();
    accept();
    clients.pop_back();
    servers.pop_back();
  }
}

TEST_F(CmConnect, BacklogBoundsTheUnreadRequestsAndRejectsNone) {
  listener = CmId::create(listener.process);
  address = listener.listen(address.with_port(0), 2);
  const CmId clients[] = {client_for(address), client_for(address), client_for(address)};
  for (const CmId& each : clients) must(each.try_connect());
  clients[2].expect_no_event();  // Its request is dropped, to be sent again.
  listener.take_request();
  listener.take_request();
}

TEST_F(CmConnect, DestroyingAnIdWaitsForItsEventToBeAcknowledged) {
  request();
  must(server.try_reject());
  rdma_cm_event* event = nullptr;
  must(rdma_get_cm_event(client.channel, &event));
  EXPECT_EQ(event->event, RDMA_CM_EVENT_REJECTED);
  BlockedCall destroying([&] { return destroy(client.id); });
  must(rdma_ack_cm_event(event));
  EXPECT_EQ(destroying.result(), 0);
}

TEST_F(CmConnect, MigrationTakesUnreadEventsAlong) {
  establish();
  must(server.try_disconnect());
  ASSERT_TRUE(becomes_readable(client.channel->fd));
  const CmId before = client;
  client.channel = own(rdma_create_event_channel());
  must(rdma_migrate_id(client.id, client.channel));
  EXPECT_EQ(client.id->channel, client.channel);
  before.expect_no_event();
  client.expect(RDMA_CM_EVENT_DISCONNECTED);
}

// The client keeps its QP to itself, as UCX does.
class CmOwnQp : public Listening {
 protected:
  void move_to(ibv_qp_state state) const {
    Transition transition{{.qp_state = state}};
    must(rdma_init_qp_attr(client.id, &transition.attributes, &transition.mask));
    must(client.side.try_modify(transition));
  }
  void run_until_the_response() {
    client = CmId::create(Process::self());
    client.resolve(address);
    client.side = Side::on(client.process, client.id->verbs).sibling();
    move_to(IBV_QPS_INIT);
    must(client.try_connect());
    server = listener.take_request();
    server.create_qp();
    must(server.try_accept({.size = 9}));
    EXPECT_TRUE(client.expect(RDMA_CM_EVENT_CONNECT_RESPONSE).carries(9));
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) move_to(state);
  }
};

TEST_F(CmOwnQp, ServerIsEstablishedOnlyWhenTheClientSaysSo) {
  run_until_the_response();
  server.expect_no_event();
  must(rdma_establish(client.id));
  server.expect(RDMA_CM_EVENT_ESTABLISHED);
  expect_delivery(client.side, server.side);
  client.side.perform(op::write(client.side.memory, server.side.memory));
  server.side.memory.expect_copy_of(client.side.memory);
}

TEST_F(CmOwnQp, ServerMayEstablishOnSeeingData) {
  run_until_the_response();
  expect_delivery(client.side, server.side);
  server.run([](rdma_cm_id* id) { must(rdma_notify(id, IBV_EVENT_COMM_EST)); });
  server.expect(RDMA_CM_EVENT_ESTABLISHED);
}

TEST_F(CmOwnQp, ClientMayRejectTheResponse) {
  run_until_the_response();
  must(client.try_reject({.size = 4}));
  EXPECT_TRUE(server.expect(RDMA_CM_EVENT_REJECTED).carries(4));
}

using CmDisconnect = Listening;

TEST_F(CmDisconnect, FlushesEachSideWhenItDisconnects) {
  establish();
  const Ticket ours = client.side.receive({});
  const Ticket theirs = server.side.receive({});
  must(client.try_disconnect());
  client.side.expect(ours, IBV_WC_WR_FLUSH_ERR);
  server.expect(RDMA_CM_EVENT_DISCONNECTED);
  server.side.expect_no_completion();
  must(server.try_disconnect());
  server.side.expect(theirs, IBV_WC_WR_FLUSH_ERR);
  client.expect(RDMA_CM_EVENT_DISCONNECTED);
}

TEST_F(CmDisconnect, ByBothAtOnceTellsBoth) {
  establish();
  for (const CmId& end : {server, client}) must(end.try_disconnect());
  for (const CmId& end : {server, client}) end.expect(RDMA_CM_EVENT_DISCONNECTED);
}

TEST_F(CmDisconnect, IsFollowedByTheEndOfTimewait) {
  client = CmId::create(Process::self());
  uint8_t timeout = 12;  // Timewait follows it.
  must(rdma_set_option(client.id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1));
  client.resolve(address);
  client.create_qp();
  must(client.try_connect());
  server = listener.take_request();
  accept();
  EXPECT_EQ(client.side.query().timeout, timeout);
  must(server.try_disconnect());
  client.expect(RDMA_CM_EVENT_DISCONNECTED);
  must(client.try_disconnect());
  server.expect(RDMA_CM_EVENT_DISCONNECTED);
  for (const CmId& end : {client, server}) end.expect(RDMA_CM_EVENT_TIMEWAIT_EXIT);
}

TEST_F(CmDisconnect, IsImpliedByDestroyingTheId) {
  establish();
  client.close();
  server.expect(RDMA_CM_EVENT_DISCONNECTED);
}

TEST_F(CmDisconnect, IsCompletedByThePeerDestroyingItsId) {
  establish();
  must(client.try_disconnect());
  server.expect(RDMA_CM_EVENT_DISCONNECTED);
  server.close();
  client.expect(RDMA_CM_EVENT_DISCONNECTED);
}

TEST_F(CmDisconnect, ToleratesAQpDestroyedByTheVerbsCall) {
  establish();
  must(ibv_destroy_qp(client.id->qp));
  client.id->qp = nullptr;
  client.close();
  server.expect(RDMA_CM_EVENT_DISCONNECTED);
}

using CmDeath = Listening;

TEST_F(CmDeath, OfAClientThatExitsDisconnectsIt) {
  request({}, Process::spawn());
  accept();
  client.process.exit();
  server.expect(RDMA_CM_EVENT_DISCONNECTED);
}

TEST_F(CmDeath, OfAServerDisconnectsItAfterItsLastMessage) {
  establish();
  const Ticket last = client.side.receive(client.side.memory);
  server.side.perform(op::send(server.side.memory));
  server.process.kill();
  client.expect(RDMA_CM_EVENT_DISCONNECTED);
  must(client.try_disconnect());
  client.side.expect(last);
  client.side.memory.expect_copy_of(server.side.memory);
}

TEST_F(CmDeath, OfAListenerRejectsItsRequestsAndFreesItsPort) {
  request();
  listener.process.kill();
  client.expect(RDMA_CM_EVENT_REJECTED);
  const CmId heir = CmId::create(Process::self());
  EXPECT_TRUE(eventually([&] { return heir.try_bind(address) == 0; }));
}

TEST_F(CmDeath, OfAWaitingClientSpoilsItsRequest) {
  request({}, Process::spawn());
  server.create_qp();
  client.process.kill();
  expect_acceptance_to_fail();
}

}  // namespace weft::test
