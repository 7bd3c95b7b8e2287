// Doubles that stand between the APIs and the provider (by the linker's --wrap), and bring about
// what a healthy fabric never does. They pass everything on until a test says otherwise.
#pragma once

#include <rdma/rdma_cma.h>

#include <memory>

namespace weft::test {

// The next such event never arrives.
void drop_next(rdma_cm_event_type type);
// The next such event arrives as another.
void replace_next(rdma_cm_event_type type, rdma_cm_event_type replacement, int status);
// Whether the event named by the last of those two calls has come.
bool has_intercepted();

// The next overflow of a completion queue arrives as another asynchronous event, of port 1.
void replace_next_overflow(ibv_event_type replacement);
bool has_replaced_overflow();

// rdma_establish succeeds, and sends nothing.
void lose_confirmations();
// rdma_disconnect fails.
void fail_disconnects();
// Devices opened from now on have no memory windows.
void hide_windows();

// While it lives, every device says that it is an iWARP one.
class IwarpDisguise {
 public:
  IwarpDisguise();
  IwarpDisguise(const IwarpDisguise&) = delete;
  ~IwarpDisguise();

 private:
  void set_transport(ibv_transport_type type);

  const std::unique_ptr<ibv_device*[], void (*)(ibv_device**)> devices_;
};

int count_open_devices();
void reset_doubles();

}  // namespace weft::test
