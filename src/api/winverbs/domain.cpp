#include "api/winverbs/domain.h"

#include "api/winverbs/attributes.h"
#include "api/winverbs/queue_pair.h"
#include "api/winverbs/queues.h"

namespace weft::api::wv {

class ProtectionDomain::AddressHandle final
    : public ComObject<IWVAddressHandle, IID_IWVAddressHandle> {
 public:
  AddressHandle(ProtectionDomain& domain, const WV_ADDRESS_VECTOR& address, ULONG_PTR& key)
      : domain_(share(&domain)),
        handle_(
            create_ah(domain.core()->get(), address_to_verbs(*domain.core()->device(), address))) {
    const std::lock_guard lock(domain.addresses_lock_);
    domain.addresses_[key_] = handle_.get();
    key = key_;
  }

  ~AddressHandle() override {
    const std::lock_guard lock(domain_->addresses_lock_);
    domain_->addresses_.erase(key_);
  }

 private:
  // Never used twice, so a stale key cannot reach another destination.
  static inline std::atomic<ULONG_PTR> last_key;

  const ComPtr<ProtectionDomain> domain_;
  const Ah handle_;
  const ULONG_PTR key_ = ++last_key;
};

ProtectionDomain::ProtectionDomain(File file, std::shared_ptr<Device> device)
    : Object(std::move(file)), domain_(std::make_shared<Domain>(std::move(device))) {}

HRESULT ProtectionDomain::CreateSharedReceiveQueue(SIZE_T depth, SIZE_T max_sge, SIZE_T limit,
                                                   IWVSharedReceiveQueue** out) {
  return run_method("IWVProtectionDomain::CreateSharedReceiveQueue", [&] {
    return hand_out<SharedReceiveQueue>(IID_IWVSharedReceiveQueue, out, file(), domain_, depth,
                                        max_sge, limit);
  });
}

HRESULT ProtectionDomain::CreateConnectQueuePair(WV_QP_CREATE* wanted, IWVConnectQueuePair** out) {
  return run_method("IWVProtectionDomain::CreateConnectQueuePair",
                    [&] { return create_queue_pair(*this, required(wanted), out); });
}

HRESULT ProtectionDomain::CreateDatagramQueuePair(WV_QP_CREATE* wanted,
                                                  IWVDatagramQueuePair** out) {
  return run_method("IWVProtectionDomain::CreateDatagramQueuePair",
                    [&] { return create_queue_pair(*this, required(wanted), out); });
}

HRESULT ProtectionDomain::RegisterMemory(const VOID* buffer, SIZE_T size, DWORD access,
                                         OVERLAPPED* overlapped, WV_MEMORY_KEYS* keys) {
  const os::NoCancellation no_cancellation;
  const auto body = [&](Request&) {
    WV_MEMORY_KEYS& result = required(keys);
    if (access & (WV_ACCESS_REMOTE_WRITE | WV_ACCESS_REMOTE_ATOMIC))
      access |= WV_ACCESS_LOCAL_WRITE;
    auto region = std::make_unique<Region>(domain_, buffer, size, access_to_verbs(access));
    result = {region->lkey(), htonl(region->rkey())};
    const std::lock_guard lock(regions_mutex_);
    regions_[result.Lkey] = std::move(region);
    return STATUS_SUCCESS;
  };
  return perform("IWVProtectionDomain::RegisterMemory", overlapped, body, guarded);
}

HRESULT ProtectionDomain::DeregisterMemory(UINT32 lkey, OVERLAPPED* overlapped) {
  const os::NoCancellation no_cancellation;
  const auto body = [&](Request&) {
    const std::lock_guard lock(regions_mutex_);
    const auto found = regions_.find(lkey);
    require(found != regions_.end(), STATUS_NOT_FOUND, "no region has that key");
    found->second->deregister();
    regions_.erase(found);
    return STATUS_SUCCESS;
  };
  return perform("IWVProtectionDomain::DeregisterMemory", overlapped, body, guarded);
}

HRESULT ProtectionDomain::AllocateMemoryWindow(IWVMemoryWindow** out) {
  return run_method("IWVProtectionDomain::AllocateMemoryWindow",
                    [&] { return hand_out<MemoryWindow>(IID_IWVMemoryWindow, out, domain_); });
}

HRESULT ProtectionDomain::CreateAddressHandle(WV_ADDRESS_VECTOR* address, IWVAddressHandle** out,
                                              ULONG_PTR* key) {
  return run_method("IWVProtectionDomain::CreateAddressHandle", [&] {
    domain_->device()->require_present();
    return hand_out<AddressHandle>(IID_IWVAddressHandle, out, *this, required(address),
                                   required(key));
  });
}

void ProtectionDomain::bind(Window& window, const WindowRequest& request, UINT32 lkey,
                            const void* buffer, size_t size, DWORD access) {
  constexpr DWORD kLocalRights = WV_ACCESS_LOCAL_WRITE | WV_ACCESS_MW_BIND;
  const std::lock_guard lock(regions_mutex_);
  const auto found = regions_.find(lkey);
  require(found != regions_.end(), WV_INVALID_PARAMETER_3, "no region has that key");
  window.bind(request, *found->second, buffer, size, access_to_verbs(access & ~kLocalRights),
              Window::Strictness::kLenient);
}

ibv_ah* ProtectionDomain::address_of(ULONG_PTR key) {
  const std::lock_guard lock(addresses_lock_);
  const auto found = addresses_.find(key);
  return found == addresses_.end() ? nullptr : found->second;
}

}  // namespace weft::api::wv
