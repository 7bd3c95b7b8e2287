#include "abi/rdmacm/rsocket/service.h"

#include <fcntl.h>

#include "abi/guard.h"
#include "abi/rdmacm/manager.h"
#include "abi/rdmacm/per_process.h"

namespace weft::rdmacm {

SocketService& socket_service() { return PerProcess<SocketService>::get(); }

std::shared_ptr<Socket> find_socket(int descriptor) {
  SocketService* service = PerProcess<SocketService>::if_made();
  return service != nullptr ? service->find(descriptor) : nullptr;
}

SocketService::SocketService()
    : pd_(Locked()->device().default_pd()),
      events_(check_verb(rdma_create_event_channel(), "create an event channel"),
              rdma_destroy_event_channel),
      completions_(check_verb(verbs().create_comp_channel(pd_->context), "create a channel"),
                   verbs().destroy_comp_channel) {
  for (const int fd : {events_->fd, completions_->fd}) {
    os::check(fcntl(fd, F_SETFL, O_NONBLOCK), "set up a channel");
    poller_.add(fd, 0);
  }
  os::start_background_thread("weft-rsockets", [this] { run(); }).detach();
}

void SocketService::enrol(const std::shared_ptr<Socket>& socket) {
  const std::lock_guard lock(mutex_);
  socket->context = reinterpret_cast<void*>(++last_context_);
  enrolled_[socket->context] = socket;
}

void SocketService::withdraw(const Socket& socket) {
  const std::lock_guard lock(mutex_);
  enrolled_.erase(socket.context);
}

std::shared_ptr<Socket> SocketService::enrolled(const void* context) {
  const std::lock_guard lock(mutex_);
  const auto entry = enrolled_.find(context);
  return entry != enrolled_.end() ? entry->second : nullptr;
}

int SocketService::install(os::EventFd descriptor, const std::shared_ptr<Socket>& socket) {
  const std::lock_guard lock(mutex_);
  const int number = descriptor.get();
  if (!installed_.try_emplace(number, std::move(descriptor), socket).second) {
    os::fail(EBADF, "rsocket {} was closed with close(), not rclose()", number);
  }
  return number;
}

std::shared_ptr<Socket> SocketService::find(int descriptor) {
  const std::lock_guard lock(mutex_);
  const auto entry = installed_.find(descriptor);
  return entry != installed_.end() ? entry->second.second : nullptr;
}

std::shared_ptr<Socket> SocketService::uninstall(int descriptor) {
  const std::lock_guard lock(mutex_);
  const auto entry = installed_.extract(descriptor);
  return entry ? entry.mapped().second : nullptr;
}

void SocketService::run() {
  for (;;) {
    poller_.wait(os::kNever);
    abi::errno_of("rsockets", [this] {
      for (bool busy = true; busy;) {
        busy = deliver_cm_event();
        busy |= deliver_completion_event();
      }
    });
  }
}

bool SocketService::deliver_cm_event() {
  Socket::Remains remains;  // Outlives the event, whose acknowledgement its ids wait for.
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(events_.get(), &event) != 0) return false;
  const std::unique_ptr<rdma_cm_event, int (*)(rdma_cm_event*)> taken(event, rdma_ack_cm_event);

  // A request's id is refused with the remains, unless the socket takes it from there.
  if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) remains.ids.emplace_back(event->id);
  if (const auto socket = enrolled(event->id->context)) {
    const Socket::Lock lock = socket->lock();
    socket->handle_cm_event(*event, remains);
  }
  return true;
}

bool SocketService::deliver_completion_event() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  if (verbs().get_cq_event(completions_.get(), &queue, &context) != 0) return false;
  verbs().ack_cq_events(queue, 1);
  if (const auto socket = enrolled(context)) {
    const Socket::Lock lock = socket->lock();
    socket->handle_completions();
  }
  return true;
}

}  // namespace weft::rdmacm
