#include "api/nd/queues.h"

#include <unistd.h>

#include "api/nd/memory.h"

namespace weft::api::nd {
namespace {

constexpr unsigned kProcessorsPerGroup = 64;

// The first processor asked for that the process may use.
Processor processor_for(Affinity affinity) {
  cpu_set_t allowed;
  if (affinity.mask == 0 || sched_getaffinity(getpid(), sizeof allowed, &allowed) != 0) return {};
  for (unsigned bit = 0; bit < kProcessorsPerGroup; ++bit) {
    const unsigned processor = affinity.group * kProcessorsPerGroup + bit;
    if ((affinity.mask >> bit & 1) && CPU_ISSET(processor, &allowed)) return processor;
  }
  return {};
}

void give_affinity(const Reactor& reactor, USHORT& group, KAFFINITY& mask) {
  const cpu_set_t processors = reactor.affinity();
  mask = 0;
  for (unsigned processor = 0; processor < CPU_SETSIZE; ++processor) {
    if (mask == 0) group = static_cast<USHORT>(processor / kProcessorsPerGroup);
    if (processor / kProcessorsPerGroup == group && CPU_ISSET(processor, &processors)) {
      mask |= KAFFINITY{1} << processor % kProcessorsPerGroup;
    }
  }
}

HRESULT status_of_failure(ibv_wc_status status) {
  switch (status) {
    case IBV_WC_WR_FLUSH_ERR: return ND_CANCELED;
    case IBV_WC_LOC_LEN_ERR: return ND_DATA_OVERRUN;
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_LOC_ACCESS_ERR:
    case IBV_WC_REM_ACCESS_ERR:
    case IBV_WC_MW_BIND_ERR: return ND_ACCESS_VIOLATION;
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_RNR_RETRY_EXC_ERR:
    case IBV_WC_RESP_TIMEOUT_ERR: return ND_IO_TIMEOUT;
    case IBV_WC_REM_OP_ERR:
    case IBV_WC_REM_INV_REQ_ERR:
    case IBV_WC_BAD_RESP_ERR: return STATUS_DATA_ERROR;
    case IBV_WC_REM_ABORT_ERR: return STATUS_REQUEST_ABORTED;
    case IBV_WC_LOC_QP_OP_ERR: return ND_INVALID_DEVICE_REQUEST;
    default: return ND_INTERNAL_ERROR;
  }
}

unsigned send_flags_of(ULONG flags) {
  unsigned verbs = (flags & ND_OP_FLAG_SILENT_SUCCESS) ? 0 : IBV_SEND_SIGNALED;
  if (flags & ND_OP_FLAG_READ_FENCE) verbs |= IBV_SEND_FENCE;
  if (flags & ND_OP_FLAG_SEND_AND_SOLICIT_EVENT) verbs |= IBV_SEND_SOLICITED;
  if (flags & ND_OP_FLAG_INLINE) verbs |= IBV_SEND_INLINE;
  return verbs;
}

// The flags that mean something to every kind of request.
constexpr ULONG kOrderingFlags = ND_OP_FLAG_SILENT_SUCCESS | ND_OP_FLAG_READ_FENCE;

uint64_t context_of(const void* context) { return reinterpret_cast<uintptr_t>(context); }

}  // namespace

ND2_RESULT result_of(const Completion& completion) {
  static_assert(int{Nd2RequestTypeReceive} == static_cast<int>(Operation::kReceive) &&
                int{Nd2RequestTypeWrite} == static_cast<int>(Operation::kWrite));
  const bool succeeded = completion.wc.status == IBV_WC_SUCCESS;
  return {succeeded ? ND_SUCCESS : status_of_failure(completion.wc.status),
          succeeded && completion.operation == Operation::kReceive ? completion.wc.byte_len : 0,
          completion.queue_pair_context, reinterpret_cast<void*>(completion.request_context),
          static_cast<ND2_REQUEST_TYPE>(completion.operation)};
}

CompletionQueue::CompletionQueue(std::shared_ptr<Device> device, HANDLE file, size_t depth,
                                 Affinity affinity)
    : OverlappedObject(file),
      queue_(std::make_shared<api::CompletionQueue>(std::move(device), depth,
                                                    processor_for(affinity))) {}

HRESULT CompletionQueue::CancelOverlappedRequests() {
  queue_->cancel_notifications();
  return ND_SUCCESS;
}

HRESULT CompletionQueue::GetNotifyAffinity(USHORT* group, KAFFINITY* affinity) {
  return guarded("IND2CompletionQueue::GetNotifyAffinity",
                 [&] { give_affinity(queue_->reactor(), required(group), required(affinity)); });
}

HRESULT CompletionQueue::Resize(ULONG depth) {
  return controlled("IND2CompletionQueue::Resize", [&] { queue_->resize(depth); });
}

HRESULT CompletionQueue::Notify(ULONG type, OVERLAPPED* overlapped) {
  return guarded("IND2CompletionQueue::Notify", [&] {
    queue_->notify(notify_trigger(type), 1, request_for(overlapped));
    return ND_PENDING;
  });
}

ULONG CompletionQueue::GetResults(ND2_RESULT results[], ULONG count) {
  if (!results) return 0;
  return static_cast<ULONG>(queue_->poll(
      count, [&](size_t i, const Completion& completion) { results[i] = result_of(completion); }));
}

SharedReceiveQueue::SharedReceiveQueue(std::shared_ptr<Domain> domain, HANDLE file, ULONG depth,
                                       ULONG max_sge, ULONG threshold, Affinity affinity)
    : OverlappedObject(file),
      queue_(std::make_shared<SharedQueue>(std::move(domain), depth, max_sge, threshold,
                                           processor_for(affinity))) {}

HRESULT SharedReceiveQueue::CancelOverlappedRequests() {
  return controlled("IND2SharedReceiveQueue::Cancel", [&] { queue_->cancel_notifications(); });
}

HRESULT SharedReceiveQueue::GetNotifyAffinity(USHORT* group, KAFFINITY* affinity) {
  return guarded("IND2SharedReceiveQueue::GetNotifyAffinity",
                 [&] { give_affinity(queue_->reactor(), required(group), required(affinity)); });
}

HRESULT SharedReceiveQueue::Modify(ULONG depth, ULONG threshold) {
  return controlled("IND2SharedReceiveQueue::Modify", [&] {
    const size_t kept = std::min<size_t>(queue_->threshold(), depth ? depth : SIZE_MAX);
    queue_->modify(depth, threshold ? threshold : kept);
  });
}

HRESULT SharedReceiveQueue::Notify(OVERLAPPED* overlapped) {
  return controlled("IND2SharedReceiveQueue::Notify", [&] {
    queue_->notify(request_for(overlapped));
    return ND_PENDING;
  });
}

HRESULT SharedReceiveQueue::Receive(VOID* context, const ND2_SGE sge[], ULONG count) {
  return queue_->post(context_of(context), as_sges(sge, count));
}

QueuePair::QueuePair(std::shared_ptr<Domain> domain, QueuePairPlan plan)
    : pair_(std::make_shared<api::QueuePair>(std::move(domain), std::move(plan))) {
  // The init state takes receives. The connection will name the real port and partition.
  ibv_qp_attr init{.qp_state = IBV_QPS_INIT, .port_num = 1};
  pair_->modify(init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

HRESULT QueuePair::Flush() {
  return controlled("IND2QueuePair::Flush", [&] { pair_->flush(); });
}

HRESULT QueuePair::Send(VOID* context, const ND2_SGE sge[], ULONG count, ULONG flags) {
  ibv_send_wr work = make_send_request(IBV_WR_SEND, as_sges(sge, count), send_flags_of(flags));
  return pair_->post_send(work, context_of(context), Operation::kSend);
}

HRESULT QueuePair::send_and_invalidate(VOID* context, const ND2_SGE sge[], ULONG count,
                                       UINT32 token, ULONG flags) {
  if (!pair_->domain()->device()->has_windows()) return ND_NOT_SUPPORTED;
  ibv_send_wr work =
      make_send_request(IBV_WR_SEND_WITH_INV, as_sges(sge, count), send_flags_of(flags));
  work.invalidate_rkey = ntohl(token);
  return pair_->post_send(work, context_of(context), Operation::kSend);
}

HRESULT QueuePair::Receive(VOID* context, const ND2_SGE sge[], ULONG count) {
  return pair_->post_receive(context_of(context), as_sges(sge, count));
}

HRESULT QueuePair::Read(VOID* context, const ND2_SGE sge[], ULONG count, UINT64 address,
                        UINT32 token, ULONG flags) {
  ibv_send_wr work = make_send_request(IBV_WR_RDMA_READ, as_sges(sge, count),
                                       send_flags_of(flags & kOrderingFlags));
  work.wr.rdma = {address, ntohl(token)};
  return pair_->post_send(work, context_of(context), Operation::kRead);
}

HRESULT QueuePair::Write(VOID* context, const ND2_SGE sge[], ULONG count, UINT64 address,
                         UINT32 token, ULONG flags) {
  ibv_send_wr work = make_send_request(IBV_WR_RDMA_WRITE, as_sges(sge, count),
                                       send_flags_of(flags & (kOrderingFlags | ND_OP_FLAG_INLINE)));
  work.wr.rdma = {address, ntohl(token)};
  return pair_->post_send(work, context_of(context), Operation::kWrite);
}

template <class Object>
Object& QueuePair::of_this_adapter(IUnknown* argument, HRESULT otherwise) const {
  auto& object = ours<Object>(argument, otherwise);
  require(object.domain() == pair_->domain(), otherwise, "an object is of another adapter");
  return object;
}

HRESULT QueuePair::Bind(VOID* context, IUnknown* region, IUnknown* window, const VOID* buffer,
                        SIZE_T size, ULONG flags) {
  const os::NoCancellation no_cancellation;
  return guarded("IND2QueuePair::Bind", [&] {
    auto& onto = of_this_adapter<MemoryRegion>(region, ND_INVALID_PARAMETER_2);
    unsigned access = 0;
    if (flags & ND_OP_FLAG_ALLOW_READ) access |= IBV_ACCESS_REMOTE_READ;
    if (flags & ND_OP_FLAG_ALLOW_WRITE) access |= IBV_ACCESS_REMOTE_WRITE;
    onto.bind(
        of_this_adapter<MemoryWindow>(window, ND_INVALID_PARAMETER_3).core(),
        {*pair_, context_of(context), send_flags_of(flags & kOrderingFlags), Operation::kBind},
        buffer, size, access);
  });
}

HRESULT QueuePair::Invalidate(VOID* context, IUnknown* window, ULONG flags) {
  const os::NoCancellation no_cancellation;
  return guarded("IND2QueuePair::Invalidate", [&] {
    const WindowRequest request{*pair_, context_of(context), send_flags_of(flags & kOrderingFlags),
                                Operation::kInvalidate};
    of_this_adapter<MemoryWindow>(window, ND_INVALID_PARAMETER_2)
        .core()
        .invalidate(request, Window::Strictness::kStrict);
  });
}

}  // namespace weft::api::nd
