// What ibv_query_device() promises can be had, and one more cannot. The conformance suite has the
// refusals of queues that are too deep or wide, which any adapter must make.

#include "conformance/fixture.h"

namespace weft::test {

class Limits : public Conformance {
 protected:
  void arrange() override {
    context = open_device();
    limits = limits_of(context);
  }

  // Makes objects until there are `limit`.
  template <class Create, class Object>
  static void expect_limit(int limit, const Create& create, int (*destroy)(Object*)) {
    std::vector<Object*> objects;
    while (std::ssize(objects) < limit && objects.emplace_back(create()) != nullptr) {
    }
    ASSERT_NE(objects.back(), nullptr) << "only " << objects.size() - 1 << " of " << limit;
    EXPECT_EQ(error_of(create()), ENOMEM);
    must(destroy(objects.back()));
    ASSERT_NE(objects.back() = create(), nullptr) << "a place that came free cannot be used";
    for (Object* object : objects) must(destroy(object));
  }

  ibv_pd* new_pd() const { return own(ibv_alloc_pd(context)); }
  ibv_cq* new_cq() const { return own(ibv_create_cq(context, 1, nullptr, nullptr, 0)); }

  static ibv_gid group(int number) {
    return {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 239, 9, static_cast<uint8_t>(number >> 8),
             static_cast<uint8_t>(number)}};
  }

  ibv_context* context = nullptr;
  ibv_device_attr limits{};
};

TEST_F(Limits, Domains) {
  expect_limit(
      limits.max_pd, [&] { return ibv_alloc_pd(context); }, ibv_dealloc_pd);
}

TEST_F(Limits, RegionsAndWindowsTogether) {
  ibv_pd* pd = new_pd();
  std::vector<ibv_mw*> windows;
  for (int i = 0; i < limits.max_mw; ++i) {
    ASSERT_NE(windows.emplace_back(ibv_alloc_mw(pd, IBV_MW_TYPE_2)), nullptr) << i;
  }
  EXPECT_EQ(error_of(ibv_alloc_mw(pd, IBV_MW_TYPE_1)), ENOMEM);
  char byte = 0;
  expect_limit(
      limits.max_mr, [&] { return ibv_reg_mr(pd, &byte, 1, 0); }, ibv_dereg_mr);
  for (ibv_mw* window : windows) must(ibv_dealloc_mw(window));
}

TEST_F(Limits, CompletionQueues) {
  const auto create = [&] { return ibv_create_cq(context, 1, nullptr, nullptr, 0); };
  expect_limit(limits.max_cq, create, ibv_destroy_cq);
  EXPECT_GE(own(ibv_create_cq(context, limits.max_cqe, nullptr, nullptr, 0))->cqe, limits.max_cqe);
}

TEST_F(Limits, SharedReceiveQueues) {
  ibv_pd* pd = new_pd();
  ibv_srq_init_attr attributes{.attr = {1, 1}};
  expect_limit(
      limits.max_srq, [&] { return ibv_create_srq(pd, &attributes); }, ibv_destroy_srq);
  attributes.attr = {static_cast<uint32_t>(limits.max_srq_wr),
                     static_cast<uint32_t>(limits.max_srq_sge)};
  own(ibv_create_srq(pd, &attributes));
}

TEST_F(Limits, QueuePairs) {
  ibv_pd* pd = new_pd();
  ibv_cq* cq = new_cq();
  ibv_qp_init_attr attributes{nullptr, cq, cq, nullptr, {1, 1, 1, 1}, IBV_QPT_RC};
  expect_limit(
      limits.max_qp, [&] { return ibv_create_qp(pd, &attributes); }, ibv_destroy_qp);
  const auto depth = static_cast<uint32_t>(limits.max_qp_wr);
  const auto width = static_cast<uint32_t>(limits.max_sge);
  attributes.cap = {depth, depth, width, width};
  own(ibv_create_qp(pd, &attributes));
}

TEST_F(Limits, TheDeepestQueuesHoldAllTheyPromise) {
  const auto depth = static_cast<uint32_t>(limits.max_qp_wr);
  const Side a = Side::open(Process::self(), {.depth = depth, .cq_depth = limits.max_qp_wr});
  a.connect_to(a);
  for (uint32_t i = 0; i < depth; ++i) must(a.try_receive({}));
  EXPECT_EQ(a.try_receive({}), ENOMEM);
  for (uint32_t i = 0; i < depth; ++i) must(a.try_post(op::send({})));
  EXPECT_EQ(a.try_post(op::send({})), ENOMEM);
  for (ibv_cq* cq : {a.send_cq, a.receive_cq}) {
    for (uint32_t i = 0; i < depth; ++i) ASSERT_EQ(a.next_completion(cq).status, IBV_WC_SUCCESS);
  }
}

TEST_F(Limits, AddressHandles) {
  ibv_pd* pd = new_pd();
  const Gid gid = usable_gid(context);
  ibv_ah_attr path = path_between(gid, gid.value);
  expect_limit(
      limits.max_ah, [&] { return ibv_create_ah(pd, &path); }, ibv_destroy_ah);
}

TEST_F(Limits, DeviceMemory) {
  ibv_device_attr_ex extended{};
  must(ibv_query_device_ex(context, nullptr, &extended));
  ibv_alloc_dm_attr size{.length = extended.max_dm_size};
  own(ibv_alloc_dm(context, &size));
  size.length = 1;
  EXPECT_EQ(error_of(ibv_alloc_dm(context, &size)), ENOMEM);
}

TEST_F(Limits, MulticastGroupsAndTheirMembers) {
  ibv_pd* pd = new_pd();
  ibv_cq* cq = new_cq();
  ibv_qp_init_attr attributes{nullptr, cq, cq, nullptr, {1, 1, 1, 1}, IBV_QPT_UD};
  std::vector<ibv_qp*> qps(limits.max_mcast_qp_attach);
  for (ibv_qp*& qp : qps) qp = own(ibv_create_qp(pd, &attributes));
  ASSERT_EQ(limits.max_total_mcast_qp_attach, limits.max_mcast_grp * limits.max_mcast_qp_attach);
  const auto for_each_pair = [&](int (*change)(ibv_qp*, const ibv_gid*, uint16_t)) {
    for (int number = 0; number < limits.max_mcast_grp; ++number) {
      const ibv_gid gid = group(number);
      for (ibv_qp* qp : qps) must(change(qp, &gid, 0));
    }
  };
  for_each_pair(ibv_attach_mcast);
  const ibv_gid full = group(0);
  const ibv_gid extra = group(limits.max_mcast_grp);
  EXPECT_EQ(ibv_attach_mcast(own(ibv_create_qp(pd, &attributes)), &full, 0), ENOMEM);
  EXPECT_EQ(ibv_attach_mcast(qps[0], &extra, 0), ENOMEM);
  for_each_pair(ibv_detach_mcast);
}

}  // namespace weft::test
