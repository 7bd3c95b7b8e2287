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

const char* name_of_errno(int code) {
  const char* name = strerrorname_np(code);
  return name != nullptr ? name : "an unknown error";
}

}  // namespace weft::os
