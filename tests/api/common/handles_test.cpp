// Events, ports and their descriptors.
#include <poll.h>
#include <pthread.h>

#include <thread>

#include "api/support/nd_side.h"

namespace weft::test {

static bool is_readable(int fd) {
  pollfd watched{fd, POLLIN};
  return poll(&watched, 1, 0) == 1;
}

TEST(Handles, AWaitResetsOnlyAnAutomaticEvent) {
  for (const BOOL manual : {FALSE, TRUE}) {
    HANDLE event = nullptr;
    int fd = -1;
    MUST(WeftCreateEvent(manual, TRUE, &event));
    MUST(WeftGetDescriptor(event, &fd));
    EXPECT_TRUE(is_readable(fd));
    EXPECT_STATUS(WeftWaitForEvents(1, &event, FALSE, 0, nullptr), STATUS_SUCCESS);
    EXPECT_EQ(is_readable(fd), manual);
    MUST(WeftResetEvent(event));
    EXPECT_FALSE(is_readable(fd));
    EXPECT_STATUS(WeftWaitForEvents(1, &event, FALSE, 1, nullptr), STATUS_TIMEOUT);
    MUST(WeftCloseHandle(event));
  }
}

TEST(Handles, WaitingForAllTakesNoneUntilAllAreSet) {
  HANDLE events[2];
  for (HANDLE& event : events) MUST(WeftCreateEvent(FALSE, FALSE, &event));
  MUST(WeftSetEvent(events[1]));
  EXPECT_STATUS(WeftWaitForEvents(2, events, TRUE, 0, nullptr), STATUS_TIMEOUT);
  const std::jthread setter([&] { WeftSetEvent(events[0]); });
  EXPECT_STATUS(WeftWaitForEvents(2, events, TRUE, kPatienceMs, nullptr), STATUS_SUCCESS);
  DWORD index = 9;
  MUST(WeftSetEvent(events[1]));
  EXPECT_STATUS(WeftWaitForEvents(2, events, FALSE, 0, &index), STATUS_SUCCESS);
  EXPECT_EQ(index, 1u);
  for (HANDLE event : events) MUST(WeftCloseHandle(event));
}

TEST(Handles, ClosedAndMistakenHandlesAreRefused) {
  HANDLE port = nullptr;
  MUST(WeftCreatePort(&port));
  EXPECT_STATUS(WeftSetEvent(port), STATUS_INVALID_HANDLE);
  EXPECT_STATUS(WeftAttachToPort(port, port, 0), STATUS_INVALID_HANDLE);
  EXPECT_STATUS(WeftPostToPort(port, nullptr), STATUS_INVALID_PARAMETER);
  MUST(WeftCloseHandle(port));
  EXPECT_STATUS(WeftCloseHandle(port), STATUS_INVALID_HANDLE);
  EXPECT_STATUS(WeftCloseHandle(nullptr), STATUS_INVALID_HANDLE);
}

TEST(Handles, EachEntryGoesToOneThreadAndClosingEndsTheWait) {
  HANDLE port = nullptr;
  MUST(WeftCreatePort(&port));
  std::atomic<ULONG_PTR> sum = 0;
  const auto serve = [&] {
    WEFT_PORT_ENTRY entry;
    while (WeftWaitForPort(port, INFINITE, &entry) == STATUS_SUCCESS) sum += entry.Key;
  };
  {
    const std::jthread servers[] = {std::jthread(serve), std::jthread(serve)};
    for (WEFT_PORT_ENTRY entry{1}; entry.Key <= 1000; ++entry.Key) WeftPostToPort(port, &entry);
    wait_until([&] { return sum >= 500'500; });
    WeftCloseHandle(port);
  }
  EXPECT_EQ(sum, 500'500u);
}

TEST(Handles, AWaitingThreadCanBeCancelled) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "the sanitizers lose track of a thread that is unwound in a wait";
#endif
  HANDLE event = nullptr;
  MUST(WeftCreateEvent(FALSE, FALSE, &event));
  std::thread waiter([&] { WeftWaitForEvents(1, &event, FALSE, INFINITE, nullptr); });
  pthread_cancel(waiter.native_handle());
  waiter.join();
  EXPECT_STATUS(WeftSetEvent(event), STATUS_SUCCESS);
  MUST(WeftCloseHandle(event));
}

using Requests = ApiTest;

TEST_F(Requests, CompleteExactlyOnceWhenResultAndCancellationRace) {
  NdPair pair;
  pair.connect();
  HANDLE port = nullptr;
  MUST(WeftCreatePort(&port));
  MUST(WeftAttachToPort(pair.client.file, port, 0));
  IND2CompletionQueue& cq = *pair.client.cq;
  WEFT_PORT_ENTRY entry;
  for (int round = 0; round < 100; ++round) {
    Op* waiting = START(cq.Notify(ND_CQ_NOTIFY_ANY, op));
    {
      const std::jthread canceller([&] { cq.CancelOverlappedRequests(); });
      MUST(pair.client.qp->Write(nullptr, nullptr, 0, 0, 0, 0));
    }
    MUST(WeftWaitForPort(port, 0, &entry));
    EXPECT_EQ(entry.Overlapped, waiting);
    EXPECT_STATUS(entry.Status, waiting->status());
    ND2_RESULT result;
    wait_until([&] { return cq.GetResults(&result, 1) == 1; });
    ASSERT_EQ(WeftWaitForPort(port, 0, &entry), STATUS_TIMEOUT);
  }
  WeftCloseHandle(port);
}

TEST_F(Requests, AClosedEventIsRefused) {
  NdSide side;
  OVERLAPPED request{};
  MUST(WeftCreateEvent(FALSE, FALSE, &request.hEvent));
  MUST(WeftCloseHandle(request.hEvent));
  EXPECT_STATUS(side.cq->Notify(ND_CQ_NOTIFY_ANY, &request), ND_INVALID_HANDLE);
}

}  // namespace weft::test
