#include "api/nd/memory.h"

namespace weft::api::nd {
namespace {

unsigned region_access_of(ULONG flags) {
  constexpr ULONG kKnown = ND_MR_FLAG_ALLOW_REMOTE_READ | ND_MR_FLAG_ALLOW_REMOTE_WRITE |
                           ND_MR_FLAG_RDMA_READ_SINK | ND_MR_FLAG_DO_NOT_SECURE_VM;
  constexpr ULONG kRemoteWrite = ND_MR_FLAG_ALLOW_REMOTE_WRITE & ~ND_MR_FLAG_ALLOW_LOCAL_WRITE;
  constexpr ULONG kAnyWrite = ND_MR_FLAG_ALLOW_REMOTE_WRITE | ND_MR_FLAG_RDMA_READ_SINK;
  require((flags & ~kKnown) == 0, ND_INVALID_PARAMETER, "a flag is unknown");
  unsigned access = IBV_ACCESS_MW_BIND;
  if (flags & kAnyWrite) access |= IBV_ACCESS_LOCAL_WRITE;
  if (flags & kRemoteWrite) access |= IBV_ACCESS_REMOTE_WRITE;
  if (flags & ND_MR_FLAG_ALLOW_REMOTE_READ) access |= IBV_ACCESS_REMOTE_READ;
  return access;
}

}  // namespace

MemoryRegion::MemoryRegion(std::shared_ptr<Domain> domain, HANDLE file)
    : OverlappedObject(file), domain_(std::move(domain)) {
  domain_->device()->require_present();
}

void MemoryRegion::register_buffer(const void* buffer, size_t size, ULONG flags) {
  const os::NoCancellation no_cancellation;
  const std::lock_guard lock(mutex_);
  require(!region_, ND_INVALID_DEVICE_STATE, "the region has a buffer already");
  region_.emplace(domain_, buffer, size, region_access_of(flags));
  local_token_ = region_->lkey();
  remote_token_ = htonl(region_->rkey());
}

HRESULT MemoryRegion::Register(const VOID* buffer, SIZE_T size, ULONG flags,
                               OVERLAPPED* overlapped) {
  return guarded("IND2MemoryRegion::Register", [&] {
    Request request = request_for(overlapped);
    register_buffer(buffer, size, flags);
    return finished(request);
  });
}

HRESULT MemoryRegion::Deregister(OVERLAPPED* overlapped) {
  const os::NoCancellation no_cancellation;
  return guarded("IND2MemoryRegion::Deregister", [&] {
    Request request = request_for(overlapped);
    const std::lock_guard lock(mutex_);
    require(region_.has_value(), ND_INVALID_DEVICE_STATE, "the region has no buffer");
    region_->deregister();
    region_.reset();
    local_token_ = remote_token_ = 0;
    return finished(request);
  });
}

void MemoryRegion::bind(Window& window, const WindowRequest& request, const void* buffer,
                        size_t size, unsigned access) {
  const std::lock_guard lock(mutex_);
  require(region_.has_value(), ND_INVALID_DEVICE_STATE, "the region has no buffer");
  window.bind(request, *region_, buffer, size, access, Window::Strictness::kStrict);
}

}  // namespace weft::api::nd
