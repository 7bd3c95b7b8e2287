// rsockets are not supported. The calls that wait also take ordinary descriptors, and those work.

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include "abi/guard.h"

WEFT_EXPORT int rpoll(pollfd* fds, nfds_t count, int timeout) { return poll(fds, count, timeout); }

WEFT_EXPORT int rselect(int count, fd_set* read, fd_set* write, fd_set* except, timeval* timeout) {
  return select(count, read, write, except, timeout);
}

WEFT_EXPORT int repoll_create(int /*size*/) { return epoll_create1(0); }

WEFT_EXPORT int repoll_ctl(int set, int operation, int fd, epoll_event* event) {
  return epoll_ctl(set, operation, fd, event);
}

WEFT_EXPORT int repoll_wait(int set, epoll_event* events, int count, int timeout) {
  return epoll_wait(set, events, count, timeout);
}

#define WEFT_UNSUPPORTED(name) \
  WEFT_EXPORT long name() {    \
    errno = EOPNOTSUPP;        \
    return -1;                 \
  }

WEFT_UNSUPPORTED(rsocket)
WEFT_UNSUPPORTED(rbind)
WEFT_UNSUPPORTED(rlisten)
WEFT_UNSUPPORTED(raccept)
WEFT_UNSUPPORTED(rconnect)
WEFT_UNSUPPORTED(rshutdown)
WEFT_UNSUPPORTED(rclose)
WEFT_UNSUPPORTED(rrecv)
WEFT_UNSUPPORTED(rrecvfrom)
WEFT_UNSUPPORTED(rrecvmsg)
WEFT_UNSUPPORTED(rsend)
WEFT_UNSUPPORTED(rsendto)
WEFT_UNSUPPORTED(rsendmsg)
WEFT_UNSUPPORTED(rread)
WEFT_UNSUPPORTED(rreadv)
WEFT_UNSUPPORTED(rwrite)
WEFT_UNSUPPORTED(rwritev)
WEFT_UNSUPPORTED(rgetpeername)
WEFT_UNSUPPORTED(rgetsockname)
WEFT_UNSUPPORTED(rsetsockopt)
WEFT_UNSUPPORTED(rgetsockopt)
WEFT_UNSUPPORTED(rfcntl)
WEFT_UNSUPPORTED(riomap)
WEFT_UNSUPPORTED(riounmap)
WEFT_UNSUPPORTED(riowrite)
