// An open device. Needs the control lock.
#pragma once

#include "api/common/queues/device.h"
#include "api/winverbs/object.h"

namespace weft::api::wv {

// Refuses an unknown GUID with STATUS_NOT_FOUND.
std::shared_ptr<Device> find_device(NET64 guid);
HRESULT open_device(const File& file, NET64 guid, IWVDevice** out);

}  // namespace weft::api::wv
