#include "api/sdp/config/rules.h"

#include <gtest/gtest.h>

#include "os/error.h"

namespace weft::sdp {
namespace {

Family for_client(const std::string& text, const char* address, uint16_t port) {
  return parse_rules(text, "f").choose(Role::kClient, "redis-cli", *os::IpAddress::parse(address),
                                       port);
}

TEST(SdpRules, TheFirstMatchWinsAndNoMatchMeansBoth) {
  const std::string text =
      "use tcp server * *:*\n"
      "use tcp connect curl *:*\n"
      "use tcp client redis-* 10.1.0.0/15:6000-6379\n"
      "use sdp client * 10.0.0.0/8:*\n"
      "use tcp client * fd00::/8:80\n"
      "use sdp client * [::1]:80\n";
  EXPECT_EQ(for_client(text, "10.0.9.9", 6379), Family::kTcp);
  EXPECT_EQ(for_client(text, "10.0.9.9", 6380), Family::kSdp);
  EXPECT_EQ(for_client(text, "10.2.0.0", 6379), Family::kSdp);
  EXPECT_EQ(for_client(text, "fd12::1", 80), Family::kTcp);
  EXPECT_EQ(for_client(text, "::1", 80), Family::kSdp);
  EXPECT_EQ(for_client(text, "11.0.0.1", 80), Family::kBoth);
  EXPECT_EQ(for_client("# no rules\nlog min-level 7 destination syslog\n", "::1", 1), Family::kSdp);
}

TEST(SdpRules, ReadsFilesAsPeopleSaveThem) {
  for (const char* text :
       {"\xEF\xBB\xBFuse tcp client * *:80\r\n", "\r\r# why\ruse tcp client * *:80",
        "\tUSE  Tcp\tClient * *:80 # why\n\n", "use tcp client \"*\" * : 79 - 81",
        "use\xC2\xA0tcp client * 1.2.3.4 / 0:80"}) {
    EXPECT_EQ(for_client(text, "1.2.3.4", 80), Family::kTcp) << text;
  }
}

TEST(SdpRules, ABadLineIsNamedWithItsNumberAndFault) {
  const std::vector<std::pair<std::string, std::string>> lines{
      {"usa sdp", "'usa'"},
      {"use udp client * *:*", "'udp'"},
      {"use sdp client *:*", "ADDRESS:PORT"},
      {"use sdp client * localhost:80", "'localhost'"},
      {"use sdp client * 1.2.3.4/33:80", "'33'"},
      {"use sdp client * *:65536", "'65536'"},
      {"use sdp client * *:90-80", "'80'"},
      {"use sdp client * *:80 90", "'90'"},
      {"log min-level 0", "'0'"},
      {"log destination file", "name"},
  };
  for (const auto& [line, fault] : lines) {
    try {
      parse_rules("# one\r\n\r\n" + line, "my.conf");
      ADD_FAILURE() << line;
    } catch (const os::Error& error) {
      const std::string message = error.what();
      EXPECT_TRUE(message.starts_with("my.conf:3: ") && message.find(fault) != message.npos)
          << message;
    }
  }
  EXPECT_THROW(parse_rules(std::string("\xFF\xFEu\0s\0", 6), "f"), os::Error);
}

}  // namespace
}  // namespace weft::sdp
