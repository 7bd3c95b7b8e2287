// Posting, and the results that it leads to.
#include <numeric>
#include <thread>

#include "api/support/capabilities.h"
#include "api/support/nd_side.h"

namespace weft::test {

class NdTransfer : public ApiTest, protected NdPair {
 protected:
  NdTransfer() { connect(); }

  HRESULT write(UINT64 address, UINT32 token, size_t length) {
    const ND2_SGE from = client.sge(0, length);
    MUST(client.qp->Write(nullptr, &from, 1, address, token, 0));
    return client.next_result().Status;
  }
};

TEST_F(NdTransfer, ResultsCarryTypeLengthAndContexts) {
  const ND2_SGE pieces[] = {client.sge(100, 3), client.sge(0, 4)};
  const ND2_SGE places[] = {server.sge(0, 2), server.sge(50, 20)};
  client.put(100, "gat");
  client.put(0, "here");
  MUST(server.qp->Receive(tag(~uintptr_t{}), places, 2));
  MUST(client.qp->Send(tag(2), pieces, 2, 0));
  const ND2_RESULT received = server.next_result();
  EXPECT_EQ(received.RequestType, Nd2RequestTypeReceive);
  EXPECT_EQ(received.BytesTransferred, 7u);
  EXPECT_EQ(received.RequestContext, tag(~uintptr_t{}));
  EXPECT_EQ(received.QueuePairContext, &server);
  EXPECT_EQ(server.text(0, 2) + server.text(50, 5), "gathere");

  const UINT32 token = server.region->GetRemoteToken();
  const ND2_SGE back = client.sge(200, 7);
  MUST(client.qp->Write(tag(3), pieces, 2, server.address_at(300), token, 0));
  MUST(client.qp->Read(tag(4), &back, 1, server.address_at(300), token, ND_OP_FLAG_READ_FENCE));
  uintptr_t context = 2;
  for (const auto type : {Nd2RequestTypeSend, Nd2RequestTypeWrite, Nd2RequestTypeRead}) {
    const ND2_RESULT result = client.next_result();
    EXPECT_STATUS(result.Status, ND_SUCCESS);
    EXPECT_EQ(result.RequestType, type);
    EXPECT_EQ(result.RequestContext, tag(context++));
  }
  EXPECT_EQ(client.text(200, 7), "gathere");
}

TEST_F(NdTransfer, AnEmptyMessageNeedsNoBuffers) {
  MUST(server.qp->Receive(nullptr, nullptr, 0));
  MUST(client.qp->Send(nullptr, nullptr, 0, 0));
  const ND2_RESULT result = server.next_result();
  EXPECT_STATUS(result.Status, ND_SUCCESS);
  EXPECT_EQ(result.BytesTransferred, 0u);
}

TEST_F(NdTransfer, SilentSuccessIsSilentAndFreesItsSlotLater) {
  for (int round = 0; round < 5; ++round) {
    for (int i = 0; i < 40; ++i) server.post_receive(0, 8);
    for (int i = 0; i < 39; ++i) client.send("silent", ND_OP_FLAG_SILENT_SUCCESS, 1);
    client.send("loud", 0, 2);
    EXPECT_EQ(client.next_result().RequestContext, tag(2));
    for (int i = 0; i < 40; ++i) MUST(server.next_result().Status);
  }
  EXPECT_FALSE(client.has_result());
}

TEST_F(NdTransfer, SilentFailureIsReportedWithItsType) {
  const ND2_SGE from = client.sge(0, 8);
  MUST(client.qp->Write(tag(9), &from, 1, server.address_at(0), ~server.region->GetRemoteToken(),
                        ND_OP_FLAG_SILENT_SUCCESS));
  const ND2_RESULT result = client.next_result();
  EXPECT_STATUS(result.Status, ND_ACCESS_VIOLATION);
  EXPECT_EQ(result.RequestType, Nd2RequestTypeWrite);
  EXPECT_EQ(result.RequestContext, tag(9));
}

TEST_F(NdTransfer, RefusedPostsLeaveTheQueuePairUsable) {
  const std::vector<ND2_SGE> many(64, client.sge(0, 1));
  const ND2_SGE large = client.sge(0, 4096);
  EXPECT_STATUS(client.qp->Send(nullptr, many.data(), 64, 0), ND_DATA_OVERRUN);
  EXPECT_STATUS(client.qp->Receive(nullptr, many.data(), 64), ND_DATA_OVERRUN);
  EXPECT_STATUS(client.qp->Send(nullptr, &large, 1, ND_OP_FLAG_INLINE), ND_DATA_OVERRUN);
  EXPECT_STATUS(client.qp->Send(nullptr, nullptr, 1, 0), ND_INVALID_PARAMETER);
  EXPECT_STATUS(client.qp->Receive(nullptr, nullptr, 1), ND_INVALID_PARAMETER);
  expect_traffic();
}

TEST_F(NdTransfer, AFullQueueTakesMoreOncePolled) {
  const auto post = [&] { return client.qp->Write(nullptr, nullptr, 0, 0, 0, 0); };
  ULONG posted = 0;
  while (post() == ND_SUCCESS) ++posted;
  EXPECT_GE(posted, client.shape.depth);
  EXPECT_STATUS(post(), ND_NO_MORE_ENTRIES);
  MUST(client.next_result().Status);
  EXPECT_STATUS(post(), ND_SUCCESS);
  while (server.qp->Receive(nullptr, nullptr, 0) == ND_SUCCESS) continue;
  EXPECT_STATUS(server.qp->Receive(nullptr, nullptr, 0), ND_NO_MORE_ENTRIES);
}

TEST_F(NdTransfer, AReceiveThatIsTooSmallOverruns) {
  const ND2_SGE from = client.sge(0, 1024);
  server.post_receive(0, 1023);
  MUST(client.qp->Send(nullptr, &from, 1, 0));
  EXPECT_STATUS(client.next_result().Status, STATUS_DATA_ERROR);
  if (!device_reports_short_receives()) GTEST_SKIP() << "the device reports no length error";
  EXPECT_STATUS(server.next_result().Status, ND_DATA_OVERRUN);
}

TEST_F(NdTransfer, ASendWithNoReceiveTimesOut) {
  client.send("anyone?");
  EXPECT_STATUS(client.next_result().Status, ND_IO_TIMEOUT);
  EXPECT_FALSE(server.has_result());
}

TEST_F(NdTransfer, ALocalBufferOutsideItsRegionViolates) {
  ND2_SGE from = client.sge(0, 8);
  from.BufferLength = static_cast<ULONG>(client.memory.size() + 1);
  MUST(client.qp->Write(nullptr, &from, 1, server.address_at(0), server.region->GetRemoteToken(),
                        0));
  EXPECT_STATUS(client.next_result().Status, ND_ACCESS_VIOLATION);
}

TEST_F(NdTransfer, LocalWriteAloneGrantsNoRemoteWrite) {
  const auto local = server.make_region();
  MUST(OUTCOME(local->Register(server.memory.data(), 64, ND_MR_FLAG_ALLOW_LOCAL_WRITE, op)));
  EXPECT_STATUS(write(server.address_at(0), local->GetRemoteToken(), 8), ND_ACCESS_VIOLATION);
}

TEST_F(NdTransfer, AWriteLandsWhileItsTargetCallsNothing) {
  client.put(4095, "!");
  const ND2_SGE from = client.sge(0, 4096);
  MUST(client.qp->Write(nullptr, &from, 1, server.address_at(0), server.region->GetRemoteToken(),
                        0));
  wait_until([&] { return peek(server.memory[4095]) == '!'; });
  MUST(client.next_result().Status);
}

TEST_F(NdTransfer, ThreadsShareAQueuePairAndItsCompletionQueue) {
  constexpr uintptr_t kEach = 300;
  std::atomic<uintptr_t> results = 0, sum = 0;
  const auto poll = [&] {
    ND2_RESULT batch[8];
    for (const ND2_RESULT& result : std::span(batch, client.cq->GetResults(batch, 8))) {
      EXPECT_STATUS(result.Status, ND_SUCCESS);
      sum += reinterpret_cast<uintptr_t>(result.RequestContext);
      ++results;
    }
  };
  const auto work = [&] {
    for (uintptr_t i = 1; i <= kEach; ++i) {
      wait_until([&] {
        poll();
        return client.qp->Write(tag(i), nullptr, 0, 0, 0, 0) == ND_SUCCESS;
      });
    }
  };
  { const std::jthread threads[] = {std::jthread(work), std::jthread(work), std::jthread(work)}; }
  wait_until([&] {
    poll();
    return results == 3 * kEach;
  });
  EXPECT_EQ(sum, 3 * kEach * (kEach + 1) / 2);
}

using NdUnconnected = ApiTest;

TEST_F(NdUnconnected, TakesReceivesButNoSendsAndCanBeFlushed) {
  NdSide side;
  side.post_receive(0, 8, 1);
  side.post_receive(0, 8, 2);
  EXPECT_STATUS(side.qp->Send(nullptr, nullptr, 0, 0), ND_CONNECTION_INVALID);
  EXPECT_STATUS(
      side.qp->Bind(nullptr, side.region.get(), side.make_window().get(), side.memory.data(), 8, 0),
      ND_CONNECTION_INVALID);
  MUST(side.qp->Flush());
  EXPECT_STATUS(OUTCOME(side.cq->Notify(ND_CQ_NOTIFY_ANY, op)), ND_SUCCESS);
  for (const uintptr_t context : {1, 2}) {
    const ND2_RESULT result = side.next_result();
    EXPECT_STATUS(result.Status, ND_CANCELED);
    EXPECT_EQ(result.RequestType, Nd2RequestTypeReceive);
    EXPECT_EQ(result.RequestContext, tag(context));
  }
}

TEST_F(NdUnconnected, AReleasedQueuePairTakesItsResultsWithIt) {
  NdSide side;
  const auto other = side.make_qp();
  side.post_receive(0, 8, 1);
  MUST(other->Receive(tag(2), nullptr, 0));
  MUST(side.qp->Flush());
  MUST(other->Flush());
  side.qp.reset();
  EXPECT_EQ(side.next_result().RequestContext, tag(2));
  EXPECT_FALSE(side.has_result());
}

TEST_F(NdUnconnected, LargeTransfersArriveWhole) {
  NdPair pair({.sges = 1, .bytes = 4 << 20});
  pair.connect();
  std::iota(pair.client.memory.begin(), pair.client.memory.begin() + 70'001, char{});
  pair.client.put((4 << 20) - 3, "end");
  // One more SGE than was asked for: programs count on that.
  const ND2_SGE halves[] = {pair.client.sge(0, 2 << 20), pair.client.sge(2 << 20, 2 << 20)};
  pair.server.post_receive(0, 4 << 20);
  MUST(pair.client.qp->Send(nullptr, halves, 2, 0));
  EXPECT_EQ(pair.server.next_result().BytesTransferred, 4u << 20);
  EXPECT_TRUE(pair.server.memory == pair.client.memory);
}

}  // namespace weft::test
