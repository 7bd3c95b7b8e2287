// Every call on a connector and a listener, in every state.
#include <map>

#include "api/support/nd_side.h"

namespace weft::test {
namespace nd_states {

enum State {
  kIdle,
  kBound,
  kQueued,
  kResolving,
  kReqSent,
  kRepReceived,
  kReqReceived,
  kRepSent,
  kConnected,
  kActiveDisconnect,
  kPassiveDisconnect,
  kDisconnected,
  kStateCount
};

// A connector in a given state, and its peer.
struct Scene : NdPair {
  explicit Scene(State state) : spare(server.make_qp()), listening(server.listen()) {
    subject = state == kQueued || state == kReqReceived || state == kRepSent ? &server : &client;
    reach(state);
  }

  void reach(State state) {
    switch (state) {
      case kIdle: return;
      case kBound:
        return MUST(client.connector->Bind(client.address.get(), size_of(client.address)));
      case kQueued:
        pending = START(server.listener->GetConnectionRequest(server.connector.get(), op));
        return;
      case kResolving:
        drop_next(RDMA_CM_EVENT_ADDR_RESOLVED);
        pending = client.connect(listening);
        return wait_until(has_intercepted);
      case kReqSent:
      case kReqReceived:
        request();
        pending = state == kReqSent ? connecting : nullptr;
        return;
      case kRepReceived:
      case kRepSent:
        request();
        reply();
        pending = state == kRepSent ? accepting : nullptr;
        return;
      case kConnected: return connect();
      case kActiveDisconnect:
        connect();
        pending = START(client.connector->Disconnect(op));
        return;
      default:
        connect();
        START(server.connector->Disconnect(op));
        MUST(OUTCOME(client.connector->NotifyDisconnect(op)));
        if (state == kDisconnected) MUST(OUTCOME(client.connector->Disconnect(op)));
    }
  }

  IND2Connector* operator->() const { return subject->connector.get(); }

