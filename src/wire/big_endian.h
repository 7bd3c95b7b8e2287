// Reading and writing the big-endian fields of packet headers, in order.
#pragma once

#include <endian.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace weft::wire {

// Neither class checks bounds: a header's length is checked once, before it is walked.
class FieldReader {
 public:
  explicit FieldReader(const uint8_t* at) : at_(at) {}

  uint8_t u8() { return *at_++; }
  uint16_t u16() { return be16toh(raw<uint16_t>()); }
  uint32_t u32() { return be32toh(raw<uint32_t>()); }
  uint64_t u64() { return be64toh(raw<uint64_t>()); }

  // The bytes as they stand.
  template <class Value>
  Value raw() {
    Value value;
    std::memcpy(&value, at_, sizeof value);
    at_ += sizeof value;
    return value;
  }

 private:
  const uint8_t* at_;
};

class FieldWriter {
 public:
  explicit FieldWriter(uint8_t* at) : at_(at) {}

  void u8(uint8_t value) { *at_++ = value; }
  void u16(uint16_t value) { raw(htobe16(value)); }
  void u32(uint32_t value) { raw(htobe32(value)); }
  void u64(uint64_t value) { raw(htobe64(value)); }

  template <class Value>
  void raw(const Value& value) {
    std::memcpy(at_, &value, sizeof value);
    at_ += sizeof value;
  }

  uint8_t* position() const { return at_; }

 private:
  uint8_t* at_;
};

}  // namespace weft::wire
