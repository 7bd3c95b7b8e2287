#include "api/common/com/request.h"

#include <utility>

namespace weft::api {
namespace {

// Programs may watch the status without a call, and reuse the OVERLAPPED as soon as it changes.
void store_status(OVERLAPPED& overlapped, HRESULT status) {
  overlapped.InternalHigh = 0;
  __atomic_store_n(&overlapped.Internal, static_cast<ULONG>(status), __ATOMIC_RELEASE);
}

HRESULT load_status(const OVERLAPPED& overlapped) {
  return static_cast<HRESULT>(__atomic_load_n(&overlapped.Internal, __ATOMIC_ACQUIRE));
}

bool shuns_port(const OVERLAPPED& overlapped) {
  return (reinterpret_cast<uintptr_t>(overlapped.hEvent) & 1) != 0;
}

}  // namespace

File file_of(HANDLE handle) {
  const HandleLock lock = lock_handles();
  return target_of<OverlappedFile>(handle);
}

HANDLE open_file() {
  const HandleLock lock = lock_handles();
  return open_handle(std::make_shared<OverlappedFile>());
}

Request::Request(File file, OVERLAPPED* overlapped) : overlapped_(&required(overlapped)) {
  if (!shuns_port(*overlapped)) file_ = std::move(file);
  if (reinterpret_cast<uintptr_t>(overlapped->hEvent) <= 1) return;
  const HandleLock lock = lock_handles();
  event_ = target_of<Event>(overlapped->hEvent);
}

Request& Request::operator=(Request&& other) noexcept {
  abandon();
  overlapped_ = std::exchange(other.overlapped_, nullptr);
  event_ = std::move(other.event_);
  file_ = std::move(other.file_);
  started_ = other.started_;
  return *this;
}

void Request::start() {
  const HandleLock lock = lock_handles();
  started_ = true;
  store_status(*overlapped_, STATUS_PENDING);
  if (event_) event_->set_ready(false);
}

void Request::complete(HRESULT status) noexcept {
  OVERLAPPED* overlapped = std::exchange(overlapped_, nullptr);
  if (!overlapped) return;
  const HandleLock lock = lock_handles();
  store_status(*overlapped, status);
  wake_sleepers(overlapped);
  if (event_) event_->set_ready(true);
  if (!file_ || !file_->port) return;
  guarded("completion port", [&] { file_->port->post({file_->key, overlapped, status, 0}); });
}

void Request::abandon() noexcept {
  if (started_) complete(STATUS_CANCELLED);
}

void RequestList::complete_all(HRESULT status) {
  for (Request& request : requests_) request.complete(status);
  requests_.clear();
}

HRESULT overlapped_result(OVERLAPPED* overlapped, bool wait) {
  if (!overlapped) return STATUS_INVALID_PARAMETER;
  return guarded("GetOverlappedResult", [&] {
    HandleLock lock = lock_handles();
    if (!wait || load_status(*overlapped) != STATUS_PENDING) return load_status(*overlapped);
    const auto event = std::dynamic_pointer_cast<Event>(find_handle(overlapped->hEvent));
    const void* const subjects[] = {overlapped};
    const HRESULT status =
        sleep_on(lock, subjects, INFINITE, [&] { return load_status(*overlapped); });
    if (event) event->consume();  // Windows does this wait on the event.
    return status;
  });
}

}  // namespace weft::api
