#include "engine/memory/buffers.h"

#include <algorithm>
#include <atomic>

namespace weft::engine {

// The string instruction that memcpy would use fetches too few lines ahead to hide their distance.
void copy_long_incoming(std::byte* destination, const std::byte* source, size_t length) {
  constexpr size_t kLine = 64;
  constexpr size_t kAhead = 1024;
  size_t done = 0;
  for (; done + kAhead < length; done += kLine) {
    __builtin_prefetch(source + done + kAhead);
    std::memcpy(destination + done, source + done, kLine);
  }
  std::memcpy(destination + done, source + done, length - done);
}

void Buffers::copy_tail_last_to(std::byte* destination) const {
  for (const iovec& piece : pieces()) {
    const Bytes source(static_cast<const std::byte*>(piece.iov_base), piece.iov_len);
    const size_t body = source.size() - std::min(source.size(), kWriteTailBytes);
    std::memcpy(destination, source.data(), body);  // Ours is near, so this beats copy_incoming().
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
