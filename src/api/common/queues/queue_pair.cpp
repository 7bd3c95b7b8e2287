#include "api/common/queues/queue_pair.h"

#include "api/common/com/control.h"

namespace weft::api {
namespace {

// Programs written for ConnectX count on the spare room in its smallest send request.
constexpr uint32_t kLeastSendSges = 3;
// Binding an open window takes two requests.
constexpr uint32_t kLeastSendDepth = 2;

uint32_t within_limit(size_t wanted, uint32_t least, int limit) {
  require(wanted <= static_cast<size_t>(limit), STATUS_INVALID_PARAMETER,
          "the queue pair would be larger than the device allows");
  return std::clamp<uint32_t>(static_cast<uint32_t>(wanted), std::min<uint32_t>(least, limit),
                              limit);
}

}  // namespace

QueuePair::QueuePair(std::shared_ptr<Domain> domain, QueuePairPlan plan)
    : domain_(std::move(domain)),
      device_(*domain_->device()),
      plan_(std::move(plan)),
      qp_(create()),
      number_(qp_->qp_num),
      sends_(*this, granted_.max_send_wr),
      receives_(*this, has_shared_queue() ? 0 : granted_.max_recv_wr) {
  plan_.receive_cq->add_queue_pair(*this);
  if (has_shared_queue()) plan_.shared_queue->add_outlet(*plan_.receive_cq);
}

Qp QueuePair::create() {
  device_.require_present();
  const ibv_device_attr& limits = device_.attributes();
  ibv_qp_init_attr wanted{
      .qp_context = static_cast<DeviceClient*>(this),
      .send_cq = plan_.send_cq->get(),
      .recv_cq = plan_.receive_cq->get(),
      .cap = {.max_send_wr = within_limit(plan_.send_depth, kLeastSendDepth, limits.max_qp_wr),
              .max_send_sge = within_limit(plan_.send_sges, kLeastSendSges, limits.max_sge),
              .max_inline_data = within_limit(plan_.inline_bytes, 0, INT32_MAX)},
      .qp_type = plan_.type};
  if (has_shared_queue()) {
    wanted.srq = plan_.shared_queue->get();
  } else {
    wanted.cap.max_recv_wr = within_limit(plan_.receive_depth, 1, limits.max_qp_wr);
    wanted.cap.max_recv_sge = within_limit(plan_.receive_sges, 1, limits.max_sge);
  }
  Qp qp = create_qp(domain_->get(), wanted);
  granted_ = wanted.cap;
  return qp;
}

QueuePair::~QueuePair() {
  const ControlLock lock;
  domain_->close_windows_of(*this);
  // The device may drop this queue pair's completions, and the shared queue needs their slots back.
  if (has_shared_queue()) {
    flush();
    plan_.receive_cq->drain();
    plan_.shared_queue->remove_outlet(*plan_.receive_cq);
  }
  qp_->qp_context = nullptr;
  qp_.reset();
  plan_.send_cq->remove_queue_pair(number_);
  plan_.receive_cq->remove_queue_pair(number_);
}

ibv_qp_state QueuePair::state() const {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr ignored{};
  const bool answered =
      !device_.removed() && ibv_query_qp(get(), &attributes, IBV_QP_STATE, &ignored) == 0;
  return answered ? attributes.qp_state : IBV_QPS_ERR;
}

HRESULT QueuePair::check_send(const ibv_send_wr& work) const {
  if (device_.removed()) return STATUS_DEVICE_REMOVED;
  if (last_state_set_.load(std::memory_order_acquire) < IBV_QPS_RTS) {
    return STATUS_CONNECTION_INVALID;
  }
  if (static_cast<uint32_t>(work.num_sge) > granted_.max_send_sge) return STATUS_DATA_OVERRUN;
  if (work.num_sge > 0 && !work.sg_list) return STATUS_INVALID_PARAMETER;
  if (work.send_flags & IBV_SEND_INLINE) {
    uint64_t bytes = 0;
    for (const ibv_sge& buffer : std::span(work.sg_list, work.num_sge)) bytes += buffer.length;
    if (bytes > granted_.max_inline_data) return STATUS_DATA_OVERRUN;
  }
  return STATUS_SUCCESS;
}

HRESULT QueuePair::post_send(ibv_send_wr& work, uint64_t context, Operation operation) {
  if (const HRESULT refusal = check_send(work)) return refusal;
  const std::lock_guard lock(send_lock_);
  if (sends_.room() == 0) return STATUS_NO_MORE_ENTRIES;
  work.wr_id = sends_.prepare(context, operation);
  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(get(), &work, &refused)) return status_of_post_error(error);
  sends_.commit();
  return STATUS_SUCCESS;
}

