// The connection manager's times. An exponent n stands for 4.096 us * 2^n.
#pragma once

#include <algorithm>
#include <cstdint>

#include "os/clock.h"

namespace weft::cm {

// The same as Linux uses.
inline constexpr uint8_t kResponseTime = 20;  // 4.3 s.
inline constexpr uint8_t kServiceTime = 24;   // 69 s, which an MRA asks for.
inline constexpr uint8_t kPacketLifetime = 16;
inline constexpr uint8_t kMaxRetries = 15;

// Linux waits a whole response time before it sends again, which makes one lost packet cost four
// seconds. We start here and double, and give up no sooner than it would.
inline constexpr os::Duration kFirstResend = std::chrono::milliseconds(50);

constexpr os::Duration duration_of(uint8_t exponent) {
  return os::Duration(int64_t{4096} << exponent);
}

// A peer chooses some times, and must be able neither to make us spin nor to tie us up for hours.
constexpr os::Duration duration_within(uint8_t exponent, uint8_t most) {
  return duration_of(std::clamp(exponent, kPacketLifetime, most));
}

}  // namespace weft::cm
