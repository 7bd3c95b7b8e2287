// Storage for a circular queue of work requests.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace weft::engine {

// A power-of-two number of slots, each a `Header` and then `trailing_bytes` of its own. Slots are
// named by counters that wrap. They start uninitialised, so deep queues cost only what they use.
template <class Header>
class Slots {
 public:
  Slots() = default;
  Slots(uint32_t wanted, size_t trailing_bytes)
      : count_(wanted == 0 ? 0 : std::bit_ceil(wanted)),
        words_per_slot_((sizeof(Header) + trailing_bytes + 7) / 8),
        words_(std::make_unique_for_overwrite<uint64_t[]>(count_ * words_per_slot_)) {}

  uint32_t count() const { return count_; }

  Header& operator[](uint32_t index) const {
    return *reinterpret_cast<Header*>(&words_[(index & (count_ - 1)) * words_per_slot_]);
  }

 private:
  uint32_t count_ = 0;
  size_t words_per_slot_ = 0;
  std::unique_ptr<uint64_t[]> words_;
};

}  // namespace weft::engine
