// The two halves of a connection between hosts. Neither can run alone, so both are disabled:
// tests/transport/roce/test_rxe.py starts them, and gives the client SERVER="ADDRESS PORT".
#include <sstream>

#include "api/interop/peers.h"
#include "os/address.h"

namespace weft::test {

// Sends the way to its memory, and waits until the peer is done with that.
static void lend_memory(Peer& peer) {
  static_assert(sizeof(Exposure) <= Peer::kMessage);
  const Exposure exposed = peer.expose();
  memcpy(peer.memory(), &exposed, sizeof exposed);
  peer.post_receive();
  ASSERT_TRUE(peer.send());
  ASSERT_TRUE(peer.await_receive());
  EXPECT_STREQ(peer.memory(), "sent");
}

static void borrow_memory(Peer& peer) {
  peer.post_receive();
  ASSERT_TRUE(peer.await_receive());
  Exposure exposed{};
  memcpy(&exposed, peer.memory(), sizeof exposed);
  strcpy(peer.memory(), "written");
  ASSERT_TRUE(peer.write(exposed));
  strcpy(peer.memory(), "forgotten");
  ASSERT_TRUE(peer.read(exposed));
  EXPECT_STREQ(peer.memory(), "written");
  strcpy(peer.memory(), "sent");
  ASSERT_TRUE(peer.send());
}

static void serve_another_host(Peer& server) {
  const SocketAddress address = server.listen();
  printf("port %d is listening\n", ntohs(address.port()));
  fflush(stdout);
  EXPECT_STREQ(server.reply("from the server").c_str(), "from the client");
  server.await_confirmation();
  borrow_memory(server);
  lend_memory(server);
  server.start_disconnect();
  server.await_disconnect();
}

static void call_another_host(Peer& client) {
  const char* server = getenv("SERVER");
  std::string host;
  uint16_t port = 0;
  ASSERT_TRUE(server != nullptr && std::istringstream(server) >> host >> port);
  SocketAddress address = own_address().with_port(htons(port));
  reinterpret_cast<sockaddr_in*>(address.get())->sin_addr = os::IpAddress::parse(host).value().v4();
  client.request(address, "from the client");
  EXPECT_STREQ(client.confirm().c_str(), "from the server");
  lend_memory(client);
  borrow_memory(client);
  client.answer_disconnect();
}

using DISABLED_AcrossHosts = ApiTest;

TEST_F(DISABLED_AcrossHosts, Nd2Server) { serve_another_host(*make_nd2_peer(AF_INET)); }
TEST_F(DISABLED_AcrossHosts, Nd2Client) { call_another_host(*make_nd2_peer(AF_INET)); }
TEST_F(DISABLED_AcrossHosts, RdmaCmServer) { serve_another_host(*make_rdmacm_peer(AF_INET)); }
TEST_F(DISABLED_AcrossHosts, RdmaCmClient) { call_another_host(*make_rdmacm_peer(AF_INET)); }

}  // namespace weft::test
