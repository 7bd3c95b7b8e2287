#include "api/nd/v1.h"

namespace weft::api::nd::v1 {
namespace {

// A request's buffers in the form of version 2. Sends do not report a length, so it is noted in the
// result now.
class Buffers {
 public:
  Buffers(ND_RESULT* result, const ND_SGE* sges, SIZE_T count) : count_(narrow(count)) {
    if (!result || (count > 0 && !sges)) {
      refusal_ = ND_INVALID_PARAMETER;
      return;
    }
    SIZE_T total = 0;
    for (ULONG i = 0; i < std::min(count_, kMaxSges); ++i) {
      sges_[i] = {sges[i].pAddr, narrow(sges[i].Length), Adapter::token_of(sges[i].hMr)};
      total += sges_[i].BufferLength;
    }
    if (count > kMaxSges || total >= UINT32_MAX) {
      refusal_ = ND_DATA_OVERRUN;
      return;
    }
    result->BytesTransferred = total;
  }

  HRESULT refusal() const { return refusal_; }
  const ND2_SGE* data() const { return sges_; }
  ULONG count() const { return count_; }

 private:
  ND2_SGE sges_[kMaxSges];
  ULONG count_;
  HRESULT refusal_ = ND_SUCCESS;
};

}  // namespace

CompletionQueue::CompletionQueue(Adapter& adapter, SIZE_T depth)
    : queue_(make_com<nd::CompletionQueue>(adapter.inner().device(), adapter.GetFileHandle(), depth,
                                           Affinity{})) {}

SIZE_T CompletionQueue::GetResults(ND_RESULT* results[], SIZE_T count) {
  if (!results) return 0;
  return queue_->core()->poll(count, [&](size_t i, const Completion& completion) {
    const ND2_RESULT outcome = result_of(completion);
    ND_RESULT* result = results[i] = static_cast<ND_RESULT*>(outcome.RequestContext);
    result->Status = outcome.Status;
    const bool noted_at_posting = outcome.RequestType == Nd2RequestTypeSend ||
                                  outcome.RequestType == Nd2RequestTypeRead ||
                                  outcome.RequestType == Nd2RequestTypeWrite;
    if (!noted_at_posting || FAILED(outcome.Status)) {
      result->BytesTransferred = outcome.BytesTransferred;
    }
  });
}

Endpoint::Endpoint(Adapter& adapter, QueuePairPlan plan, ReadLimits read_limits)
    : adapter_(share(&adapter)),
      inline_bytes_(plan.inline_bytes),
      pair_(make_com<nd::QueuePair>(adapter.inner().domain(), std::move(plan))),
      read_limits_(read_limits) {}

DWORD Endpoint::with_inline(DWORD flags, const ND_RESULT& result) const {
  return result.BytesTransferred <= inline_bytes_ ? flags | ND_OP_FLAG_INLINE : flags;
}

HRESULT Endpoint::Send(ND_RESULT* result, const ND_SGE* sges, SIZE_T count, DWORD flags) {
  const Buffers buffers(result, sges, count);
  if (buffers.refusal()) return buffers.refusal();
  return pair_->Send(result, buffers.data(), buffers.count(), with_inline(flags, *result));
}

HRESULT Endpoint::SendAndInvalidate(ND_RESULT* result, const ND_SGE* sges, SIZE_T count,
                                    const ND_MW_DESCRIPTOR* remote, DWORD flags) {
  if (!remote) return ND_INVALID_PARAMETER_4;
  const Buffers buffers(result, sges, count);
  if (buffers.refusal()) return buffers.refusal();
  return pair_->send_and_invalidate(result, buffers.data(), buffers.count(), remote->Token,
                                    with_inline(flags, *result));
}

HRESULT Endpoint::Receive(ND_RESULT* result, const ND_SGE* sges, SIZE_T count) {
  const Buffers buffers(result, sges, count);
  if (buffers.refusal()) return buffers.refusal();
  return pair_->Receive(result, buffers.data(), buffers.count());
}

HRESULT Endpoint::Bind(ND_RESULT* result, ND_MR_HANDLE region, INDMemoryWindow* window,
                       const void* buffer, SIZE_T size, DWORD flags, ND_MW_DESCRIPTOR* descriptor) {
  return guarded("INDEndpoint::Bind", [&] {
    require(result && descriptor, ND_INVALID_PARAMETER, "a pointer is null");
    nd::MemoryWindow& inner = ours<MemoryWindow>(window, ND_INVALID_PARAMETER_3).inner();
    const HRESULT status =
        pair_->Bind(result, adapter_->region_of(region).get(), &inner, buffer, size, flags);
    if (FAILED(status)) return status;
    *descriptor = {htobe64(reinterpret_cast<uintptr_t>(buffer)), htobe64(size),
                   inner.GetRemoteToken()};
    return status;
  });
}

HRESULT Endpoint::Invalidate(ND_RESULT* result, INDMemoryWindow* window, DWORD flags) {
  return guarded("INDEndpoint::Invalidate", [&] {
    return pair_->Invalidate(&required(result),
                             &ours<MemoryWindow>(window, ND_INVALID_PARAMETER_2).inner(), flags);
  });
}

HRESULT Endpoint::Read(ND_RESULT* result, const ND_SGE* sges, SIZE_T count,
                       const ND_MW_DESCRIPTOR* remote, ULONGLONG offset, DWORD flags) {
  if (!remote) return ND_INVALID_PARAMETER_4;
  const Buffers buffers(result, sges, count);
  if (buffers.refusal()) return buffers.refusal();
  return pair_->Read(result, buffers.data(), buffers.count(), be64toh(remote->Base) + offset,
                     remote->Token, flags);
}

HRESULT Endpoint::Write(ND_RESULT* result, const ND_SGE* sges, SIZE_T count,
                        const ND_MW_DESCRIPTOR* remote, ULONGLONG offset, DWORD flags) {
  if (!remote) return ND_INVALID_PARAMETER_4;
  const Buffers buffers(result, sges, count);
  if (buffers.refusal()) return buffers.refusal();
  return pair_->Write(result, buffers.data(), buffers.count(), be64toh(remote->Base) + offset,
                      remote->Token, with_inline(flags, *result));
}

}  // namespace weft::api::nd::v1
