// The text of a libsdp.conf.

#include "api/sdp/config/rules.h"
#include "fuzz/target.h"
#include "os/error.h"

namespace weft::fuzz::sdp_rules {
namespace {

void run(Input input) {
  try {
    const sdp::Rules rules = sdp::parse_rules(text_of(input), "file");
    for (const sdp::Rule& rule : rules.uses) {
      verify(rule.prefix <= 128 && rule.first_port <= rule.last_port, "a rule's ranges make sense");
    }
    rules.choose(sdp::Role::kServer, "nginx", os::IpAddress::loopback_v4(), 80);
  } catch (const os::Error& error) {
    verify(error.code() == EINVAL && std::string_view(error.what()).starts_with("file:"),
           "a refusal names the file");
  }
}

std::vector<Seed> seeds() {
  return {
      seed_of("use both server * *:*\r\nuse tcp client \"a b\" 10.0.0.0/8:1-1023 # Why.\n"),
      seed_of("\xEF\xBB\xBFuse sdp listen ng?n[a-z] [fd00::1] / 64 : 80\nuse sdp connect * *:1"),
      seed_of("log min-level 7 destination file sdp.log\nlog destination syslog\xC2\xA0"),
      seed_of("log destination stderr")};
}

}  // namespace
}  // namespace weft::fuzz::sdp_rules

const weft::fuzz::Target weft::fuzz::kSdpRules{"libsdp-conf", sdp_rules::run, sdp_rules::seeds};
