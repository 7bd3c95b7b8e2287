// What pinning would have brought to light. An adapter's driver pins registered pages, which counts
// against a limit, and which leaves the adapter with the old pages if the program unmaps them.
#pragma once

#include <cstdint>

#include "os/pages.h"

namespace weft::engine {

class Registrations {
 public:
  void pin(uint64_t address, uint64_t length);
  void unpin(uint64_t address, uint64_t length);

 private:
  uint64_t pinned_bytes_ = 0;
};

// Reports a finding, and returns false, unless this registered memory is there.
bool check_still_mapped(uint64_t address, uint64_t length, os::PageAccess access);

}  // namespace weft::engine
