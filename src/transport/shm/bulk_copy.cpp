#include "transport/shm/bulk_copy.h"

#include <algorithm>

#include "os/clock.h"

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

namespace weft::shm {
namespace {

void copy_past_caches(std::byte* to, const std::byte* from, size_t bytes) {
  size_t done = 0;
#if defined(__x86_64__)
  constexpr size_t kLine = 64;
  done = -reinterpret_cast<uintptr_t>(to) % kLine;
  std::memcpy(to, from, done);
  for (; bytes - done >= kLine; done += kLine) {
    auto* const line = reinterpret_cast<__m128i*>(to + done);
    const auto* const source = reinterpret_cast<const __m128i*>(from + done);
#pragma GCC unroll 4
    for (size_t i = 0; i < kLine / sizeof *line; ++i)
      _mm_stream_si128(line + i, _mm_loadu_si128(source + i));
  }
  _mm_sfence();  // A release store alone does not order these.
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

}  // namespace

void BulkCopier::copy_bulk(std::byte* to, const std::byte* from, size_t bytes) {
  constexpr uint32_t kCopiesPerTrial = 128;
  const bool trial = ++copies_ % kCopiesPerTrial == 0;
  const bool bypass = (nanoseconds_per_mib_[1] < nanoseconds_per_mib_[0]) != trial;

  const os::Time start = os::now();
  if (bypass) {
    copy_past_caches(to, from, bytes);
  } else {
    std::memcpy(to, from, bytes);
  }
  const uint64_t cost = (static_cast<uint64_t>((os::now() - start).count()) << 20) / bytes;

  // One slow copy may be an interrupt or a page fault, so the estimate rises only by steps.
  uint64_t& estimate = nanoseconds_per_mib_[bypass ? 1 : 0];
  estimate =
      trial || estimate == 0 ? cost : std::min((3 * estimate + cost) / 4, estimate + estimate / 4);
}

}  // namespace weft::shm
