// The CRC-32 of Ethernet and gzip, and arithmetic modulo its polynomial.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace weft::wire {

// Polynomials are in the CRC's bit order: the top bit is the coefficient of x^0.
inline constexpr uint32_t kCrcPolynomial = 0xedb88320;
inline constexpr uint32_t kPolynomialOne = 0x80000000;

constexpr uint32_t times_x(uint32_t value) { return value >> 1 ^ (-(value & 1) & kCrcPolynomial); }

constexpr uint32_t x_to_the(size_t exponent) {
  uint32_t power = kPolynomialOne;
  for (; exponent != 0; --exponent) power = times_x(power);
  return power;
}

// Carries on from `crc`, which is 0 at the start.
uint32_t crc32(uint32_t crc, std::span<const uint8_t> bytes);

}  // namespace weft::wire
