// Protection domains, regions and windows.
//
// A window is a type 2 window where the device and the region allow it, and otherwise a second
// registration of the same memory, with an empty write in the send queue to give Bind and
// Invalidate a completion.
#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "api/common/com/status.h"
#include "api/common/queues/device.h"
#include "api/common/queues/slots.h"

namespace weft::api {

class Region;

// What a window has in the device. It may outlive the window, while a posted request names it.
struct Binding {
  Mw window;
  Mr second_registration;
  const Region* region = nullptr;
  QueuePair* queue_pair = nullptr;
  uint32_t rkey = 0;
  uint32_t last_request = 0;  // A mark in the queue pair's send queue.
  bool open = false;          // As the program sees it: bound, and no invalidation posted.
  uint64_t invalidation_context = 0;
};

class Domain {
 public:
  explicit Domain(std::shared_ptr<Device> device);

  const std::shared_ptr<Device>& device() const { return device_; }
  ibv_pd* get() const { return pd_.get(); }

  // A peer has closed the window `rkey`. Returns that window's invalidation context, or 0.
  uint64_t note_invalidation(uint32_t rkey);
  void close_windows_of(const QueuePair& queue_pair);

 private:
  friend class Region;
  friend class Window;
  using BindingPtr = std::shared_ptr<Binding>;

  template <class Predicate>
  std::vector<BindingPtr> find_bindings(const Predicate& predicate) const;
  void destroy(const BindingPtr& binding);
  void give_up(const BindingPtr& binding);

  const std::shared_ptr<Device> device_;
  Pd pd_;
  std::mutex windows_mutex_;
  std::set<BindingPtr> bindings_;    // Those with a queue pair.
  std::vector<BindingPtr> orphans_;  // Those of them whose window has gone.
};

class Region {
 public:
  // `access` holds IBV_ACCESS_ flags.
  Region(std::shared_ptr<Domain> domain, const void* address, size_t length, unsigned access);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  // Closes the windows onto it.
  ~Region();

  uint32_t lkey() const { return mr_->lkey; }
  uint32_t rkey() const { return mr_->rkey; }

  // Refused while a window is open. Afterwards the region may only be destroyed.
  void deregister();

 private:
  friend class Window;

  const std::shared_ptr<Domain> domain_;
  const unsigned access_;
  Mr mr_;
  bool takes_device_windows_ = false;
};

// The parts of a request that both Bind and Invalidate have.
struct WindowRequest {
  QueuePair& queue_pair;
  uint64_t context;
  unsigned send_flags;
  Operation reported_as;
};

class Window {
 public:
  // When a peer closes the window, `invalidation_context` is reported as a completion, unless 0.
  Window(std::shared_ptr<Domain> domain, uint64_t invalidation_context);
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window();

  // NetworkDirect refuses to bind an open window or to invalidate a closed one; WinVerbs does not.
  enum class Strictness { kStrict, kLenient };

  const std::shared_ptr<Domain>& domain() const { return domain_; }
  uint32_t rkey() const { return rkey_; }

  void bind(const WindowRequest& request, const Region& region, const void* address, size_t length,
            unsigned access, Strictness strictness);
  void invalidate(const WindowRequest& request, Strictness strictness);

 private:
  void move_to(QueuePair& queue_pair);
  void post(const WindowRequest& request, ibv_send_wr work);
  void post_invalidation(const WindowRequest& request);

  const std::shared_ptr<Domain> domain_;
  std::shared_ptr<Binding> binding_ = std::make_shared<Binding>();
  std::atomic<uint32_t> rkey_ = 0;
  const uint64_t invalidation_context_;
};

}  // namespace weft::api
