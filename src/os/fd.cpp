#include "os/fd.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstdint>

#include "os/error.h"

// Present only in programs that run under a sanitizer.
extern "C" __attribute__((weak)) void __sanitizer_syscall_pre_impl_close(long fd);

namespace weft::os {
namespace {

// A bit for each descriptor that children must close. It takes no lock, so that fork handlers may
// run in any order. Linux allows 2^20 descriptors unless fs.nr_open is raised.
constexpr size_t kMarkableFds = size_t{1} << 20;
constinit std::array<std::atomic<uint64_t>, kMarkableFds / 64> fork_marks{};
constinit std::atomic<size_t> fork_mark_words{0};
constinit unsigned fork_generation = 1;

// Not close(): that is a cancellation point, and destructors must not unwind.
void close_descriptor(size_t fd) {
  const int saved_errno = errno;
  if (weft_note_descriptor != nullptr) weft_note_descriptor(static_cast<int>(fd), false);
  // ThreadSanitizer must hear of it, or it takes the number's next use for a race.
  if (__sanitizer_syscall_pre_impl_close != nullptr) {
    __sanitizer_syscall_pre_impl_close(static_cast<long>(fd));
  }
  syscall(SYS_close, fd);
  errno = saved_errno;
}

void close_marked_descriptors() {
  ++fork_generation;
  for (size_t word = 0; word < fork_mark_words; ++word) {
    for (uint64_t bits = fork_marks[word].exchange(0); bits != 0; bits &= bits - 1) {
      close_descriptor(word * 64 + std::countr_zero(bits));
    }
  }
}

}  // namespace

Fd::Fd(int fd) : fd_(fd) {
  if (weft_note_descriptor != nullptr) weft_note_descriptor(fd, true);
}

Fd& Fd::operator=(Fd&& other) noexcept {
  if (this != &other) {
    reset();
    fd_ = std::exchange(other.fd_, -1);
    fork_generation_ = std::exchange(other.fork_generation_, 0);
  }
  return *this;
}

void Fd::reset() {
  if (fd_ < 0) return;
  const auto fd = static_cast<size_t>(std::exchange(fd_, -1));
  const unsigned marked_in = std::exchange(fork_generation_, 0);
  if (marked_in != 0) {
    if (marked_in != fork_generation) return;
    fork_marks[fd / 64] &= ~(uint64_t{1} << (fd % 64));
  }
  close_descriptor(fd);
}

Fd Fd::duplicate() const {
  return Fd(check(fcntl(fd_, F_DUPFD_CLOEXEC, 0), "duplicate a descriptor"));
}

void Fd::close_on_fork() {
  [[maybe_unused]] static const int handler =
      pthread_atfork(nullptr, nullptr, close_marked_descriptors);
  const auto fd = static_cast<size_t>(fd_);
  if (fd >= kMarkableFds) return;
  size_t words = fork_mark_words;
  while (words <= fd / 64 && !fork_mark_words.compare_exchange_weak(words, fd / 64 + 1)) {
  }
  fork_marks[fd / 64] |= uint64_t{1} << (fd % 64);
  fork_generation_ = fork_generation;
}

bool descriptors_are_plentiful() {
  const long lowest_free = syscall(SYS_eventfd2, 0, O_CLOEXEC);
  if (lowest_free < 0) return false;
  syscall(SYS_close, lowest_free);
  return lowest_free < sysconf(_SC_OPEN_MAX) / 2;
}

}  // namespace weft::os
