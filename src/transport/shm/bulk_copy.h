// Copying long payloads into a ring, in whichever way is faster just now.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace weft::shm {

// Between cores that share a cache, ordinary stores are fastest. Between others, each line must be
// taken back from the consumer, and stores that bypass the caches are several times faster. Threads
// and virtual CPUs move, so this times both ways as it goes.
class BulkCopier {
 public:
  void copy(std::byte* to, const void* from, size_t bytes) {
    if (bytes < kBulkBytes) {
      std::memcpy(to, from, bytes);
    } else {
      copy_bulk(to, static_cast<const std::byte*>(from), bytes);
    }
  }

 private:
  static constexpr size_t kBulkBytes = 4096;

  void copy_bulk(std::byte* to, const std::byte* from, size_t bytes);

  std::array<uint64_t, 2> nanoseconds_per_mib_{};  // With ordinary stores, and bypassing.
  uint32_t copies_ = 0;
};

// Starts to take a cache line from its reader, so that a later store to it does not wait.
inline void prefetch_for_write(const void* line) {
#if defined(__x86_64__)
  asm volatile("prefetchw %0" : : "m"(*static_cast<const char*>(line)));
#else
  __builtin_prefetch(line, 1);
#endif
}

}  // namespace weft::shm
