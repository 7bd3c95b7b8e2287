// Ids without a channel, whose calls block, and the endpoints built on them.
#include <rdma/rdma_verbs.h>

#include "conformance/cm/fixture.h"

namespace weft::test {

class CmSynchronous : public Listening {
 protected:
  static rdma_cm_id* create_endpoint(const Address& where, int flags) {
    const rdma_addrinfo hints{.ai_flags = flags, .ai_port_space = RDMA_PS_TCP};
    rdma_addrinfo* found = nullptr;
    must(rdma_getaddrinfo(where.host().c_str(), std::to_string(where.port()).c_str(), &hints,
                          &found));
    ibv_qp_init_attr attributes{.cap = {4, 4, 1, 1, 16}, .sq_sig_all = 1};
    rdma_cm_id* endpoint = nullptr;
    must(rdma_create_ep(&endpoint, found, nullptr, &attributes));
    rdma_freeaddrinfo(found);
    return endpoint;
  }
};

TEST_F(CmSynchronous, EndpointsConnectAndExchangeAMessage) {
  const Process other = listener.process;
  rdma_cm_id* passive = other.run([any = address.with_port(0)] {
    rdma_cm_id* endpoint = create_endpoint(any, RAI_PASSIVE);
    must(rdma_listen(endpoint, 1));
    return endpoint;
  });
  const uint16_t port = other.run([passive] { return ntohs(rdma_get_src_port(passive)); });
  other.start([passive] {
    rdma_cm_id* accepted = nullptr;
    must(rdma_get_request(passive, &accepted));
    EXPECT_EQ(accepted->event->event, RDMA_CM_EVENT_CONNECT_REQUEST);
    must(rdma_accept(accepted, nullptr));
    char greeting[] = "hello";
    must(rdma_post_send(accepted, nullptr, greeting, sizeof greeting, nullptr, IBV_SEND_INLINE));
    ibv_wc sent{};
    EXPECT_EQ(rdma_get_send_comp(accepted, &sent), 1);
    EXPECT_EQ(sent.status, IBV_WC_SUCCESS);
    rdma_destroy_ep(accepted);
    rdma_destroy_ep(passive);
  });

  rdma_cm_id* active = create_endpoint(address.with_port(port), 0);
  EXPECT_TRUE(active->recv_cq->cq_context == active && active->send_cq->cq_context == active);
  char text[16] = {};
  ibv_mr* region = rdma_reg_msgs(active, text, sizeof text);
  must(rdma_post_recv(active, nullptr, text, sizeof text, region));
  must(rdma_connect(active, nullptr));
  EXPECT_EQ(active->event->event, RDMA_CM_EVENT_ESTABLISHED);
  ibv_wc received{};
  EXPECT_EQ(rdma_get_recv_comp(active, &received), 1);
  EXPECT_STREQ(text, "hello");
  other.finish();
  EXPECT_EQ(rdma_disconnect(active), 0);
  EXPECT_EQ(rdma_dereg_mr(region), 0);
  rdma_destroy_ep(active);
}

TEST_F(CmSynchronous, RejectionIsARefusedConnection) {
  listener.close();
  rdma_cm_id* active = create_endpoint(address, 0);
  EXPECT_EQ(error_of(rdma_connect(active, nullptr)), ECONNREFUSED);
  EXPECT_EQ(active->event->status, kRejectedNoListener);
  rdma_destroy_ep(active);
}

TEST_F(CmSynchronous, IdMigratesToAChannelAndBack) {
  client = {Process::self(), own(rdma_create_event_channel())};
  must(rdma_create_id(nullptr, &client.id, nullptr, RDMA_PS_TCP));
  own(client.id);
  must(rdma_resolve_addr(client.id, nullptr, address.get(), 5000));
  EXPECT_EQ(client.id->event->event, RDMA_CM_EVENT_ADDR_RESOLVED);
  must(rdma_migrate_id(client.id, client.channel));
  must(rdma_resolve_route(client.id, 5000));
  client.expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
  must(rdma_migrate_id(client.id, nullptr));
  client.create_qp();
  listener.close();
  EXPECT_EQ(client.try_connect(), ECONNREFUSED);
}

}  // namespace weft::test
