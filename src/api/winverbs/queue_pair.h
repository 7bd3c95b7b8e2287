// Connected and datagram queue pairs. These functions need the control lock.
#pragma once

#include "api/common/queues/queue_pair.h"
#include "api/winverbs/domain.h"

namespace weft::api::wv {

HRESULT create_queue_pair(ProtectionDomain& domain, const WV_QP_CREATE& wanted,
                          IWVConnectQueuePair** out);
HRESULT create_queue_pair(ProtectionDomain& domain, const WV_QP_CREATE& wanted,
                          IWVDatagramQueuePair** out);

// Refuses with STATUS_NOT_FOUND anything but one of ours.
std::shared_ptr<QueuePair> core_of(IWVConnectQueuePair* argument);

}  // namespace weft::api::wv
