// Completion queues, shared receive queues and queue pairs.
#pragma once

#include "api/common/queues/queue_pair.h"
#include "api/nd/object.h"

namespace weft::api::nd {

struct Affinity {
  USHORT group;
  KAFFINITY mask;
};

ND2_RESULT result_of(const Completion& completion);

class CompletionQueue final
    : public OverlappedObject<IND2CompletionQueue, IID_IND2CompletionQueue> {
 public:
  CompletionQueue(std::shared_ptr<Device> device, HANDLE file, size_t depth, Affinity affinity);
  // Queue pairs may keep the queue itself, but the program's OVERLAPPEDs are its own again.
  ~CompletionQueue() override { queue_->cancel_notifications(); }

  HRESULT CancelOverlappedRequests() override;
  HRESULT GetNotifyAffinity(USHORT* group, KAFFINITY* affinity) override;
  HRESULT Resize(ULONG depth) override;
  HRESULT Notify(ULONG type, OVERLAPPED* overlapped) override;
  ULONG GetResults(ND2_RESULT results[], ULONG count) override;

  const std::shared_ptr<api::CompletionQueue>& core() const { return queue_; }

 private:
  const std::shared_ptr<api::CompletionQueue> queue_;
};

class SharedReceiveQueue final
    : public OverlappedObject<IND2SharedReceiveQueue, IID_IND2SharedReceiveQueue> {
 public:
  SharedReceiveQueue(std::shared_ptr<Domain> domain, HANDLE file, ULONG depth, ULONG max_sge,
                     ULONG threshold, Affinity affinity);
  ~SharedReceiveQueue() override { queue_->cancel_notifications(); }

  HRESULT CancelOverlappedRequests() override;
  HRESULT GetNotifyAffinity(USHORT* group, KAFFINITY* affinity) override;
  HRESULT Modify(ULONG depth, ULONG threshold) override;
  HRESULT Notify(OVERLAPPED* overlapped) override;
  HRESULT Receive(VOID* context, const ND2_SGE sge[], ULONG count) override;

  const std::shared_ptr<SharedQueue>& core() const { return queue_; }

 private:
  const std::shared_ptr<SharedQueue> queue_;
};

class QueuePair final : public ComObject<IND2QueuePair, IID_IND2QueuePair> {
 public:
  QueuePair(std::shared_ptr<Domain> domain, QueuePairPlan plan);
  ~QueuePair() override { pair_->release(); }

  HRESULT Flush() override;
  HRESULT Send(VOID* context, const ND2_SGE sge[], ULONG count, ULONG flags) override;
  HRESULT Receive(VOID* context, const ND2_SGE sge[], ULONG count) override;
  HRESULT Bind(VOID* context, IUnknown* region, IUnknown* window, const VOID* buffer, SIZE_T size,
               ULONG flags) override;
  HRESULT Invalidate(VOID* context, IUnknown* window, ULONG flags) override;
  HRESULT Read(VOID* context, const ND2_SGE sge[], ULONG count, UINT64 address, UINT32 token,
               ULONG flags) override;
  HRESULT Write(VOID* context, const ND2_SGE sge[], ULONG count, UINT64 address, UINT32 token,
                ULONG flags) override;

  // For version 1.
  HRESULT send_and_invalidate(VOID* context, const ND2_SGE sge[], ULONG count, UINT32 token,
                              ULONG flags);

  const std::shared_ptr<api::QueuePair>& core() const { return pair_; }

 private:
  template <class Object>
  Object& of_this_adapter(IUnknown* argument, HRESULT otherwise) const;

  const std::shared_ptr<api::QueuePair> pair_;
};

}  // namespace weft::api::nd
