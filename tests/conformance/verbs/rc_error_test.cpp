// Requests that break a rule: which status and which event each side gets. No byte may change.
#include "conformance/fixture.h"

namespace weft::test {

enum class Operation { kWrite, kRead, kAtomic };

void PrintTo(Operation operation, std::ostream* out) {
  constexpr const char* kNames[] = {"Write", "Read", "Atomic"};
  *out << kNames[static_cast<int>(operation)];
}

class RemoteAccess : public Connected<IBV_QPT_RC>, public testing::WithParamInterface<Operation> {
 protected:
  static unsigned needed_right() {
    constexpr unsigned kRights[] = {IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_REMOTE_READ,
                                    IBV_ACCESS_REMOTE_ATOMIC};
    return kRights[static_cast<int>(GetParam())];
  }
  Request access(const Bytes& target) const {
    const Bytes local = a.memory.first(8);
    if (GetParam() == Operation::kAtomic) return op::fetch_add(local, target, 1);
    return GetParam() == Operation::kWrite ? op::write(local, target) : op::read(local, target);
  }
  // One that works comes first, so that whatever remembers keys and rights has done so.
  void succeed_once(const Bytes& target) const {
    target.first(8).store(0);
    a.memory.first(8).store(0);
    a.perform(access(target));
    target.first(8).store(77);
  }
  void expect_denial(const Bytes& target, Here here = {}) const {
    a.perform(access(target), IBV_WC_REM_ACCESS_ERR, here);
    a.expect_state(IBV_QPS_ERR, here);
  }
};

TEST_P(RemoteAccess, WrongKey) { expect_denial(b.memory.with_rkey(wrong(b.memory.rkey))); }

TEST_P(RemoteAccess, KeyWithItsBytesSwapped) {
  expect_denial(b.memory.with_rkey(__builtin_bswap32(b.memory.rkey) | 0x80000000));
}

TEST_P(RemoteAccess, KeyOfADeregisteredRegion) {
  const Bytes gone = b.memory.registered(b.pd);
  succeed_once(gone);
  gone.deregister();
  b.memory.registered(b.pd);
  expect_denial(gone);
}

TEST_P(RemoteAccess, KeyOfAnotherDomain) { expect_denial(b.memory.registered(b.another_pd())); }

TEST_P(RemoteAccess, BeforeTheRegion) { expect_denial(b.memory.at(-8, 8)); }

TEST_P(RemoteAccess, OneByteBeyondTheRegion) {
  expect_denial(b.memory.first(15).registered(b.pd).at(8, 8));
}

TEST_P(RemoteAccess, AddressThatWrapsAround) {
  expect_denial(b.memory.with_address(UINT64_MAX - 7));
}

TEST_P(RemoteAccess, RegionWithoutTheRight) {
  expect_denial(b.memory.registered(b.pd, kFullAccess & ~needed_right()));
}

TEST_P(RemoteAccess, QpWithoutTheRight) {
  succeed_once(b.memory);
  must(b.try_modify({{.qp_access_flags = kRemoteAccess & ~needed_right()}, IBV_QP_ACCESS_FLAGS}));
  a.perform(access(b.memory), IBV_WC_REM_INV_REQ_ERR);
}

TEST_P(RemoteAccess, DenialEndsTheResponderWithAnEvent) {
  const Ticket receive = b.receive(b.memory);
  expect_denial(b.memory.at(-8, 8));
  b.expect_event(IBV_EVENT_QP_ACCESS_ERR, b.qp);
  b.expect_state(IBV_QPS_ERR);
  b.expect(receive, IBV_WC_WR_FLUSH_ERR);
  a.expect_no_event();
}

INSTANTIATE_TEST_SUITE_P(, RemoteAccess,
                         testing::Values(Operation::kWrite, Operation::kRead, Operation::kAtomic),
                         testing::PrintToStringParamName());

using RcError = Connected<IBV_QPT_RC>;

TEST_F(RcError, LongWriteThatEndsOutsideWritesNothing) {
  a.perform(op::write(a.memory, b.memory.at(1, 0)), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(RcError, LongReadThatEndsOutsideReadsNothing) {
  a.perform(op::read(a.memory, b.memory.at(1, 0)), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(RcError, EarlierRequestsSucceedAndLaterOnesAreFlushed) {
  const Ticket receive = a.receive(a.memory);
  const Ticket good = a.post(op::write(a.memory.first(8), b.memory));
  const Ticket bad = a.post(op::write(a.memory.first(8), b.memory.at(-8, 8)).unsignaled());
  const Ticket later = a.post(op::write(a.memory.first(8), b.memory.at(8, 8)).unsignaled());
  a.expect(good);
  a.expect(bad, IBV_WC_REM_ACCESS_ERR);
  a.expect(later, IBV_WC_WR_FLUSH_ERR);
  a.expect(receive, IBV_WC_WR_FLUSH_ERR);
  b.memory.first(8).expect_copy_of(a.memory);
}

TEST_F(RcError, OtherQpsBetweenTheSameProcessesGoOn) {
  const Side other_a = a.sibling();
  const Side other_b = b.sibling();
  connect(other_a, other_b);
  a.perform(op::write(a.memory, b.memory.at(-8, 8)), IBV_WC_REM_ACCESS_ERR);
  expect_delivery(other_a, other_b);
}

TEST_F(RcError, OperationThatTheQpForbidsRaisesARequestError) {
  must(b.try_modify({{.qp_access_flags = 0}, IBV_QP_ACCESS_FLAGS}));
  a.perform(op::write(a.memory.first(8), b.memory), IBV_WC_REM_INV_REQ_ERR);
  b.expect_event(IBV_EVENT_QP_REQ_ERR, b.qp);
  b.expect_state(IBV_QPS_ERR);
}

TEST_F(RcError, MisalignedAtomicIsAnInvalidRequest) {
  a.perform(op::fetch_add(a.memory.first(8), b.memory.at(4, 8), 1), IBV_WC_REM_INV_REQ_ERR);
  b.expect_event(IBV_EVENT_QP_ACCESS_ERR, b.qp);
}

TEST_F(RcError, DeniedWriteWithImmediateIsNotReceived) {
  b.receive({});
  a.perform(op::write(a.memory.first(8), b.memory.at(-8, 8)).immediate(1), IBV_WC_REM_ACCESS_ERR);
  EXPECT_NE(b.next_completion(b.receive_cq).status, IBV_WC_SUCCESS);
}

class LocalAccess : public Connected<IBV_QPT_RC> {
 protected:
  // Each way in which an entry can be wrong, on a fresh connection.
  void for_each_bad_entry(const Side& owner, const std::function<void(const Bytes& entry)>& story) {
    const Bytes gone = owner.memory.registered(owner.pd);
    const Bytes entries[] = {owner.memory.with_lkey(wrong(owner.memory.lkey)),
                             gone,
                             owner.memory.registered(owner.another_pd()),
                             owner.memory.at(-1, 8),
                             owner.memory.first(7).registered(owner.pd),
                             owner.memory.with_address(UINT64_MAX - 3)};
    gone.deregister();
    for (const Bytes& entry : entries) {
      SCOPED_TRACE(&entry - entries);
      a = a.sibling();
      b = b.sibling();
      connect(a, b);
      story(entry.first(8));
    }
  }
};

TEST_F(LocalAccess, BadSourceOfASendFailsOnlyTheSender) {
  for_each_bad_entry(a, [&](const Bytes& entry) {
    b.receive(b.memory);
    a.perform(op::send(entry), IBV_WC_LOC_PROT_ERR);
    a.expect_state(IBV_QPS_ERR);
    b.expect_state(IBV_QPS_RTS);
    b.expect_no_completion(0s);
  });
}

TEST_F(LocalAccess, BadSourceOfAWrite) {
  for_each_bad_entry(a, [&](const Bytes& entry) {
    a.perform(op::write({a.memory.first(8), entry}, b.memory), IBV_WC_LOC_PROT_ERR);
  });
}

TEST_F(LocalAccess, BadSinkOfARead) {
  for_each_bad_entry(
      a, [&](const Bytes& entry) { a.perform(op::read(entry, b.memory), IBV_WC_LOC_PROT_ERR); });
}

TEST_F(LocalAccess, BadSinkOfAnAtomic) {
  for_each_bad_entry(a, [&](const Bytes& entry) {
    a.perform(op::fetch_add(entry, b.memory, 0), IBV_WC_LOC_PROT_ERR);
  });
}

TEST_F(LocalAccess, BadReceiveBufferFailsBothSides) {
  for_each_bad_entry(b, [&](const Bytes& entry) {
    const Ticket receive = b.receive(entry);
    a.perform(op::send(a.memory.first(8)), IBV_WC_REM_OP_ERR);
    b.expect(receive, IBV_WC_LOC_PROT_ERR);
    b.expect_state(IBV_QPS_ERR);
  });
}

TEST_F(LocalAccess, ReadNeedsAWritableSink) {
  a.perform(op::read(a.allocate(8, 0), b.memory), IBV_WC_LOC_PROT_ERR);
}

TEST_F(LocalAccess, ReceiveNeedsAWritableBuffer) {
  const Ticket receive = b.receive(b.allocate(8, IBV_ACCESS_REMOTE_READ));
  a.perform(op::send(a.memory.first(8)), IBV_WC_REM_OP_ERR);
  b.expect(receive, IBV_WC_LOC_PROT_ERR);
}

TEST_F(LocalAccess, BufferDeregisteredAfterItWasPostedIsNotWritten) {
  const Bytes buffer = b.allocate(8);
  const Ticket receive = b.receive(buffer);
  buffer.deregister();
  a.perform(op::send(a.memory.first(8)), IBV_WC_REM_OP_ERR);
  b.expect(receive, IBV_WC_LOC_PROT_ERR);
}

TEST_F(LocalAccess, SourceDeregisteredWhileItsSendWaitsIsNotRead) {
  const Bytes source = a.allocate(8);
  const Ticket blocker = a.post(op::send({}));
  const Ticket send = a.post(op::send(source));
  pause_for(kQuietPeriod);
  source.deregister();
  b.receive({});
  a.expect(blocker);
  a.expect(send, IBV_WC_LOC_PROT_ERR);
}

TEST_F(LocalAccess, ErrorCompletesAfterTheRequestsBeforeIt) {
  const Ticket waiting = a.post(op::send({}));
  const Ticket bad = a.post(op::send(a.memory.at(-1, 8)));
  b.expect(b.receive({}));
  a.expect(waiting);
  a.expect(bad, IBV_WC_LOC_PROT_ERR);
}

TEST_F(LocalAccess, ShortReceiveFailsBothSides) {
  const Bytes buffer = b.memory.first(99);
  buffer.allow_changes();
  const Ticket receive = b.receive(buffer);
  const Ticket next = b.receive(b.memory);
  a.perform(op::send(a.memory.first(100)), IBV_WC_REM_INV_REQ_ERR);
  b.expect(receive, IBV_WC_LOC_LEN_ERR);
  b.expect(next, IBV_WC_WR_FLUSH_ERR);
  a.expect_state(IBV_QPS_ERR);
  b.expect_no_event();
}

TEST_F(LocalAccess, LongMessageStopsAtTheEndOfAShortReceive) {
  const Bytes buffer = b.memory.first(30000);
  buffer.allow_changes();
  b.receive(buffer);
  a.post(op::send(a.memory));
  EXPECT_NE(a.next_completion(a.send_cq).status, IBV_WC_SUCCESS);
  EXPECT_NE(b.next_completion(b.receive_cq).status, IBV_WC_SUCCESS);
}

}  // namespace weft::test
