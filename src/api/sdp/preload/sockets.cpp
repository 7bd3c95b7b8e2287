// The calls that make, connect and configure sockets.
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <cstdarg>
#include <cstring>

#include "api/sdp/preload/edge.h"

namespace weft::sdp {
namespace {

bool is_tcp_socket(int fd) {
  int protocol = 0;
  socklen_t size = sizeof protocol;
  const int saved_errno = errno;
  WEFT_NEXT(getsockopt)(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &size);
  errno = saved_errno;
  return protocol == IPPROTO_TCP;
}

void follow_socket(int fd) {
  locked([&](Guard&) {
    keep_settings();
    Table::add(fd, std::make_shared<Socket>());
    return 0;
  });
}

// A listener may have come over exec(), or from another process.
void follow_listener(int fd) {
  if (!Table::is_followed(fd) && !Guard::held() && is_tcp_socket(fd)) follow_socket(fd);
}

bool option_needs_kernel(int level, int name, int value) {
  constexpr int kTlsLevel = 282;
  if (level == kTlsLevel) return true;
  if (level == IPPROTO_TCP)
    return (name == TCP_REPAIR || name == TCP_FASTOPEN_CONNECT) && value != 0;
  if (level != SOL_SOCKET) return false;
  switch (name) {
    case SO_RCVLOWAT: return value > 1 || value < 0;
    case SO_PEEK_OFF: return value >= 0;
    case SO_ZEROCOPY:
    case SO_TIMESTAMPING: return value != 0;
    default: return false;
  }
}

}  // namespace
}  // namespace weft::sdp

using namespace weft::sdp;

