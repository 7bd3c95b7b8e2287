#include "api/sdp/rdma/device.h"

#include <algorithm>

#include "api/sdp/protocol/link.h"

namespace weft::sdp {
namespace {

constexpr int kCompletionsPerConnection = kSendDepth + kReceiveQueueSize;
// For what closed connections leave behind until the next poll.
constexpr int kSpareCompletions = 512;

}  // namespace

Device::Device(ibv_context* context, const BufferPool& pool)
    : pool_(pool),
      pd_(api::allocate_pd(context)),
      channel_(api::create_comp_channel(context)),
      cq_(api::create_cq(context, 2 * kSpareCompletions - 1, nullptr, channel_.get())) {}

uint32_t Device::register_slab(uint32_t slab) {
  if (slab >= slabs_.size()) slabs_.resize(slab + 1);
  const BufferPool::Slab& memory = pool_.slab(slab);
  slabs_[slab] =
      api::register_memory(pd(), memory.get(), memory.get_deleter().size, IBV_ACCESS_LOCAL_WRITE);
  return slabs_[slab]->lkey;
}

ibv_cq* Device::add_connection() {
  const int needed = (connections_ + 1) * kCompletionsPerConnection + kSpareCompletions;
  if (needed > cq_->cqe) {
    const int size = std::max(needed, std::min(2 * cq_->cqe, api::query_device(context()).max_cqe));
    api::check_verb(ibv_resize_cq(cq_.get(), size), "enlarge the completion queue");
  }
  ++connections_;
  return cq_.get();
}

std::span<const ibv_wc> Device::poll(std::span<ibv_wc> room) {
  return room.first(
      std::max(0, ibv_poll_cq(cq_.get(), static_cast<int>(room.size()), room.data())));
}

// Even if it is armed already: weft's device takes this as word that we have stopped polling.
void Device::arm() { ibv_req_notify_cq(cq_.get(), 0); }

void Device::take_event() {
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(channel_.get(), &cq, &context) == 0) ibv_ack_cq_events(cq, 1);
}

}  // namespace weft::sdp
