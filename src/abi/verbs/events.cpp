// Completion and asynchronous events, and destruction, which waits for their acknowledgement.
#include "abi/verbs/session.h"
#include "engine/qp/queue_pair.h"
#include "os/parse.h"

namespace weft::abi {
namespace {

using engine::CompletionChannel;

std::optional<engine::Event> wait_for_event(ibv_context* context, CompletionChannel* channel) {
  if (context == nullptr || Node::of(context).inherited()) {
    errno = context == nullptr ? EINVAL : EIO;
    return std::nullopt;
  }
  for (;;) {
    pthread_testcancel();
    runtime::Lane& lane = channel != nullptr ? runtime::Lane::lock_around(*channel)
                                             : Node::of(context).first_lane().locked();
    runtime::Progress::Lock lock(lane.progress.lock(), std::adopt_lock);
    engine::EventQueue& queue =
        channel != nullptr ? channel->events : Context::of(context).async_events();
    const std::optional<engine::Event> event = lane.progress.wait(lock, queue, channel);
    const int error = errno;
    lock.unlock();
    errno = error;
    if (event || error != ERESTART) return event;
  }
}

void acknowledge(ibv_context* context, engine::Object& object, uint32_t count) {
  if (!Node::of(context).inherited()) object.acknowledge_events(count);
}

}  // namespace

int destroy_object(const char* call, ibv_context* context, engine::Object* object) {
  constexpr std::chrono::seconds kPatience{3};
  constexpr std::chrono::microseconds kRecheckPeriod{500};
  // A child's exit handlers may tidy up what it inherited. That must not disturb its parent.
  if (context != nullptr && Node::of(context).inherited()) return 0;

  for (os::Time complain_at = os::now() + kPatience;;) {
    uint32_t unacknowledged = 0;
    const int error = errno_of(call, [&] {
      in_any_context(context, [&](Context& owner) {
        // As in rdma-core.
        if (owner.removed() && os::setting("RDMAV_ALLOW_DISASSOC_DESTROY").empty())
          check_not_removed(owner);
        owner.check_destroyable(*object);
        Node::of(context).catch_up();
        unacknowledged = object->unacknowledged_events();
        if (unacknowledged == 0) owner.destroy(*object);
      });
    });
    if (error != 0 || unacknowledged == 0) return error;

    if (os::now() >= complain_at) {
      complain_at = os::kNever;
      os::log(os::LogLevel::kError,
              "{} in {} is waiting for {} event(s) to be acknowledged with ibv_ack_cq_events or "
              "ibv_ack_async_event",
              call, engine::this_process(), unacknowledged);
    }
    std::this_thread::sleep_for(complain_at == os::kNever ? 100 * kRecheckPeriod : kRecheckPeriod);
  }
}

WEFT_EXPORT ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return creation(__func__, context, [](Context& owner) -> ibv_comp_channel* {
    return &owner.create<CompletionChannel>();
  });
}

WEFT_EXPORT int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  return destroy_object(__func__, context_of(channel), static_cast<CompletionChannel*>(channel));
}

WEFT_EXPORT int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  if (errno_of(__func__, [&] { required(channel, "the channel"); }) != 0) return -1;
  const auto event = wait_for_event(context_of(channel), static_cast<CompletionChannel*>(channel));
  if (!event) return -1;
  *cq = event->details.element.cq;
  *cq_context = (*cq)->cq_context;
  return 0;
}

WEFT_EXPORT void ibv_ack_cq_events(ibv_cq* cq, unsigned nevents) {
  if (cq != nullptr) acknowledge(cq->context, *engine::CompletionQueue::of(cq), nevents);
}

WEFT_EXPORT int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  if (context != nullptr && errno_of(__func__, [&] { context = live_context(context); }) != 0)
    return -1;
  const auto taken = wait_for_event(context, nullptr);
  if (!taken) return -1;
  *event = taken->details;
  return 0;
}

WEFT_EXPORT void ibv_ack_async_event(ibv_async_event* event) {
  const auto& element = event->element;
  switch (event->event_type) {
    case IBV_EVENT_CQ_ERR: return ibv_ack_cq_events(element.cq, 1);
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_SRQ_LIMIT_REACHED:
      return acknowledge(element.srq->context,
                         *static_cast<engine::SharedReceiveQueue*>(element.srq), 1);
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_SQ_DRAINED:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      return acknowledge(element.qp->context, engine::QueuePair::of(element.qp), 1);
    default: return;
  }
}

}  // namespace weft::abi
