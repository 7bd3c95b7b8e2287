// The state of the whole process, and what happens to its sockets at fork, exec and exit.
#pragma once

#include <sys/types.h>

#include <functional>

#include "api/sdp/rdma/guard.h"
#include "api/sdp/status/publisher.h"

namespace weft::sdp {

// Use it only with the Guard held, unless noted.
class Process {
 public:
  // Call it before the first socket is followed, and again after loading libraries: our fork
  // handler must take our lock before theirs take theirs.
  static void watch_forks();
  static pid_t pid() { return pid_; }
  // True in a child of vfork(), which has our memory but not our descriptors. Needs no lock.
  static bool is_borrowed();

  static Publisher& publisher();

  // Names this process to its relatives, and lets them reach it. Throws os::Error.
  static uint64_t token();
  static uint64_t token_if_any();
  // Has the process with that token look for connections that are wanted, until `done` or its end.
  static void ask(Guard& guard, uint64_t token, const std::function<bool()>& done);

  // Moves to TCP the connections that a new program would inherit, or all if it replaces this one.
  static void before_exec(Guard& guard, bool replaces_process);
  // For a process that will reach its sockets where we cannot see it.
  static void keep_to_tcp(Guard& guard);
  static bool keeps_to_tcp() { return keeps_to_tcp_; }
  // Waits until the peers, or the kernel, have every byte that was written.
  static void before_exit(Guard& guard);

 private:
  static void prepare_fork();
  static void finish_fork(bool in_child);

  static inline constinit pid_t pid_ = 0;
  static inline constinit bool keeps_to_tcp_ = false;
};

}  // namespace weft::sdp
