// How a verb gets at the engine.
#pragma once

#include <mutex>

#include "abi/guard.h"
#include "os/thread.h"
#include "runtime/node.h"

namespace weft::abi {

using engine::Context;
using runtime::Node;

// The lane of one object, locked for one call of the program's.
class LaneSession {
 public:
  LaneSession(Node& node, const engine::Resident& resident)
      : lanes_(node.lanes()), lane_(runtime::Lane::lock_around(resident)) {}
  LaneSession(const LaneSession&) = delete;
  LaneSession& operator=(const LaneSession&) = delete;
  ~LaneSession() {
    lanes_.settle(lane_);
    lane_.progress.lock().unlock();
  }

 private:
  runtime::Lanes& lanes_;
  runtime::Lane& lane_;
};

template <class T>
T& required(T* pointer, const char* what) {
  if (pointer == nullptr) os::fail(EINVAL, "{} is null", what);
  return *pointer;
}

inline ibv_context* context_of(ibv_context* context) { return context; }
template <class Handle>
ibv_context* context_of(Handle* handle) {
  return handle != nullptr ? handle->context : nullptr;
}

// In a child of fork(), an inherited context is opened anew on first use, so that it can make new
// objects. The parent's objects stay the parent's.
ibv_context* live_context(ibv_context* context);
template <class Handle>
ibv_context* live_context(Handle* handle) {
  if (Node::of(handle->context).inherited()) {
    os::fail(EIO, "the object was made before fork(), and belongs to the parent");
  }
  return handle->context;
}

// Runs `body(Context&)` on the context of `handle`, even if its device has been removed.
template <class Handle, class Body>
auto in_any_context(Handle* handle, Body body) {
  required(context_of(handle), "the object");
  const os::NoCancellation no_cancellation;
  ibv_context* const context = live_context(handle);
  const std::lock_guard all(Node::of(context).lanes());
  return body(Context::of(context));
}

inline void check_not_removed(const Context& context) {
  if (context.removed()) os::fail_quietly(EIO, "the device has been removed");
}

template <class Handle, class Body>
auto in_context(Handle* handle, Body body) {
  return in_any_context(handle, [&](Context& context) {
    check_not_removed(context);
    return body(context);
  });
}

// Runs `body(Context&)` as the control-path verb `call`. Returns 0 or an errno value.
template <class Handle, class Body>
int control(const char* call, Handle* handle, Body body) {
  return errno_of(call, [&] { in_context(handle, body); });
}

// The same for a verb that returns the object that `body` makes, or null.
template <class Handle, class Body>
auto creation(const char* call, Handle* handle, Body body) {
  decltype(body(std::declval<Context&>())) created = nullptr;
  control(call, handle, [&](Context& context) { created = body(context); });
  return created;
}

// Runs `body()`, which returns 0 or an errno value, as a verb that posts work to `resident`.
template <class Body>
int data_path(const char* call, ibv_context* context, const engine::Resident& resident, Body body) {
  Node& node = Node::of(context);
  try {
    if (const int error = node.obstacle_to(call)) return error;
    const LaneSession session(node, resident);
    return body();
  } catch (const std::exception&) {
    return ENOMEM;
  }
}

// The same for a verb that posts a list, and must name the request that it refuses.
template <class Request, class Body>
int data_path(const char* call, ibv_context* context, const engine::Resident& resident,
              Request* list, Request** refused, Body body) {
  bool began = false;
  const int error = data_path(call, context, resident, [&] {
    began = true;
    return body();
  });
  if (!began && refused != nullptr) *refused = list;
  return error;
}

// Calls `post_one` for each request of a list until one is refused, and reports that one.
template <class Request, class Post>
int post_each(Request* list, Request** refused, Post post_one) {
  for (; list != nullptr; list = list->next) {
    if (const int error = post_one(*list)) {
      if (refused != nullptr) *refused = list;
      return error;
    }
  }
  return 0;
}

// A destroy verb: it waits until the object's events are acknowledged.
int destroy_object(const char* call, ibv_context* context, engine::Object* object);

// Each part of the ABI fills in its own functions.
void install_port_operations(Context& context);
void install_memory_operations(Context& context);
void install_completion_operations(Context& context);
void install_queue_pair_operations(Context& context);
void install_srq_operations(Context& context);

}  // namespace weft::abi
