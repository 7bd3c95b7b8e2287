#include "api/sdp/rdma/reactor.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "api/common/provider.h"
#include "api/sdp/rdma/guard.h"
#include "os/error.h"
#include "os/log.h"
#include "os/thread.h"

namespace weft::sdp {
namespace {

using namespace std::chrono_literals;

// How often the thread looks whether the program still polls, and how often if others are asleep.
constexpr os::Duration kTick = 2ms;
constexpr os::Duration kTickForSleepers = 200us;
constexpr uint64_t kCmChannelTag = 0;
constexpr int kFdBits = 24;

// These are never destroyed, since the thread runs until the process ends.
std::unordered_map<uint64_t, Handler*>& handlers() {
  static auto& all = *new std::unordered_map<uint64_t, Handler*>;
  return all;
}

Handler* find_handler(uint64_t number) {
  const auto found = handlers().find(number);
  return found == handlers().end() ? nullptr : found->second;
}

}  // namespace

void Handler::renumber() {
  static constinit uint64_t last_number = 0;
  handlers().erase(number_);
  number_ = ++last_number;
  handlers().emplace(number_, this);
}

Handler::~Handler() { handlers().erase(number_); }

BufferPool& Reactor::pool() {
  static auto& pool = *new BufferPool;
  return pool;
}

Reactor::Reactor() : epoll_(os::check(epoll_create1(EPOLL_CLOEXEC), "create an epoll descriptor")) {
  epoll_.close_on_fork();
  wake_.fd().close_on_fork();
  os::start_background_thread("weft-sdp", [this] { run(); }).detach();
}

Reactor& Reactor::get() {
  if (running_ == nullptr) running_ = new Reactor;
  return *running_;
}

void Reactor::abandon() { running_ = nullptr; }

void Reactor::watch(int fd, const Handler& handler, uint32_t events, bool again) {
  epoll_event event{events, {.u64 = handler.number() << kFdBits | static_cast<uint32_t>(fd)}};
  os::check(epoll_ctl(epoll_.get(), again ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, &event),
            "watch a descriptor");
}

void Reactor::unwatch(int fd) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

void Reactor::call_at(os::Time deadline, const Handler& handler) {
  deadlines_.emplace(deadline, handler.number());
  set_deadline_lately_ = true;
  if (deadline >= wakes_at_) return;
  wakes_at_ = deadline;
  Guard::wake_later(wake_);
}

void Reactor::cancel_call(os::Time deadline, const Handler& handler) {
  deadlines_.erase({deadline, handler.number()});
}

rdma_event_channel* Reactor::cm_channel() {
  if (!cm_channel_) {
    api::EventChannel channel = api::create_event_channel();
    epoll_event event{EPOLLIN, {.u64 = kCmChannelTag}};
    os::check(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, channel->fd, &event), "watch rdma_cm");
    cm_channel_ = std::move(channel);
  }
  return cm_channel_.get();
}

api::CmId Reactor::create_id(const Handler& handler) {
  rdma_event_channel* channel = cm_channel();
  const bool own_ports = api::provider().kind == api::ProviderKind::kSoft;
  return api::create_cm_id(channel, handler.as_context(), own_ports ? kSdpPortSpace : RDMA_PS_TCP);
}

Device& Reactor::device(ibv_context* context) {
  if (context == nullptr) os::fail(ENODEV, "the address belongs to no RDMA device");
  for (const auto& device : devices_) {
    if (device->context() == context) return *device;
  }
  devices_.push_back(std::make_unique<Device>(context, pool()));
  wake_.signal();
  return *devices_.back();
}

bool Reactor::poll_completions() {
  ++polls_;
  bool any = false;
  std::array<ibv_wc, 32> room;
  for (size_t i = 0; i < devices_.size(); ++i) {
    // Bounded, so that a peer that keeps sending cannot keep the caller here.
    for (int batches = 0; batches <= 2 * connections; ++batches) {
      const std::span<const ibv_wc> batch = devices_[i]->poll(room);
      std::array<uint64_t, room.size()> touched;
      size_t count = 0;
      for (const ibv_wc& completion : batch) {
        const uint64_t number = completion.wr_id / 2;
        if (Handler* handler = find_handler(number)) handler->on_completion(completion);
        if (count == 0 || touched[count - 1] != number) touched[count++] = number;
      }
      for (const uint64_t number : std::span(touched).first(count)) {
        if (Handler* handler = find_handler(number)) handler->after_completions();
      }
      any |= count > 0;
      if (batch.size() < room.size()) break;
    }
  }
  return any;
}

