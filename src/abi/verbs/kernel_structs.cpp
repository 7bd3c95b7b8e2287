// Conversions from and to the kernel's layouts, which rdma-core exports for its own libraries.
#include <infiniband/sa.h>
#include <infiniband/verbs.h>
#include <rdma/ib_user_sa.h>
#include <rdma/ib_user_verbs.h>

#include <cstring>

#include "abi/guard.h"

namespace weft::abi {
namespace {

template <class To, class From>
void convert_field(To& to, const From& from) {
  to = static_cast<To>(from);
}

// The two layouts of a path record have the same field names.
template <class To, class From>
void convert_path_record(To& to, const From& from) {
  std::memcpy(&to.dgid, &from.dgid, sizeof to.dgid);
  std::memcpy(&to.sgid, &from.sgid, sizeof to.sgid);
  convert_field(to.dlid, from.dlid);
  convert_field(to.slid, from.slid);
  convert_field(to.raw_traffic, from.raw_traffic);
  convert_field(to.flow_label, from.flow_label);
  convert_field(to.hop_limit, from.hop_limit);
  convert_field(to.traffic_class, from.traffic_class);
  convert_field(to.reversible, from.reversible);
  convert_field(to.numb_path, from.numb_path);
  convert_field(to.pkey, from.pkey);
  convert_field(to.sl, from.sl);
  convert_field(to.mtu_selector, from.mtu_selector);
  convert_field(to.mtu, from.mtu);
  convert_field(to.rate_selector, from.rate_selector);
  convert_field(to.rate, from.rate);
  convert_field(to.packet_life_time_selector, from.packet_life_time_selector);
  convert_field(to.packet_life_time, from.packet_life_time);
  convert_field(to.preference, from.preference);
}

ibv_ah_attr address_from_kernel(const ib_uverbs_ah_attr& from) {
  ibv_ah_attr to{
      {{}, from.grh.flow_label, from.grh.sgid_index, from.grh.hop_limit, from.grh.traffic_class},
      from.dlid,
      from.sl,
      from.src_path_bits,
      from.static_rate,
      from.is_global,
      from.port_num};
  std::memcpy(&to.grh.dgid, from.grh.dgid, sizeof to.grh.dgid);
  return to;
}

}  // namespace

WEFT_EXPORT void ibv_copy_path_rec_from_kern(ibv_sa_path_rec* to, ib_user_path_rec* from) {
  convert_path_record(*to, *from);
}

WEFT_EXPORT void ibv_copy_path_rec_to_kern(ib_user_path_rec* to, ibv_sa_path_rec* from) {
  convert_path_record(*to, *from);
}

WEFT_EXPORT void ibv_copy_ah_attr_from_kern(ibv_ah_attr* to, ib_uverbs_ah_attr* from) {
  *to = address_from_kernel(*from);
}

WEFT_EXPORT void ibv_copy_qp_attr_from_kern(ibv_qp_attr* to, ib_uverbs_qp_attr* from) {
  *to = {to->qp_state,  // The caller has set this one.
         ibv_qp_state(from->cur_qp_state),
         ibv_mtu(from->path_mtu),
         ibv_mig_state(from->path_mig_state),
         from->qkey,
         from->rq_psn,
         from->sq_psn,
         from->dest_qp_num,
         from->qp_access_flags,
         {from->max_send_wr, from->max_recv_wr, from->max_send_sge, from->max_recv_sge,
          from->max_inline_data},
         address_from_kernel(from->ah_attr),
         address_from_kernel(from->alt_ah_attr),
         from->pkey_index,
         from->alt_pkey_index,
         from->en_sqd_async_notify,
         from->sq_draining,
         from->max_rd_atomic,
         from->max_dest_rd_atomic,
         from->min_rnr_timer,
         from->port_num,
         from->timeout,
         from->retry_cnt,
         from->rnr_retry,
         from->alt_port_num,
         from->alt_timeout,
         to->rate_limit};
}

}  // namespace weft::abi
