// Storage for a circular queue of work requests.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "os/cache_line.h"

namespace weft::engine {

// A power-of-two number of slots, each a `Header` and then `trailing_bytes` of its own. Slots are
// named by counters that wrap. They start uninitialised, so deep queues cost only what they use.
template <class Header>
class Slots {
 public:
  Slots() = default;
  Slots(uint32_t wanted, size_t trailing_bytes)
      : count_(wanted == 0 ? 0 : std::bit_ceil(wanted)),
        slot_bytes_((sizeof(Header) + trailing_bytes + 7) / 8 * 8),
        lines_(std::make_unique_for_overwrite<Line[]>((count_ * slot_bytes_ + sizeof(Line) - 1) /
                                                      sizeof(Line))) {}

  uint32_t count() const { return count_; }

  Header& operator[](uint32_t index) const {
    return *reinterpret_cast<Header*>(reinterpret_cast<std::byte*>(lines_.get()) +
                                      (index & (count_ - 1)) * slot_bytes_);
  }

 private:
  // Whole lines, so that none is shared with another thread's queue.
  struct alignas(os::kCacheLine) Line {
    std::array<std::byte, os::kCacheLine> bytes;
  };

  uint32_t count_ = 0;
  size_t slot_bytes_ = 0;
  std::unique_ptr<Line[]> lines_;
};

}  // namespace weft::engine