void Reactor::poll_descriptors() {
  ++descriptor_polls_;
  std::array<epoll_event, 64> ready;
  int count = 0;
  do {
    count = epoll_wait(epoll_.get(), ready.data(), ready.size(), 0);
    // What a peer sent before it closed or died comes before the news of that.
    if (count > 0) poll_completions();
    for (const epoll_event& event : std::span(ready).first(std::max(count, 0))) {
      const uint64_t tag = event.data.u64;
      if (tag == kCmChannelTag) {
        take_cm_events();
      } else if (Handler* handler = find_handler(tag >> kFdBits)) {
        handler->on_fd(static_cast<int>(tag % (1 << kFdBits)), event.events);
      }
    }
  } while (count == ready.size());
}

void Reactor::take_cm_events() {
  try {
    while (auto event = api::take_cm_event(cm_channel_.get())) {
      const bool is_request = event->type == RDMA_CM_EVENT_CONNECT_REQUEST;
      const void* context = (is_request ? event->listener : event->id)->context;
      if (event->type == RDMA_CM_EVENT_DISCONNECTED) poll_completions();
      if (Handler* handler = find_handler(reinterpret_cast<uintptr_t>(context))) {
        handler->on_cm_event(*event);
      } else if (is_request) {
        rdma_destroy_id(event->id);
      }
    }
  } catch (const os::Error& error) {
    // The descriptor would stay readable for ever. Handshakes now time out, and stay on TCP.
    unwatch(cm_channel_->fd);
    os::log(os::LogLevel::kError, "sdp: {}", error.what());
  }
}

void Reactor::arm() {
  for (const auto& device : devices_) device->arm();
  poll_completions();
}

Reactor::Sleep::Sleep() : reactor_(running_) {
  if (reactor_ == nullptr) return;
  ++reactor_->sleepers_;
  if (std::exchange(reactor_->leaves_descriptors_, false)) Guard::wake_later(reactor_->wake_);
  reactor_->arm();
}

Reactor::Sleep::~Sleep() {
  if (reactor_ != nullptr) --reactor_->sleepers_;
}

void Reactor::call_due(os::Time now) {
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    const uint64_t number = deadlines_.begin()->second;
    deadlines_.erase(deadlines_.begin());
    if (Handler* handler = find_handler(number)) handler->on_deadline();
  }
}

void Reactor::run() {
  Guard guard;
  std::vector<pollfd> fds;
  while (true) {
    const uint64_t polls_before_sleep = polls_;
    const uint64_t descriptor_polls_before_sleep = descriptor_polls_;
    fds = {{wake_.get(), POLLIN}, {leaves_descriptors_ ? -1 : epoll_.get(), POLLIN}};
    for (const auto& device : devices_) fds.push_back({device->event_fd(), POLLIN});
    const timespec left = os::to_timespec(std::max(wakes_at_ - os::now(), os::Duration::zero()));
    const timespec* timeout = wakes_at_ == os::kNever ? nullptr : &left;
    {
      const Guard::Released released(guard);
      syscall(SYS_ppoll, fds.data(), fds.size(), timeout, nullptr, 0);
    }
    wakes_at_ = {};
    const bool program_polls = polls_ != polls_before_sleep && !devices_.empty();
    // A thread that polls for a handshake would only be slowed by our waking for each of its
    // events.
    leaves_descriptors_ = descriptor_polls_ != descriptor_polls_before_sleep && sleepers_ == 0;
    if (std::any_of(fds.begin(), fds.end(), [](pollfd fd) { return fd.revents & POLLNVAL; })) {
      return os::log(os::LogLevel::kError, "sdp: the program closed a descriptor of weft's");
    }
    if (fds[0].revents != 0) wake_.clear();
    for (size_t i = 2; i < fds.size(); ++i) {
      if (fds[i].revents != 0) devices_[i - 2]->take_event();
    }
    if (fds[1].revents != 0 || fds[1].fd < 0) poll_descriptors();
    call_due(os::now());

    // An armed queue costs the sender a system call, so it stays unarmed while the program polls.
    os::Time next = os::kNever;
    if (sleepers_ > 0 ? spinners > 0 : program_polls) {
      next = os::now() + (sleepers_ > 0 ? kTickForSleepers : kTick);
    } else {
      arm();
      // While deadlines come and go, ticking is cheaper than being woken for each.
      if (std::exchange(set_deadline_lately_, false) || leaves_descriptors_)
        next = os::now() + kTick;
    }
    wakes_at_ = deadlines_.empty() ? next : std::min(next, deadlines_.begin()->first);
  }
}

}  // namespace weft::sdp
