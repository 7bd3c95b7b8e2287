// Monotonic time. State machines are told the time; only their drivers call now().
#pragma once

#include <chrono>
#include <ctime>

namespace weft::os {

using Duration = std::chrono::nanoseconds;
using Time = std::chrono::time_point<std::chrono::steady_clock, Duration>;

inline constexpr Time kNever = Time::max();

inline Time now() { return std::chrono::steady_clock::now(); }

inline timespec to_timespec(Duration duration) {
  constexpr long kNanosecondsPerSecond = 1'000'000'000;
  return {duration.count() / kNanosecondsPerSecond, duration.count() % kNanosecondsPerSecond};
}

}  // namespace weft::os
