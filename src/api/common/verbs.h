// Ownership of verbs objects. Each function throws os::Error with the verb's errno value.
#pragma once

#include <infiniband/verbs.h>

#include <memory>

namespace weft::api {

struct VerbsDeleter {
  void operator()(ibv_ah* ah) const { ibv_destroy_ah(ah); }
  void operator()(ibv_comp_channel* channel) const { ibv_destroy_comp_channel(channel); }
  void operator()(ibv_cq* cq) const { ibv_destroy_cq(cq); }
  void operator()(ibv_mr* mr) const { ibv_dereg_mr(mr); }
  void operator()(ibv_mw* mw) const { ibv_dealloc_mw(mw); }
  void operator()(ibv_pd* pd) const { ibv_dealloc_pd(pd); }
  void operator()(ibv_qp* qp) const { ibv_destroy_qp(qp); }
  void operator()(ibv_srq* srq) const { ibv_destroy_srq(srq); }
};

using Ah = std::unique_ptr<ibv_ah, VerbsDeleter>;
using CompChannel = std::unique_ptr<ibv_comp_channel, VerbsDeleter>;
using Cq = std::unique_ptr<ibv_cq, VerbsDeleter>;
using Mr = std::unique_ptr<ibv_mr, VerbsDeleter>;
using Mw = std::unique_ptr<ibv_mw, VerbsDeleter>;
using Pd = std::unique_ptr<ibv_pd, VerbsDeleter>;
using Qp = std::unique_ptr<ibv_qp, VerbsDeleter>;
using Srq = std::unique_ptr<ibv_srq, VerbsDeleter>;

// For verbs that return an errno value, or -1 with errno set.
void check_verb(int result, const char* action);

void make_nonblocking(int fd);

Ah create_ah(ibv_pd* pd, ibv_ah_attr attributes);
// Its descriptor is non-blocking.
CompChannel create_comp_channel(ibv_context* device);
Cq create_cq(ibv_context* device, int entries, void* context, ibv_comp_channel* channel,
             int vector = 0);
Mr register_memory(ibv_pd* pd, const void* address, size_t length, unsigned access);
Mw allocate_mw(ibv_pd* pd, ibv_mw_type type);
Pd allocate_pd(ibv_context* device);
// Both write the granted sizes back.
Qp create_qp(ibv_pd* pd, ibv_qp_init_attr& attributes);
Srq create_srq(ibv_pd* pd, ibv_srq_init_attr& attributes);

ibv_device_attr query_device(ibv_context* device);

// Moves `qp` to the error state, which completes all its requests. False if the device refuses.
bool flush_qp(ibv_qp* qp);

}  // namespace weft::api
