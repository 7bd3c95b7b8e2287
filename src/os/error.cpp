#include "os/error.h"

#include <cerrno>
#include <cstring>

namespace weft::os {

void fail_with_errno(std::string_view action) {
  const int code = errno;
  fail(code, "cannot {}: {}", action, describe_errno(code));
}

std::string describe_errno(int code) {
  char buffer[128];
  return strerror_r(code, buffer, sizeof buffer);
}

}  // namespace weft::os
