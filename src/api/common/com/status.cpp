#include "api/common/com/status.h"

#include "os/error.h"
#include "os/log.h"

namespace weft::api {

void refuse(HRESULT status, const char* reason) { throw Refusal(status, reason); }

HRESULT status_of_errno(int code) {
  switch (code) {
    case EINVAL: return STATUS_INVALID_PARAMETER;
    case EACCES:
    case EFAULT:
    case EPERM: return STATUS_ACCESS_VIOLATION;
    case EAGAIN:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ENOSPC: return STATUS_INSUFFICIENT_RESOURCES;
    case EBUSY: return STATUS_DEVICE_BUSY;
    case EIO: return STATUS_DEVICE_REMOVED;
    case ENODEV: return STATUS_DEVICE_NOT_READY;
    case ENOSYS:
    case EOPNOTSUPP: return STATUS_NOT_SUPPORTED;
    case EADDRINUSE: return STATUS_SHARING_VIOLATION;
    case EADDRNOTAVAIL:
    case EAFNOSUPPORT: return STATUS_INVALID_ADDRESS;
    case ENETDOWN:
    case ENETUNREACH: return STATUS_NETWORK_UNREACHABLE;
    case EHOSTUNREACH: return STATUS_HOST_UNREACHABLE;
    case ETIMEDOUT: return STATUS_IO_TIMEOUT;
    default: return STATUS_UNSUCCESSFUL;
  }
}

DWORD win32_error_of(HRESULT status) {
  if (status >= STATUS_INVALID_PARAMETER_1 && status <= STATUS_INVALID_PARAMETER_10) {
    status = STATUS_INVALID_PARAMETER;
  }
  switch (status) {
    case STATUS_SUCCESS: return 0;
    case STATUS_INVALID_DEVICE_REQUEST:
    case STATUS_NOT_IMPLEMENTED: return 1;
    case STATUS_INVALID_HANDLE: return 6;
    case STATUS_NO_MEMORY: return 8;
    case STATUS_DEVICE_NOT_READY: return 21;
    case STATUS_INVALID_DEVICE_STATE: return 22;
    case STATUS_DATA_ERROR: return 23;
    case STATUS_UNSUCCESSFUL: return 31;
    case STATUS_SHARING_VIOLATION: return 32;
    case STATUS_NOT_SUPPORTED: return 50;
    case STATUS_REMOTE_RESOURCES: return 51;
    case STATUS_ADDRESS_ALREADY_EXISTS: return 52;
    case STATUS_INVALID_ADDRESS: return 59;
    case STATUS_CONNECTION_DISCONNECTED: return 64;
    case STATUS_BAD_NETWORK_NAME: return 67;
    case STATUS_TOO_MANY_ADDRESSES: return 68;
    case STATUS_INVALID_PARAMETER:
    case STATUS_INVALID_PARAMETER_MIX: return 87;
    case STATUS_IO_TIMEOUT: return 121;
    case STATUS_BUFFER_TOO_SMALL: return 122;
    case STATUS_DEVICE_BUSY: return 170;
    case STATUS_BUFFER_OVERFLOW: return 234;
    case STATUS_NO_MORE_ENTRIES: return 259;
    case STATUS_CANCELLED: return 995;
    case STATUS_PENDING: return 997;
    case STATUS_ACCESS_VIOLATION: return 998;
    case STATUS_DATA_OVERRUN: return 1117;
    case STATUS_NOT_FOUND: return 1168;
    case STATUS_CONNECTION_REFUSED: return 1225;
    case STATUS_ADDRESS_ALREADY_ASSOCIATED: return 1227;
    case STATUS_ADDRESS_NOT_ASSOCIATED: return 1228;
    case STATUS_CONNECTION_INVALID: return 1229;
    case STATUS_CONNECTION_ACTIVE: return 1230;
    case STATUS_NETWORK_UNREACHABLE: return 1231;
    case STATUS_HOST_UNREACHABLE: return 1232;
    case STATUS_REQUEST_ABORTED: return 1235;
    case STATUS_CONNECTION_ABORTED: return 1236;
    case STATUS_INTERNAL_ERROR: return 1359;
    case STATUS_INSUFFICIENT_RESOURCES: return 1450;
    case STATUS_TIMEOUT: return 1460;
    case STATUS_DEVICE_REMOVED: return 1617;
    case STATUS_INVALID_BUFFER_SIZE: return 1784;
    case STATUS_CONNECTION_IN_USE: return 2404;
    default: return 317;  // ERROR_MR_MID_NOT_FOUND, as Windows says of a status it does not know.
  }
}

HRESULT guarded(const char* call, Body body) {
  const auto explain = [call](HRESULT status, const char* reason) {
    os::log(os::LogLevel::kInfo, "{}: {} ({:#010x})", call, reason, static_cast<ULONG>(status));
    return status;
  };
  try {
    try {
      return body();
    } catch (const Refusal& refusal) {
      return explain(refusal.status(), refusal.what());
    } catch (const os::Error& error) {
      return explain(status_of_errno(error.code()), error.what());
    }
  } catch (const std::exception&) {  // The library throws only when it cannot allocate.
    return STATUS_NO_MEMORY;
  }
}

}  // namespace weft::api
