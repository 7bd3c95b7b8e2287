#include <gtest/gtest.h>

#include "engine/qp/message.h"
#include "engine/qp/psn.h"

namespace weft::engine {

TEST(Psn, WrapsAt24Bits) {
  EXPECT_EQ((Psn(0xfffffe) + 3).value(), 1U);
  EXPECT_EQ(Psn(1) - Psn(0xfffffe), 3);
  EXPECT_EQ(Psn(0xfffffe) - Psn(1), -3);
}

TEST(Packets, CoverTheMessage) {
  EXPECT_EQ(packets_for(0, IBV_MTU_1024), 1U);
  EXPECT_EQ(packets_for(1024, IBV_MTU_1024), 1U);
  EXPECT_EQ(packets_for(1025, IBV_MTU_1024), 2U);
  EXPECT_EQ(packets_for(1U << 31, IBV_MTU_256), 1U << 23);
}

TEST(RnrDelay, FollowsTheSpecificationsTable) {
  const std::pair<uint8_t, long> microseconds[] = {
      {0, 655'360}, {1, 10}, {2, 20}, {3, 30}, {5, 60}, {12, 640}, {19, 7'680}, {31, 491'520}};
  for (const auto& [code, expected] : microseconds) {
    EXPECT_EQ(rnr_delay(code), std::chrono::microseconds(expected)) << int{code};
  }
}

}  // namespace weft::engine
