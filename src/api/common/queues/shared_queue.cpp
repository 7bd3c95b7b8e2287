#include "api/common/queues/shared_queue.h"

#include "api/common/com/control.h"
#include "api/common/queues/completion_queue.h"

namespace weft::api {
namespace {

void check_srq_sizes(const Device& device, size_t depth, size_t max_sge, size_t threshold) {
  const ibv_device_attr& limits = device.attributes();
  device.require_present();
  require(limits.max_srq > 0, STATUS_NOT_SUPPORTED, "the device has no shared receive queues");
  require(depth > 0 && depth <= static_cast<size_t>(limits.max_srq_wr) &&
              max_sge <= static_cast<size_t>(limits.max_srq_sge),
          STATUS_INVALID_PARAMETER, "the queue is empty, or larger than the device allows");
  require(threshold <= depth, STATUS_INVALID_PARAMETER, "the threshold is above the depth");
}

}  // namespace

SharedQueue::SharedQueue(std::shared_ptr<Domain> domain, size_t depth, size_t max_sge,
                         size_t threshold, Processor processor)
    : domain_(std::move(domain)), reactor_(Reactor::on(processor)), threshold_(threshold) {
  check_srq_sizes(*domain_->device(), depth, max_sge, threshold);
  ibv_srq_init_attr wanted{
      static_cast<DeviceClient*>(this),
      {static_cast<uint32_t>(depth), std::max(static_cast<uint32_t>(max_sge), 1U)}};
  srq_ = create_srq(domain_->get(), wanted);
  depth_ = wanted.attr.max_wr;
  max_sge_ = wanted.attr.max_sge;
  subscription_.emplace(domain_->device(), static_cast<DeviceClient&>(*this));
}

SharedQueue::~SharedQueue() {
  const ControlLock lock;
  subscription_.reset();
  srq_->srq_context = nullptr;
  srq_.reset();
  cancel_notifications();
}

HRESULT SharedQueue::post(uint64_t context, std::span<ibv_sge> buffers) {
  if (domain_->device()->removed()) return STATUS_DEVICE_REMOVED;
  if (buffers.size() > max_sge_) return STATUS_DATA_OVERRUN;
  if (!buffers.empty() && !buffers.data()) return STATUS_INVALID_PARAMETER;
  const std::lock_guard lock(slots_lock_);
  if (slots_.size() - free_slots_.size() >= depth_) return STATUS_NO_MORE_ENTRIES;
  if (free_slots_.empty()) {
    const HRESULT grown = guarded("post a receive", [&] {
      // Room for every slot, so that recycle() never allocates.
      if (free_slots_.capacity() <= slots_.size()) free_slots_.reserve(2 * slots_.size() + 1);
      free_slots_.push_back(&slots_.emplace_back());
    });
    if (FAILED(grown)) return grown;
  }
  Slot* slot = free_slots_.back();
  *slot = {context, nullptr, this, 0, Operation::kReceive};
  ibv_recv_wr request{reinterpret_cast<uintptr_t>(slot), nullptr, buffers.data(),
                      static_cast<int>(buffers.size())};
  ibv_recv_wr* refused = nullptr;
  if (const int error = ibv_post_srq_recv(get(), &request, &refused)) {
    return status_of_post_error(error);
  }
  free_slots_.pop_back();
  return STATUS_SUCCESS;
}

void SharedQueue::recycle(const Slot& slot) {
  const std::lock_guard lock(slots_lock_);
  free_slots_.push_back(const_cast<Slot*>(&slot));
  // The device does not report a receive that it had begun to fill before it was armed.
  if (slots_.size() - free_slots_.size() >= watched_level_) return;
  watched_level_ = 0;
  guarded("shared receive queue", [&] { notify_soon(STATUS_SUCCESS); });
}

// Verbs cannot say how many receives are left, so those that have completed are collected first.
size_t SharedQueue::count_posted() {
  for (auto outlet = outlets_.begin(); outlet != outlets_.end();
       outlet = outlets_.upper_bound(*outlet)) {
    (*outlet)->drain();
  }
  const std::lock_guard lock(slots_lock_);
  return slots_.size() - free_slots_.size();
}

void SharedQueue::modify(size_t depth, size_t threshold) {
  const Device& device = *domain_->device();
  if (depth == 0) depth = depth_;
  check_srq_sizes(device, depth, 0, threshold);
  require(depth == depth_ || count_posted() <= depth, STATUS_BUFFER_OVERFLOW,
          "more receives than that are posted");
  if (depth != depth_ && (device.attributes().device_cap_flags & IBV_DEVICE_SRQ_RESIZE)) {
    const std::lock_guard lock(slots_lock_);
    ibv_srq_attr resized{.max_wr = static_cast<uint32_t>(depth)};
    check_verb(ibv_modify_srq(get(), &resized, IBV_SRQ_MAX_WR), "resize a shared receive queue");
    depth_ = depth;
  }
  require(depth <= depth_, STATUS_NOT_SUPPORTED, "the device cannot grow a shared receive queue");
  threshold_ = threshold;
  if (!waiters_->empty()) watch_level();
}

void SharedQueue::notify(Request request) {
  domain_->device()->require_present();
  if (failed_) return request.complete(STATUS_INTERNAL_ERROR);
  waiters_->add(std::move(request));
  watch_level();
}

void SharedQueue::set_watched_level(size_t level) {
  const std::lock_guard lock(slots_lock_);
  watched_level_ = level;
}

// The device reports only a fall to come, so one that has happened is looked for afterwards.
void SharedQueue::watch_level() {
  if (count_posted() < threshold_) return waiters_->complete_all(STATUS_SUCCESS);
  ibv_srq_attr armed{.srq_limit = static_cast<uint32_t>(threshold_)};
  if (const int error = ibv_modify_srq(get(), &armed, IBV_SRQ_LIMIT)) {
    return waiters_->complete_all(error == EIO ? STATUS_DEVICE_REMOVED : STATUS_NOT_SUPPORTED);
  }
  set_watched_level(threshold_);
  if (count_posted() < threshold_) waiters_->complete_all(STATUS_SUCCESS);
}

void SharedQueue::notify_soon(HRESULT status) {
  reactor_.post([waiters = waiters_, status] {
    const ControlLock lock;
    waiters->complete_all(status);
  });
}

void SharedQueue::on_object_event(ibv_event_type type) {
  failed_ = failed_ || type == IBV_EVENT_SRQ_ERR;
  set_watched_level(0);
  notify_soon(failed_ ? STATUS_INTERNAL_ERROR : STATUS_SUCCESS);
}

}  // namespace weft::api
