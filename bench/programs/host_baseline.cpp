// The floors that the kernel and the memory system set, with no weft involved.
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <functional>

#include "measuring.h"
#include "os/error.h"
#include "os/fd.h"

namespace weft::bench {
namespace {

// A process that repeats `step` for as long as this object lives.
class Partner {
 public:
  explicit Partner(const std::function<void()>& step) : pid_(os::check(fork(), "fork")) {
    if (pid_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (true) step();
  }
  Partner(const Partner&) = delete;
  Partner& operator=(const Partner&) = delete;
  ~Partner() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  pid_t pid() const { return pid_; }

 private:
  pid_t pid_;
};

// The target spins on its buffer, as ib_write_lat's does.
void process_vm_write(size_t bytes) {
  std::vector<char> buffer(bytes);
  const Partner target(
      [&] { static_cast<void>(*static_cast<volatile char*>(&buffer.back()) + 0); });
  const iovec range{buffer.data(), bytes};
  report("us", median_microseconds(5000, [&] {
           os::check(process_vm_writev(target.pid(), &range, 1, &range, 1, 0), "write");
         }));
}

void copy_memory(size_t bytes) {
  // Aligned, as perftest's are. Some processors copy twenty times slower between malloc's
  // neighbours.
  constexpr size_t kPage = 4096;
  std::vector<char> memory(2 * bytes + kPage, 1);
  char* const from = memory.data() + -reinterpret_cast<uintptr_t>(memory.data()) % kPage;
  char* const to = from + bytes;
  // The mean, since that is what perftest gives.
  constexpr size_t kCopies = 64'000;
  const double time = microseconds([&] {
    for (size_t copy = 0; copy < kCopies; ++copy) {
      std::memcpy(to, from, bytes);
      asm volatile("" : : "r"(to) : "memory");  // Keeps every copy.
    }
  });
  report("GB/s", static_cast<double>(bytes * kCopies) / time / 1000);
}

void eventfd_ping_pong(size_t /*unused*/) {
  const os::Fd ping(os::check(eventfd(0, 0), "create an eventfd"));
  const os::Fd pong(os::check(eventfd(0, 0), "create an eventfd"));
  eventfd_t count = 0;
  const Partner echo([&] {
    eventfd_read(ping.get(), &count);
    eventfd_write(pong.get(), 1);
  });
  const double round_trip = median_microseconds(1000, [&] {
    eventfd_write(ping.get(), 1);
    eventfd_read(pong.get(), &count);
  });
  report("us", round_trip / 2);
}

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) {
  using namespace weft::bench;
  return run_mode({{"process_vm_writev", process_vm_write},
                   {"memcpy", copy_memory},
                   {"eventfd", eventfd_ping_pong}},
                  argc, argv);
}
