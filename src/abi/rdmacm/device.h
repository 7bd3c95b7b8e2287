// weft's device, as librdmacm uses it: through the public verbs of the libibverbs that lies beside
// it. That is loaded by its path, since the system's may be in the process under the same name.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>

#include "os/address.h"

namespace weft::rdmacm {

inline constexpr uint8_t kPort = 1;
inline constexpr uint16_t kDefaultPkey = 0xffff;

// Each stands for the function whose name is "ibv_" and its own.
struct Verbs {
  decltype(&ibv_get_device_list) get_device_list;
  decltype(&ibv_free_device_list) free_device_list;
  decltype(&ibv_open_device) open_device;
  decltype(&ibv_close_device) close_device;
  decltype(&ibv_query_device) query_device;
  int (*query_port)(ibv_context*, uint8_t, ibv_port_attr*);
  decltype(&ibv_query_gid) query_gid;
  decltype(&_ibv_query_gid_ex) query_gid_ex;
  decltype(&ibv_alloc_pd) alloc_pd;
  decltype(&ibv_create_comp_channel) create_comp_channel;
  decltype(&ibv_destroy_comp_channel) destroy_comp_channel;
  decltype(&ibv_create_cq) create_cq;
  decltype(&ibv_destroy_cq) destroy_cq;
  decltype(&ibv_create_srq) create_srq;
  decltype(&ibv_destroy_srq) destroy_srq;
  decltype(&ibv_create_qp) create_qp;
  decltype(&ibv_modify_qp) modify_qp;
  decltype(&ibv_destroy_qp) destroy_qp;
  decltype(&ibv_attach_mcast) attach_mcast;
  decltype(&ibv_detach_mcast) detach_mcast;
  decltype(&ibv_reg_mr) reg_mr;
  decltype(&ibv_dereg_mr) dereg_mr;
  decltype(&ibv_get_cq_event) get_cq_event;
  decltype(&ibv_ack_cq_events) ack_cq_events;
  decltype(&ibv_create_ah) create_ah;
  decltype(&ibv_destroy_ah) destroy_ah;
};

// Throws os::Error if the library cannot be loaded.
const Verbs& verbs();

// Throws if a verb that returns an errno value, or a null pointer and errno, has failed.
void check_verb(int result, const char* action);
template <class Object>
Object* check_verb(Object* result, const char* action) {
  if (result == nullptr) check_verb(errno != 0 ? errno : ENOMEM, action);
  return result;
}

// It stays open until the process ends, since programs keep its context without telling us.
class Device {
 public:
  Device();

  ibv_context* context() const { return context_.get(); }
  const ibv_device_attr& attributes() const { return attributes_; }
  uint8_t max_responder_resources() const;
  uint8_t max_initiator_depth() const;
  ibv_mtu active_mtu() const { return active_mtu_; }

  bool is_removed() const;

  // The entry for `address`, or else the first of its family.
  uint8_t gid_index(const os::IpAddress& address) const;

  // Made on first use, and shared by every id.
  ibv_pd* default_pd();
  ibv_xrcd* default_xrcd();

 private:
  std::unique_ptr<ibv_context, decltype(Verbs::close_device)> context_{nullptr,
                                                                       verbs().close_device};
  ibv_device_attr attributes_{};
  ibv_mtu active_mtu_{};
  int gid_table_length_ = 0;
  ibv_pd* pd_ = nullptr;
  ibv_xrcd* xrcd_ = nullptr;
};

ibv_gid to_gid(const os::IpAddress& address);

}  // namespace weft::rdmacm
