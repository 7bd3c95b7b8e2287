// Packet sequence numbers, which are 24 bits wide and wrap.
#pragma once

#include <cstdint>

namespace weft::engine {

// QP and SRQ numbers are as wide as PSNs.
inline constexpr uint32_t kNumberMask = 0xffffff;

class Psn {
 public:
  Psn() = default;
  constexpr explicit Psn(uint32_t value) : value_(value & kNumberMask) {}

  constexpr uint32_t value() const { return value_; }
  constexpr Psn operator+(uint32_t packets) const { return Psn(value_ + packets); }
  // How far ahead of `other` this is: negative if it is behind.
  constexpr int32_t operator-(Psn other) const {
    return static_cast<int32_t>((value_ - other.value_) << 8) >> 8;
  }
  constexpr bool operator==(const Psn&) const = default;

 private:
  uint32_t value_;
};

}  // namespace weft::engine
