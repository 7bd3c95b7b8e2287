// What a process holds of the kernel's, as /proc tells it.
#pragma once

#include <sys/types.h>

#include <cstddef>

namespace weft::test {

struct Holdings {
  static Holdings of(pid_t pid);

  size_t descriptors = 0;
  size_t threads = 0;
  size_t mappings = 0;
  size_t shared_mappings = 0;
  size_t mapped_bytes = 0;
  size_t resident_bytes = 0;
  // The part of those that is weft's links to other processes.
  size_t links = 0;
  size_t resident_link_bytes = 0;
};

}  // namespace weft::test
