// What the posting calls refuse, and that a refusal changes nothing.
#include "conformance/fixture.h"

namespace weft::test {

class Posting : public TwoSides {
 protected:
  void arrange() override { open_and_connect({.depth = 7}); }
  Request empty_write() const { return op::write({}, b.memory); }

  template <class WorkRequest>
  static void chain(std::vector<WorkRequest>& list) {
    for (size_t i = 0; i < list.size(); ++i) {
      list[i].wr_id = i;
      list[i].next = i + 1 < list.size() ? &list[i + 1] : nullptr;
    }
  }
};

TEST_F(Posting, ReceiveListIsCutWhereTheQueueIsFull) {
  const uint32_t depth = a.capacity.max_recv_wr;
  std::vector<ibv_recv_wr> list(depth + 2);
  chain(list);
  ibv_recv_wr* refused = nullptr;
  EXPECT_EQ(ibv_post_recv(a.qp, list.data(), &refused), ENOMEM);
  EXPECT_EQ(refused - list.data(), depth);
  a.move_to(IBV_QPS_ERR);
  for (uint64_t id = 0; id < depth; ++id) a.expect({id, IBV_WC_RECV}, IBV_WC_WR_FLUSH_ERR);
  a.expect_no_completion();
}

TEST_F(Posting, SendListIsCutWhereTheQueueIsFull) {
  const uint32_t depth = a.capacity.max_send_wr;
  std::vector list(depth + 2, ibv_send_wr{.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED});
  chain(list);
  ibv_send_wr* refused = nullptr;
  EXPECT_EQ(ibv_post_send(a.qp, list.data(), &refused), ENOMEM);
  EXPECT_EQ(refused - list.data(), depth);
  for (uint64_t id = 0; id < depth; ++id) {
    b.expect(b.receive({}));
    a.expect({id, IBV_WC_SEND});
  }
  a.expect_no_completion();
}

TEST_F(Posting, SendSlotsAreFreedByPolling) {
  for (uint32_t i = 1; i < a.capacity.max_send_wr; ++i) a.post(empty_write().unsignaled());
  const Ticket last = a.post(empty_write());
  pause_for(kQuietPeriod);
  EXPECT_EQ(a.try_post(empty_write()), ENOMEM);
  a.expect(last);
  for (uint32_t i = 1; i < a.capacity.max_send_wr; ++i) a.post(empty_write().unsignaled());
  a.perform(empty_write());
}

TEST_F(Posting, UnsignaledRequestsAloneFillTheQueue) {
  for (uint32_t i = 0; i < a.capacity.max_send_wr; ++i) a.post(empty_write().unsignaled());
  a.expect_no_completion();
  EXPECT_EQ(a.try_post(empty_write()), ENOMEM);
}

TEST_F(Posting, ListStopsAtASendWithTooManyEntries) {
  std::vector entries(a.capacity.max_send_sge + 1, a.memory.first(1).sge());
  const Request request = empty_write();
  std::vector list(3, request.classic(0));
  chain(list);
  list[1].sg_list = entries.data();
  list[1].num_sge = static_cast<int>(entries.size());
  ibv_send_wr* refused = nullptr;
  EXPECT_TRUE(is_refusal(ibv_post_send(a.qp, list.data(), &refused)));
  EXPECT_EQ(refused - list.data(), 1);
  a.expect({0, IBV_WC_RDMA_WRITE});
  expect_delivery(a, b);
}

TEST_F(Posting, ReceiveWithTooManyEntriesIsRefused) {
  std::vector entries(a.capacity.max_recv_sge + 1, a.memory.first(1).sge());
  ibv_recv_wr wr{.sg_list = entries.data(), .num_sge = static_cast<int>(entries.size())};
  ibv_recv_wr* refused = nullptr;
  EXPECT_EQ(ibv_post_recv(a.qp, &wr, &refused), EINVAL);
  expect_delivery(b, a);
}

TEST_F(Posting, NegativeEntryCountIsRefused) {
  ibv_send_wr send{.num_sge = -1, .opcode = IBV_WR_SEND};
  ibv_recv_wr receive{.num_sge = -1};
  ibv_send_wr* refused_send = nullptr;
  ibv_recv_wr* refused_receive = nullptr;
  EXPECT_TRUE(is_refusal(ibv_post_send(a.qp, &send, &refused_send)));
  EXPECT_TRUE(is_refusal(ibv_post_recv(a.qp, &receive, &refused_receive)));
  expect_delivery(a, b);
}

TEST_F(Posting, InlineDataBeyondTheGrantIsRefused) {
  const Bytes too_much = a.memory.first(a.capacity.max_inline_data + 1);
  EXPECT_TRUE(is_refusal(a.try_post(op::send(too_much).inlined())));
  expect_delivery(a, b);
}

TEST_F(Posting, UnknownOpcodeIsRefused) {
  EXPECT_EQ(a.try_post(Request({.opcode = IBV_WR_DRIVER1}, {})), EINVAL);
  expect_delivery(a, b);
}

TEST_F(Posting, OpcodesOfOtherTypesOfQpAreRefused) {
  const Side uc = a.sibling({.type = IBV_QPT_UC});
  const Side ud = a.sibling({.type = IBV_QPT_UD});
  uc.connect_to(uc);
  ud.connect_to(ud);
  const Bytes word = a.memory.first(8);
  EXPECT_EQ(uc.try_post(op::read(word, word)), EINVAL);
  EXPECT_EQ(uc.try_post(op::fetch_add(word, word, 1)), EINVAL);
  EXPECT_EQ(ud.try_post(op::write(word, word).to(ud.address_of(ud))), EINVAL);
  expect_delivery(uc, uc);
  expect_delivery(ud, ud);
}

TEST_F(Posting, RequestsAndListsMayBeReusedAtOnce) {
  ibv_sge entry = a.memory.first(100).sge();
  ibv_send_wr wr{7, nullptr, &entry, 1, IBV_WR_SEND, IBV_SEND_SIGNALED};
  ibv_send_wr* refused = nullptr;
  must(ibv_post_send(a.qp, &wr, &refused));
  entry = {};
  wr = {};
  b.expect(b.receive(b.memory));
  a.expect({7, IBV_WC_SEND});
  b.memory.expect_copy_of(a.memory.first(100));
}

TEST_F(Posting, SignalAllCompletesEveryRequest) {
  const Side side = a.sibling({.signal_all = true});
  side.connect_to(side);
  side.perform(op::write({}, a.memory).unsignaled());
}

class BatchPosting : public TwoSides {
 protected:
  void arrange() override {
    open_and_connect({.form = Form::kExtended, .depth = 7});
    qp = ibv_qp_to_qp_ex(a.qp);
  }
  void build_writes(uint32_t count) const {
    ibv_wr_start(qp);
    for (uint32_t id = 0; id < count; ++id) {
      op::write(a.memory.at(id, 1), b.memory.at(id, 1)).build(qp, id);
    }
  }

