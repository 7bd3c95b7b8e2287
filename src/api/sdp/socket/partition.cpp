// A socket in a virtual partition. It has no TCP to go back to: that would cross a link that is
// cut.
#include "api/sdp/config/policy.h"
#include "api/sdp/socket/process.h"
#include "api/sdp/socket/socket.h"
#include "os/error.h"

namespace weft::sdp {
namespace {

using namespace std::chrono_literals;

constexpr os::Duration kHelloAgainAfter = 20ms;

}  // namespace

const StandIn* Socket::stand_in() {
  if (!stand_in_ && phase_ == Phase::kFresh && in_partition()) stand_in_ = StandIn::of_bound(fd());
  return stand_in_ ? &*stand_in_ : nullptr;
}

// Works on a copy, since the call may fail, or let go of the lock.
template <class Call>
int Socket::change_stand_in(Call call) {
  try {
    StandIn changed = stand_in() != nullptr ? *stand_in() : StandIn();
    const int result = call(changed);
    if (result == 0 || result == -EINPROGRESS || result == -EINTR || changed.is_v6_only())
      stand_in_ = changed;
    return result;
  } catch (const os::Error& error) {
    report(Severity::kError, error.what());
    return -ENETDOWN;
  }
}

int Socket::bind_in_partition(const sockaddr* address, socklen_t size) {
  return change_stand_in([&](StandIn& it) { return it.bind(fd(), address, size); });
}

int Socket::before_listen_in_partition() {
  if (phase_ != Phase::kFresh || (stand_in() == nullptr && has_port())) return 0;
  return change_stand_in([&](StandIn& it) { return it.bind_to_wildcard(fd()); });
}

int Socket::connect_in_partition(Guard& guard, const sockaddr* address, socklen_t size) {
  if (phase_ != Phase::kFresh) return phase_ == Phase::kConnecting ? -EALREADY : -EISCONN;
  const int result =
      change_stand_in([&](StandIn& it) { return it.connect(guard, fd(), address, size); });
  if (result != 0 && result != -EINPROGRESS && result != -EINTR) return result;
  identity_ = {.role = Role::kClient, .peer = stand_in_->peer()};
  family_ = Family::kSdp;
  server_is_local_ = true;
  after_connect(guard);
  if (result != 0) use(guard);  // Someone must introduce it when it gets through.
  return result;
}

// A listener may be between two keepers, or the peer about to close the kernel's connection.
bool Socket::outlasts_refusal() {
  const Fallback why = connection_->why_not_open();
  if (!stand_in_ || (why != Fallback::kDeclined && why != Fallback::kNoListener)) return false;
  connection_.reset();
  if (identity_.role == Role::kClient) schedule(hold_ends_, kHelloAgainAfter);
  return true;
}

void Socket::reset_for_want_of_tcp(Fallback reason) {
  const std::string why =
      os::format("a partition has no TCP to fall back on, and {}", explain(reason));
  if (Process::is_borrowed()) return reset_in_kernel(why);
  reset(why);
  become_plain();
}

}  // namespace weft::sdp
