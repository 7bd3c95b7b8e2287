// The calls that make, connect and configure sockets.
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <cstdarg>
#include <cstring>

#include "api/sdp/config/policy.h"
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

// It may have come over exec(), or from another process.
void follow_if_tcp(int fd) {
  if (!Table::is_followed(fd) && !Guard::held() && is_tcp_socket(fd)) follow_socket(fd);
}

// Like with_socket(), for a call that must never reach the kernel as it is.
template <class Body>
int with_partition_socket(int fd, Body body) {
  follow_if_tcp(fd);
  const ssize_t result = with_socket(fd, body);
  return finish<int>(result == kAskKernel ? -ENOBUFS : result);
}

constexpr int kResult = -1;

// Makes `call`, and then puts right the address that it has written, of `fd` or of its result.
template <class Call>
int with_own_name(int fd, const Endpoint& (StandIn::*name)() const, sockaddr* address,
                  socklen_t* size, Call call) {
  if (address == nullptr || size == nullptr || Guard::held() || !in_partition()) return call();
  const socklen_t room = *size;
  const int result = call();
  if (result < 0) return result;
  if (fd == kResult) fd = result;
  follow_if_tcp(fd);
  with_socket(fd, [&](Guard&, Socket& socket) {
    const StandIn* stand_in = socket.stand_in();
    if (stand_in != nullptr && (stand_in->*name)().port != 0) {
      *size = room;
      write_name(fd, (stand_in->*name)(), address, size);
    }
    return 0;
  });
  return result;
}

int accept_connection(int fd, sockaddr* address, socklen_t* size, int flags) {
  if (Table::is_active(fd)) {
    with_socket(fd, [&](Guard& guard, Socket& socket) {
      if (!socket.is_managed()) socket.use(guard);
      return 0;
    });
  }
  const int accepted = WEFT_NEXT(accept4)(fd, address, size, flags);
  if (accepted < 0) return accepted;
  follow_if_tcp(fd);
  const ssize_t result = with_socket(fd, [&](Guard&, Socket& socket) {
    socket.after_listen();
    return socket.after_accept(accepted) ? 0 : -ECONNABORTED;
  });
  if (result == 0 || result == kAskKernel || !in_partition()) return accepted;
  close(accepted);
  return finish<int>(result);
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

bool is_partition_socket(int fd) { return !Guard::held() && in_partition() && is_tcp_socket(fd); }

}  // namespace weft::sdp

using namespace weft::sdp;

WEFT_INTERPOSE int socket(int domain, int type, int protocol) noexcept {
  if (protocol == IPPROTO_MPTCP && in_partition()) return finish<int>(-EPROTONOSUPPORT);
  const int fd = WEFT_NEXT(socket)(domain, type, protocol);
  if (fd >= 0 && (domain == AF_INET || domain == AF_INET6) && !Guard::held() &&
      (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM &&
      (protocol == 0 || protocol == IPPROTO_TCP)) {
    follow_socket(fd);
  }
  return fd;
}

WEFT_INTERPOSE int bind(int fd, const sockaddr* address, socklen_t size) noexcept {
  if (!is_partition_socket(fd)) return WEFT_NEXT(bind)(fd, address, size);
  return with_partition_socket(
      fd, [&](Guard&, Socket& socket) { return socket.bind_in_partition(address, size); });
}

WEFT_INTERPOSE int connect(int fd, const sockaddr* address, socklen_t size) {
  if (address != nullptr && size >= sizeof address->sa_family) {
    if (address->sa_family != AF_UNSPEC && is_partition_socket(fd)) {
      return with_partition_socket(fd, [&](Guard& guard, Socket& socket) {
        return socket.connect_in_partition(guard, address, size);
      });
    }
    const ssize_t verdict = with_socket(fd, [&](Guard&, Socket& socket) {
      if (address->sa_family != AF_UNSPEC) return socket.before_connect(address, size);
      socket.disconnect();
      return 0;
    });
    if (verdict == -ENETUNREACH) return finish<int>(verdict);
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
  const auto bind_if_need_be = [](Guard&, Socket& socket) {
    return socket.before_listen_in_partition();
  };
  if (is_partition_socket(fd) && with_partition_socket(fd, bind_if_need_be) != 0) return -1;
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
    follow_if_tcp(fd);
    open_door(true);
  } else if (!in_partition()) {
    release(fd, Fallback::kUnsupported);
  }
  return result;
}

WEFT_INTERPOSE int getsockname(int fd, sockaddr* address, socklen_t* size) noexcept {
  return with_own_name(fd, &StandIn::local, address, size,
                       [&] { return WEFT_NEXT(getsockname)(fd, address, size); });
}

WEFT_INTERPOSE int getpeername(int fd, sockaddr* address, socklen_t* size) noexcept {
  return with_own_name(fd, &StandIn::peer, address, size,
                       [&] { return WEFT_NEXT(getpeername)(fd, address, size); });
}

WEFT_INTERPOSE int accept4(int fd, sockaddr* address, socklen_t* size, int flags) {
  return with_own_name(kResult, &StandIn::peer, address, size,
                       [&] { return accept_connection(fd, address, size, flags); });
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
    if (option_needs_kernel(level, name, number)) {
      if (in_partition()) return -ENOPROTOOPT;
      socket.release(guard, Fallback::kUnsupported);
    }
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
  const bool of_linger = level == SOL_SOCKET && name == SO_LINGER;
  if (!of_linger && (level != IPPROTO_IPV6 || name != IPV6_V6ONLY))
    return WEFT_NEXT(getsockopt)(fd, level, name, value, size);
  const ssize_t result = with_socket(fd, [&](Guard&, Socket& socket) -> ssize_t {
    if (WEFT_NEXT(getsockopt)(fd, level, name, value, size) != 0) return -errno;
    if (of_linger) {
      if (const linger* hidden = socket.hidden_linger()) std::memcpy(value, hidden, *size);
    } else if (const StandIn* stand_in = socket.stand_in(); stand_in && stand_in->is_v6_only()) {
      constexpr int kOn = 1;
      std::memcpy(value, &kOn, *size);
    }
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
