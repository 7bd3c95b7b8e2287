#include "api/sdp/socket/process.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "api/sdp/config/policy.h"
#include "api/sdp/rdma/local_name.h"
#include "api/sdp/socket/epoll.h"
#include "api/sdp/socket/socket.h"
#include "os/error.h"
#include "os/futex.h"
#include "os/log.h"
#include "os/random.h"

namespace weft::sdp {
namespace {

using namespace std::chrono_literals;

std::string name_for(uint64_t token) { return os::format("process/{:016x}", token); }

// Where relatives knock. What they want is in shared memory, so a stranger's knock does nothing.
class Knocker final : public Handler {
 public:
  Knocker() : socket_(bind_local_name(SOCK_DGRAM, name_for(token))) {
    if (!socket_) os::fail_with_errno("listen for related processes");
    Reactor::get().watch(socket_.get(), *this, EPOLLIN);
  }

  const uint64_t token = os::unpredictable_number() | 2;

 private:
  void on_fd(int fd, uint32_t /*events*/) override {
    char knock = 0;
    for (int i = 0; i < 64 && recv(fd, &knock, 1, 0) >= 0;) ++i;
    for (const auto& socket : Socket::all()) socket->release_if_wanted();
  }

  os::Fd socket_;
};

// A child of fork() abandons both.
constinit Knocker* knocker = nullptr;
constinit Publisher* own_publisher = nullptr;

// Our handlers may be registered twice. The outermost pair does the work.
[[gnu::tls_model("initial-exec")]] thread_local constinit int fork_depth = 0;
constinit Guard* fork_guard = nullptr;

}  // namespace

void Process::watch_forks() {
  if (pid_ == 0) pid_ = getpid();
  pthread_atfork(
      prepare_fork, [] { finish_fork(false); }, [] { finish_fork(true); });
}

bool Process::is_borrowed() { return pid_ != 0 && getpid() != pid_; }

Publisher& Process::publisher() {
  if (own_publisher == nullptr) own_publisher = new Publisher;
  return *own_publisher;
}

uint64_t Process::token() {
  if (knocker == nullptr) knocker = new Knocker;
  return knocker->token;
}

uint64_t Process::token_if_any() { return knocker != nullptr ? knocker->token : 0; }

void Process::ask(Guard& guard, uint64_t token, const std::function<bool()>& done) {
  for (os::Duration pause = 50us; !done(); pause = std::min<os::Duration>(2 * pause, 10ms)) {
    if (const os::Fd owner = connect_local_name(SOCK_DGRAM, name_for(token))) {
      send(owner.get(), "", 1, MSG_NOSIGNAL);
    } else if (errno == ECONNREFUSED) {
      return;
    }
    const Guard::Released released(guard);
    os::futex_wait_for(os::FutexWord(0), 0, pause);
  }
}

void Process::prepare_fork() {
  if (fork_depth++ > 0 || Guard::held()) return;
  auto guard = std::make_unique<Guard>();
  Socket::share_all();
  fork_guard = guard.release();
}

void Process::finish_fork(bool in_child) {
  if (--fork_depth > 0 || fork_guard == nullptr) return;
  const std::unique_ptr<Guard> guard(std::exchange(fork_guard, nullptr));
  if (!in_child) return;
  pid_ = getpid();
  knocker = nullptr;
  own_publisher = nullptr;
  Guard::forget_contenders();
  Reactor::abandon();
  Door::after_fork();

  for (int fd = 0; fd < Table::limit(); ++fd) {
    if (const auto epoll = Table::find<Epoll>(fd)) epoll->after_fork();
  }
  for (const auto& socket : Socket::all()) socket->after_fork();
}

void Process::before_exec(Guard& guard, bool replaces_process) {
  const bool borrowed = is_borrowed();
  const auto inherited = [](int fd) { return (fcntl(fd, F_GETFD) & FD_CLOEXEC) == 0; };
  for (const auto& socket : Socket::all()) {
    // Most are inherited by oversight, and in a partition there is nothing to release them to.
    if (!in_partition() && std::any_of(socket->fds().begin(), socket->fds().end(), inherited)) {
      socket->release(guard, Fallback::kExec);
    } else if (replaces_process && !borrowed) {
      socket->before_exec(guard);
    }
  }
}

void Process::keep_to_tcp(Guard& guard) {
  keeps_to_tcp_ = true;
  for (const auto& socket : Socket::all()) socket->release(guard, Fallback::kUnsupported);
}

void Process::before_exit(Guard& guard) {
  const os::Time began = os::now();
  for (const auto& socket : Socket::all()) socket->before_exit(guard, began);
  if (own_publisher == nullptr) return;
  const StatusTotals totals = own_publisher->totals();
  const auto describe = [](const Traffic& traffic) {
    return os::format("{} (read={} write={} tcp={})", traffic.by_sdp(), traffic.rdma_read,
                      traffic.rdma_write, traffic.tcp);
  };
  os::log(os::LogLevel::kInfo, "sdp totals: connections={} fallbacks={} sent={} received={}",
          totals.connections, totals.fallbacks, describe(totals.sent), describe(totals.received));
}

}  // namespace weft::sdp
