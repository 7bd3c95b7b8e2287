// Reliable connections under load. The RcTransfer suites hold when packets are lost.
#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <set>

#include "conformance/fixture.h"

namespace weft::test {

using RcTransferStream = TwoSides;

TEST_F(RcTransferStream, EverythingCompletesWhileThePeerCallsNothing) {
  open_and_connect();
  b.memory.at(8000, 8).store(1);
  const Ticket first = b.receive(b.memory.first(5000));
  const Ticket second = b.receive({});
  b.expect_no_completion(1ms);  // It has polled, and then stops.
  a.perform(op::send(a.memory.first(5000)));
  a.perform(op::write(a.memory.first(100), b.memory.at(6000, 100)).immediate(1));
  a.perform(op::read(a.memory.at(6000, 100), b.memory.at(7000, 100)));
  a.perform(op::fetch_add(a.memory.at(8000, 8), b.memory.at(8000, 8), 1));
  b.memory.at(8000, 8).expect_value(2);
  a.memory.at(8000, 8).expect_value(1);
  a.memory.at(6000, 100).expect_copy_of(b.memory.at(7000, 100));
  b.memory.at(6000, 100).expect_copy_of(a.memory);
  b.expect(first);
  b.expect(second);
  b.memory.first(5000).expect_copy_of(a.memory);
}

TEST_F(RcTransferStream, EverythingCompletesWhileTheSenderCallsNothing) {
  open_and_connect();
  const Bytes source = b.allocate(3 * kMiB);
  const Bytes sink = a.allocate(3 * kMiB);
  const Ticket send = b.post(op::send(source));
  a.expect(a.receive(sink));
  sink.expect_copy_of(source);
  b.expect(send);
}

TEST_F(RcTransferStream, MegabytesMoveByEveryOperation) {
  open_and_connect({}, {.mtu = port_of(open_device()).active_mtu});
  const Bytes source = a.allocate(4 * kMiB + 3);
  const Bytes sent = b.allocate(source.length);
  const Bytes written = b.allocate(source.length);
  const Bytes read_back = a.allocate(source.length);
  const Ticket receive = b.receive(sent);
  const Ticket tickets[] = {a.post(op::send(source)), a.post(op::write(source, written)),
                            a.post(op::read(read_back, written))};
  for (const Ticket& ticket : tickets) a.expect(ticket);
  EXPECT_EQ(b.expect(receive).byte_len, source.length);
  for (const Bytes& copy : {sent, written, read_back}) copy.expect_copy_of(source);
}

TEST_F(RcTransferStream, MessagesArriveOnceAndInOrderBothWays) {
  open_and_connect();
  const auto exchange = [](const Side& side, const Bytes& peer_memory) {
    const auto slot = [](const Bytes& memory, ptrdiff_t base, uint32_t i) {
      return memory.at(base + i * 1500, 1 + i * 71);
    };
    for (uint32_t round = 0; round < 15; ++round) {
      Ticket receives[20];
      Ticket sends[20];
      for (uint32_t i = 0; i < 20; ++i) {
        receives[i] = side.receive(slot(side.memory, 32768, i));
        sends[i] = side.post(op::send(slot(side.memory, round, i)).immediate(round * 20 + i));
      }
      for (uint32_t i = 0; i < 20; ++i) {
        EXPECT_EQ(be32toh(side.expect(receives[i]).imm_data), round * 20 + i);
        slot(side.memory, 32768, i).expect_copy_of(slot(peer_memory, round, i));
        side.expect(sends[i]);
      }
    }
  };
  b.start([exchange, peer = a.memory](const Side& side) { exchange(side, peer); });
  exchange(a, b.memory);
  b.process.finish();
  b.expect_no_completion();
}

TEST_F(RcTransferStream, BothSidesReadAndWriteMegabytesAtOnce) {
  open_and_connect();
  const Bytes here = a.allocate(3 * kMiB);
  const Bytes there = b.allocate(3 * kMiB);
  const auto third = [](const Bytes& bytes, int i) { return bytes.at(i * ptrdiff_t{kMiB}, kMiB); };
  const auto work = [third](const Side& side, const Bytes& mine, const Bytes& theirs) {
    side.post(op::read(third(mine, 1), third(theirs, 0)).unsignaled());
    side.perform(op::write(third(mine, 0), third(theirs, 2)));
  };
  b.start([=](const Side& side) { work(side, there, here); });
  work(a, here, there);
  b.process.finish();
  for (const int i : {1, 2}) {
    third(here, i).expect_copy_of(there);
    third(there, i).expect_copy_of(here);
  }
}

TEST_F(RcTransferStream, ReadsBeyondTheLimitWaitTheirTurn) {
  open_and_connect({}, {.reads = 1});
  Ticket reads[30];
  for (ptrdiff_t i = 0; i < 30; ++i) {
    reads[i] = a.post(op::read(a.memory.at(i * 2000, 2000), b.memory.at(i * 2000, 2000)));
  }
  for (const Ticket& read : reads) a.expect(read);
  a.memory.first(60000).expect_copy_of(b.memory);
}

TEST_F(RcTransferStream, SequenceNumbersWrapAround) {
  open_and_connect({}, {.mtu = IBV_MTU_256, .send_psn = 0xfffffa, .receive_psn = 0xfffffa});
  a.perform(op::write(a.memory.first(5000), b.memory));
  b.perform(op::read(b.memory.at(10000, 5000), a.memory));
  b.memory.first(5000).expect_copy_of(a.memory);
  b.memory.at(10000, 5000).expect_copy_of(a.memory);
  expect_delivery(a, b);
  expect_delivery(b, a);
}

TEST_F(RcTransferStream, AtomicsFromSeveralProcessesRunExactlyOnce) {
  constexpr ptrdiff_t kEach = 60;
  open();
  const Bytes counter = b.memory.first(8);
  counter.store(0);
  // The counter's own process takes part too.
  const Side adders[] = {a, Side::open(Process::spawn()), Side::on(b.process, b.context)};
  const auto add = [counter](const Side& side) {
    for (ptrdiff_t i = 1; i < kEach; ++i) {
      side.post(op::fetch_add(side.memory.at(i * 8, 8), counter, 1).unsignaled());
    }
    side.perform(op::fetch_add(side.memory.first(8), counter, 1));
  };
  std::vector<Side> connected;
  for (const Side& adder : adders) {
    connected.push_back(adder.sibling());
    connect(connected.back(), b.sibling());
  }
  connected[1].start(add);
  connected[2].start(add);
  add(connected[0]);
  std::set<uint64_t> seen;
  for (const Side& side : connected) {
    if (side.process.pid() != getpid()) side.process.finish();
    side.memory.first(kEach * 8).allow_changes();
    for (ptrdiff_t i = 0; i < kEach; ++i) seen.insert(side.memory.at(i * 8, 8).load());
  }
  EXPECT_EQ(seen.size(), size_t{3 * kEach});
  counter.expect_value(3 * kEach);
}

TEST_F(RcTransferStream, LastByteOfAWriteLandsLast) {
  open_and_connect();
  for (const size_t size : {size_t{64}, 5 * kKiB, 300 * kKiB}) {
    const Bytes source = a.allocate(size);
    const Bytes target = b.allocate(size);
    source.allow_changes();
    target.allow_changes();
    for (uint8_t round = 0; round < 8; ++round) {
      memset(source.data, round, size);
      target.overwrite();
      b.process.start([target, round] {
        const std::atomic_ref last(target.data[target.length - 1]);
        const Stopwatch stopwatch;
        while (last.load() != round && stopwatch.elapsed() < kPatience) sched_yield();
        // Backwards, which is the quickest way to meet a byte that is still to come.
        size_t missing = target.length;
        while (missing > 0 && target.data[missing - 1] == round) --missing;
        EXPECT_EQ(missing, 0U) << "of " << target.length;
      });
      a.perform(op::write(source, target));
      b.process.finish();
    }
  }
}

TEST_F(RcTransferStream, QpWithoutReceivesDoesNotHoldUpAnother) {
  open_and_connect();
  const Side other_a = a.sibling();
  const Side other_b = b.sibling();
  connect(other_a, other_b);
  const Ticket waiting = a.post(op::send(a.memory));
  for (int i = 0; i < 3; ++i) expect_delivery(other_a, other_b);
  b.expect(b.receive(b.memory));
  a.expect(waiting);
  b.memory.expect_copy_of(a.memory);
}

TEST_F(RcTransferStream, ManyQpsShareOneCq) {
  open();
  std::set<uint32_t> senders;
  for (ptrdiff_t i = 0; i < 40; ++i) {
    const Side sender = a.sibling({.depth = 1, .cq = a.send_cq});
    connect(sender, b.sibling({.depth = 1, .cq = b.send_cq}));
    sender.post(op::write(a.memory.at(i * 100, 100), b.memory.at(i * 100, 100)));
    senders.insert(sender.qpn);
  }
  while (!senders.empty()) {
    const ibv_wc completion = a.next_completion(a.send_cq);
    EXPECT_EQ(completion.status, IBV_WC_SUCCESS);
    ASSERT_EQ(senders.erase(completion.qp_num), 1U);
  }
  b.memory.first(4000).expect_copy_of(a.memory);
}

class Huge : public TwoSides {
 protected:
  static constexpr size_t kSize = size_t{1} << 31;
  static constexpr size_t kStride = 4093 * sizeof(uint64_t);

