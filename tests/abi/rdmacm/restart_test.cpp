// The broker dies; nothing that a program holds does.

#include "abi/rdmacm/fixture.h"

namespace weft::rdmacm {
namespace {

using Restart = SharedFabric;
using broker::eventually;
using broker::kill_broker;

TEST_F(Restart, ListenersKeepTheirPortsAndListen) {
  const uint16_t port = server.listen();
  kill_broker();
  EXPECT_EQ(rdma_bind_addr(client.create(), as_sockaddr(address_of("0.0.0.0", port))), -1);
  connect(port);
}

TEST_F(Restart, ConnectionsStayUpAndStillDisconnect) {
  const auto [caller, callee] = connect(server.listen());
  kill_broker();
  ASSERT_TRUE(eventually([] { return count_endpoints("established") == 2; }));
  EXPECT_FALSE(server.has_event() || client.has_event());

  EXPECT_EQ(rdma_disconnect(callee), 0);
  client.expect(RDMA_CM_EVENT_DISCONNECTED);
  EXPECT_EQ(rdma_disconnect(caller), 0);
  server.expect(RDMA_CM_EVENT_DISCONNECTED);
}

TEST_F(Restart, AConnectionSurvivesADeathAtEveryStep) {
  rdma_cm_id* caller = client.route_to(server.listen());
  kill_broker();
  EXPECT_EQ(Party::offer(rdma_connect, caller), 0);
  kill_broker();
  rdma_cm_id* callee = server.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id;
  kill_broker();
  EXPECT_EQ(Party::offer(rdma_accept, callee), 0);
  kill_broker();
  client.confirm();
  kill_broker();
  server.expect(RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_EQ(rdma_disconnect(caller), 0);
  kill_broker();
  server.expect(RDMA_CM_EVENT_DISCONNECTED);
  EXPECT_EQ(rdma_disconnect(callee), 0);
  kill_broker();
  client.expect(RDMA_CM_EVENT_DISCONNECTED);
  kill_broker();
  client.expect(RDMA_CM_EVENT_TIMEWAIT_EXIT);
  server.expect(RDMA_CM_EVENT_TIMEWAIT_EXIT);
}

TEST_F(Restart, APeerThatDiesWithTheBrokerIsMissed) {
  SKIP_IF_CHILDREN_CANNOT_START_THREADS();
  const pid_t child = connect_from_child(server.listen());
  const pid_t broker = broker::broker_pid();
  kill(broker, SIGSTOP);
  signal_and_wait(child, SIGKILL);
  kill(broker, SIGKILL);
  server.expect(RDMA_CM_EVENT_DISCONNECTED);
}

TEST_F(Restart, AStoppedPeerKeepsItsConnectionAndHoldsUpNobody) {
  SKIP_IF_CHILDREN_CANNOT_START_THREADS();
  const uint16_t port = server.listen();
  const pid_t child = connect_from_child(port);
  signal_and_wait(child, SIGSTOP);
  kill_broker();
  connect(port);

  kill(child, SIGCONT);
  EXPECT_TRUE(eventually([] { return count_endpoints("established") == 4; }));
  EXPECT_FALSE(server.has_event());
  signal_and_wait(child, SIGKILL);
  server.expect(RDMA_CM_EVENT_DISCONNECTED);
}

TEST_F(Restart, AStoppedCallerKeepsItsHandshake) {
  SKIP_IF_CHILDREN_CANNOT_START_THREADS();
  const uint16_t port = server.listen();
  const pid_t child = call_from_child(port);
  rdma_cm_id* callee = server.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id;
  signal_and_wait(child, SIGSTOP);
  kill_broker();
  EXPECT_EQ(Party::offer(rdma_accept, callee), 0);
  connect(port);  // The new broker has stopped waiting for the child.

  kill(child, SIGCONT);
  EXPECT_EQ(server.expect(RDMA_CM_EVENT_ESTABLISHED).id, callee);
  signal_and_wait(child, SIGKILL);
}

}  // namespace
}  // namespace weft::rdmacm
