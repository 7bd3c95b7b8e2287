#include "wire/crc32.h"

#include <gtest/gtest.h>

#include <vector>

#include "wire/packet.h"

namespace weft::wire {
namespace {

TEST(Crc32, AgreesWithLongDivisionAtEveryLength) {
  constexpr uint32_t kStart = 0x12345678;
  std::vector<uint8_t> bytes;
  uint32_t remainder = ~kStart;
  while (bytes.size() <= kMaxPacketBytes) {
    ASSERT_EQ(crc32(kStart, bytes), ~remainder) << bytes.size();
    remainder ^= bytes.emplace_back(static_cast<uint8_t>(bytes.size() * 37 + (remainder >> 9)));
    for (int bit = 0; bit < 8; ++bit) remainder = times_x(remainder);
  }
}

}  // namespace
}  // namespace weft::wire
