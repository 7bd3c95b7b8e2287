// Processes that are stopped, secretive or careless.
#include <sys/prctl.h>

#include <map>

#include "conformance/fixture.h"

namespace weft::test {

using Hardship = TwoSides;

TEST_F(Hardship, PeerThatIsStoppedForAWhileLosesNothing) {
  open_and_connect();
  const Bytes source = a.allocate(kMiB);
  const Bytes sink = b.allocate(kMiB);
  const Ticket receive = b.receive(sink);
  b.process.freeze();
  const Ticket send = a.post(op::send(source));
  const Ticket read = a.post(op::read(a.memory, b.memory));
  pause_for(kQuietPeriod);
  b.process.thaw();
  a.expect(send);
  a.expect(read);
  b.expect(receive);
  sink.expect_copy_of(source);
  a.memory.expect_copy_of(b.memory);
}

TEST_F(Hardship, ProcessThatHidesItsMemoryIsStillReached) {
  const Process secretive = Process::spawn();
  secretive.run([] { must(prctl(PR_SET_DUMPABLE, 0)); });
  b = Side::open(secretive);
  a = Side::open(Process::self());
  connect(a, b);
  expect_delivery(a, b);
  a.perform(op::write(a.memory.first(20000), b.memory));
  a.perform(op::read(a.memory.at(30000, 20000), b.memory.at(30000, 20000)));
  b.memory.first(20000).expect_copy_of(a.memory);
  a.memory.at(30000, 20000).expect_copy_of(b.memory.at(30000, 20000));
}

TEST_F(Hardship, ClosingTheDeviceEndsTheObjectsLeftInIt) {
  open();
  a.connect_to(b, kImpatient);
  b.connect_to(a);
  expect_delivery(b, a);
  b.run([](const Side& side) {
    side.receive(side.memory);
    side.post(op::send(side.memory));
    must(ibv_close_device(side.context));
    disown_objects();
  });
  a.perform(op::write(a.memory, b.memory), IBV_WC_RETRY_EXC_ERR);
  EXPECT_TRUE(b.memory.is_copy_of(b.memory));
}

TEST_F(Hardship, QpsAreTornDownAndReplacedUnderLoad) {
  open();
  const Bytes mine = a.allocate(kMiB);
  const Bytes theirs = b.allocate(kMiB);
  mine.allow_changes();
  theirs.allow_changes();
  for (uint32_t round = 0; round < 12; ++round) {
    // Far apart, so that nothing left of one round passes for part of the next.
    connect(a, b, {.send_psn = round << 20, .receive_psn = round << 20});
    expect_delivery(a, b);
    expect_delivery(b, a);
    for (const auto& [side, local, remote] : {std::tuple(a, mine, theirs), {b, theirs, mine}}) {
      side.post(op::read(local, remote).unsignaled());
      side.post(op::write(local, remote).unsignaled());
    }
    if (round % 2 == 0) {
      for (const Side& side : {a, b}) side.move_to(IBV_QPS_RESET);
    } else {
      for (const Side& side : {b, a}) side.destroy_qp();
      a = a.sibling();
      b = b.sibling();
    }
  }
}

TEST_F(Hardship, ManyProcessesFloodOneSharedQueue) {
  constexpr int kEach = 200;
  a = Side::open(Process::self());
  a = a.sibling({.srq = a.create_srq(4)});
  std::vector<Side> senders;
  for (int i = 0; i < 6; ++i) {
    senders.push_back(Side::open(Process::spawn()));
    connect(a.sibling({.srq = a.srq, .cq = a.receive_cq}), senders.back(), {.rnr_timer = 4});
    senders.back().start([](const Side& side) {
      for (uint32_t n = 1; n <= kEach; ++n) {
        const Request request = op::send({}).immediate(n);
        if (n % 20 == 0) {
          side.perform(request);
        } else {
          side.post(request.unsignaled());
        }
      }
    });
  }
  std::map<uint32_t, uint32_t> counts;
  for (int i = 0; i < 4; ++i) a.receive({});
  for (size_t left = senders.size() * kEach; left > 0; --left) {
    const ibv_wc received = a.next_completion(a.receive_cq);
    ASSERT_EQ(be32toh(received.imm_data), ++counts[received.qp_num]);
    a.receive({});
  }
  for (const Side& sender : senders) sender.process.finish();
}

}  // namespace weft::test
