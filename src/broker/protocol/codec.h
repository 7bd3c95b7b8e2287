// Messages as bytes, field by field, in the host's byte order. A structure takes part by listing
// its fields: `void fields(auto& visit) { visit(a, b); }`.
#pragma once

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "os/address.h"
#include "os/error.h"
#include "wire/mad.h"

namespace weft::broker {

using Bytes = std::vector<std::byte>;

template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

class Writer {
 public:
  void operator()(const auto&... values) { (put(values), ...); }
  Bytes take() { return std::move(bytes_); }

 private:
  static constexpr size_t kUsualSize = 512;

  void put_raw(const void* data, size_t size) {
    if (size == 0) return;
    bytes_.reserve(kUsualSize);
    bytes_.resize(bytes_.size() + size);
    std::memcpy(bytes_.data() + bytes_.size() - size, data, size);
  }
  void put(const os::IpAddress& address) { put_raw(address.bytes.data(), address.bytes.size()); }
  void put(const wire::CmMessage& message) {
    const wire::Mad mad = wire::encode_mad(message);
    put_raw(mad.data(), mad.size());
  }
  template <class T>
  void put(const std::optional<T>& item) {
    put(item.has_value());
    if (item) put(*item);
  }
  void put(const std::string& text) {
    put(static_cast<uint32_t>(text.size()));
    put_raw(text.data(), text.size());
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(static_cast<uint32_t>(items.size()));
    if constexpr (Number<T>) {
      put_raw(items.data(), items.size() * sizeof(T));
    } else {
      for (const T& item : items) put(item);
    }
  }
  template <class T>
  void put(const T& value) {
    if constexpr (Number<T>) {
      put_raw(&value, sizeof value);
    } else {
      const_cast<T&>(value).fields(*this);
    }
  }

  Bytes bytes_;
};

// Throws EPROTO if the bytes run out.
class Reader {
 public:
  explicit Reader(std::span<const std::byte> bytes) : rest_(bytes) {}

  void operator()(auto&... values) { (get(values), ...); }
  bool empty() const { return rest_.empty(); }

  template <class T>
  T read() {
    T value{};
    get(value);
    return value;
  }

 private:
  void require(size_t size) const {
    if (size > rest_.size()) os::fail(EPROTO, "a broker message is cut short");
  }
  void get_raw(void* data, size_t size) {
    if (size == 0) return;
    require(size);
    std::memcpy(data, rest_.data(), size);
    rest_ = rest_.subspan(size);
  }
  size_t get_count() {
    const auto count = read<uint32_t>();
    require(count);
    return count;
  }
  void get(bool& flag) { flag = read<uint8_t>() != 0; }
  void get(os::IpAddress& address) { get_raw(address.bytes.data(), address.bytes.size()); }
  void get(wire::CmMessage& message) {
    wire::Mad mad;
    get_raw(mad.data(), mad.size());
    const auto decoded = wire::decode_mad(mad);
    if (!decoded) os::fail(EPROTO, "a broker message holds a malformed CM message");
    message = *decoded;
  }
  template <class T>
  void get(std::optional<T>& item) {
    item.reset();
    if (read<bool>()) get(item.emplace());
  }
  void get(std::string& text) {
    text.resize(get_count());
    get_raw(text.data(), text.size());
  }
  template <class T>
  void get(std::vector<T>& items) {
    items.resize(get_count());
    if constexpr (Number<T>) {
      get_raw(items.data(), items.size() * sizeof(T));
    } else {
      for (T& item : items) get(item);
    }
  }
  template <class T>
  void get(T& value) {
    if constexpr (Number<T>) {
      get_raw(&value, sizeof value);
    } else {
      value.fields(*this);
    }
  }

  std::span<const std::byte> rest_;
};

Bytes encode(const auto&... values) {
  Writer writer;
  writer(values...);
  return writer.take();
}

}  // namespace weft::broker
