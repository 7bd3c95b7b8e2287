// Packet sequence numbers, which wrap at 24 bits.
#pragma once

#include <cstdint>

namespace weft::wire {

class Psn {
 public:
  Psn() = default;
  constexpr explicit Psn(uint32_t value) : value_(value & kMask) {}

  constexpr uint32_t value() const { return value_; }

  constexpr Psn operator+(uint32_t count) const { return Psn(value_ + count); }
  constexpr Psn operator-(uint32_t count) const { return Psn(value_ - count); }
  constexpr Psn& operator+=(uint32_t count) { return *this = *this + count; }

  // How far this is ahead of `other`. Half of the circle is the past, and gives a negative result.
  constexpr int32_t operator-(Psn other) const {
    return static_cast<int32_t>((value_ - other.value_) << 8) >> 8;
  }

  // How many steps forward lead from `earlier` to this.
  constexpr uint32_t since(Psn earlier) const { return (value_ - earlier.value_) & kMask; }

  constexpr bool operator==(const Psn&) const = default;

 private:
  static constexpr uint32_t kMask = 0xffffff;
  uint32_t value_;
};

}  // namespace weft::wire
