#include "verbs_calls.h"

namespace weft::bench {

void succeed(int error, const char* action) {
  if (error != 0) os::fail(error, "cannot {}: {}", action, os::describe_errno(error));
}

Device open_first_device() {
  const std::unique_ptr<ibv_device*, decltype(&ibv_free_device_list)> list(
      made(ibv_get_device_list(nullptr), "list the devices"), ibv_free_device_list);
  if (*list == nullptr) os::fail(ENODEV, "there is no RDMA device");
  return {made(ibv_open_device(*list), "open the device"), ibv_close_device};
}

ibv_gid first_gid(const Device& device) {
  ibv_gid gid{};
  succeed(ibv_query_gid(device.get(), 1, 0, &gid), "query GID 0");
  return gid;
}

void connect_qp(ibv_qp* qp, const ibv_gid& gid, uint32_t remote_qpn) {
  ibv_qp_attr attributes{
      .path_mtu = IBV_MTU_1024,
      .dest_qp_num = remote_qpn,
      .ah_attr = {.grh = {.dgid = gid, .hop_limit = 1}, .is_global = 1, .port_num = 1},
      .min_rnr_timer = 12,
      .port_num = 1,
      .timeout = 18,
      .retry_cnt = 7,
      .rnr_retry = 7};
  const auto move_to = [&](ibv_qp_state state, int mask) {
    attributes.qp_state = state;
    succeed(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask), "change a QP's state");
  };
  move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  move_to(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  move_to(IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                           IBV_QP_MAX_QP_RD_ATOMIC);
}

}  // namespace weft::bench
