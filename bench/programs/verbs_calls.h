// Standard verbs that throw when they fail.
#pragma once

#include "api/common/verbs.h"
#include "os/error.h"

namespace weft::bench {

template <class Object>
Object* made(Object* object, const char* action) {
  if (object == nullptr) os::fail_with_errno(action);
  return object;
}

void succeed(int error, const char* action);

using Device = std::unique_ptr<ibv_context, decltype(&ibv_close_device)>;

Device open_first_device();
ibv_gid first_gid(const Device& device);

// Takes an RC QP from RESET to RTS.
void connect_qp(ibv_qp* qp, const ibv_gid& gid, uint32_t remote_qpn);

}  // namespace weft::bench