WEFT_INTERPOSE int socket(int domain, int type, int protocol) noexcept {
  const int fd = WEFT_NEXT(socket)(domain, type, protocol);
  if (fd >= 0 && (domain == AF_INET || domain == AF_INET6) && !Guard::held() &&
      (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM &&
      (protocol == 0 || protocol == IPPROTO_TCP)) {
    follow_socket(fd);
  }
  return fd;
}

WEFT_INTERPOSE int connect(int fd, const sockaddr* address, socklen_t size) {
  if (address != nullptr && size >= sizeof address->sa_family) {
    with_socket(fd, [&](Guard&, Socket& socket) {
      address->sa_family == AF_UNSPEC ? socket.disconnect() : socket.before_connect(address, size);
      return 0;
    });
  }
  const int result = WEFT_NEXT(connect)(fd, address, size);
  if (result != 0 && errno != EINPROGRESS && errno != EINTR) return result;
  const ssize_t verdict = with_socket(fd, [&](Guard& guard, Socket& socket) {
    if (!socket.is_fresh()) return 0;
    socket.after_connect(guard);
    return result == 0 ? socket.confirm_connect(guard) : 0;
  });
  return verdict == -ECONNREFUSED ? finish<int>(verdict) : result;
}

WEFT_INTERPOSE int listen(int fd, int backlog) noexcept {
  // A socket that has its port is ready for SDP before the first client can connect.
  const auto open_door = [&](bool listening) {
    with_socket(fd, [&](Guard&, Socket& socket) {
      if (listening || socket.has_port()) socket.after_listen();
      return 0;
    });
  };
  open_door(false);
  const int result = WEFT_NEXT(listen)(fd, backlog);
  if (result == 0) {
    follow_listener(fd);
    open_door(true);
  } else {
    release(fd, Fallback::kUnsupported);
  }
  return result;
}

WEFT_INTERPOSE int accept4(int fd, sockaddr* address, socklen_t* size, int flags) {
  if (Table::is_active(fd)) {
    with_socket(fd, [&](Guard& guard, Socket& socket) {
      if (!socket.is_managed()) socket.use(guard);
      return 0;
    });
  }
  const int accepted = WEFT_NEXT(accept4)(fd, address, size, flags);
  if (accepted < 0) return accepted;
  follow_listener(fd);
  with_socket(fd, [&](Guard&, Socket& socket) {
    socket.after_listen();
    socket.after_accept(accepted);
    return 0;
  });
  return accepted;
}

WEFT_INTERPOSE int accept(int fd, sockaddr* address, socklen_t* size) {
  return accept4(fd, address, size, 0);
}

WEFT_INTERPOSE int shutdown(int fd, int how) noexcept {
  const ssize_t result =
      with_socket(fd, [&](Guard& guard, Socket& socket) { return socket.shutdown(guard, how); });
  return result == kAskKernel ? WEFT_NEXT(shutdown)(fd, how) : finish<int>(result);
}

WEFT_INTERPOSE int setsockopt(int fd, int level, int name, const void* value,
                              socklen_t size) noexcept {
  const ssize_t result = with_socket(fd, [&](Guard& guard, Socket& socket) -> ssize_t {
    if (value == nullptr || size < sizeof(int)) return kAskKernel;
    int number = 0;
    std::memcpy(&number, value, sizeof number);
    if (option_needs_kernel(level, name, number)) socket.release(guard, Fallback::kUnsupported);
    if (level == IPPROTO_TCP && name == TCP_DEFER_ACCEPT && socket.takes_sdp_clients()) return 0;
    if (level != SOL_SOCKET) return kAskKernel;
    if (linger* hidden = socket.hidden_linger();
        hidden && name == SO_LINGER && size >= sizeof(linger)) {
      std::memcpy(hidden, value, sizeof(linger));
      return 0;
    }
    socket.forget_options();
    return WEFT_NEXT(setsockopt)(fd, level, name, value, size) == 0 ? 0 : -errno;
  });
  return result == kAskKernel ? WEFT_NEXT(setsockopt)(fd, level, name, value, size)
                              : finish<int>(result);
}

WEFT_INTERPOSE int getsockopt(int fd, int level, int name, void* value, socklen_t* size) noexcept {
  if (level != SOL_SOCKET || name != SO_LINGER)
    return WEFT_NEXT(getsockopt)(fd, level, name, value, size);
  const ssize_t result = with_socket(fd, [&](Guard&, Socket& socket) -> ssize_t {
    if (WEFT_NEXT(getsockopt)(fd, level, name, value, size) != 0) return -errno;
    if (const linger* hidden = socket.hidden_linger()) std::memcpy(value, hidden, *size);
    return 0;
  });
  return result == kAskKernel ? WEFT_NEXT(getsockopt)(fd, level, name, value, size)
                              : finish<int>(result);
}

WEFT_INTERPOSE int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  const ssize_t result = with_socket(fd, [&](Guard& guard, Socket& socket) -> ssize_t {
    if (argument == nullptr) return kAskKernel;
    switch (request) {
      case SIOCINQ:
      case SIOCOUTQ:
      case SIOCOUTQNSD:
      case SIOCATMARK: {
        const ssize_t count = socket.count(guard, request);
        const auto value = static_cast<int>(count);
        if (count >= 0) std::memcpy(argument, &value, sizeof value);  // It may be unaligned.
        return std::min<ssize_t>(count, 0);
      }
      case FIOASYNC:
        if (constexpr int kOff = 0;
            std::memcmp(argument, &kOff, sizeof kOff) != 0 && !socket.takes_sdp_clients())
          socket.release(guard, Fallback::kUnsupported);
        return kAskKernel;
      case FIONBIO:
        socket.forget_options();
        return WEFT_NEXT(ioctl)(fd, request, argument) == 0 ? 0 : -errno;
      default: return kAskKernel;
    }
  });
  return result == kAskKernel ? WEFT_NEXT(ioctl)(fd, request, argument) : finish<int>(result);
}

WEFT_INTERPOSE int sockatmark(int fd) noexcept {
  int at_mark = 0;
  return ioctl(fd, SIOCATMARK, &at_mark) == 0 ? at_mark : -1;
}
