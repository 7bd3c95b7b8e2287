#include "os/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "os/memory_map.h"

namespace weft::os {
namespace {

bool memory_map_allows(uint64_t start, uint64_t end, PageAccess access) {
  const std::vector<MappedRange> map = read_memory_map();
  if (map.empty()) return msync(reinterpret_cast<void*>(start), end - start, MS_ASYNC) == 0;
  const int needed = access == PageAccess::kWrite ? PROT_WRITE : PROT_READ;
  return covers(map, start, end,
                [needed](const MappedRange& range) { return (range.protection & needed) != 0; });
}

}  // namespace

// An empty range tells whether the advice is understood.
bool can_populate_pages() { return madvise(nullptr, 0, MADV_POPULATE_WRITE) == 0; }

bool populate_pages(uint64_t address, size_t length, PageAccess access) {
  if (length == 0) return true;
  const uint64_t end = address + length;
  if (end < address) return false;
  const uint64_t start = address - address % static_cast<uint64_t>(getpagesize());

  const int advice = access == PageAccess::kWrite ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
  const int saved_errno = errno;
  const bool usable = madvise(reinterpret_cast<void*>(start), end - start, advice) == 0 ||
                      (!can_populate_pages() && memory_map_allows(start, end, access));
  errno = saved_errno;
  return usable;
}

}  // namespace weft::os
