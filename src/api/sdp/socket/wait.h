// How a call waits for sockets: it spins briefly, then sleeps.
#pragma once

#include <poll.h>

#include <memory>
#include <span>

#include "api/sdp/rdma/guard.h"
#include "os/clock.h"

namespace weft::sdp {

class Socket;

// Watches a socket.
class Observer {
 public:
  virtual ~Observer() = default;
  // `events` may have become true. With none, some may have become false.
  virtual void on_change(uint32_t events) = 0;
  // The socket is closed (`fd` is -1), or now an ordinary one. It has dropped this observer.
  virtual void on_leave(int fd) = 0;
  // The epoll set that this is an entry of, if any.
  virtual const void* set() const { return nullptr; }
};

// Lasts for one call. The caller looks at its sockets again after each step.
class Wait {
 public:
  enum class Result { kLookAgain, kTimedOut, kInterrupted };
  // What signals that were held back mean for the call, from the least to the most.
  enum class Signals { kNone, kUnhandled, kRestarting, kInterrupting };

  Wait(Guard& guard, os::Time deadline) : guard_(guard), deadline_(deadline) {}
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  ~Wait() { restart(); }

  // Spins until something happens, for a few microseconds at most. False once it is time to sleep.
  // Signals are held back from now on, so that one that comes meanwhile still interrupts the sleep.
  bool spin();
  // After progress, the next wait spins afresh.
  void restart();
  void set_deadline(os::Time deadline) { deadline_ = deadline; }

  // Spins or sleeps as recv() does: it can be cancelled, and obeys SA_RESTART unless there is a
  // deadline or the call has moved some bytes.
  Result for_socket(Socket& socket, bool moved_bytes);
  // The same, but it is neither interrupted nor cancelled, and signals wait unless the peer stalls.
  Result for_socket_undisturbed(Socket& socket);
  // Whether a signal came during such a wait.
  bool saw_signal() const { return seen_ != Signals::kNone; }
  // Ends such a wait: lets go of the lock, and lets in the signals that were held back.
  Signals deliver_signals();
  // Sleeps as ppoll() does, and also until one of `sockets` changes. Uses the last of `fds` for
  // that.
  int sleep_in_poll(std::span<pollfd> fds, std::span<const std::shared_ptr<Socket>> sockets,
                    const sigset_t* mask);

  bool expired() const { return deadline_ != os::kNever && os::now() >= deadline_; }
  // For a system call that sleeps: its timeout, and its signal mask given the program's.
  const timespec* time_left();
  const sigset_t* mask_for_sleep(const sigset_t* given) const {
    return given != nullptr ? given : guard_.program_mask();
  }

 private:
  Signals pending_signals() const;

  Guard& guard_;
  os::Time deadline_;
  os::Time started_{};
  os::Time spinning_since_{};  // Through restarts.
  os::Time undisturbed_since_{};
  Signals seen_ = Signals::kNone;
  timespec left_{};
};

// Handles whatever has arrived, so that a call sees all that happened before it.
void catch_up();

}  // namespace weft::sdp
