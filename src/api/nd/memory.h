// Memory regions and windows.
#pragma once

#include "api/common/queues/memory.h"
#include "api/nd/object.h"

namespace weft::api::nd {

class MemoryRegion final : public OverlappedObject<IND2MemoryRegion, IID_IND2MemoryRegion> {
 public:
  MemoryRegion(std::shared_ptr<Domain> domain, HANDLE file);

  HRESULT CancelOverlappedRequests() override { return ND_SUCCESS; }  // None ever waits.
  HRESULT Register(const VOID* buffer, SIZE_T size, ULONG flags, OVERLAPPED* overlapped) override;
  HRESULT Deregister(OVERLAPPED* overlapped) override;
  UINT32 GetLocalToken() override { return local_token_.load(std::memory_order_relaxed); }
  UINT32 GetRemoteToken() override { return remote_token_.load(std::memory_order_relaxed); }

  const std::shared_ptr<Domain>& domain() const { return domain_; }
  void register_buffer(const void* buffer, size_t size, ULONG flags);
  void bind(Window& window, const WindowRequest& request, const void* buffer, size_t size,
            unsigned access);

 private:
  const std::shared_ptr<Domain> domain_;
  std::mutex mutex_;
  std::optional<Region> region_;
  std::atomic<UINT32> local_token_ = 0;
  std::atomic<UINT32> remote_token_ = 0;
};

class MemoryWindow final : public ComObject<IND2MemoryWindow, IID_IND2MemoryWindow> {
 public:
  // Version 1 gives `invalidate_result`.
  explicit MemoryWindow(std::shared_ptr<Domain> domain, ND_RESULT* invalidate_result = nullptr)
      : window_(std::move(domain), reinterpret_cast<uintptr_t>(invalidate_result)) {}

  UINT32 GetRemoteToken() override { return htonl(window_.rkey()); }

  const std::shared_ptr<Domain>& domain() const { return window_.domain(); }
  Window& core() { return window_; }

 private:
  Window window_;
};

}  // namespace weft::api::nd
