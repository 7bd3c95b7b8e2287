// One opening of the device. It owns every object that is created through it.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstddef>
#include <memory>
#include <unordered_map>

#include "engine/device.h"
#include "engine/event_queue.h"
#include "engine/object.h"

namespace weft::engine {

// Engine objects derive from the structs of the verbs ABI, so a cast leads from one to the other.
class Context : public verbs_context {
 public:
  explicit Context(Device& device);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  // Destroys whatever the program left behind, as the kernel does.
  ~Context();

  static Context& of(ibv_context* context) {
    auto* extended = reinterpret_cast<std::byte*>(context) - offsetof(verbs_context, context);
    return *static_cast<Context*>(reinterpret_cast<verbs_context*>(extended));
  }

  Device& device() const { return device_; }
  EventQueue& async_events() { return async_events_; }

  template <class T, class... Args>
  T& create(Args&&... arguments) {
    auto object = std::make_unique<T>(*this, std::forward<Args>(arguments)...);
    T& created = *object;
    objects_.emplace(&created, std::move(object));
    return created;
  }

  template <class T, class Visit>
  void for_each(Visit visit) const {
    for (const auto& entry : objects_) {
      if (auto* object = dynamic_cast<T*>(entry.second.get())) visit(*object);
    }
  }

  // The adapter is gone, for good as far as this context goes: QPs fail, and events end.
  void remove();
  bool removed() const { return removed_; }

  // Throws unless `object` is one of ours that nothing uses.
  void check_destroyable(const Object& object) const;
  void destroy(Object& object);

  // `handle` as the engine's type. Throws if it is null or belongs to another context.
  template <class T, class Handle>
  T& own(Handle* handle, const char* what) {
    if (handle == nullptr) os::fail(EINVAL, "the {} is null", what);
    if (handle->context != &context) os::fail(EINVAL, "the {} belongs to another context", what);
    return *static_cast<T*>(handle);
  }

  // In a child of fork(), the context that stands in for this one.
  std::atomic<ibv_context*> successor = nullptr;

 private:
  Device& device_;
  EventQueue async_events_;
  bool removed_ = false;
  std::unordered_map<const Object*, std::unique_ptr<Object>> objects_;
};

}  // namespace weft::engine
