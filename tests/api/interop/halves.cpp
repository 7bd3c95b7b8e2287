#include "api/interop/halves.h"

#include <sstream>

namespace weft::test {

// NetworkDirect does not retry a send that finds no receive. So the halves take turns, and each
// posts a receive before it sends what the other will answer.

static void lend_memory(Peer& peer) {
  static_assert(sizeof(Exposure) <= Peer::kMessage);
  const Exposure exposed = peer.expose();
  memcpy(peer.memory(), &exposed, sizeof exposed);
  ASSERT_TRUE(peer.send());
}

static void borrow_memory(Peer& peer) {
  ASSERT_TRUE(peer.await_receive());
  Exposure exposed{};
  memcpy(&exposed, peer.memory(), sizeof exposed);
  strcpy(peer.memory(), "written");
  ASSERT_TRUE(peer.write(exposed));
  strcpy(peer.memory(), "forgotten");
  ASSERT_TRUE(peer.read(exposed));
  EXPECT_STREQ(peer.memory(), "written");
}

void play_server(Peer& server) {
  server.post_receive();
  EXPECT_STREQ(server.reply("from the server").c_str(), "from the client");
  server.await_confirmation();
  borrow_memory(server);
  server.post_receive();
  lend_memory(server);
  ASSERT_TRUE(server.await_receive());
  EXPECT_STREQ(server.memory(), "sent");
  server.answer_disconnect();
}

static void play_client(Peer& client, const SocketAddress& server) {
  client.request(server, "from the client");
  EXPECT_STREQ(client.confirm().c_str(), "from the server");
  client.post_receive();
  lend_memory(client);
  borrow_memory(client);
  strcpy(client.memory(), "sent");
  ASSERT_TRUE(client.send());
  client.start_disconnect();
  client.await_disconnect();
}

static std::string setting(const char* name) {
  const char* value = getenv(name);
  if (!value) throw std::runtime_error(std::string(name) + " is not set");
  return value;
}

using DISABLED_Half = ApiTest;

TEST_F(DISABLED_Half, Server) {
  const auto server = make_peer(setting("API"));
  printf("port %d is listening\n", ntohs(server->listen().port()));
  fflush(stdout);
  play_server(*server);
}

TEST_F(DISABLED_Half, Client) {
  std::string host;
  uint16_t port = 0;
  ASSERT_TRUE(std::istringstream(setting("SERVER")) >> host >> port);
  const SocketAddress server = parse_address(host).with_port(htons(port));
  play_client(*make_peer(setting("API"), server.family()), server);
}

}  // namespace weft::test
