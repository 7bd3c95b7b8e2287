// Each operation of a reliable connection. All of this holds when packets are lost.
#include <arpa/inet.h>

#include "conformance/fixture.h"

namespace weft::test {

class RcTransfer : public EveryWay {
 protected:
  // Around the inline limit, a packet, a page and likely chunk sizes.
  static constexpr size_t kSizes[] = {1, 3, 8, 63, 65, 257, 1023, 1024, 1025, 4097, 16384, 70001};

  void arrange() override { open_every_way(IBV_QPT_RC); }

  // Gives `transfer` a source and a sink of each size, at odd addresses and with gaps between.
  static void for_each_size(const Side& from, const Side& to,
                            const std::function<void(const Bytes&, const Bytes&)>& transfer) {
    const Bytes source = from.allocate(128 * kKiB);
    const Bytes sink = to.allocate(128 * kKiB);
    ptrdiff_t offset = 1;
    for (const size_t size : kSizes) {
      SCOPED_TRACE(size);
      transfer(source.at(offset + 2, size), sink.at(offset, size));
      sink.at(offset, size).expect_copy_of(source.at(offset + 2, size));
      offset += static_cast<ptrdiff_t>(size) + 16;
    }
  }
};

TEST_P(RcTransfer, SendsOfManySizes) {
  for_each_size(a, b, [&](const Bytes& source, const Bytes& sink) {
    const Ticket receive = b.receive(sink.first(sink.length + 8));
    a.perform(op::send(source));
    const ibv_wc received = b.expect(receive);
    EXPECT_EQ(received.opcode, IBV_WC_RECV);
    EXPECT_EQ(received.byte_len, source.length);
    EXPECT_EQ(received.wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV), 0U);
  });
}

TEST_P(RcTransfer, WritesOfManySizesUseNoReceive) {
  b.receive(b.memory);
  for_each_size(a, b, [&](const Bytes& from, const Bytes& to) { a.perform(op::write(from, to)); });
  b.expect_no_completion(0s);
}

TEST_P(RcTransfer, ReadsOfManySizes) {
  for_each_size(b, a, [&](const Bytes& source, const Bytes& sink) {
    EXPECT_EQ(a.perform(op::read(sink, source)).byte_len, source.length);
  });
  b.expect_no_completion(0s);
}

TEST_P(RcTransfer, SendWithImmediate) {
  const Ticket receive = b.receive(b.memory);
  a.perform(op::send(a.memory.first(3000)).immediate(0x01020304));
  const ibv_wc received = b.expect(receive);
  EXPECT_EQ(received.opcode, IBV_WC_RECV);
  EXPECT_TRUE(received.wc_flags & IBV_WC_WITH_IMM);
  EXPECT_EQ(ntohl(received.imm_data), 0x01020304U);
  b.memory.expect_copy_of(a.memory.first(3000));
}

