#include "os/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <memory>

#include "os/thread.h"

namespace weft::os {
namespace {

bool memory_map_allows(uint64_t start, uint64_t end, PageAccess access) {
  const NoCancellation no_cancellation;
  const std::unique_ptr<FILE, int (*)(FILE*)> maps(fopen("/proc/self/maps", "re"), fclose);
  if (!maps) return msync(reinterpret_cast<void*>(start), end - start, MS_ASYNC) == 0;

  uint64_t low = 0;
  uint64_t high = 0;
  char modes[5];
  while (fscanf(maps.get(), "%" SCNx64 "-%" SCNx64 " %4s%*[^\n]", &low, &high, modes) == 3) {
    if (high <= start) continue;
    const bool allowed = access == PageAccess::kWrite ? modes[1] == 'w' : modes[0] == 'r';
    if (low > start || !allowed) return false;
    if (high >= end) return true;
    start = high;
  }
  return false;
}

}  // namespace

bool populate_pages(uint64_t address, size_t length, PageAccess access) {
  if (length == 0) return true;
  const uint64_t end = address + length;
  if (end < address) return false;
  const uint64_t start = address - address % static_cast<uint64_t>(getpagesize());

  // Linux has had this advice since 5.14. An empty range tells whether it is understood.
  const int advice = access == PageAccess::kWrite ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
  const int saved_errno = errno;
  const bool usable = madvise(reinterpret_cast<void*>(start), end - start, advice) == 0 ||
                      (madvise(nullptr, 0, advice) != 0 && memory_map_allows(start, end, access));
  errno = saved_errno;
  return usable;
}

}  // namespace weft::os
