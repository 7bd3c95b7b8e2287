// What is left of each API's objects when their device has been removed.
#include <chrono>
#include <ctime>

#include "api/support/nd1_side.h"
#include "api/support/nd_side.h"
#include "api/support/wv_side.h"

namespace weft::test {

using Removal = ApiTest;

TEST_F(Removal, EndsEveryRequestAndRefusesNewWork) {
  NdPair pair;
  NdSide& side = pair.server;
  pair.connect();
  ComPtr<IND2SharedReceiveQueue> shared;
  MUST(side.adapter->CreateSharedReceiveQueue(IID_IND2SharedReceiveQueue, side.file, 4, 1, 1, 0, 0,
                                              Out(shared)));
  MUST(shared->Receive(nullptr, nullptr, 0));
  const auto waiting = side.make_connector();
  Op* requests[] = {START(side.cq->Notify(ND_CQ_NOTIFY_ANY, op)), START(shared->Notify(op)),
                    START(side.connector->NotifyDisconnect(op)),
                    START(side.listener->GetConnectionRequest(waiting.get(), op))};
  remove_device();
  for (Op* request : requests) EXPECT_STATUS(request->status(), ND_DEVICE_REMOVED);
  EXPECT_STATUS(side.qp->Send(nullptr, nullptr, 0, 0), ND_DEVICE_REMOVED);
  EXPECT_STATUS(side.qp->Receive(nullptr, nullptr, 0), ND_DEVICE_REMOVED);
  EXPECT_STATUS(shared->Receive(nullptr, nullptr, 0), ND_DEVICE_REMOVED);
  EXPECT_STATUS(side.cq->Notify(ND_CQ_NOTIFY_ANY, new_op()), ND_DEVICE_REMOVED);
  EXPECT_STATUS(side.cq->Resize(512), ND_DEVICE_REMOVED);
  ComPtr<IND2Listener> listener;
  EXPECT_STATUS(side.adapter->CreateListener(IID_IND2Listener, side.file, Out(listener)),
                ND_DEVICE_REMOVED);
}

TEST_F(Removal, FlushesWhatWasPostedAndFreesMemoryUnderAWindow) {
  NdPair pair;
  NdSide& side = pair.server;
  pair.connect();
  const auto window = side.make_window();
  MUST(side.qp->Bind(nullptr, side.region.get(), window.get(), side.memory.data(), 8, 0));
  MUST(side.next_result().Status);
  side.post_receive(0, 8);
  remove_device();
  ND2_RESULT result{};
  ASSERT_EQ(side.cq->GetResults(&result, 1), 1u);
  EXPECT_STATUS(result.Status, ND_CANCELED);
  EXPECT_STATUS(OUTCOME(side.region->Deregister(op)), ND_SUCCESS);
}

TEST_F(Removal, ReachesVersion1AndWinVerbs) {
  Nd1Side old;
  WvSide winverbs;
  old.listen();
  Op* listening = START(old.listener->GetConnectionRequest(old.connector.get(), op));
  Op* notified = START(winverbs.cq->Notify(WvCqNextCompletion, op));
  remove_device();
  EXPECT_STATUS(listening->status(), ND_DEVICE_REMOVED);
  EXPECT_STATUS(notified->status(), WV_DEVICE_REMOVED);
  EXPECT_STATUS(winverbs.qp->PostReceive(0, nullptr, 0), WV_DEVICE_REMOVED);
  EXPECT_STATUS(OUTCOME(old.adapter->DeregisterMemory(old.region, op)), ND_SUCCESS);
  EXPECT_STATUS(winverbs.domain->DeregisterMemory(winverbs.keys.Lkey, nullptr), WV_SUCCESS);
}

TEST_F(Removal, LeavesNoThreadSpinningAndANewAdapterWorks) {
  NdPair removed;
  removed.connect();
  remove_device();
  // A thread that spins never lets the process rest for a whole period.
  const auto used = [] {
    timespec time{};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  };
  wait_until([&] {
    const auto before = used();
    for (int period = 0; period < 5; ++period) let_settle();
    return used() - before < std::chrono::milliseconds(2);
  });
  NdPair fresh;
  fresh.connect();
  fresh.expect_traffic();
}

}  // namespace weft::test
