// Each API as a client of each API.
#include <cstdio>

#include "api/common/provider.h"
#include "api/interop/peers.h"
#include "os/text.h"

namespace weft::test {

struct Api {
  const char* name;
  std::unique_ptr<Peer> (*make)(int family);
};

constexpr Api kApis[] = {{"Nd1", make_nd1_peer},
                         {"Nd2", make_nd2_peer},
                         {"WinVerbs", make_winverbs_peer},
                         {"RdmaCm", make_rdmacm_peer}};

static void shake_hands(Peer& client, Peer& server) {
  client.request(server.listen(), "from the client");
  EXPECT_STREQ(server.reply("from the server").c_str(), "from the client");
  EXPECT_STREQ(client.confirm().c_str(), "from the server");
  server.await_confirmation();
}

static void expect_all_transfers(Peer& from, Peer& to) {
  to.post_receive();
  strcpy(from.memory(), "sent");
  EXPECT_TRUE(from.send());
  EXPECT_TRUE(to.await_receive());
  EXPECT_STREQ(to.memory(), "sent");

  const Exposure exposed = to.expose();
  strcpy(from.memory(), "written");
  EXPECT_TRUE(from.write(exposed));
  EXPECT_STREQ(to.memory(), "written");
  strcpy(to.memory(), "read");
  EXPECT_TRUE(from.read(exposed));
  EXPECT_STREQ(from.memory(), "read");
}

class Pairings : public ApiTest, public testing::WithParamInterface<std::tuple<int, int, int>> {};

TEST_P(Pairings, ConnectExchangeAndDisconnect) {
  const int family = std::get<2>(GetParam());
  if (!own_address(family).size()) GTEST_SKIP() << "the device has no address of that family";
  const auto client = kApis[std::get<0>(GetParam())].make(family);
  const auto server = kApis[std::get<1>(GetParam())].make(family);
  shake_hands(*client, *server);
  expect_all_transfers(*client, *server);
  expect_all_transfers(*server, *client);
  client->start_disconnect();
  server->answer_disconnect();
  client->await_disconnect();
}

INSTANTIATE_TEST_SUITE_P(Each, Pairings,
                         testing::Combine(testing::Range(0, 4), testing::Range(0, 4),
                                          testing::Values(AF_INET, AF_INET6)),
                         [](const auto& pairing) {
                           return std::string(kApis[std::get<0>(pairing.param)].name) + "To" +
                                  kApis[std::get<1>(pairing.param)].name +
                                  (std::get<2>(pairing.param) == AF_INET ? "" : "OverIpv6");
                         });

using OtherProcess = ApiTest;

TEST_F(OtherProcess, RdmaCoresOwnClientIsServedByEachApi) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "rdma_client cannot load sanitized libraries";
#endif
  const bool soft = api::provider().kind == api::ProviderKind::kSoft;
  for (const auto make : {make_nd1_peer, make_nd2_peer, make_winverbs_peer}) {
    const auto server = make(AF_INET);
    const SocketAddress address = server->listen();
    const std::string command = os::format("timeout 60 {} rdma_client -s {} -p {} >/dev/null",
                                           soft ? "'" WEFT_COMMAND "' run --" : "",
                                           address.ip().to_string(), ntohs(address.port()));
    FILE* client = popen(command.c_str(), "w");
    server->post_receive();
    server->reply("");
    server->await_confirmation();
    EXPECT_TRUE(server->await_receive());
    EXPECT_TRUE(server->send());
    server->answer_disconnect();
    EXPECT_EQ(pclose(client), 0);
  }
}

using Tokens = ApiTest;

TEST_F(Tokens, AreInNetworkOrderForAVerbsPeer) {
  const auto owner = make_nd2_peer(AF_INET), reader = make_rdmacm_peer(AF_INET);
  shake_hands(*reader, *owner);
  const Exposure exposed = owner->expose();
  const Exposure unconverted{exposed.address, __builtin_bswap32(exposed.key)};
  if (exposed.key == unconverted.key) GTEST_SKIP() << "the token reads the same both ways";
  EXPECT_TRUE(reader->read(exposed));
  EXPECT_FALSE(reader->read(unconverted));
}

}  // namespace weft::test
