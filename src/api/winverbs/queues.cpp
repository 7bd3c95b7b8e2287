#include "api/winverbs/queues.h"

namespace weft::api::wv {
namespace {

WV_WC_STATUS status_of(ibv_wc_status status) {
  switch (status) {
    case IBV_WC_SUCCESS: return WvWcSuccess;
    case IBV_WC_LOC_LEN_ERR: return WvWcLocalLengthError;
    case IBV_WC_LOC_QP_OP_ERR: return WvWcLocalOpError;
    case IBV_WC_LOC_PROT_ERR: return WvWcLocalProtectionError;
    case IBV_WC_WR_FLUSH_ERR: return WvWcFlushed;
    case IBV_WC_MW_BIND_ERR: return WvWcMwBindError;
    case IBV_WC_REM_ACCESS_ERR: return WvWcRemoteAccessError;
    case IBV_WC_REM_OP_ERR: return WvWcRemoteOpError;
    case IBV_WC_RNR_RETRY_EXC_ERR: return WvWcRnrRetryError;
    case IBV_WC_RETRY_EXC_ERR: return WvWcTimeoutRetryError;
    case IBV_WC_REM_INV_REQ_ERR: return WvWcRemoteInvalidRequest;
    case IBV_WC_BAD_RESP_ERR: return WvWcBadResponse;
    case IBV_WC_LOC_ACCESS_ERR: return WvWcLocalAccessError;
    default: return WvWcError;
  }
}

WV_OPCODE opcode_of(Operation operation) {
  switch (operation) {
    case Operation::kReceive: return WvReceive;
    case Operation::kSend: return WvSend;
    case Operation::kRead: return WvRdmaRead;
    case Operation::kWrite: return WvRdmaWrite;
    case Operation::kCompareExchange: return WvCompareExchange;
    case Operation::kFetchAdd: return WvFetchAdd;
    default: return WvBindWindow;
  }
}

WV_COMPLETION completion_of(const Completion& from) {
  const ibv_wc& wc = from.wc;
  WV_COMPLETION to{.QpContext = from.queue_pair_context,
                   .WrId = from.request_context,
                   .Opcode = opcode_of(from.operation),
                   .Status = status_of(wc.status)};
  if (wc.status != IBV_WC_SUCCESS) {
    to.VendorCode = wc.vendor_err;
    return to;
  }
  to.Length = wc.byte_len;
  if (from.operation != Operation::kReceive) return to;
  if (wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM) to.Opcode = WvReceiveRdmaWrite;
  if (wc.wc_flags & IBV_WC_GRH) to.Flags |= WV_WC_GRH_VALID;
  if (wc.wc_flags & IBV_WC_WITH_IMM) {
    to.Flags |= WV_WC_IMMEDIATE;
    to.ImmediateData = wc.imm_data;
  }
  to.SourceQpn = htonl(wc.src_qp);
  to.PkeyIndex = wc.pkey_index;
  to.SLid = htons(wc.slid);
  to.SL = wc.sl;
  to.DLidPathBits = wc.dlid_path_bits;
  return to;
}

}  // namespace

CompletionQueue::CompletionQueue(File file, std::shared_ptr<Device> device, SIZE_T& entries)
    : Object(std::move(file)),
      queue_(std::make_shared<api::CompletionQueue>(std::move(device), entries, Processor())) {
  entries = queue_->depth();
}

HRESULT CompletionQueue::CancelOverlappedRequests() {
  queue_->cancel_notifications();
  return WV_SUCCESS;
}

HRESULT CompletionQueue::Resize(SIZE_T* entries) {
  return run_method("IWVCompletionQueue::Resize", [&] {
    queue_->resize(required(entries));
    *entries = queue_->depth();
  });
}

HRESULT CompletionQueue::Peek(SIZE_T* waiting) {
  return as_returned(
      guarded("IWVCompletionQueue::Peek", [&] { required(waiting) = queue_->count_waiting(); }));
}

HRESULT CompletionQueue::Notify(WV_CQ_NOTIFY_TYPE type, OVERLAPPED* overlapped) {
  const auto body = [&](Request& request) {
    queue_->notify(notify_trigger(type), 1, std::move(request));
    return STATUS_PENDING;
  };
  return perform("IWVCompletionQueue::Notify", overlapped, body, guarded);
}

HRESULT CompletionQueue::BatchNotify(SIZE_T count, OVERLAPPED* overlapped) {
  const auto body = [&](Request& request) {
    require(count > 0 && count <= queue_->depth(), STATUS_INVALID_PARAMETER,
            "the queue cannot hold that many completions");
    queue_->notify(NotifyOn::kAnything, count, std::move(request));
    return STATUS_PENDING;
  };
  return perform("IWVCompletionQueue::BatchNotify", overlapped, body, guarded);
}

SIZE_T CompletionQueue::Poll(WV_COMPLETION completions[], SIZE_T count) {
  if (!completions) return 0;
  return queue_->poll(
      count, [&](size_t i, const Completion& entry) { completions[i] = completion_of(entry); });
}

SharedReceiveQueue::SharedReceiveQueue(File file, std::shared_ptr<Domain> domain, SIZE_T depth,
                                       SIZE_T max_sge, SIZE_T limit)
    : Object(std::move(file)),
      queue_(std::make_shared<SharedQueue>(std::move(domain), depth, max_sge, limit, Processor())) {
}

HRESULT SharedReceiveQueue::CancelOverlappedRequests() {
  return run_method("IWVSharedReceiveQueue::Cancel", [&] { queue_->cancel_notifications(); });
}

HRESULT SharedReceiveQueue::Query(SIZE_T* depth, SIZE_T* max_sge, SIZE_T* limit) {
  return run_method("IWVSharedReceiveQueue::Query", [&] {
    if (depth) *depth = queue_->depth();
    if (max_sge) *max_sge = queue_->max_sge();
    if (limit) *limit = queue_->threshold();
  });
}

HRESULT SharedReceiveQueue::Modify(SIZE_T depth, SIZE_T limit) {
  return run_method("IWVSharedReceiveQueue::Modify", [&] { queue_->modify(depth, limit); });
}

HRESULT SharedReceiveQueue::PostReceive(UINT64 id, WV_SGE* sges, SIZE_T count) {
  return queue_->post(id, as_sges(sges, count));
}

HRESULT SharedReceiveQueue::Notify(OVERLAPPED* overlapped) {
  return perform("IWVSharedReceiveQueue::Notify", overlapped, [&](Request& request) {
    queue_->notify(std::move(request));
    return STATUS_PENDING;
  });
}

}  // namespace weft::api::wv
