// Each API as a client of each API.
#include "api/interop/peers.h"

namespace weft::test {

struct Api {
  const char* name;
  std::unique_ptr<Peer> (*make)();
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

class Pairings : public ApiTest, public testing::WithParamInterface<std::tuple<int, int>> {};

TEST_P(Pairings, ConnectExchangeAndDisconnect) {
  const auto client = kApis[std::get<0>(GetParam())].make();
  const auto server = kApis[std::get<1>(GetParam())].make();
  shake_hands(*client, *server);
  expect_all_transfers(*client, *server);
  expect_all_transfers(*server, *client);
  client->start_disconnect();
  server->answer_disconnect();
  client->await_disconnect();
}

INSTANTIATE_TEST_SUITE_P(Each, Pairings,
                         testing::Combine(testing::Range(0, 4), testing::Range(0, 4)),
                         [](const auto& pairing) {
                           return std::string(kApis[std::get<0>(pairing.param)].name) + "To" +
                                  kApis[std::get<1>(pairing.param)].name;
                         });

using Tokens = ApiTest;

TEST_F(Tokens, AreInNetworkOrderForAVerbsPeer) {
  const auto owner = make_nd2_peer(), reader = make_rdmacm_peer();
  shake_hands(*reader, *owner);
  const Exposure exposed = owner->expose();
  const Exposure unconverted{exposed.address, __builtin_bswap32(exposed.key)};
  if (exposed.key == unconverted.key) GTEST_SKIP() << "the token reads the same both ways";
  EXPECT_TRUE(reader->read(exposed));
  EXPECT_FALSE(reader->read(unconverted));
}

}  // namespace weft::test
