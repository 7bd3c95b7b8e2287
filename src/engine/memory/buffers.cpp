#include "engine/memory/buffers.h"

#include <algorithm>
#include <atomic>

namespace weft::engine {

// The string instruction that memcpy would use fetches too few lines ahead to hide their distance.
void copy_long_incoming(std::byte* destination, const std::byte* source, size_t length) {
  constexpr size_t kLine = 64;
  constexpr size_t kAhead = 2048;
  size_t done = 0;
  for (; done + kAhead < length; done += kLine) {
    __builtin_prefetch(source + done + kAhead);
    std::memcpy(destination + done, source + done, kLine);
  }
  std::memcpy(destination + done, source + done, length - done);
}

bool Buffers::resolve_any(const KeyTable& keys, std::span<const ibv_sge> list, uint64_t offset,
                          uint64_t length, Access& access) {
  count_ = 0;
  size_ = length;
  for (const ibv_sge& sge : list) {
    if (length == 0) break;
    if (offset >= sge.length) {
      offset -= sge.length;
      continue;
    }
    access.key = sge.lkey;
    access.address = sge.addr + offset;
    access.length = std::min(length, sge.length - offset);
    std::byte* const memory = keys.translate(access);
    if (memory == nullptr) return false;
    pieces_[count_++] = {memory, access.length};
    length -= access.length;
    offset = 0;
  }
  return true;
}

void Buffers::copy_tail_last_to(std::byte* destination) const {
  for (const iovec& piece : pieces()) {
    const Bytes source(static_cast<const std::byte*>(piece.iov_base), piece.iov_len);
    const size_t body = source.size() - std::min(source.size(), kWriteTailBytes);
    // Ours is near, so this beats copy_incoming().
    if (body != 0) std::memcpy(destination, source.data(), body);
    copy_tail_last(destination + body, source.subspan(body));
    destination += source.size();
  }
}

void copy_tail_last(std::byte* destination, Bytes source) {
  const size_t body = source.size() - std::min(source.size(), kWriteTailBytes);
  if (body != 0) copy_incoming(destination, source.data(), body);
  std::byte* const tail = destination + body;

  if (source.size() >= kWriteTailBytes &&
      reinterpret_cast<uintptr_t>(tail) % kWriteTailBytes == 0) {
    uint64_t word = 0;
    std::memcpy(&word, &source[body], sizeof word);
    __atomic_store_n(reinterpret_cast<uint64_t*>(tail), word, __ATOMIC_RELEASE);
    return;
  }
  for (size_t i = body; i < source.size(); ++i) {
    __atomic_store_n(reinterpret_cast<uint8_t*>(destination + i), static_cast<uint8_t>(source[i]),
                     __ATOMIC_RELEASE);
  }
}

}  // namespace weft::engine
