#include "api/sdp/socket/share.h"

#include <sys/mman.h>

#include "api/sdp/socket/process.h"
#include "os/error.h"

namespace weft::sdp {

std::shared_ptr<Share[]> Share::allocate(size_t count) {
  const size_t size = count * sizeof(Share);
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) os::fail_with_errno("map memory to share with a child");
  return {static_cast<Share*>(start), [size](Share* shares) { munmap(shares, size); }};
}

void Share::recall(Guard& guard) {
  wanted = true;
  const uint64_t token = owner;
  if (token > kKernel) Process::ask(guard, token, [&] { return owner != token; });
  owner = kKernel;
}

}  // namespace weft::sdp