  ComPtr<IND2QueuePair> spare;
  SocketAddress listening;
  NdSide* subject;
  Op* pending = nullptr;
  SocketAddress scratch;
  char data[256];
  ULONG size = 0;
};

constexpr HRESULT OK = ND_SUCCESS;
constexpr HRESULT PEND = ND_PENDING;
constexpr HRESULT STATE = ND_INVALID_DEVICE_STATE;
constexpr HRESULT ASSOC = STATUS_ADDRESS_ALREADY_ASSOCIATED;
constexpr HRESULT NOADR = STATUS_ADDRESS_NOT_ASSOCIATED;
constexpr HRESULT ACTIV = ND_CONNECTION_ACTIVE;
constexpr HRESULT INVAL = ND_CONNECTION_INVALID;
constexpr HRESULT ABORT = ND_CONNECTION_ABORTED;
constexpr HRESULT DISCO = STATUS_CONNECTION_DISCONNECTED;

struct Row {
  const char* name;
  bool changes_state;
  HRESULT (*call)(Scene&);
  HRESULT expected[kStateCount];
};

// clang-format off
const Row kRows[] = {
  //  Idle   Bound  Queued Resolv ReqSnt RepRcv ReqRcv RepSnt Conn   ActDis PasDis Disc
  {"Bind", true, [](Scene& s) { return s->Bind(s.client.address.get(), size_of(s.client.address)); },
     {OK,    ASSOC, ASSOC, ASSOC, ASSOC, ASSOC, ASSOC, ASSOC, ASSOC, ASSOC, ASSOC, ASSOC}},
  {"Connect", true, [](Scene& s) {
     return s->Connect(s.spare.get(), s.listening.get(), size_of(s.listening), 0, 0, nullptr, 0, new_op()); },
     {NOADR, PEND,  STATE, ACTIV, ACTIV, ACTIV, ACTIV, ACTIV, ACTIV, ACTIV, ACTIV, STATE}},
  {"CompleteConnect", true, [](Scene& s) { return OUTCOME(s->CompleteConnect(op)); },
     {INVAL, INVAL, INVAL, INVAL, INVAL, OK,    INVAL, INVAL, INVAL, INVAL, INVAL, ABORT}},
  {"Accept", true, [](Scene& s) { return s->Accept(s.spare.get(), 0, 0, nullptr, 0, new_op()); },
     {ACTIV, ACTIV, ACTIV, ACTIV, ACTIV, ACTIV, PEND,  ACTIV, ACTIV, ACTIV, ACTIV, ABORT}},
  {"Reject", true, [](Scene& s) { return s->Reject(nullptr, 0); },
     {STATE, STATE, STATE, STATE, STATE, OK,    OK,    STATE, STATE, STATE, STATE, INVAL}},
  {"GetReadLimits", false, [](Scene& s) { return s->GetReadLimits(&s.size, nullptr); },
     {STATE, STATE, STATE, STATE, STATE, OK,    OK,    STATE, STATE, STATE, STATE, INVAL}},
  {"GetPeerAddress", false, [](Scene& s) { return s->GetPeerAddress(s.scratch.get(), &(s.size = 28)); },
     {STATE, STATE, STATE, STATE, STATE, OK,    OK,    STATE, STATE, STATE, STATE, INVAL}},
  {"GetLocalAddress", false, [](Scene& s) { return s->GetLocalAddress(s.scratch.get(), &(s.size = 28)); },
     {NOADR, OK,    NOADR, OK,    OK,    OK,    OK,    STATE, STATE, STATE, STATE, INVAL}},
  {"GetPrivateData", false, [](Scene& s) { return s->GetPrivateData(s.data, &(s.size = 256)); },
     {STATE, INVAL, STATE, STATE, STATE, OK,    OK,    STATE, STATE, STATE, STATE, INVAL}},
  {"NotifyDisconnect", false, [](Scene& s) { return s->NotifyDisconnect(new_op()); },
     {STATE, STATE, STATE, STATE, STATE, STATE, STATE, STATE, PEND,  DISCO, PEND,  DISCO}},
  {"Disconnect", true, [](Scene& s) { return s->Disconnect(new_op()); },
     {INVAL, INVAL, INVAL, INVAL, INVAL, INVAL, INVAL, INVAL, PEND,  STATE, PEND,  INVAL}},
  {"GetConnectionRequest", true, [](Scene& s) {
     return s.server.listener->GetConnectionRequest(s.subject->connector.get(), new_op()); },
     {PEND,  ACTIV, ACTIV, ACTIV, ACTIV, ACTIV, ACTIV, ACTIV, ACTIV, ACTIV, ACTIV, ACTIV}},
};
// clang-format on

// Makes every call that should leave the state as it is.
void expect_state(Scene& scene, State state) {
  for (const Row& row : kRows) {
    if (row.changes_state && SUCCEEDED(row.expected[state])) continue;
    EXPECT_STATUS(row.call(scene), row.expected[state]) << row.name << " in state " << state;
  }
}

class NdStates : public ApiTest, public testing::WithParamInterface<int> {
 protected:
  const State state = static_cast<State>(GetParam());
};

TEST_P(NdStates, RefusalsAndQueriesChangeNothing) {
  Scene scene(state);
  expect_state(scene, state);
  expect_state(scene, state);
  if (scene.pending) {
    EXPECT_STATUS(scene.pending->status(), ND_PENDING);
  }
}

TEST_P(NdStates, PermittedCallsGoAhead) {
  for (const Row& row : kRows) {
    if (FAILED(row.expected[state]) || !row.changes_state) continue;
    Scene scene(state);
    EXPECT_STATUS(row.call(scene), row.expected[state]) << row.name;
    EXPECT_TRUE(FAILED(row.call(scene))) << row.name << " worked twice";
  }
}

TEST_P(NdStates, CancellingEndsRequestsAndTransitions) {
  const std::map<State, State> falls_to = {{kQueued, kIdle},
                                           {kResolving, kDisconnected},
                                           {kReqSent, kDisconnected},
                                           {kRepSent, kDisconnected},
                                           {kActiveDisconnect, kDisconnected}};
  Scene scene(state);
  if (state == kConnected) scene.pending = START(scene->NotifyDisconnect(op));
  EXPECT_STATUS(scene->CancelOverlappedRequests(), ND_SUCCESS);
  if (scene.pending) {
    EXPECT_STATUS(scene.pending->status(), ND_CANCELED);
  }
  expect_state(scene, falls_to.contains(state) ? falls_to.at(state) : state);
}

TEST_P(NdStates, ReleasingEndsRequests) {
  Scene scene(state);
  if (state == kConnected) scene.pending = START(scene->NotifyDisconnect(op));
  EXPECT_EQ(scene.subject->connector.release()->Release(), 0u);
  if (scene.pending) {
    EXPECT_STATUS(scene.pending->status(), ND_CANCELED);
  }
}

TEST_P(NdStates, ReleasingTheQueuePairEndsWhatUsesIt) {
  const std::map<State, State> falls_to = {{kResolving, kDisconnected},
                                           {kReqSent, kDisconnected},
                                           {kRepReceived, kDisconnected},
                                           {kRepSent, kDisconnected},
                                           {kConnected, kPassiveDisconnect}};
  Scene scene(state);
  EXPECT_EQ(scene.subject->qp.release()->Release(), 0u);
  if (scene.pending) {
    EXPECT_STATUS(scene.pending->status(), falls_to.contains(state) ? ABORT : PEND);
  }
  expect_state(scene, falls_to.contains(state) ? falls_to.at(state) : state);
}

TEST_P(NdStates, DeviceRemovalEndsRequests) {
  Scene scene(state);
  if (state == kConnected) scene.pending = START(scene->NotifyDisconnect(op));
  remove_device();
  if (scene.pending) {
    EXPECT_STATUS(scene.pending->status(), ND_DEVICE_REMOVED);
  }
  for (const Row& row : kRows) EXPECT_STATUS(row.call(scene), ND_DEVICE_REMOVED) << row.name;
}

INSTANTIATE_TEST_SUITE_P(Each, NdStates, testing::Range(0, int{kStateCount}));

using NdEvents = ApiTest;

TEST_F(NdEvents, ListenerStates) {
  NdSide side;
  const auto listener = side.make_listener();
  SocketAddress bound;
  ULONG size = sizeof bound;
  const auto bind = [&] { return listener->Bind(side.address.get(), size_of(side.address)); };
  const auto get = [&] { return listener->GetConnectionRequest(side.connector.get(), new_op()); };

  EXPECT_STATUS(listener->Listen(0), STATE);
  EXPECT_STATUS(get(), STATE);
  EXPECT_STATUS(listener->GetLocalAddress(bound.get(), &size), NOADR);
  EXPECT_STATUS(bind(), OK);

  EXPECT_STATUS(bind(), ASSOC);
  EXPECT_STATUS(get(), STATE);
  EXPECT_STATUS(listener->GetLocalAddress(bound.get(), &size), OK);
  EXPECT_NE(bound.port(), 0);
  EXPECT_STATUS(listener->Listen(0), OK);

  EXPECT_STATUS(bind(), ASSOC);
  EXPECT_STATUS(listener->Listen(0), STATE);
  EXPECT_STATUS(listener->GetLocalAddress(bound.get(), &size), OK);
  EXPECT_STATUS(get(), PEND);
}

TEST_F(NdEvents, CancellingAListenerFreesItsConnectors) {
  Scene scene(kQueued);
  MUST(scene.server.listener->CancelOverlappedRequests());
  EXPECT_STATUS(scene.pending->status(), ND_CANCELED);
  expect_state(scene, kIdle);
  scene.connect();
}

TEST_F(NdEvents, RejectedRequestMayBeTriedAgainFromTheSamePort) {
  Scene scene(kReqSent);
  SocketAddress first, second;
  MUST(scene.server.connector->GetPeerAddress(first.get(), &(scene.size = sizeof first)));
  scene.client.post_receive(0, 16);
  MUST(scene.server.connector->Reject("not now", 7));
  EXPECT_STATUS(scene.connecting->wait(), ND_CONNECTION_REFUSED);
  EXPECT_EQ(scene.client.private_data(), padded("not now", 148));

  scene.server.connector = scene.server.make_connector();
  scene.request();
  MUST(scene.server.connector->GetPeerAddress(second.get(), &scene.size));
  EXPECT_EQ(first.port(), second.port());
  scene.reply();
  scene.confirm();
  scene.server.send("kept");
  EXPECT_EQ(scene.client.text(0, scene.client.next_result().BytesTransferred), "kept");
}

TEST_F(NdEvents, RejectedReplyFlushesTheAcceptor) {
  Scene scene(kRepSent);
  scene.server.post_receive(0, 16);
  MUST(scene.client.connector->Reject("no", 2));
  EXPECT_STATUS(scene.accepting->wait(), ND_CONNECTION_REFUSED);
  EXPECT_STATUS(scene.server.next_result().Status, ND_CANCELED);
  EXPECT_EQ(scene.server.private_data(), padded("no", 148));
  EXPECT_STATUS(OUTCOME(scene->Disconnect(op)), INVAL);
}

TEST_F(NdEvents, ReleasingAfterTheReplyRefusesIt) {
  Scene scene(kRepSent);
  scene.client.connector.reset();
  EXPECT_STATUS(scene.accepting->wait(), ND_CONNECTION_REFUSED);
}

TEST_F(NdEvents, WithdrawnReplyCannotBeConfirmed) {
  Scene scene(kRepReceived);
  scene.server.connector.reset();
  wait_until([&] { return scene->GetReadLimits(nullptr, nullptr) == INVAL; });
  EXPECT_STATUS(OUTCOME(scene->CompleteConnect(op)), ABORT);
}

TEST_F(NdEvents, WithdrawnRequestCannotBeAccepted) {
  Scene scene(kReqReceived);
  scene.client.connector.reset();
  let_settle();
  // Which it is depends on whether the news has arrived yet.
  const HRESULT status = OUTCOME(scene->Accept(scene.spare.get(), 0, 0, nullptr, 0, op));
  EXPECT_TRUE(status == ABORT || status == ND_CONNECTION_REFUSED) << hex(status);
}

TEST_F(NdEvents, RejectionOfAConnectionIsADisconnection) {
  Scene scene(kConnected);
  Op* notified = START(scene->NotifyDisconnect(op));
  replace_next(RDMA_CM_EVENT_DISCONNECTED, RDMA_CM_EVENT_REJECTED, 28);
  START(scene.server.connector->Disconnect(op));
  EXPECT_STATUS(notified->wait(), OK);
  expect_state(scene, kPassiveDisconnect);
}

TEST_F(NdEvents, FirstMessageStandsInForALostConfirmation) {
  Scene scene(kRepSent);
  lose_confirmations();
  scene.server.post_receive(0, 16);
  MUST(OUTCOME(scene.client.connector->CompleteConnect(op)));
  scene.client.send("early");
  EXPECT_STATUS(scene.server.next_result().Status, OK);
  EXPECT_STATUS(scene.accepting->wait(), OK);
  expect_state(scene, kConnected);
}

TEST_F(NdEvents, DisconnectionStandsInForALostConfirmation) {
  Scene scene(kRepSent);
  drop_next(RDMA_CM_EVENT_ESTABLISHED);
  MUST(OUTCOME(scene.client.connector->CompleteConnect(op)));
  wait_until(has_intercepted);
  START(scene.client.connector->Disconnect(op));
  EXPECT_STATUS(scene.accepting->wait(), OK);
  expect_state(scene, kPassiveDisconnect);
}

TEST_F(NdEvents, PeersDisconnectionFlushesAtOnceAndOwnAtItsEnd) {
  Scene scene(kConnected);
  scene.client.post_receive(0, 16);
  scene.server.post_receive(0, 16);
  Op* own = START(scene->NotifyDisconnect(op));
  Op* peers[] = {START(scene.server.connector->NotifyDisconnect(op)),
                 START(scene.server.connector->NotifyDisconnect(op))};
  Op* disconnecting = START(scene->Disconnect(op));
  EXPECT_STATUS(own->status(), DISCO);
  for (Op* notified : peers) EXPECT_STATUS(notified->wait(), OK);
  EXPECT_STATUS(scene.server.next_result().Status, ND_CANCELED);
  EXPECT_FALSE(scene.client.has_result());
  EXPECT_STATUS(disconnecting->status(), PEND);

  EXPECT_STATUS(OUTCOME(scene.server.connector->Disconnect(op)), OK);
  EXPECT_STATUS(disconnecting->wait(), OK);
  EXPECT_STATUS(scene.client.next_result().Status, ND_CANCELED);
  expect_state(scene, kDisconnected);
}

TEST_F(NdEvents, ReleasingAConnectedQueuePairDisconnectsAndFlushes) {
  Scene scene(kConnected);
  scene.client.post_receive(0, 16);
  Op* own = START(scene->NotifyDisconnect(op));
  scene.client.qp.reset();
  EXPECT_STATUS(own->status(), OK);
  EXPECT_STATUS(scene.client.next_result().Status, ND_CANCELED);
  EXPECT_STATUS(OUTCOME(scene.server.connector->NotifyDisconnect(op)), OK);
  EXPECT_STATUS(OUTCOME(scene.server.connector->Disconnect(op)), OK);
  EXPECT_STATUS(OUTCOME(scene->Disconnect(op)), OK);
}

TEST_F(NdEvents, CrossingDisconnectsBothSucceed) {
  Scene scene(kConnected);
  Op* both[2];
  {
    const api::ControlLock no_events_meanwhile;
    both[0] = START(scene.client.connector->Disconnect(op));
    both[1] = START(scene.server.connector->Disconnect(op));
  }
  for (Op* disconnecting : both) EXPECT_STATUS(disconnecting->wait(), OK);
}

TEST_F(NdEvents, UnansweredRequestMayBeTriedAgain) {
  Scene scene(kReqSent);
  replace_next(RDMA_CM_EVENT_REJECTED, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
  scene.server.connector = scene.server.make_connector();
  EXPECT_STATUS(scene.connecting->wait(), ND_IO_TIMEOUT);
  expect_state(scene, kBound);
  scene.connect();
  scene.expect_traffic();
}

TEST_F(NdEvents, UnansweredReplyFlushes) {
  Scene scene(kRepSent);
  scene.server.post_receive(0, 16);
  replace_next(RDMA_CM_EVENT_REJECTED, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
  scene.client.connector.reset();
  EXPECT_STATUS(scene.accepting->wait(), ND_IO_TIMEOUT);
  EXPECT_STATUS(scene.server.next_result().Status, ND_CANCELED);
  expect_state(scene, kDisconnected);
}

TEST_F(NdEvents, UnansweredDisconnectTimesOut) {
  Scene scene(kActiveDisconnect);
  MUST(OUTCOME(scene.server.connector->NotifyDisconnect(op)));
  replace_next(RDMA_CM_EVENT_DISCONNECTED, RDMA_CM_EVENT_DISCONNECTED, -ETIMEDOUT);
  scene.server.connector.reset();
  EXPECT_STATUS(scene.pending->wait(), ND_TIMEOUT);
  expect_state(scene, kDisconnected);
}

TEST_F(NdEvents, FailedPathLookupLeavesTheConnectorBound) {
  Scene scene(kBound);
  replace_next(RDMA_CM_EVENT_ADDR_RESOLVED, RDMA_CM_EVENT_ADDR_ERROR, -ENETUNREACH);
  EXPECT_STATUS(scene.client.connect(scene.listening)->wait(), ND_NETWORK_UNREACHABLE);
  replace_next(RDMA_CM_EVENT_ROUTE_RESOLVED, RDMA_CM_EVENT_ROUTE_ERROR, -ETIMEDOUT);
  EXPECT_STATUS(scene.client.connect(scene.listening)->wait(), ND_HOST_UNREACHABLE);
  expect_state(scene, kBound);
  scene.connect();
}

TEST_F(NdEvents, RemovalThatTheConnectionManagerReportsReachesEveryObject) {
  Scene scene(kQueued);
  Op* notified = START(scene.server.cq->Notify(ND_CQ_NOTIFY_ANY, op));
  replace_next(RDMA_CM_EVENT_ADDR_RESOLVED, RDMA_CM_EVENT_DEVICE_REMOVAL, 0);
  EXPECT_STATUS(scene.client.connect(scene.listening)->wait(), ND_DEVICE_REMOVED);
  EXPECT_STATUS(scene.pending->wait(), ND_DEVICE_REMOVED);
  EXPECT_STATUS(notified->wait(), ND_DEVICE_REMOVED);
  EXPECT_STATUS(scene.server.qp->Receive(nullptr, nullptr, 0), ND_DEVICE_REMOVED);
  ComPtr<IND2MemoryWindow> window;
  EXPECT_STATUS(scene.server.adapter->CreateMemoryWindow(IID_IND2MemoryWindow, Out(window)),
                ND_DEVICE_REMOVED);
  EXPECT_STATUS(OUTCOME(scene.server.region->Deregister(op)), OK);
}

}  // namespace nd_states
}  // namespace weft::test
