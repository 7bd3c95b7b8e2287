// Which addresses the APIs serve in a virtual partition. These cases are disabled, since they need
// the partitions that programs/test_partitions.py makes.
#include <algorithm>

#include "api/support/nd_side.h"
#include "api/support/wv_side.h"
#include "os/interfaces.h"

namespace weft::test {

class DISABLED_InPartition : public ApiTest {
 protected:
  static std::vector<SocketAddress> others() {
    std::vector<SocketAddress> addresses{parse_address("10.9.0.2"), parse_address("10.9.0.77")};
    for (const os::InterfaceAddress& entry : os::host_addresses()) {
      addresses.push_back(parse_address(entry.address.to_string()));
    }
    return addresses;
  }

  static HRESULT resolve(const char* remote, SocketAddress& local) {
    const SocketAddress address = parse_address(remote);
    SIZE_T size = sizeof local;
    return NdResolveAddress(address.get(), address.size(), local.get(), &size);
  }

  const std::vector<SocketAddress> own{parse_address("10.9.0.1"), parse_address("fd09::1")};
};

TEST_F(DISABLED_InPartition, ExactlyItsAddressesAreListed) {
  EXPECT_TRUE(listed_addresses(ND_QUERY_EXCLUDE_NDv1_ADDRESSES) == own);
  EXPECT_TRUE(listed_addresses(ND_QUERY_EXCLUDE_NDv2_ADDRESSES) == own);
}

TEST_F(DISABLED_InPartition, NoOtherAddressOpensOrBinds) {
  const NdSide side;
  const WvSide winverbs;
  for (const SocketAddress& other : others()) {
    SCOPED_TRACE(other.ip().to_string());
    ComPtr<IND2Adapter> adapter;
    ComPtr<INDAdapter> old_adapter;
    WV_DEVICE_ADDRESS place;
    EXPECT_STATUS(NdOpenAdapter(IID_IND2Adapter, other.get(), other.size(), Out(adapter)),
                  ND_INVALID_ADDRESS);
    EXPECT_STATUS(NdOpenV1Adapter(other.get(), other.size(), Out(old_adapter)), ND_INVALID_ADDRESS);
    EXPECT_STATUS(side.connector->Bind(other.get(), size_of(other)), ND_INVALID_ADDRESS);
    EXPECT_STATUS(winverbs.provider->TranslateAddress(other.get(), &place), WV_NOT_FOUND);
    EXPECT_STATUS(winverbs.endpoint->BindAddress(other.get()), WV_INVALID_ADDRESS);
  }
}

TEST_F(DISABLED_InPartition, OtherPartitionsAreReachedFromItsAddresses) {
  SocketAddress local;
  for (const char* remote : {"10.9.0.1", "10.9.0.2", "fd09::2"}) {
    EXPECT_STATUS(resolve(remote, local), ND_SUCCESS) << remote;
    EXPECT_TRUE(local == own[parse_address(remote).family() == AF_INET6]) << remote;
  }
  EXPECT_STATUS(resolve("10.9.0.77", local), ND_NETWORK_UNREACHABLE);
  EXPECT_STATUS(resolve("127.0.0.1", local), ND_INVALID_ADDRESS);
}

TEST_F(DISABLED_InPartition, AnAddressIsServedWhileItIsBound) {
  const NdSide keeps_the_device_open;
  const SocketAddress added = parse_address("10.9.0.3");
  run_weft("partition bind a 10.9.0.3");
  EXPECT_EQ(std::ranges::count(listed_addresses(0), added), 2);
  EXPECT_STATUS(NdCheckAddress(added.get(), added.size()), ND_SUCCESS);
  run_weft("partition unbind a 10.9.0.3");
  EXPECT_EQ(std::ranges::count(listed_addresses(0), added), 0);
  EXPECT_STATUS(NdCheckAddress(added.get(), added.size()), ND_INVALID_ADDRESS);
}

TEST_F(DISABLED_InPartition, NothingIsServedWhileItsDeviceIsRemoved) {
  ComPtr<IWVProvider> winverbs;
  MUST(WvGetObject(IID_IWVProvider, Out(winverbs)));
  run_weft("fault remove a");
  SIZE_T size = 0;
  EXPECT_TRUE(listed_addresses(0).empty());
  EXPECT_STATUS(NdCheckAddress(own[0].get(), own[0].size()), ND_INVALID_ADDRESS);
  EXPECT_STATUS(winverbs->QueryDeviceList(nullptr, &size), WV_SUCCESS);
  EXPECT_EQ(size, 0u);
  run_weft("fault restore a");
  EXPECT_STATUS(NdCheckAddress(own[0].get(), own[0].size()), ND_SUCCESS);
}

TEST_F(DISABLED_InPartition, ACutLinkFailsAConnectThatMayBeTriedAgain) {
  NdSide side;
  const SocketAddress unused_port = parse_address("10.9.0.2").with_port(htons(7000));
  run_weft("fault cut a b");
  EXPECT_STATUS(side.connect(unused_port)->wait(), ND_HOST_UNREACHABLE);
  run_weft("fault heal a b");
  EXPECT_STATUS(side.connect(unused_port)->wait(), ND_CONNECTION_REFUSED);
}

TEST_F(DISABLED_InPartition, WinVerbsHearsOfItsPort) {
  const WvSide side;
  for (const auto& [command, state] :
       {std::pair("down", WvPortDown), std::pair("up", WvPortActive)}) {
    DWORD flags = 0;
    WV_PORT_ATTRIBUTES port;
    Op* notified = START(side.device->Notify(1, op, &flags));
    run_weft(std::string("fault ") + command + " a");
    EXPECT_STATUS(notified->wait(), WV_SUCCESS);
    EXPECT_EQ(flags, DWORD{WV_EVENT_STATE});
    MUST(side.device->QueryPort(1, &port));
    EXPECT_EQ(port.State, state);
  }
}

}  // namespace weft::test
