// The few paths in /sys and /dev through which programs look for an RDMA device.
#pragma once

#include <cstddef>
#include <cstring>

namespace weft::sysfs {

inline constexpr char kClassFolder[] = "/sys/class/infiniband";
inline constexpr char kNodeFolder[] = "/dev/infiniband/";

// All that other paths pay. It is safe wherever open() is, signal handlers included.
inline bool may_be_in_view(const char* path) {
  return path != nullptr && path[0] == '/' &&
         (std::strncmp(path, kClassFolder, sizeof kClassFolder - 1) == 0 ||
          std::strncmp(path, kNodeFolder, sizeof kNodeFolder - 1) == 0);
}

enum class Intent : bool { kRead, kWrite };

// For such a path, returns the one to use in its place: `path` itself, or one written to `buffer`.
// Returns null, with errno set, if the call is to fail.
const char* redirect(const char* path, Intent intent, char* buffer, size_t buffer_size);

}  // namespace weft::sysfs
