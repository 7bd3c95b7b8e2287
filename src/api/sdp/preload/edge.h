// What the functions that stand in for the C library's have in common.
#pragma once

#include <cerrno>
#include <exception>

#include "api/sdp/socket/next.h"
#include "api/sdp/socket/socket.h"

#define WEFT_INTERPOSE extern "C" __attribute__((visibility("default")))

namespace weft::sdp {

// Runs `body(guard)`, and leaves errno alone. Thread cancellation unwinds straight through.
template <class Body>
ssize_t locked(Body&& body) {
  const int saved_errno = errno;
  ssize_t result = -ENOMEM;
  try {
    Guard guard;
    result = body(guard);
  } catch (const std::exception&) {  // We are out of memory or descriptors.
  }
  errno = saved_errno;
  return result;
}

// Runs `body(guard, socket)` if `fd` is a socket of ours. Else the kernel must be asked.
template <class Body>
ssize_t with_socket(int fd, Body&& body) {
  if (!Table::is_followed(fd)) return kAskKernel;
  return locked([&](Guard& guard) -> ssize_t {
    const auto socket = Table::find<Socket>(fd);
    return socket ? body(guard, *socket) : kAskKernel;
  });
}

// Turns a negative errno value into what the C library returns.
template <class Result = ssize_t>
Result finish(ssize_t result) {
  if (result >= 0) return static_cast<Result>(result);
  errno = static_cast<int>(-result);
  return -1;
}

// Notes the WEFT_* settings, the first time. Call it with the Guard held.
void keep_settings();

// Whether `fd` is a TCP socket, and the process in a virtual partition.
bool is_partition_socket(int fd);

// Moves every connection to TCP, where a ring can reach it, and keeps later ones there. A partition
// has no TCP.
bool allow_io_uring();

// Leaves `fd` an ordinary descriptor, for something that only the kernel's socket can do.
inline void release(int fd, Fallback reason) {
  with_socket(fd, [&](Guard& guard, Socket& socket) {
    socket.release(guard, reason);
    return 0;
  });
}

}  // namespace weft::sdp
