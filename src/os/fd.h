// Ownership of file descriptors.
#pragma once

#include <utility>

// The SDP library defines it, and then keeps weft's descriptors from a program that closes all.
extern "C" __attribute__((weak, visibility("default"))) void weft_note_descriptor(int fd, bool own);

namespace weft::os {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd);
  Fd(Fd&& other) noexcept { *this = std::move(other); }
  Fd& operator=(Fd&& other) noexcept;
  ~Fd() { reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  void reset();

  // A close-on-exec copy.
  Fd duplicate() const;

  // Has the descriptor closed in children of fork(), where it would keep a dead parent looking
  // alive. In such a child this object is as good as empty, and destroying it closes nothing.
  void close_on_fork();

 private:
  int fd_ = -1;
  unsigned fork_generation_ = 0;  // Zero unless close_on_fork() was called.
};

// Whether the process seems to have half of its descriptors left, so that it can spare a few.
bool descriptors_are_plentiful();

}  // namespace weft::os
