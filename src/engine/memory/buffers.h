// Part of a scatter/gather list, checked against its keys and turned into addresses.
#pragma once

#include <infiniband/verbs.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <span>

#include "engine/limits.h"
#include "engine/memory/keys.h"

namespace weft::engine {

using Bytes = std::span<const std::byte>;

// memcpy, with no call for the lengths that flags and counters have.
inline void copy_short(std::byte* destination, const std::byte* source, size_t length) {
  constexpr size_t kWord = 8;
  if (length >= kWord && length <= 2 * kWord) {
    std::memcpy(destination, source, kWord);
    std::memcpy(destination + length - kWord, source + length - kWord, kWord);
  } else {
    std::memcpy(destination, source, length);
  }
}

void copy_long_incoming(std::byte* destination, const std::byte* source, size_t length);

// memcpy, for a source that another core has just written.
inline void copy_incoming(std::byte* destination, const std::byte* source, size_t length) {
  constexpr size_t kLongBytes = 8192;
  if (length < kLongBytes) {
    copy_short(destination, source, length);
  } else {
    copy_long_incoming(destination, source, length);
  }
}

// Valid only until the engine is next unlocked, since a region may then be deregistered.
class Buffers {
 public:
  Buffers() {}  // NOLINT(modernize-use-equals-default): the array must stay uninitialised.

  void assign(const std::byte* data, size_t length) {
    pieces_[0] = {const_cast<std::byte*>(data), length};
    count_ = length == 0 ? 0 : 1;
    size_ = length;
  }

  // Takes `length` bytes from `offset` in `list`, which must be that long. `access` supplies the
  // right and the domain; if it returns false, `access` has become the one that was refused.
  bool resolve(const KeyTable& keys, std::span<const ibv_sge> list, uint64_t offset,
               uint64_t length, Access& access);

  std::span<const iovec> pieces() const { return {pieces_.data(), count_}; }
  size_t size() const { return size_; }

  void copy_to(std::byte* destination) const {
    for (const iovec& piece : pieces()) {
      std::memcpy(destination, piece.iov_base, piece.iov_len);
      destination += piece.iov_len;
    }
  }

  // copy_to(), for a write.
  void copy_tail_last_to(std::byte* destination) const;

  void fill_from(const std::byte* source) const {
    for (const iovec& piece : pieces()) {
      copy_incoming(static_cast<std::byte*>(piece.iov_base), source, piece.iov_len);
      source += piece.iov_len;
    }
  }

  // fill_from(), for a source that is probably in our own caches.
  void fill_from_nearby(const std::byte* source) const {
    for (const iovec& piece : pieces()) {
      std::memcpy(piece.iov_base, source, piece.iov_len);
      source += piece.iov_len;
    }
  }

 private:
  bool resolve_any(const KeyTable& keys, std::span<const ibv_sge> list, uint64_t offset,
                   uint64_t length, Access& access);

  std::array<iovec, kMaxSges> pieces_;
  size_t count_ = 0;
  size_t size_ = 0;
};

[[gnu::always_inline]] inline bool Buffers::resolve(const KeyTable& keys,
                                                    std::span<const ibv_sge> list, uint64_t offset,
                                                    uint64_t length, Access& access) {
  if (list.size() != 1 || length == 0) return resolve_any(keys, list, offset, length, access);
  access.key = list[0].lkey;
  access.address = list[0].addr + offset;
  access.length = length;
  const std::byte* const memory = keys.translate(access);
  assign(memory, length);
  return memory != nullptr;
}

inline uint64_t total_length(std::span<const ibv_sge> list) {
  uint64_t total = 0;
  for (const ibv_sge& sge : list) total += sge.length;
  return total;
}

// Programs spin on the end of a write to see it arrive, so this many bytes there are stored last.
inline constexpr size_t kWriteTailBytes = 8;

void copy_tail_last(std::byte* destination, Bytes source);

}  // namespace weft::engine
