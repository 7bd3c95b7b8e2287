#include "api/nd/v1.h"

namespace weft::api::nd::v1 {
namespace {

// Keeps a handle from being null when its token is 0.
constexpr uintptr_t kRegionHandleMark = uintptr_t{1} << 32;

}  // namespace

HRESULT Adapter::Query(DWORD version, ND_ADAPTER_INFO* info, SIZE_T* size) {
  return controlled("INDAdapter::Query", [&] {
    require(version == 1, ND_NOT_SUPPORTED, "the only version of the information is 1");
    if (!fits(info, size, sizeof *info)) return ND_BUFFER_OVERFLOW;
    const ND2_ADAPTER_INFO limits = adapter_->describe();
    *info = {.VendorId = limits.VendorId,
             .DeviceId = limits.DeviceId,
             .MaxInboundSge = std::min(limits.MaxReceiveSge, kMaxSges),
             .MaxInboundRequests = limits.MaxReceiveQueueDepth,
             .MaxInboundLength = limits.MaxTransferLength,
             .MaxOutboundSge = std::min(limits.MaxInitiatorSge, kMaxSges),
             .MaxOutboundRequests = limits.MaxInitiatorQueueDepth,
             .MaxOutboundLength = limits.MaxTransferLength,
             .MaxInlineData = std::min(limits.MaxInlineDataSize, kAutomaticInlineBytes),
             .MaxInboundReadLimit = limits.MaxInboundReadLimit,
             .MaxOutboundReadLimit = limits.MaxOutboundReadLimit,
             .MaxCqEntries = limits.MaxCompletionQueueDepth,
             .MaxRegistrationSize = limits.MaxRegistrationSize,
             .MaxWindowSize = limits.MaxWindowSize,
             .LargeRequestThreshold = limits.LargeRequestThreshold,
             .MaxCallerData = limits.MaxCallerData,
             .MaxCalleeData = limits.MaxCalleeData};
    return ND_SUCCESS;
  });
}

HRESULT Adapter::CreateCompletionQueue(SIZE_T depth, INDCompletionQueue** out) {
  return controlled("INDAdapter::CreateCompletionQueue", [&] {
    return hand_out<CompletionQueue>(IID_INDCompletionQueue, out, *this, depth);
  });
}

HRESULT Adapter::RegisterMemory(const void* buffer, SIZE_T size, OVERLAPPED* overlapped,
                                ND_MR_HANDLE* handle) {
  return guarded("INDAdapter::RegisterMemory", [&] {
    required(handle) = nullptr;
    // Another thread may see the completion first, so the handle must be there before it.
    Request request(file_.file(), overlapped);
    auto region = make_com<MemoryRegion>(adapter_->domain(), file_.handle());
    region->register_buffer(buffer, size, ND_MR_FLAG_ALLOW_LOCAL_WRITE);
    *handle = reinterpret_cast<ND_MR_HANDLE>(kRegionHandleMark | region->GetLocalToken());
    const std::lock_guard lock(regions_mutex_);
    regions_.emplace(*handle, std::move(region));
    return finished(request);
  });
}

HRESULT Adapter::DeregisterMemory(ND_MR_HANDLE handle, OVERLAPPED* overlapped) {
  return guarded("INDAdapter::DeregisterMemory", [&] {
    // Released last, since that takes the control lock.
    const ComPtr<MemoryRegion> region = region_of(handle);
    require(region != nullptr, ND_INVALID_HANDLE, "the handle is not registered");
    // The device may give the token out again at once.
    const std::lock_guard lock(regions_mutex_);
    const HRESULT status = region->Deregister(overlapped);
    if (SUCCEEDED(status)) regions_.erase(handle);
    return status;
  });
}

ComPtr<MemoryRegion> Adapter::region_of(ND_MR_HANDLE handle) {
  const std::lock_guard lock(regions_mutex_);
  const auto found = regions_.find(handle);
  return share(found == regions_.end() ? nullptr : found->second.get());
}

HRESULT Adapter::CreateMemoryWindow(ND_RESULT* invalidate_result, INDMemoryWindow** out) {
  return guarded("INDAdapter::CreateMemoryWindow", [&] {
    return hand_out<MemoryWindow>(IID_INDMemoryWindow, out, *this, invalidate_result);
  });
}

HRESULT Adapter::CreateConnector(INDConnector** out) {
  return controlled("INDAdapter::CreateConnector", [&] { return create_connector(*this, out); });
}

HRESULT Adapter::Listen(SIZE_T backlog, INT /*protocol*/, USHORT port, USHORT* assigned_port,
                        INDListen** out) {
  return controlled("INDAdapter::Listen",
                    [&] { return create_listener(*this, backlog, port, assigned_port, out); });
}

}  // namespace weft::api::nd::v1
