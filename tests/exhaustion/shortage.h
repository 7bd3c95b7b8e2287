// Making a process run out of something, for the length of one call.
#pragma once

#include <cstddef>
#include <ostream>

namespace weft::test {

enum class Resource {
  kOneAllocation,  // One malloc() of the calling thread fails, and later ones succeed.
  kAllocations,    // All fail from that one on.
  kMappings,       // The same for mmap().
  kDescriptors,    // By RLIMIT_NOFILE, so for every thread.
  kAddressSpace,   // By RLIMIT_AS, which denies new threads their stacks too.
};

void PrintTo(Resource resource, std::ostream* out);

// While it lasts, only `spare` more of the resource can be had; of address space, 2^spare pages.
class Shortage {
 public:
  Shortage(Resource resource, size_t spare);
  Shortage(const Shortage&) = delete;
  ~Shortage();

  // Whether a call may fail with this errno value for want of the resource.
  static bool explains(Resource resource, int error);
  // How many allocations and mappings this process has been refused.
  static size_t refusals();

 private:
  Resource resource_;
};

// Blocks that this process has from malloc() and has not freed.
size_t live_allocations();

}  // namespace weft::test
