// The objects that a test has made in this process. They are destroyed when the test ends, each
// before those it depends on, and every such call must succeed.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include "support/check.h"

namespace weft::test {

// An object of any kind, with the call that destroys it.
struct Object {
  Object(ibv_mw* window);
  Object(ibv_qp* qp);
  Object(rdma_cm_id* id);
  Object(rdma_event_channel* channel);
  Object(ibv_ah* address);
  Object(ibv_srq* srq);
  Object(ibv_cq* cq);
  Object(ibv_comp_channel* channel);
  Object(ibv_mr* region);
  Object(ibv_dm* memory);
  Object(ibv_xrcd* domain);
  Object(ibv_pd* domain);
  Object(ibv_td* domain);
  Object(ibv_context* context);

  void* pointer;
  int rank;  // Lower ranks are destroyed first.
  int (*destroy)(void*);
};

void remember(Object object, Here here);

// Takes over what a creating call returned. Ends the test if that is null.
template <class T>
T* own(T* object, Here here = {}) {
  remember(object, here);
  return object;
}

// Destroys an object before the test ends. Returns 0 or an errno value.
int destroy(Object object);

// Destroys all objects, then checks and frees all memory (see memory.h).
void release_objects();

// Forgets them instead, as the child of a fork must.
void disown_objects();

}  // namespace weft::test
