#include "api/common/queues/memory.h"

#include <algorithm>

#include "api/common/queues/queue_pair.h"
#include "os/pages.h"

namespace weft::api {
namespace {

constexpr unsigned kRemoteChange = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;

// It checks no key and moves no data.
constexpr ibv_send_wr kEmptyWrite{.opcode = IBV_WR_RDMA_WRITE};

bool is_idle(const Binding& binding) {
  return binding.queue_pair->has_finished(binding.last_request);
}

// The windows of a failed queue pair reach nobody, and no request can close them any more.
bool is_dead(const Binding& binding) { return binding.queue_pair->state() == IBV_QPS_ERR; }

// A region for the device's windows is pinned for writing, whatever its own rights.
bool can_be_written(const void* address, size_t length, unsigned access) {
  return (access & IBV_ACCESS_LOCAL_WRITE) ||
         os::populate_pages(reinterpret_cast<uintptr_t>(address), length, os::PageAccess::kWrite);
}

}  // namespace

Domain::Domain(std::shared_ptr<Device> device) : device_(std::move(device)) {
  device_->require_present();
  pd_ = allocate_pd(device_->context());
}

template <class Predicate>
std::vector<Domain::BindingPtr> Domain::find_bindings(const Predicate& predicate) const {
  std::vector<BindingPtr> found;
  for (const BindingPtr& binding : bindings_) {
    if (predicate(*binding)) found.push_back(binding);
  }
  return found;
}

void Domain::destroy(const BindingPtr& binding) {
  *binding = {};
  bindings_.erase(binding);
}

// Destroying a window under its posted invalidation would fail the queue pair, so that one waits.
void Domain::give_up(const BindingPtr& binding) {
  if (binding->window && !binding->open) {
    orphans_.push_back(binding);
  } else {
    destroy(binding);
  }
  for (const BindingPtr& orphan : orphans_) {
    if (orphan->queue_pair && is_idle(*orphan)) destroy(orphan);
  }
  std::erase_if(orphans_, [](const BindingPtr& orphan) { return !orphan->queue_pair; });
}

uint64_t Domain::note_invalidation(uint32_t rkey) {
  const std::lock_guard lock(windows_mutex_);
  for (const BindingPtr& binding : bindings_) {
    if (!binding->open || binding->rkey != rkey) continue;
    binding->open = false;
    return binding->invalidation_context;
  }
  return 0;
}

void Domain::close_windows_of(const QueuePair& queue_pair) {
  const std::lock_guard lock(windows_mutex_);
  const auto on_it = [&](const Binding& binding) { return binding.queue_pair == &queue_pair; };
  for (const BindingPtr& binding : find_bindings(on_it)) destroy(binding);
}

Region::Region(std::shared_ptr<Domain> domain, const void* address, size_t length, unsigned access)
    : domain_(std::move(domain)), access_(access) {
  const Device& device = *domain_->device();
  device.require_present();
  require(address != nullptr, STATUS_INVALID_PARAMETER, "the buffer is null");
  require(length > 0, STATUS_INVALID_BUFFER_SIZE, "the buffer is empty");
  require(length <= device.attributes().max_mr_size, STATUS_INVALID_PARAMETER,
          "the buffer is larger than the device can register");
  if (device.has_windows() && (access & IBV_ACCESS_MW_BIND) &&
      can_be_written(address, length, access)) {
    mr_.reset(ibv_reg_mr(domain_->get(), const_cast<void*>(address), length, access));
  }
  takes_device_windows_ = mr_ != nullptr;
  if (!mr_) mr_ = register_memory(domain_->get(), address, length, access & ~IBV_ACCESS_MW_BIND);
}

Region::~Region() {
  const std::lock_guard lock(domain_->windows_mutex_);
  const auto onto_this = [this](const Binding& binding) { return binding.region == this; };
  for (const auto& binding : domain_->find_bindings(onto_this)) domain_->destroy(binding);
}

void Region::deregister() {
  constexpr const char* kBusy = "a window is still bound to the region";
  std::unique_lock lock(domain_->windows_mutex_);
  const auto onto_this = [this](const Binding& binding) { return binding.region == this; };
  const auto bindings = domain_->find_bindings(onto_this);
  for (const auto& binding : bindings) {
    require(!binding->open || is_dead(*binding), STATUS_DEVICE_BUSY, kBusy);
  }
  for (const auto& binding : bindings) {
    if (is_dead(*binding)) domain_->destroy(binding);
  }
  if (bindings.empty()) lock.unlock();  // Deregistering may take long.
  // The device knows whether the posted invalidations have taken effect. One that has been removed
  // refuses with EIO, but reaches no memory any more.
  const int error = ibv_dereg_mr(mr_.get());
  require(error == 0 || error == EIO, STATUS_DEVICE_BUSY, kBusy);
  [[maybe_unused]] ibv_mr* gone = mr_.release();
  for (const auto& binding : bindings) binding->region = nullptr;
}

Window::Window(std::shared_ptr<Domain> domain, uint64_t invalidation_context)
    : domain_(std::move(domain)), invalidation_context_(invalidation_context) {
  domain_->device()->require_present();
}

Window::~Window() {
  const std::lock_guard lock(domain_->windows_mutex_);
  domain_->give_up(binding_);
}

// Requests on two queue pairs are not ordered, so each gets a window of its own in the device.
void Window::move_to(QueuePair& queue_pair) {
  if (binding_->queue_pair == &queue_pair) return;
  auto fresh = std::make_shared<Binding>();
  if (domain_->device()->has_windows()) {
    fresh->window = allocate_mw(domain_->get(), IBV_MW_TYPE_2);
  }
  fresh->queue_pair = &queue_pair;
  fresh->invalidation_context = invalidation_context_;
  fresh->last_request = queue_pair.send_mark();
  domain_->bindings_.insert(fresh);
  domain_->give_up(std::exchange(binding_, std::move(fresh)));
}

void Window::post(const WindowRequest& request, ibv_send_wr work) {
  work.send_flags = request.send_flags;
  const HRESULT status = request.queue_pair.post_send(work, request.context, request.reported_as);
  require(SUCCEEDED(status), status, "the queue pair does not take the request");
  binding_->last_request = request.queue_pair.send_mark();
}

void Window::post_invalidation(const WindowRequest& request) {
  ibv_send_wr work = kEmptyWrite;
  if (binding_->open && !binding_->second_registration) {
    work.opcode = IBV_WR_LOCAL_INV;
    work.invalidate_rkey = binding_->rkey;
  }
  post(request, work);
  binding_->second_registration.reset();
  binding_->open = false;
}

void Window::bind(const WindowRequest& request, const Region& region, const void* address,
                  size_t length, unsigned access, Strictness strictness) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  const uintptr_t offset = start - reinterpret_cast<uintptr_t>(region.mr_->addr);
  require(length > 0 && offset < region.mr_->length && length <= region.mr_->length - offset,
          STATUS_INVALID_PARAMETER, "the window is empty, or reaches outside the region");
  require((region.access_ & IBV_ACCESS_MW_BIND) &&
              (!(access & kRemoteChange) || (region.access_ & IBV_ACCESS_LOCAL_WRITE)),
          STATUS_ACCESS_VIOLATION, "the region's rights do not allow such a window");