  ibv_qp_ex* qp = nullptr;
};

TEST_F(BatchPosting, NothingRunsUntilTheBatchIsComplete) {
  build_writes(3);
  pause_for(kQuietPeriod);
  b.memory.expect_unchanged();
  must(ibv_wr_complete(qp));
  for (uint64_t id = 0; id < 3; ++id) a.expect({id, IBV_WC_RDMA_WRITE});
  b.memory.first(3).expect_copy_of(a.memory);
}

TEST_F(BatchPosting, AbortDiscardsTheBatch) {
  build_writes(3);
  ibv_wr_abort(qp);
  expect_delivery(a, b);
}

TEST_F(BatchPosting, BatchThatOverfillsTheQueueIsDiscardedWhole) {
  build_writes(a.capacity.max_send_wr + 1);
  EXPECT_EQ(ibv_wr_complete(qp), ENOMEM);
  expect_delivery(a, b);
}

TEST_F(BatchPosting, BatchWithABadRequestIsDiscardedWhole) {
  build_writes(2);
  op::send(a.memory.first(a.capacity.max_inline_data + 1)).inlined().build(qp, 2);
  EXPECT_TRUE(is_refusal(ibv_wr_complete(qp)));
  expect_delivery(a, b);
}

TEST_F(BatchPosting, ClassicPostsShareTheQueue) {
  build_writes(1);
  must(ibv_wr_complete(qp));
  const Request request = op::write({}, b.memory);
  ibv_send_wr wr = request.classic(1);
  ibv_send_wr* refused = nullptr;
  must(ibv_post_send(a.qp, &wr, &refused));
  a.expect({0, IBV_WC_RDMA_WRITE});
  a.expect({1, IBV_WC_RDMA_WRITE});
  b.memory.first(1).expect_copy_of(a.memory);
}

TEST_F(BatchPosting, ClassicQpHasNoExtendedForm) {
  EXPECT_TRUE(ibv_qp_to_qp_ex(a.sibling().qp) == nullptr);
}

}  // namespace weft::test
