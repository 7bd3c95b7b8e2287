// Completion queues and shared receive queues.
#pragma once

#include "api/common/queues/queue_pair.h"
#include "api/winverbs/object.h"

namespace weft::api::wv {

class CompletionQueue final : public Object<IWVCompletionQueue, IID_IWVCompletionQueue> {
 public:
  CompletionQueue(File file, std::shared_ptr<Device> device, SIZE_T& entries);
  ~CompletionQueue() override { queue_->cancel_notifications(); }

  HRESULT CancelOverlappedRequests() override;
  HRESULT Resize(SIZE_T* entries) override;
  HRESULT Peek(SIZE_T* waiting) override;
  HRESULT Notify(WV_CQ_NOTIFY_TYPE type, OVERLAPPED* overlapped) override;
  HRESULT BatchNotify(SIZE_T count, OVERLAPPED* overlapped) override;
  SIZE_T Poll(WV_COMPLETION completions[], SIZE_T count) override;

  const std::shared_ptr<api::CompletionQueue>& core() const { return queue_; }

 private:
  const std::shared_ptr<api::CompletionQueue> queue_;
};

class SharedReceiveQueue final : public Object<IWVSharedReceiveQueue, IID_IWVSharedReceiveQueue> {
 public:
  SharedReceiveQueue(File file, std::shared_ptr<Domain> domain, SIZE_T depth, SIZE_T max_sge,
                     SIZE_T limit);
  ~SharedReceiveQueue() override { queue_->cancel_notifications(); }

  HRESULT CancelOverlappedRequests() override;
  HRESULT Query(SIZE_T* depth, SIZE_T* max_sge, SIZE_T* limit) override;
  HRESULT Modify(SIZE_T depth, SIZE_T limit) override;
  HRESULT PostReceive(UINT64 id, WV_SGE* sges, SIZE_T count) override;
  HRESULT Notify(OVERLAPPED* overlapped) override;

  const std::shared_ptr<SharedQueue>& core() const { return queue_; }

 private:
  const std::shared_ptr<SharedQueue> queue_;
};

}  // namespace weft::api::wv
