#include "api/common/com/reactor.h"

#include <thread>

#include "api/common/com/control.h"

namespace weft::api {
namespace {

constexpr uint64_t kTasksTag = 0;
// A descriptor whose handler fails stays readable; without a pause that would be a busy loop.
constexpr std::chrono::milliseconds kPauseAfterFailure(50);

}  // namespace

Reactor::Watch::Watch(Reactor& reactor, int fd, Handler handler) : reactor_(reactor) {
  const std::lock_guard lock(reactor.mutex_);
  tag_ = ++reactor.last_tag_;
  reactor.sources_[tag_] = std::make_shared<Source>(Source{fd, std::move(handler)});
  reactor.poller_.add(fd, tag_);
}

Reactor& Reactor::on(Processor processor) {
  return per_process<std::map<Processor, Reactor>>()
      .try_emplace(processor, processor)
      .first->second;
}

Reactor::Reactor(Processor processor) {
  poller_.add(tasks_waiting_.get(), kTasksTag);
  std::thread thread = os::start_background_thread("weft-notify", [this] { run(); });
  thread_ = thread.native_handle();
  thread.detach();
  if (!processor) return;
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(*processor, &only);
  pthread_setaffinity_np(thread_, sizeof only, &only);  // If this fails, affinity() shows it.
}

void Reactor::post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  tasks_waiting_.signal();
}

cpu_set_t Reactor::affinity() const {
  cpu_set_t processors;
  CPU_ZERO(&processors);
  pthread_getaffinity_np(thread_, sizeof processors, &processors);
  return processors;
}

void Reactor::run() {
  for (;;) {
    for (const epoll_event& ready : poller_.wait(os::kNever)) {
      const uint64_t tag = ready.data.u64;
      if (FAILED(guarded("event", [&] { tag == kTasksTag ? run_tasks() : dispatch(tag); }))) {
        std::this_thread::sleep_for(kPauseAfterFailure);
      }
    }
  }
}

void Reactor::dispatch(uint64_t tag) {
  std::unique_lock lock(mutex_);
  const auto found = sources_.find(tag);
  if (found == sources_.end()) return;
  const std::shared_ptr<Source> source = found->second;
  lock.unlock();
  if (!source->handler()) forget(tag);
}

void Reactor::run_tasks() {
  std::unique_lock lock(mutex_);
  tasks_waiting_.clear();
  const auto tasks = std::exchange(tasks_, {});
  lock.unlock();
  for (const auto& task : tasks) task();
}

void Reactor::forget(uint64_t tag) {
  const std::lock_guard lock(mutex_);
  if (const auto entry = sources_.extract(tag)) poller_.remove(entry.mapped()->fd);
}

}  // namespace weft::api
