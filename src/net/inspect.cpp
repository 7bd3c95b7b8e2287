#include "net/inspect.h"

#include "os/log.h"

namespace weft::net {
namespace {

Verdict refuse_packet(const Train& train, Verdict verdict, std::string_view reason) {
  // Not an error of this program's, and anyone on the network can cause it.
  if (os::log_enabled(os::LogLevel::kDebug)) {
    os::log(os::LogLevel::kDebug, "dropped a packet from {}: {}", train.envelope.source.to_string(),
            reason);
  }
  return verdict;
}

}  // namespace

Verdict Inspector::inspect(size_t index, wire::Packet& packet) {
  const std::span<uint8_t> bytes = train_.packet(index);
  if (const wire::ParseError error = wire::parse(bytes, packet); error != wire::ParseError::kNone) {
    return refuse_packet(train_, Verdict::kMalformed, wire::describe(error));
  }
  if (!icrc_ || icrc_->packet_bytes() != bytes.size()) icrc_.emplace(train_.envelope, bytes.size());
  const auto ip_id = icrc_->verify(bytes.data(), static_cast<uint16_t>(ip_id_ + 1));
  if (!ip_id) return refuse_packet(train_, Verdict::kBadIcrc, "its ICRC is wrong");
  ip_id_ = *ip_id;

  constexpr uint16_t kFullMemberBit = 0x8000;
  if ((packet.pkey | kFullMemberBit) != wire::kDefaultPkey) {
    return refuse_packet(train_, Verdict::kMalformed, "it is for another partition");
  }
  return Verdict::kGood;
}

}  // namespace weft::net