  // Not test memory, whose shadow copy would double the cost.
  static Bytes map(const Side& side) {
    return side.run([](const Side& self) {
      void* data = mmap(nullptr, kSize + kPageSize, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      madvise(data, kSize, MADV_HUGEPAGE);
      const Bytes bytes{self.process, static_cast<uint8_t*>(data), kSize + 1,
                        reinterpret_cast<uint64_t>(data)};
      return bytes.registered(self.pd).first(kSize);
    });
  }
  static uint64_t& word_at(const Bytes& bytes, size_t offset) {
    return *reinterpret_cast<uint64_t*>(bytes.data + offset);
  }
  static void stamp(const Bytes& bytes, uint64_t salt) {
    bytes.process.run([=] {
      for (size_t back = 8; back <= kSize; back += kStride)
        word_at(bytes, kSize - back) = back + salt;
    });
  }
  static bool is_stamped(const Bytes& bytes, uint64_t salt) {
    return bytes.process.run([=] {
      for (size_t back = 8; back <= kSize; back += kStride) {
        if (word_at(bytes, kSize - back) != back + salt) return false;
      }
      return word_at(bytes, kSize) == 0;
    });
  }
  ibv_wc perform_slowly(const Request& request) {
    a.post(request);
    ibv_wc completion{.status = IBV_WC_GENERAL_ERR};
    eventually([&] { return a.poll(a.send_cq, completion); }, 200s);
    return completion;
  }
};

TEST_F(Huge, TwoGibibytesMoveByEveryOperationAndOneByteMoreFails) {
  open_and_connect({}, {.mtu = port_of(open_device()).active_mtu, .timeout = 20});
  ASSERT_EQ(port_of(a.context).max_msg_sz, kSize);
  const Bytes here = map(a);
  const Bytes there = map(b);

  stamp(here, 1);
  const Ticket receive = b.receive(there);
  ASSERT_EQ(perform_slowly(op::send(here)).status, IBV_WC_SUCCESS);
  EXPECT_EQ(b.expect(receive).byte_len, kSize);
  EXPECT_TRUE(is_stamped(there, 1));

  stamp(here, 2);
  ASSERT_EQ(perform_slowly(op::write(here, there)).status, IBV_WC_SUCCESS);
  EXPECT_TRUE(is_stamped(there, 2));

  stamp(there, 3);
  EXPECT_EQ(perform_slowly(op::read(here, there)).byte_len, kSize);
  EXPECT_TRUE(is_stamped(here, 3));

  a.perform(op::write({here, a.memory.first(1)}, there), IBV_WC_LOC_LEN_ERR);
  here.deregister();
  munmap(here.data, kSize + kPageSize);
}

}  // namespace weft::test
