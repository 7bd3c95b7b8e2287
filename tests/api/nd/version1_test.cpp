// Where version 1 differs from version 2.
#include "api/support/capabilities.h"
#include "api/support/nd1_side.h"
#include "api/support/nd_side.h"

namespace weft::test {

class Nd1 : public ApiTest {
 protected:
  void request(USHORT port = 0) {
    connecting = client.connect(server.listen(), "request", port);
    server.take_request();
  }

  void finish_connecting() {
    Op* accepting = server.accept();
    MUST(connecting->wait());
    MUST(OUTCOME(client.connector->CompleteConnect(op)));
    MUST(accepting->wait());
  }

  void connect() {
    request();
    finish_connecting();
  }

  void open_window() {
    MUST(server.adapter->CreateMemoryWindow(&invalidated, Out(window)));
    MUST(server.endpoint->Bind(&servers, server.region, window.get(), server.memory + 1000, 500,
                               ND_OP_FLAG_ALLOW_READ | ND_OP_FLAG_ALLOW_WRITE, &descriptor));
    MUST(server.next_result()->Status);
  }

  ND_RESULT clients{}, servers{}, invalidated{-1, 99};
  Nd1Side server, client;
  ComPtr<INDMemoryWindow> window;
  ND_MW_DESCRIPTOR descriptor{};
  Op* connecting = nullptr;
};

TEST_F(Nd1, QueryKnowsOneVersion) {
  ND_ADAPTER_INFO info{};
  SIZE_T size = 0;
  EXPECT_STATUS(server.adapter->Query(2, &info, &size), ND_NOT_SUPPORTED);
  EXPECT_STATUS(server.adapter->Query(1, &info, &size), ND_BUFFER_OVERFLOW);
  MUST(server.adapter->Query(1, &info, &size));
  EXPECT_EQ(info.MaxOutboundSge, 4u);
  EXPECT_EQ(info.MaxInlineData, 160u);
  EXPECT_EQ(server.max_inline, 160u);
  EXPECT_STATUS(server.adapter->Control(0, nullptr, 0, nullptr, 0, &size, new_op()),
                ND_NOT_SUPPORTED);
}

TEST_F(Nd1, PortsAndReadLimitsComeFromElsewhere) {
  const USHORT port = Nd1Side().listen().port();
  const SocketAddress to = server.listen();
  EXPECT_STATUS(client.connector->Connect(client.endpoint.get(), to.get(), to.size(), 0, 0,
                                          client.memory, 57, new_op()),
                ND_INVALID_BUFFER_SIZE);
  request(port);
  SocketAddress peer;
  SIZE_T size = SIZE_T{1} << 32, inbound = ~SIZE_T{}, outbound = ~SIZE_T{};
  MUST(server.connector->GetPeerAddress(peer.get(), &size));
  EXPECT_EQ(size, sizeof(sockaddr_in));
  EXPECT_TRUE(peer == client.address.with_port(port));
  MUST(server.connector->GetConnectionData(&inbound, &outbound, nullptr, nullptr));
  EXPECT_EQ(inbound, 1u);
  EXPECT_EQ(outbound, 2u);
  EXPECT_EQ(server.private_data(), padded("request", 56));
  ComPtr<INDListen> second;
  EXPECT_STATUS(server.adapter->Listen(0, 0, to.port(), nullptr, Out(second)),
                ND_SHARING_VIOLATION);
}

TEST_F(Nd1, ATimeoutPassesSucceededAndMayBeTriedAgain) {
  request();
  replace_next(RDMA_CM_EVENT_REJECTED, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
  MUST(server.connector->Reject(nullptr, 0));
  SIZE_T bytes = 1;
  EXPECT_STATUS(client.connector->GetOverlappedResult(connecting, &bytes, TRUE), ND_TIMEOUT);
  EXPECT_EQ(bytes, 0u);
  MUST(server.adapter->CreateConnector(Out(server.connector)));
  connect();
}

TEST_F(Nd1, ARejectionLeavesItsDataAndTheNextAttemptMayUseAnotherPort) {
  request();
  MUST(server.connector->Reject("no", 3));
  EXPECT_STATUS(connecting->wait(), ND_CONNECTION_REFUSED);
  SIZE_T inbound = 9, size = 148;
  MUST(client.connector->GetConnectionData(&inbound, nullptr, client.memory, &size));
  EXPECT_EQ(inbound, 0u);
  EXPECT_STREQ(client.memory, "no");

  MUST(server.adapter->CreateConnector(Out(server.connector)));
  const USHORT port = Nd1Side().listen().port();
  request(port);
  SocketAddress peer;
  MUST(server.connector->GetPeerAddress(peer.get(), &(size = sizeof peer)));
  EXPECT_EQ(peer.port(), port);
}

TEST_F(Nd1, OwnDisconnectCancelsTheNotification) {
  connect();
  Op* own = START(client.connector->NotifyDisconnect(op));
  Op* disconnecting = START(client.connector->Disconnect(op));
  EXPECT_STATUS(own->status(), ND_CANCELED);
  EXPECT_STATUS(OUTCOME(server.connector->NotifyDisconnect(op)), ND_SUCCESS);
  EXPECT_STATUS(OUTCOME(server.connector->Disconnect(op)), ND_SUCCESS);
  EXPECT_STATUS(disconnecting->wait(), ND_SUCCESS);
}

TEST_F(Nd1, ImmediateSuccessReachesTheAdaptersPort) {
  HANDLE port = nullptr;
  MUST(WeftCreatePort(&port));
  MUST(WeftAttachToPort(server.adapter->GetFileHandle(), port, 0));
  Op* deregistering = START(server.adapter->DeregisterMemory(server.region, op));
  WEFT_PORT_ENTRY entry{};
  EXPECT_STATUS(WeftWaitForPort(port, 0, &entry), ND_SUCCESS);
  EXPECT_EQ(entry.Overlapped, deregistering);
  EXPECT_STATUS(server.adapter->DeregisterMemory(server.region, new_op()), ND_INVALID_HANDLE);
  WeftCloseHandle(port);
}

TEST_F(Nd1, SmallSendsGoInlineAndResultsHoldLengths) {
  connect();
  char unregistered[160] = "no region";
  const ND_SGE into = server.sge(0, 1000);
  const ND_SGE from{unregistered, sizeof unregistered, nullptr};
  MUST(server.endpoint->Receive(&servers, &into, 1));
  client.endpoint->StartRequestBatch();
  MUST(client.endpoint->Send(&clients, &from, 1, 0));
  client.endpoint->SubmitRequestBatch();
  EXPECT_EQ(client.next_result(), &clients);
  EXPECT_EQ(server.next_result(), &servers);
  EXPECT_EQ(clients.BytesTransferred, 160u);
  EXPECT_EQ(servers.BytesTransferred, 160u);
  EXPECT_STREQ(server.memory, "no region");
}

TEST_F(Nd1, BadRequestsAreRefused) {
  const std::vector<ND_SGE> five(5, client.sge(0, 1));
  EXPECT_STATUS(client.endpoint->Send(&clients, five.data(), 4, 0), ND_CONNECTION_INVALID);
  EXPECT_EQ(clients.BytesTransferred, 0u);
  connect();
  const ND_SGE huge = client.sge(0, SIZE_T{1} << 32);
  EXPECT_STATUS(client.endpoint->Send(&clients, five.data(), 5, 0), ND_DATA_OVERRUN);
  EXPECT_STATUS(client.endpoint->Send(&clients, &huge, 1, 0), ND_DATA_OVERRUN);
  EXPECT_STATUS(client.endpoint->Send(nullptr, five.data(), 1, 0), ND_INVALID_PARAMETER);
  EXPECT_STATUS(client.endpoint->Read(&clients, five.data(), 1, nullptr, 0, 0),
                ND_INVALID_PARAMETER_4);
  open_window();
  EXPECT_STATUS(
      server.endpoint->Bind(&servers, nullptr, window.get(), server.memory, 8, 0, &descriptor),
      ND_INVALID_PARAMETER_2);
}

TEST_F(Nd1, WindowsAreReachedByDescriptorAndOffset) {
  connect();
  open_window();
  EXPECT_EQ(be64toh(descriptor.Base), reinterpret_cast<uintptr_t>(server.memory + 1000));
  EXPECT_EQ(be64toh(descriptor.Length), 500u);
  EXPECT_STATUS(server.adapter->DeregisterMemory(server.region, new_op()), ND_DEVICE_BUSY);
  strcpy(client.memory, "offset");
  const ND_SGE from = client.sge(0, 200), into = client.sge(2000, 300);
  MUST(client.endpoint->Write(&clients, &from, 1, &descriptor, 300, 0));
  MUST(client.next_result()->Status);
  EXPECT_STREQ(server.memory + 1300, "offset");
  MUST(client.endpoint->Read(&clients, &into, 1, &descriptor, 200, 0));
  EXPECT_EQ(client.next_result()->BytesTransferred, 300u);
  EXPECT_STREQ(client.memory + 2100, "offset");

  MUST(server.endpoint->Invalidate(&servers, window.get(), 0));
  MUST(server.next_result()->Status);
  MUST(client.endpoint->Write(&clients, &from, 1, &descriptor, 0, 0));
  EXPECT_STATUS(client.next_result()->Status, ND_ACCESS_VIOLATION);
  EXPECT_EQ(clients.BytesTransferred, 0u);
}

TEST_F(Nd1, SendAndInvalidateClosesThePeersWindowAndSaysSo) {
  connect();
  open_window();
  const ND_SGE into = server.sge(0, 8), from = client.sge(0, 8);
  MUST(server.endpoint->Receive(&servers, &into, 1));
  MUST(client.endpoint->SendAndInvalidate(&clients, &from, 1, &descriptor, 0));
  EXPECT_STATUS(client.next_result()->Status, ND_SUCCESS);
  if (!device_reports_invalidation()) GTEST_SKIP() << "the device does not flag the invalidation";
  ASSERT_EQ(server.next_result(), &invalidated);
  EXPECT_STATUS(invalidated.Status, ND_SUCCESS);
  EXPECT_EQ(server.next_result(), &servers);
  EXPECT_STATUS(OUTCOME(server.adapter->DeregisterMemory(server.region, op)), ND_SUCCESS);
  MUST(client.endpoint->Write(&clients, &from, 1, &descriptor, 0, 0));
  EXPECT_STATUS(client.next_result()->Status, ND_ACCESS_VIOLATION);
}

}  // namespace weft::test
