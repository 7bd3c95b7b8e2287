#include "wire/mad.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <set>

#include "wire/mad_addressing.h"
#include "wire/packet.h"
#include "wire/pcap_reader.h"

namespace weft::wire {
namespace {

std::vector<Mad> mads_in(const std::string& path) {
  std::vector<Mad> mads;
  for (test::CapturedDatagram& datagram : test::read_pcap(path)) {
    Packet packet;
    EXPECT_EQ(parse(datagram.bytes, packet), ParseError::kNone);
    if (packet.destination_qpn != kManagementQpn) continue;
    std::copy(packet.payload.begin(), packet.payload.end(), mads.emplace_back().begin());
  }
  return mads;
}

TEST(Mad, EveryOneFromSoftRoceEncodesToTheSameBytes) {
  std::set<CmType> types;
  for (const auto& file : std::filesystem::directory_iterator(WEFT_CAPTURES)) {
    if (file.path().extension() != ".pcap") continue;
    for (const Mad& mad : mads_in(file.path())) {
      const auto message = decode_mad(mad);
      ASSERT_TRUE(message) << file;
      EXPECT_EQ(encode_mad(*message), mad) << file;
      types.insert(message->type);
    }
  }
  EXPECT_GE(types.size(), 6U);
}

TEST(Mad, FieldsOfACapturedHandshake) {
  const std::vector<Mad> mads = mads_in(WEFT_CAPTURES "/rping-v4.pcap");
  const CmMessage request = decode_mad(mads.at(0)).value();
  EXPECT_EQ(request.sender_id, 0x1886e6b7U);
  EXPECT_EQ(request.qpn, 0x11U);
  EXPECT_EQ(request.starting_psn, 0x9097c7U);
  EXPECT_EQ(request.path_mtu, 3);
  EXPECT_EQ(request.retry_count, 7);
  EXPECT_EQ(request.max_cm_retries, 15);
  EXPECT_EQ(request.flow_label, 0x16584U);
  EXPECT_EQ(request.ack_timeout, 19);

  const RequestAddresses addresses = read_addresses(request).value();
  EXPECT_EQ(addresses.space, PortSpace::kTcp);
  EXPECT_EQ(addresses.source.to_string(), "10.77.0.3");
  EXPECT_EQ(addresses.source_port, 0x8ec2);
  EXPECT_EQ(addresses.destination_port, 7174);
  CmMessage ours;
  write_addresses(ours, addresses);
  EXPECT_EQ(ours.private_data, request.private_data);
  EXPECT_EQ(ours.service_id, request.service_id);

  const CmMessage reply = decode_mad(mads.at(1)).value();
  EXPECT_EQ(reply.receiver_id, request.sender_id);
  EXPECT_EQ(reply.qpn, 0x1dU);
  EXPECT_EQ(reply.starting_psn, 0x02f8daU);
  EXPECT_EQ(reply.target_ack_delay, 15);
  EXPECT_EQ(reply.rnr_retry_count, 7);
}

TEST(Mad, AVendorIdSurvivesBeingSplit) {
  for (const CmType type : {CmType::kReq, CmType::kRep, CmType::kSidrRep}) {
    const auto again =
        decode_mad(encode_mad({.type = type, .qpn = 0xffffff, .vendor_id = 0x123456}));
    EXPECT_EQ(again.value().vendor_id, 0x123456U);
    EXPECT_EQ(again.value().qpn, 0xffffffU);
  }
}

TEST(Mad, OtherDatagramsAreRefused) {
  const Mad good = encode_mad({});
  EXPECT_FALSE(decode_mad(std::span(good).first(255)));
  for (const size_t byte : {0, 1, 2, 3, 16, 17}) {
    Mad bad = good;
    bad[byte] ^= 0x40;
    EXPECT_FALSE(decode_mad(bad)) << byte;
  }
}

}  // namespace
}  // namespace weft::wire
