#include "support/blocked_call.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "support/process.h"

namespace weft::test {
namespace {

std::atomic<int> signals_handled = 0;

}  // namespace

BlockedCall::BlockedCall(std::function<int()> call, Here here) : call_(std::move(call)) {
  const auto body = [](void* argument) -> void* {
    auto* self = static_cast<BlockedCall*>(argument);
    self->thread_id_ = gettid();
    self->error_ = error_of(self->call_());
    self->returned_ = true;
    return nullptr;
  };
  must(pthread_create(&thread_, nullptr, body, this), here);
  expect_still_blocked(here);
}

BlockedCall::~BlockedCall() {
  if (joined_ || cancel() || joined_) return;
  report("a blocked thread cannot be ended");
  std::abort();
}

void BlockedCall::wait_until_asleep() const {
  eventually([&] { return returned_ || (thread_id_ != 0 && scheduler_state(thread_id_) != 'R'); });
}

void BlockedCall::expect_still_blocked(Here here) const {
  wait_until_asleep();
  pause_for(kQuietPeriod);
  wait_until_asleep();
  if (returned_) report("the call has returned " + std::to_string(error_), here);
}

bool BlockedCall::join(void** exit_value) {
  joined_ = eventually([&] { return pthread_tryjoin_np(thread_, exit_value) == 0; });
  return joined_;
}

int BlockedCall::result(Here here) {
  if (!join(nullptr)) abandon("the call does not return", here);
  return error_;
}

void BlockedCall::interrupt(int flags) {
  struct sigaction action {};
  struct sigaction previous {};
  action.sa_handler = [](int) { ++signals_handled; };
  action.sa_flags = flags;
  must(sigaction(SIGUSR1, &action, &previous));
  const int before = signals_handled;
  must(pthread_kill(thread_, SIGUSR1));
  if (!eventually([&] { return signals_handled != before; })) abandon("the signal is held back");
  must(sigaction(SIGUSR1, &previous, nullptr));
}

bool BlockedCall::cancel() {
  pthread_cancel(thread_);
  void* exit_value = nullptr;
  return join(&exit_value) && exit_value == PTHREAD_CANCELED;
}

}  // namespace weft::test
