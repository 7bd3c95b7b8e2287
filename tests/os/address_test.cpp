#include "os/address.h"

#include <gtest/gtest.h>

#include "os/interfaces.h"

namespace weft::os {

TEST(IpAddress, SurvivesTextAndSockaddr) {
  for (const char* text : {"10.1.2.3", "fd00::2", "::1", "0.0.0.0"}) {
    const IpAddress address = IpAddress::parse(text).value();
    EXPECT_EQ(address.to_string(), text);
    const sockaddr_storage storage = address.to_sockaddr(80);
    EXPECT_EQ(IpAddress::from_sockaddr(reinterpret_cast<const sockaddr*>(&storage)), address);
  }
  EXPECT_FALSE(IpAddress::parse("10.1.2"));
}

TEST(IpAddress, KnowsItsKind) {
  EXPECT_TRUE(IpAddress::parse("127.9.9.9")->is_loopback());
  EXPECT_FALSE(IpAddress::parse("::7f00:1")->is_loopback());
  EXPECT_TRUE(IpAddress::parse("239.1.1.1")->is_multicast());
  EXPECT_TRUE(IpAddress::parse("ff0e::1")->is_multicast());
  EXPECT_FALSE(IpAddress::parse("240.1.1.1")->is_multicast());
  EXPECT_TRUE(IpAddress::parse("fe80::1")->is_link_local());
}

TEST(HostAddresses, StartWithLoopback) {
  EXPECT_EQ(host_addresses().at(0).address.to_string(), "127.0.0.1");
}

}  // namespace weft::os