TEST_P(RcTransfer, WriteWithImmediateUsesAReceiveButNotItsBuffer) {
  const Bytes target = b.memory.at(100, 3000);
  const Ticket receive = b.receive(b.memory.first(16));
  const Ticket write = a.post(op::write(a.memory.first(3000), target).immediate(0xa1b2c3d4));
  const ibv_wc received = b.expect(receive);
  target.expect_copy_of(a.memory);
  EXPECT_EQ(received.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
  EXPECT_EQ(received.byte_len, 3000U);
  EXPECT_TRUE(received.wc_flags & IBV_WC_WITH_IMM);
  EXPECT_EQ(ntohl(received.imm_data), 0xa1b2c3d4);
  a.expect(write);
}

TEST_P(RcTransfer, EmptyMessagesNeedNoBufferOrKey) {
  const Bytes nowhere = b.memory.with_address(0).with_rkey(0);
  const Ticket first = b.receive({});
  const Ticket second = b.receive({});
  a.perform(op::send({}));
  a.perform(op::write({}, nowhere));
  a.perform(op::read({}, nowhere));
  a.perform(op::write({}, nowhere).immediate(5));
  EXPECT_EQ(b.expect(first).byte_len, 0U);
  EXPECT_EQ(b.expect(second).byte_len, 0U);
}

TEST_P(RcTransfer, SendGathersEntriesOfDifferentLengths) {
  const Bytes parts[] = {a.memory.at(500, 100), a.allocate(7), a.memory.at(9, 33)};
  const Ticket receive = b.receive(b.memory);
  a.perform(op::send({parts[0], parts[1], parts[2]}));
  EXPECT_EQ(b.expect(receive).byte_len, 140U);
  b.memory.at(0, 100).expect_copy_of(parts[0]);
  b.memory.at(100, 7).expect_copy_of(parts[1]);
  b.memory.at(107, 33).expect_copy_of(parts[2]);
}

TEST_P(RcTransfer, ReceiveScattersAndLeavesTheRest) {
  const Bytes parts[] = {b.memory.at(9000, 1), b.allocate(1500), b.memory.at(10, 5000),
                         b.memory.at(20000, 100)};
  const Ticket receive = b.receive({parts[0], parts[1], parts[2], parts[3]});
  a.perform(op::send(a.memory.first(4000)));
  b.expect(receive);
  parts[0].expect_copy_of(a.memory);
  parts[1].expect_copy_of(a.memory.at(1, 1500));
  parts[2].expect_copy_of(a.memory.at(1501, 2499));
}

TEST_P(RcTransfer, WriteGathersAndReadScatters) {
  a.perform(op::write({a.memory.at(5000, 1500), a.memory.at(3, 1)}, b.memory));
  b.memory.at(0, 1500).expect_copy_of(a.memory.at(5000, 1500));
  b.memory.at(1500, 1).expect_copy_of(a.memory.at(3, 1));
  a.perform(op::read({a.memory.at(20000, 1), a.memory.at(10000, 2500)}, b.memory.at(8000, 2501)));
  a.memory.at(20000, 1).expect_copy_of(b.memory.at(8000, 1));
  a.memory.at(10000, 2500).expect_copy_of(b.memory.at(8001, 2500));
}

TEST_P(RcTransfer, InlineDataNeedsNoKeyAndIsCopiedAtOnce) {
  const Bytes loose = Bytes::allocate(a.process, a.capacity.max_inline_data);
  const Bytes target = b.memory.at(10000, 30);
  const Ticket send = a.post(op::send(loose).inlined());
  const Ticket write = a.post(op::write({loose.at(20, 10), loose.first(20)}, target).inlined());
  loose.overwrite();
  EXPECT_EQ(b.expect(b.receive(b.memory)).byte_len, loose.length);
  a.expect(send);
  a.expect(write);
  b.memory.expect_copy_of(loose);
  target.expect_copy_of(loose.at(20, 10));
  target.at(10, 20).expect_copy_of(loose);
}

TEST_P(RcTransfer, UnsignaledRequestsAreDoneBeforeALaterCompletion) {
  const Ticket receive = b.receive(b.memory.first(100));
  a.post(op::send(a.memory.first(100)).unsignaled());
  a.post(op::write(a.memory.first(5000), b.memory.at(1000, 5000)).unsignaled());
  a.post(op::read(a.memory.at(10000, 5000), b.memory.at(10000, 5000)).unsignaled());
  a.perform(op::write({}, b.memory));
  a.memory.at(10000, 5000).expect_copy_of(b.memory.at(10000, 5000));
  b.memory.at(1000, 5000).expect_copy_of(a.memory);
  b.expect(receive);
  b.memory.first(100).expect_copy_of(a.memory);
  a.expect_no_completion(0s);
}

TEST_P(RcTransfer, FetchAndAddReturnsTheOldValueAndWraps) {
  const Bytes result = a.memory.at(8, 8);
  const Bytes counter = b.memory.at(64, 8);
  counter.store(0xffffffff);
  EXPECT_EQ(a.perform(op::fetch_add(result, counter, 0x100000001)).byte_len, 8U);
  result.expect_value(0xffffffff);
  a.perform(op::fetch_add(result, counter, UINT64_MAX));
  result.expect_value(0x200000000);
  counter.expect_value(0x1ffffffff);
}

TEST_P(RcTransfer, CompareAndSwapChangesOnlyAMatch) {
  const Bytes result = a.memory.first(8);
  const Bytes word = b.memory.first(8);
  word.store(0x0102030405060708);
  a.perform(op::compare_swap(result, word, 0x05060708, 1));
  result.expect_value(0x0102030405060708);
  word.expect_value(0x0102030405060708);
  a.perform(op::compare_swap(result, word, 0x0102030405060708, 42));
  result.expect_value(0x0102030405060708);
  word.expect_value(42);
}

TEST_P(RcTransfer, FenceHoldsARequestUntilEarlierReadsAreDone) {
  const Bytes staging = a.memory.first(20000);
  const Bytes copy = b.memory.at(30000, 20000);
  const Ticket read = a.post(op::read(staging, b.memory));
  const Ticket write = a.post(op::write(staging, copy).fenced());
  a.expect(read);
  a.expect(write);
  staging.expect_copy_of(b.memory);
  copy.expect_copy_of(b.memory);
}

TEST_P(RcTransfer, RequestsTakeEffectInTheOrderPosted) {
  const Bytes word = b.memory.first(8);
  a.memory.first(8).store(1000);
  // The send has no receive yet, so all that follows must wait behind it.
  const Ticket tickets[] = {a.post(op::send(a.memory.at(100, 8))),
                            a.post(op::write(a.memory.first(8), word)),
                            a.post(op::fetch_add(a.memory.at(8, 8), word, 1)),
                            a.post(op::read(a.memory.at(16, 8), word))};
  pause_for(2ms);
  word.expect_unchanged();
  b.expect(b.receive(word));
  for (const Ticket& ticket : tickets) a.expect(ticket);
  a.memory.at(8, 8).expect_value(1000);
  a.memory.at(16, 8).expect_value(1001);
  word.expect_value(1001);
}

TEST_P(RcTransfer, WriteIsInPlaceBeforeALaterSendArrives) {
  const Ticket receive = b.receive({});
  a.post(op::write(a.memory, b.memory).unsignaled());
  const Ticket send = a.post(op::send({}));
  b.expect(receive);
  b.memory.expect_copy_of(a.memory);
  a.expect(send);
}

TEST_P(RcTransfer, RegionsAreUsableToTheirFirstAndLastByte) {
  const Bytes local = a.memory.at(4093, 4100).registered(a.pd);
  const Bytes remote = b.memory.at(1, 4100).registered(b.pd);
  a.perform(op::write(local, remote));
  remote.expect_copy_of(local);
  a.perform(op::read(local.first(1), remote.at(4099, 1)));
  local.first(1).expect_copy_of(local.at(4099, 1));
}

TEST_P(RcTransfer, EachOperationNeedsOnlyItsOwnAccessRight) {
  const Bytes source = a.allocate(8, 0);
  const Bytes sink = a.allocate(8, IBV_ACCESS_LOCAL_WRITE);
  const Bytes writable = b.allocate(8, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  a.perform(op::write(source, writable));
  a.perform(op::read(sink, writable.registered(b.pd, IBV_ACCESS_REMOTE_READ)));
  a.perform(op::fetch_add(
      sink, writable.registered(b.pd, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC), 0));
  writable.expect_copy_of(source);
  sink.expect_copy_of(source);
}

WEFT_RUN_EVERY_WAY(RcTransfer);

}  // namespace weft::test
