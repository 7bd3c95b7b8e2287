// What all the connections on one RDMA device share: a protection domain and a completion queue.
#pragma once

#include <span>
#include <vector>

#include "api/common/verbs.h"
#include "api/sdp/protocol/buffer.h"

namespace weft::sdp {

// Every call but poll() throws os::Error.
class Device {
 public:
  Device(ibv_context* context, const BufferPool& pool);

  ibv_context* context() const { return pd_->context; }
  ibv_pd* pd() const { return pd_.get(); }
  // Registers the slab if need be.
  uint32_t key_of(uint32_t slab) {
    return slab < slabs_.size() && slabs_[slab] ? slabs_[slab]->lkey : register_slab(slab);
  }

  // Makes room in the completion queue for one more connection.
  ibv_cq* add_connection();
  void remove_connection() { --connections_; }

  std::span<const ibv_wc> poll(std::span<ibv_wc> room);
  // Has the next completion make event_fd() readable. take_event() undoes both.
  void arm();
  void take_event();
  int event_fd() const { return channel_->fd; }

 private:
  uint32_t register_slab(uint32_t slab);

  const BufferPool& pool_;
  api::Pd pd_;
  api::CompChannel channel_;
  api::Cq cq_;
  std::vector<api::Mr> slabs_;
  int connections_ = 0;
};

}  // namespace weft::sdp
