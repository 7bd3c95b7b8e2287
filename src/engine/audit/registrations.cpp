#include "engine/audit/registrations.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <unistd.h>

#include "engine/names.h"
#include "fabric/findings.h"
#include "os/process_state.h"
#include "os/text.h"

namespace weft::engine {
namespace {

// The kernel counts whole pages, and counts them again for each region.
uint64_t bytes_in_pages(uint64_t address, uint64_t length) {
  const auto page = static_cast<uint64_t>(getpagesize());
  return ((address + length + page - 1) / page - address / page) * page;
}

}  // namespace

void Registrations::pin(uint64_t address, uint64_t length) {
  pinned_bytes_ += bytes_in_pages(address, length);
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || pinned_bytes_ <= limit.rlim_cur ||
      os::has_capability(CAP_IPC_LOCK)) {
    return;
  }
  fabric::report_finding(
      "memlock",
      os::format("{} has registered {} KiB, over its memlock limit of {} KiB, so on hardware "
                 "ibv_reg_mr fails with ENOMEM; register less, or raise ulimit -l",
                 this_process(), pinned_bytes_ >> 10, limit.rlim_cur >> 10));
}

void Registrations::unpin(uint64_t address, uint64_t length) {
  pinned_bytes_ -= bytes_in_pages(address, length);
}

bool check_still_mapped(uint64_t address, uint64_t length, os::PageAccess access) {
  if (os::populate_pages(address, length, access)) return true;
  fabric::report_finding(
      "unmapped",
      os::format("{} has unmapped or protected some of the {} bytes at {:#x} while they are "
                 "registered, and an adapter would go on using the old pages; call ibv_dereg_mr "
                 "before free or munmap",
                 this_process(), length, address));
  return false;
}

}  // namespace weft::engine