HRESULT QueuePair::post_receive(uint64_t context, std::span<ibv_sge> buffers) {
  if (device_.removed()) return STATUS_DEVICE_REMOVED;
  if (has_shared_queue()) return STATUS_INVALID_DEVICE_REQUEST;
  if (last_state_set_.load(std::memory_order_acquire) == IBV_QPS_RESET) {
    return STATUS_CONNECTION_INVALID;
  }
  if (buffers.size() > granted_.max_recv_sge) return STATUS_DATA_OVERRUN;
  if (!buffers.empty() && !buffers.data()) return STATUS_INVALID_PARAMETER;
  const std::lock_guard lock(receive_lock_);
  if (receives_.room() == 0) return STATUS_NO_MORE_ENTRIES;
  ibv_recv_wr work{receives_.prepare(context, Operation::kReceive), nullptr, buffers.data(),
                   static_cast<int>(buffers.size())};
  ibv_recv_wr* refused = nullptr;
  if (const int error = ibv_post_recv(get(), &work, &refused)) return status_of_post_error(error);
  receives_.commit();
  return STATUS_SUCCESS;
}

void QueuePair::require_send_room(uint32_t requests) {
  const HRESULT refusal = check_send({});
  require(SUCCEEDED(refusal), refusal, "the queue pair cannot send");
  const std::lock_guard lock(send_lock_);
  require(sends_.room() >= requests, STATUS_NO_MORE_ENTRIES, "the send queue is full");
}

uint32_t QueuePair::send_mark() {
  const std::lock_guard lock(send_lock_);
  return sends_.posted();
}

void QueuePair::modify(ibv_qp_attr& attributes, int mask) {
  device_.require_present();
  const bool resets = (mask & IBV_QP_STATE) && attributes.qp_state == IBV_QPS_RESET;
  if (resets && has_shared_queue()) plan_.receive_cq->drain();
  check_verb(ibv_modify_qp(get(), &attributes, mask), "change a queue pair's state");
  if (mask & IBV_QP_STATE) last_state_set_ = attributes.qp_state;
  if (!resets) return;
  domain_->close_windows_of(*this);
  plan_.send_cq->drop_entries_of(number_);
  plan_.receive_cq->drop_entries_of(number_);
  const std::lock_guard sending(send_lock_);
  const std::lock_guard receiving(receive_lock_);
  sends_.retire_all();
  receives_.retire_all();
}

void QueuePair::flush() {
  if (flush_qp(get())) last_state_set_ = IBV_QPS_ERR;
}

void QueuePair::release() {
  if (const auto hook = std::exchange(release_hook_, nullptr)) guarded("release", hook);
}

void QueuePair::on_first_message(std::function<void()> hook) {
  first_message_hook_ = std::move(hook);
  awaits_message_ = first_message_hook_ != nullptr;
}

// The caller may hold a completion queue's lock, which comes after the control lock.
void QueuePair::announce_message() {
  if (!awaits_message_.exchange(false)) return;
  guarded("first message", [&] {
    reactor_.post([weak = weak_from_this()] {
      const ControlLock lock;
      const auto self = weak.lock();
      if (self && self->first_message_hook_) self->first_message_hook_();
    });
  });
}

}  // namespace weft::api
