// The program's own malloc() and mmap() come before the C library's, for weft's libraries too.

#include "exhaustion/shortage.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <optional>

#include "support/holdings.h"
#include "support/memory.h"

namespace weft::test {
namespace {

struct Ration {
  Resource resource;
  size_t left;
};

thread_local std::optional<Ration> ration;
size_t refusal_count = 0;
std::atomic<size_t> live_blocks = 0;

bool refuses(Resource wanted) {
  if (!ration) return false;
  const bool once = ration->resource == Resource::kOneAllocation;
  if (wanted != (once ? Resource::kAllocations : ration->resource)) return false;
  if (ration->left > 0) return --ration->left, false;
  if (once) ration.reset();
  ++refusal_count;
  errno = ENOMEM;
  return true;
}

void* count_block(void* block) {
  if (block != nullptr) ++live_blocks;
  return block;
}

void set_soft_limit(decltype(RLIMIT_AS) which, rlim_t value) {
  rlimit limit{};
  must(getrlimit(which, &limit));
  limit.rlim_cur = std::min(value, limit.rlim_max);
  must(setrlimit(which, &limit));
}

// The limit is on descriptors' numbers, and those in use may have gaps.
rlim_t limit_that_leaves(size_t descriptors) {
  for (int number = 0;; ++number) {
    if (fcntl(number, F_GETFD) < 0 && descriptors-- == 0) return number;
  }
}

}  // namespace

void PrintTo(Resource resource, std::ostream* out) {
  constexpr const char* kNames[] = {"OneAllocation", "Allocations", "Mappings", "Descriptors",
                                    "AddressSpace"};
  *out << kNames[static_cast<int>(resource)];
}

Shortage::Shortage(Resource resource, size_t spare) : resource_(resource) {
  if (resource == Resource::kDescriptors) {
    set_soft_limit(RLIMIT_NOFILE, limit_that_leaves(spare));
  } else if (resource == Resource::kAddressSpace) {
    set_soft_limit(RLIMIT_AS, Holdings::of(getpid()).mapped_bytes + (kPageSize << spare));
  } else {
    ration = {resource, spare};
  }
}

Shortage::~Shortage() {
  ration.reset();
  if (resource_ == Resource::kDescriptors) set_soft_limit(RLIMIT_NOFILE, RLIM_INFINITY);
  if (resource_ == Resource::kAddressSpace) set_soft_limit(RLIMIT_AS, RLIM_INFINITY);
}

bool Shortage::explains(Resource resource, int error) {
  if (resource == Resource::kDescriptors) return error == EMFILE;
  return error == ENOMEM || (error == EAGAIN && resource != Resource::kMappings);  // Of a thread.
}

size_t Shortage::refusals() { return refusal_count; }

size_t live_allocations() { return live_blocks; }

#pragma GCC visibility push(default)
extern "C" {

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* block, size_t size);
void* __libc_memalign(size_t alignment, size_t size);
void __libc_free(void* block);

void* malloc(size_t size) noexcept {
  return refuses(Resource::kAllocations) ? nullptr : count_block(__libc_malloc(size));
}

void* calloc(size_t count, size_t size) noexcept {
  return refuses(Resource::kAllocations) ? nullptr : count_block(__libc_calloc(count, size));
}

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return refuses(Resource::kAllocations) ? nullptr : count_block(__libc_memalign(alignment, size));
}

void* realloc(void* block, size_t size) noexcept {
  if (block == nullptr) return malloc(size);
  return refuses(Resource::kAllocations) ? nullptr : __libc_realloc(block, size);
}

void free(void* block) noexcept {
  if (block != nullptr) --live_blocks;
  __libc_free(block);
}

long mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset) {
  if (refuses(Resource::kMappings)) return -1;
  return syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace weft::test