  const std::lock_guard lock(domain_->windows_mutex_);
  const bool open_here = binding_->open && binding_->queue_pair == &request.queue_pair;
  require(
      strictness == Strictness::kLenient || !binding_->open || (!open_here && is_dead(*binding_)),
      STATUS_INVALID_DEVICE_STATE, "the window is bound already");
  request.queue_pair.require_send_room(open_here ? 2 : 1);
  move_to(request.queue_pair);
  if (open_here) post_invalidation({request.queue_pair, 0, 0, Operation::kUnreported});

  if (region.takes_device_windows_) {
    ibv_send_wr work{.opcode = IBV_WR_BIND_MW};
    work.bind_mw = {binding_->window.get(),
                    ibv_inc_rkey(binding_->window->rkey),
                    {region.mr_.get(), start, length, access}};
    post(request, work);
    binding_->rkey = binding_->window->rkey = work.bind_mw.rkey;  // The next bind names it so.
  } else {
    if (access & kRemoteChange) access |= IBV_ACCESS_LOCAL_WRITE;
    Mr registration = register_memory(domain_->get(), address, length, access);
    post(request, kEmptyWrite);
    binding_->rkey = registration->rkey;
    binding_->second_registration = std::move(registration);
  }
  binding_->region = &region;
  binding_->open = true;
  rkey_ = binding_->rkey;
}

void Window::invalidate(const WindowRequest& request, Strictness strictness) {
  const std::lock_guard lock(domain_->windows_mutex_);
  require(strictness == Strictness::kLenient ||
              (binding_->open && binding_->queue_pair == &request.queue_pair),
          STATUS_INVALID_DEVICE_STATE, "the window is not bound through this queue pair");
  request.queue_pair.require_send_room(1);
  move_to(request.queue_pair);
  post_invalidation(request);
}

}  // namespace weft::api
